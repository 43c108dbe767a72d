# SPDX-License-Identifier: MIT
"""Runs main() of every bench_NAME.py beside this file, or of those named."""
import importlib
import os
import sys
import tempfile
from pathlib import Path

for name in sys.argv[1:] or sorted(p.stem[6:] for p in Path(__file__).parent.glob("bench_*.py")):
    print(f"\n== {name} ==", flush=True)
    with tempfile.TemporaryDirectory(prefix="pitrace-bench-") as folder:
        os.chdir(folder)
        importlib.import_module(f"bench_{name}").main()
        os.chdir("/")
