# SPDX-License-Identifier: MIT
"""Runs each Check program."""
import pytest

from harness import BUILD, ROOT, run


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(name):
    output = run(BUILD / "tests/unit" / name, cwd=ROOT).stdout
    assert "Failures: 0, Errors: 0" in output
    if "SKIPPED: " in output:
        pytest.skip("the rest passed, but " + output.split("SKIPPED: ")[1].splitlines()[0])
