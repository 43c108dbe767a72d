# SPDX-License-Identifier: MIT
"""Timing and reporting for the benchmarks."""
import os
import shutil
import subprocess
import time
from collections import namedtuple

Cost = namedtuple("Cost", "wall cpu megabytes")


def chosen(variable, names):
    """Those that an environment variable lists with commas, or else all."""
    return os.environ[variable].split(",") if os.environ.get(variable) else list(names)


def drmemtrace():
    """Empties the folder dr, and returns the words that have DynamoRIO trace a command into it."""
    shutil.rmtree("dr", ignore_errors=True)
    os.mkdir("dr")
    return [os.environ["DRRUN"], "-t", "drcachesim", "-offline", "-outdir", os.path.abspath("dr"),
            "--"]


def cost(*command, repeat=3, stdin=os.devnull, stdout=os.devnull, status=0, **options):
    """The fastest of `repeat` runs: seconds, and the peak memory of its largest process."""
    costs = []
    for _ in range(repeat):
        with open(stdin, "rb") as source, open(stdout, "wb") as sink:
            start = time.perf_counter()
            child = subprocess.Popen([str(word) for word in command], stdin=source, stdout=sink,
                                     stderr=subprocess.DEVNULL, **options)
            _, ending, usage = os.wait4(child.pid, 0)
            wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(ending)
        assert child.returncode == status, f"{command} exited {child.returncode}"
        costs.append(Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(costs)


def report(what, value, unit="", at_most=None, at_least=None):
    """Prints one figure, and whether it meets its target."""
    verdict = ""
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    print(f"{what:<58} {value:>10.4g} {unit:<14} {verdict}".rstrip(), flush=True)
