# SPDX-License-Identifier: MIT
"""Tests that share one boot:

    suite = Suite("name", prepare)              # prepare(guest) adds the programs

    @suite.runs("swtrace run -- true", user=True)
    def test_something(result): ...             # once for each kernel; see vm.Result

The first test that needs a suite boots it with the scripts of all selected tests, in their order.
"""
import pickle
from collections import namedtuple

import pytest

from guest.builtin import builtin_kernel
from guest.debian import locked
from guest.kernels import SERIES, debian_kernel
from guest.vm import Guest

BUILT_IN = "builtin"
# Under lockdep and KASAN a call takes many times the steps, so only chosen tests run there.
STOCK = SERIES
ALL_KERNELS = (*STOCK, BUILT_IN)
SLOW_BOOT_SECONDS = 3 * 3600  # It may include building the kernel.
PRELUDE = """
await() { until eval "$1"; do sleep 0.1; done; }
fails() { if "$@"; then echo "succeeded: $*" >&2; exit 1; fi; }
"""
# Whatever the scripts did, nothing may be left in the driver, and it must unload.
EPILOGUE = """
if [ -e /proc/modules ]; then pi_unload.sh; [ ! -e /dev/pitrace ]; fi
await '! grep -q pi_ring_init /proc/vmallocinfo'
"""

Job = namedtuple("Job", "suite kernel name text user")


class Suite:
    """`default` names the kernels of the default run; the others are slow."""

    def __init__(self, name, prepare, default=STOCK, kernels=STOCK):
        self.name = name
        self.prepare = prepare
        self.default = default
        self.kernels = kernels

    def jobs(self, name, text, user=False, slow=False, kernels=None):
        """Parameters for the `result` fixture."""
        for kernel in kernels or self.kernels:
            marks = [pytest.mark.guest, pytest.mark.timeout(SLOW_BOOT_SECONDS)]
            if slow or kernel not in self.default:
                marks.append(pytest.mark.slow)
            yield pytest.param(Job(self, kernel, name, text, user), marks=marks,
                               id=f"{kernel}-{name}")

    def runs(self, text, **how):
        def decorate(test):
            jobs = [pytest.param(*job.values, marks=job.marks, id=job.values[0].kernel)
                    for job in self.jobs(test.__name__, text, **how)]
            return pytest.mark.parametrize("result", jobs, indirect=True)(test)
        return decorate

    def new_guest(self, kernel):
        return Guest(builtin_kernel() if kernel == BUILT_IN else debian_kernel(kernel))

    def boot(self, kernel, jobs, folder):
        guest = self.new_guest(kernel)
        self.prepare(guest)
        guest.script("load", "pi_load.sh --group user")
        for job in jobs:
            guest.script(job.name, f"export PITRACE_DIR=/tmp/{job.name}{PRELUDE}{job.text}",
                         user=job.user, timeout=900)
        guest.script("unload", PRELUDE + EPILOGUE, timeout=30)
        results = guest.boot(folder, timeout=600 + 120 * len(jobs))
        results["load"].check()
        results["unload"].check()
        return results

    def results(self, kernel, jobs, shared_folder):
        """Boots once, however many pytest workers ask."""
        folder = shared_folder / f"{self.name}-{kernel}"
        outcome = folder / "outcome"
        with locked(folder):
            if not outcome.exists():
                folder.mkdir(exist_ok=True)
                try:
                    outcome.write_bytes(pickle.dumps(self.boot(kernel, jobs, folder)))
                except AssertionError as failure:
                    outcome.write_bytes(pickle.dumps(str(failure)))
        results = pickle.loads(outcome.read_bytes())
        if isinstance(results, str):
            pytest.fail(results, pytrace=False)
        return results
