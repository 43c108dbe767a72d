# SPDX-License-Identifier: MIT
import os
import signal

import pytest

from harness import BIN, ROOT

# A shell starts background jobs with these ignored, which every command would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in its own folder, with its own collector and the built commands."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PITRACE_DIR", str(tmp_path_factory.mktemp("c") / "d"))
    monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(autouse=bool(os.environ.get("SANITIZE")))
def sanitizer_reports(tmp_path_factory, monkeypatch):
    """Collectors run in the background, so their reports are gathered from files."""
    folder = tmp_path_factory.mktemp("reports")
    folder.chmod(0o777)
    monkeypatch.setenv("G_SLICE", "always-malloc")
    for name, option in (("ASAN", "detect_leaks=1"), ("UBSAN", "print_stacktrace=1"),
                         ("TSAN", f"suppressions={ROOT}/tests/tsan.supp")):
        monkeypatch.setenv(f"{name}_OPTIONS", f"log_path={folder}/report:{option}")
    yield
    reports = "".join(path.read_text(errors="replace") for path in folder.iterdir())
    assert "SUMMARY:" not in reports and "runtime error" not in reports, reports[:6000]
