# SPDX-License-Identifier: MIT
"""Sampling through the driver, and whole-system profiles, which are only taken in a guest."""
import pytest

from guest.kernels import NEWEST, debian_kernel
from guest.vm import Guest
from harness import subject
from profiling import CASES, Profile, check_case, programs, script_of

pytestmark = pytest.mark.guest

# Samples are lost at first, while the one emulated CPU reads the kernel's names.
WHOLE_SYSTEM = """busy split 60000 &
swtrace profile --engine {} --all {} -- sh -c 'busy kernel 200; kill '$!'; sleep 5; busy kernel 99'
"""


def boot(series, folder, root=None, user=None, cpus=1):
    """Runs the scripts between loading and unloading the driver. Emulated CPUs take turns on one
    counted clock, so with two of them each uses up the other's time."""
    guest = Guest(debian_kernel(series), cpus=cpus)
    # A clock of 4 ns an instruction: a guest that waits for the host would miss its ticks.
    guest.qemu_options += ["-icount", "shift=2,sleep=off"]
    for name, path in programs().items():
        guest.program(path, f"/bin/{name}")
    guest.program(programs()["busy"], "/bin/busy-setuid", 0o4755)
    guest.program(subject("profile/sample_requests.c"))
    guest.script("load", "pi_load.sh --group user")
    for name, text in (root or {}).items():
        guest.script(name, text)
    for name, text in (user or {}).items():
        guest.script(name, text, user=True)
    guest.script("unload", "pi_unload.sh; test ! -e /dev/pitrace-sample")
    results = guest.boot(folder)
    results["load"].check()
    results["unload"].check()
    return results


def profile_of(result, engine="driver"):
    profile = Profile(result.check().folder / "swtrace.nrm2", result.stdout, result.stderr)
    assert profile.stats["engine"] == engine
    return profile


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("series, as_root, as_user", [
    (NEWEST, ["split", "kernel", "waits"], ["split", "frame_of_100_kib", "waits"]),
    slow("6.1", ["split", "waits"], ["split", "waits"]),
    slow("6.12", CASES, []),
    slow("6.12", [], CASES),
])
def test_known_profiles(series, as_root, as_user, tmp_path):
    people = {"root": as_root, "user": as_user}
    results = boot(series, tmp_path, **{
        who: {f"{who}-{name}": script_of(name, "driver", "/bin") for name in names}
        for who, names in people.items()})
    for who, names in people.items():
        for name in names:
            result = results[f"{who}-{name}"].check()
            check_case(name, "driver", who == "root", result.folder, result.stdout, result.stderr)


def check_whole_system(profile):
    profile.assert_whole("call_kernel", "main")
    assert set(profile.under("call_kernel")) & set(profile.under("do_syscall_64"))
    assert set(profile.under("hot")) & set(profile.under("main"))
    assert {sample.pid for sample in profile.under(states={"idle"})} == {0}


def test_whole_system_and_permissions(tmp_path):
    results = boot(NEWEST, tmp_path, root={
        "all": WHOLE_SYSTEM.format("driver", ""),
        "other": "su other -c 'exec sleep 900' &\necho $! >/tmp/other",
    }, user={
        "setuid": "swtrace profile -- sh -c 'busy split 100; busy-setuid kernel 100; true'",
        "refused-other": 'swtrace profile --engine driver --pid "$(cat /tmp/other)"',
        "refused-all": "swtrace profile --all --duration 0.1",
        "refused-perf": "swtrace profile --engine perf -- true",
        "requests": "sample_requests",
    })
    check_whole_system(profile_of(results["all"]))
    setuid = profile_of(results["setuid"])
    assert setuid.under("hot") and not setuid.under("call_kernel")
    assert "cannot sample process" in results["refused-other"].check(2).stderr
    assert "run as root" in results["refused-all"].check(2).stderr
    assert "perf_event_paranoid is 3" in results["refused-perf"].check(2).stderr
    results["requests"].check()


@pytest.mark.slow
def test_other_whole_system_forms(tmp_path):
    results = boot("6.12", tmp_path, root={
        "perf": WHOLE_SYSTEM.format("perf", ""),
        "waits": WHOLE_SYSTEM.format("driver", "--thread-time"),
        "classic": "it_setup; swtrace enable tprof; swtrace on; busy split 100; swtrace off\n"
                   "it_teardown --trace-output=swtrace.nrm2",
    })
    check_whole_system(profile_of(results["perf"], "perf"))
    waits = profile_of(results["waits"])
    assert waits.weight("do_nanosleep") > 300000 and waits.under("kthread", {"blocked"})
    assert profile_of(results["classic"]).under("hot")


@pytest.mark.slow
def test_hard_times(tmp_path):
    results = boot("6.12", tmp_path, cpus=2, root={
        "cpus": "swtrace profile --all -- sleep 3",
        "event": "swtrace profile --user-only --event faults --period 10 -- busy faults 1000",
        "flood": "swtrace profile --user-only --rate 100k --buffer-size 64K busy frame 200 100",
        "unplug": """swtrace profile --user-only -- sh -c 'busy phases 600 & sleep 0.1
            for on in 0 1; do echo $on >/sys/devices/system/cpu/cpu1/online; done; wait'""",
        "killed": """busy split 600000 &
            target=$!
            swtrace profile --user-only --pid $target &
            until swtrace info 2>/dev/null | grep -q '^samples: [1-9]'; do sleep 0.2; done
            kill -9 "$(swtrace info | sed -n 's/^collector: //p')"
            wait $! || true
            grep '^State:.R' /proc/$target/status
            kill $target""",
    })
    assert {sample.cpu for sample in profile_of(results["cpus"]).samples} == {0, 1}
    assert profile_of(results["event"], "perf").under("touch")
    assert profile_of(results["flood"]).under("hot")
    assert profile_of(results["unplug"]).under("late")
    results["killed"].check()
