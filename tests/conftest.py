# SPDX-License-Identifier: MIT
import os

import pytest

from harness import BIN


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in its own folder, with its own collector and the built commands."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PITRACE_DIR", str(tmp_path_factory.mktemp("c") / "d"))
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
