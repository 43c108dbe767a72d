# SPDX-License-Identifier: MIT
"""The driver in a second emulator, as processors of both vendors, and as one with FRED."""
import os
import re

import pytest

from guest import test_driver_kernel as kernel_tests, test_driver_programs as program_tests
from guest.bochs import BochsGuest, run_bochs
from guest.kernels import NEWEST, debian_kernel
from guest.suite import Suite
from hard_programs import CASES
from harness import subject

CPUS = {"intel": "model=corei7_skylake_x", "amd": "model=ryzen", "fred": "model=wildcat_lake"}
VENDORS = ("intel", "amd")
HARD = ("trap_flag_is_hidden", "own_trap_flag", "own_breakpoints", "rep_faults_halfway",
        "handler_moves_the_program_counter", "seccomp_filter", "gathers_and_masks")
# QEMU lacks AVX-512 and xsavec. Bochs takes a gather by zmm16 to zmm31 for illegal, traced or not.
INTEL_ONLY = ("avx512_gathers_scatters_and_masks", "xsavec")


class BochsSuite(Suite):
    def new_guest(self, kernel):
        if kernel == "fred" and "wildcat_lake" not in run_bochs("--help", "cpu").stderr:
            pytest.skip("this Bochs lacks FRED; set BOCHS to one built with --enable-fred")
        if kernel == "amd" and not os.environ.get("BOCHS"):
            pytest.skip("Linux hangs while it boots on the Ryzen of Debian 12's Bochs; set BOCHS")
        guest = BochsGuest(debian_kernel(NEWEST if kernel == "fred" else "6.1"), CPUS[kernel])
        guest.isolates_page_tables = kernel != "fred"  # Linux would give up FRED for that.
        return guest


def prepare(guest):
    for case in (*HARD, *INTEL_ONLY):
        for name, path in CASES[case].programs().items():
            guest.program(path, f"/bin/{name}")
    for name in ("kernel_work", "repeats", "shadows"):
        guest.program(subject(f"driver/{name}.c", "-static"))


suite = BochsSuite("bochs", prepare, default=(), kernels=tuple(CPUS))


@suite.runs("grep -m1 vendor_id /proc/cpuinfo; swtrace doctor --self-test", kernels=VENDORS)
def test_self_test(result, request):
    assert request.node.callspec.id in result.stdout.splitlines()[0].lower()
    assert len(re.findall("driver.* ok: the same", result.stdout)) == 2


@suite.runs("swtrace doctor --self-test", kernels=("fred",))
def test_self_test_under_fred(result):
    assert len(re.findall(" ok: the same", result.stdout)) == 2
    assert re.search(r"driver \(kernel\) +not tested: .*fred=off.*--engine vm", result.stdout)


@suite.runs(kernel_tests.BASICS, kernels=VENDORS)
def test_calls_sleeps_and_faults(result):
    kernel_tests.check_basics(result)


@suite.runs(program_tests.REPEATS)
def test_every_kind_of_rep(result):
    program_tests.check_repeats(result)


@suite.runs(program_tests.SHADOWS)
def test_instruction_after_mov_ss_and_registers(result):
    program_tests.check_shadows(result)


def hard_jobs():
    for name in (*HARD, *INTEL_ONLY):
        for job in suite.jobs(name, program_tests.script(CASES[name], "--user-only"),
                              kernels=("intel",) if name in INTEL_ONLY else None):
            yield pytest.param(*job.values, name, marks=job.marks, id=job.id)


@pytest.mark.parametrize("result, name", hard_jobs(), indirect=["result"])
def test_hard_program(result, name):
    CASES[name].check(result.folder)
