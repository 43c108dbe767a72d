# SPDX-License-Identifier: MIT
"""pitrace on Debian's arm64 kernel: the ptrace engine against the qemu engine, and the rest."""
import json

import pytest

from foreign import entries, placed_alike, program
from guest.cross import INTERRUPTIONS, build, endings, foreign_guest, interrupting, library_folders
from guest.kernels import AARCH64
from harness import BUILD, POST, ROOT, SWTRACE, instructions, run, stats, subject
from monitoring import recorded
from profiling import Profile
from tracing import function_of

pytestmark = [pytest.mark.guest, pytest.mark.slow, pytest.mark.timeout(3600)]

COMPILER = f"{AARCH64.triplet}-gcc"
CASES = {
    "accesses": "--function work -- accesses",
    "scalable": "--function accesses -- scalable",
    "atomics": "--function sequences -- atomics",
    "fault": "--function touch -- events fault",
    "leap": "--function leap -- events calls",
    "count": "--skip 100 --count 500 -- events calls",
    "registers": "--function special --regs -- accesses",
    "switched": "--start-off -- switched",
}
ENDLESS = """mkfifo input; events endless <input >output & target=$!
    exec 3>input; until [ -s output ]; do sleep 0.1; done
    {}
    exec 3>&-; wait $target"""
SCRIPTS = {
    **{name: f"swtrace run {words}" for name, words in CASES.items()},
    "attached": ENDLESS.format("swtrace run --count 2000 --pid $target 3>&-"),
    "killed": ENDLESS.format("""it_setup >&2 3>&-; swtrace itracepids $target; sleep 0.5
        kill -KILL $(swtrace info | sed -n 's/^collector: //p')
        until grep -q 'TracerPid:.0' /proc/$target/status; do sleep 0.1; done; sleep 0.5"""),
    "doctor": "swtrace doctor --self-test",
    "post": """cp ../accesses/swtrace.nrm2 .; post -list >list; post -stats -json >stats
        count_loads""",
    "profile-perf": "swtrace profile --engine perf -- busy split 1500",
    "profile-ptrace": "swtrace profile --engine ptrace -- busy split 1500",
    "perfometer": """export PERFOMETER_PORT=4000 PERFOMETER_WAIT=1
        swtrace monitor -- busy split 1500 2>said &
        until grep -q listening said; do sleep 0.2; done
        perf_server -nogui -f r.nrm2 4000; wait""",
    **{f"calls-{name}": interrupting("ptrace", "--function on_signal", steps)
       for name, steps in INTERRUPTIONS.items()},
}


def subjects():
    libraries = [f"-Wl,-rpath-link,{folder}" for folder in library_folders(AARCH64)[1]]
    return {
        **{name: program("aarch64", f"{name}.c", "-static") for name in ("accesses", "events")},
        "atomics": program("aarch64", "atomics.c", "-static", "-mno-outline-atomics"),
        "scalable": program("aarch64", "scalable.c", "-static", "-march=armv8.2-a+sve2"),
        "switched": program("aarch64", "switched.c", build(AARCH64, "lib/libperfutil.so")),
        "interrupted": subject("hard/interrupted.c", "-static", compiler=COMPILER),
        "busy": subject("profile/busy.c", compiler=COMPILER),
        "count_loads": subject(ROOT / "examples/count_loads.c", build(AARCH64, "lib/libnrm.so"),
                               *libraries, compiler=COMPILER),
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    guest = foreign_guest(AARCH64, with_driver=False)
    guest.library_folders.append(BUILD / "cross/aarch64/lib")
    for path in (*subjects().values(), *(build(AARCH64, f"bin/{name}")
                                         for name in ("post", "perf_server"))):
        guest.program(path)
    for name, text in SCRIPTS.items():
        guest.script(name, text)
    return guest.boot(tmp_path_factory.mktemp("arm"), timeout=3000)


def trace_of(results, name, status=0):
    return results[name].check(status).folder / "swtrace.nrm2"


def emulated(name, folder):
    options, command = (part.split() for part in CASES[name].split(" -- "))
    run(SWTRACE, "run", "-o", folder / "qemu.nrm2", *options, "--", subjects()[command[0]],
        *command[1:], status=None)
    return instructions(folder / "qemu.nrm2")


def comparable(insns):
    """The qemu engine has no addresses for prefetches, and its dc zva clears a larger block."""
    return placed_alike(
        [insn._replace(accesses=[access for access in insn.accesses if access.kind in "rw"])
         for insn in insns if "memset" not in function_of(insn) and "zva" not in insn.text])


@pytest.mark.parametrize("name, status", [("accesses", 3), ("fault", 0)])
def test_it_agrees_with_the_qemu_engine(results, name, status, tmp_path):
    trace = trace_of(results, name, status)
    native, foreign = instructions(trace), emulated(name, tmp_path)
    if name == "fault":  # The return from its handler is the kernel's code, or the emulator's.
        native, foreign = ([insn for insn in insns if function_of(insn) == "touch"]
                           for insns in (native, foreign))
    assert native and comparable(native) == comparable(foreign)
    summary = stats(trace)
    assert (summary["engine"], summary["arch"]) == ("ptrace", "aarch64")
    assert summary["signals"] == (name == "fault") and set(summary["gap_reasons"]) <= {"off"}


def test_scalable_vectors_have_their_addresses(results):
    _, *wanted = results["scalable"].stdout.splitlines()
    traced = [" ".join(f"{a.kind}:{a.address:x}:{a.size}" for a in insn.accesses)
              for insn in instructions(trace_of(results, "scalable"))
              if insn.text.startswith(("ld", "st", "prf"))]
    assert traced == [line.strip() for line in wanted]


def test_atomic_sequences_finish_and_stay_atomic(results):
    insns = instructions(trace_of(results, "atomics"))
    assert len({insn.tid for insn in insns}) == 3 and entries(insns, "count") >= 200


def test_dc_zva_clears_the_block_of_this_processor(results):
    assert {(access.address % 64, access.size)
            for insn in instructions(trace_of(results, "accesses", 3)) if "zva" in insn.text
            for access in insn.accesses} == {(0, 64)}


def test_windows_and_registers(results):
    assert entries(instructions(trace_of(results, "leap")), "tick") == 3
    assert stats(trace_of(results, "count"))["instructions"] == 500
    insns = instructions(trace_of(results, "switched"))
    assert (entries(insns, "traced"), entries(insns, "untraced")) == (3, 0)
    text = run(POST, "-r", trace_of(results, "registers", 3), "-list", "-regs").stdout
    assert "\tx9=3\n" in text and "v3=" in text


def test_a_running_program_is_left_unharmed(results):
    assert entries(instructions(trace_of(results, "attached")), "tick") > 100
    results["killed"].check()
    results["doctor"].check()


@pytest.mark.parametrize("name", list(INTERRUPTIONS)[1:])
def test_interrupted_calls_end_as_untraced(results, name):
    assert "write to a pipe: whole" in endings(results["calls-untraced"])
    assert endings(results[f"calls-{name}"]) == endings(results["calls-untraced"])


def test_post_and_libnrm_read_as_on_the_host(results):
    trace = trace_of(results, "post")
    assert (trace.parent / "list").read_text() == run(POST, "-r", trace, "-list").stdout
    count = stats(trace)["instructions"]
    assert json.loads((trace.parent / "stats").read_text())["instructions"] == count
    assert results["post"].stdout.startswith(f"{count} instructions")


@pytest.mark.parametrize("engine", ["perf", "ptrace"])
def test_a_profile_has_whole_stacks(results, engine):
    profile = Profile(trace_of(results, f"profile-{engine}"))
    assert profile.weight("main") > profile.weight() / 2 > 0


def test_perfometer_counts(results):
    seen, = recorded(results["perfometer"].check().folder / "r.nrm2").values()
    assert max(seen.counters["cpu"]) > 1
