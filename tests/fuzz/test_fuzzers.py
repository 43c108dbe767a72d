# SPDX-License-Identifier: MIT
"""Runs each fuzzer over its kept inputs, then briefly with a fixed seed (`make fuzz`: longer)."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run

FOLDER = ROOT / "tests/fuzz"
SAMPLES = {"nrm": "*.nrm2", "qtrace": "*.qt"}
SHORT_RUNS = {"gdb": 500, "nrm": 500, "qtrace": 500}
# libFuzzer's memory limit reads the peak that a process inherits through exec: pytest's own.
IN_A_FRESH_PROCESS = ("sh", "-c", '"$@"; exit', "sh")


@pytest.mark.parametrize("name", sorted(path.stem[5:] for path in FOLDER.glob("fuzz_*.c")))
def test_fuzzer(name):
    seeds = list((FOLDER / "inputs").glob(f"{name}/*"))
    if name in SAMPLES:
        seeds += (ROOT / "tests/released").rglob(SAMPLES[name])
    assert seeds
    Path("corpus").mkdir()
    for number, seed in enumerate(seeds):
        shutil.copy(seed, f"corpus/{number}")
    seconds = os.environ.get("FUZZ_SECONDS")
    length = ([f"-max_total_time={seconds}"] if seconds
              else ["-seed=1", f"-runs={SHORT_RUNS.get(name, 20000)}"])
    done = run(*IN_A_FRESH_PROCESS, BUILD / f"fuzz/bin/fuzz_{name}", *length, "-close_fd_mask=2",
               "-timeout=60", f"-artifact_prefix={BUILD}/fuzz/{name}-", "corpus", timeout=None,
               env={**os.environ, "G_SLICE": "always-malloc",
                    "FUZZ_TRACE": str(ROOT / "tests/released/format-2/values.nrm2")})
    print(re.search(r"Done \d+ runs.*", done.stderr)[0])
