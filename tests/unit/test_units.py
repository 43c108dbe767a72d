# SPDX-License-Identifier: MIT
"""Runs each Check program."""
import pytest

from harness import BUILD, ROOT, run


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(name):
    assert "Failures: 0, Errors: 0" in run(BUILD / "tests/unit" / name, cwd=ROOT).stdout
