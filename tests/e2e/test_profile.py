# SPDX-License-Identifier: MIT
"""swtrace profile and the classic sampling commands, with perf events as the source."""
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from collecting import PERFUTIL, collector, info, refusal, started
from harness import POST, SWTRACE, listing, run, subject
from profiling import (CASES, IS_ROOT, PARANOIA, Profile, assert_likely, check_case,
                       needs_perf_events, programs, script_of, within_sampling_error)

NOBODY = 65534

pytestmark = needs_perf_events


def profile(*words, **options):
    done = run("swtrace", "profile", "--engine", "perf", *words, **options)
    return Profile(stdout=done.stdout, stderr=done.stderr)


def is_available(event, **options):
    return bool(re.search(rf"^{event} +\w+ +available",
                          run("swtrace", "event", "list", **options).stdout, re.M))


@pytest.fixture
def busy():
    return programs()["busy"]


@pytest.fixture(params=["root", "user"])
def person(request):
    """A folder with the programs that the user can reach, and how to run as that user."""
    if request.param == "root" and not IS_ROOT:
        pytest.skip("needs root")
    if request.param == "user" and PARANOIA > 2:
        pytest.skip("kernel.perf_event_paranoid forbids an ordinary user to sample")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bin").mkdir()
        for program, path in (programs() | {"swtrace": SWTRACE}).items():
            shutil.copy(path, folder / "bin" / program)
        options = {"cwd": folder, "env": os.environ | {"PITRACE_DIR": f"{folder}/collector",
                                                       "PATH": f"{folder}/bin:{os.defpath}"}}
        if request.param == "user" and IS_ROOT:
            os.chown(folder, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        yield folder, options


@pytest.mark.parametrize("name", CASES)
@within_sampling_error
def test_known_profile(name, person):
    folder, options = person
    done = run("sh", "-ec", script_of(name, "perf", folder / "bin"), timeout=120, **options)
    # In a container, root too may be kept out of the kernel.
    sees_kernel = is_available("context-switches", **options)
    check_case(name, "perf", sees_kernel, folder, done.stdout, done.stderr)


@pytest.mark.parametrize("person", ["user"], indirect=True)
def test_whole_system_is_refused_to_an_ordinary_user(person):
    options = person[1]
    if PARANOIA < 1:
        pytest.skip("this user may profile the whole system, which only a guest's tests do")
    assert "perf_event_paranoid=0" in refusal("swtrace", "profile", "--engine", "perf", "--all",
                                              "--duration", "0.1", **options)


def test_streams_and_status_pass_through():
    done = run("swtrace", "profile", "--", "sh", "-c", "cat; echo err >&2; exit 7", input="in",
               status=7)
    assert done.stdout == "in" and done.stderr.startswith("err\nswtrace: ")


@pytest.mark.parametrize("how", [("--rate", "250"), ("--period", "4M")])
def test_rate_sets_the_weight(busy, how):
    result = profile(*how, "--", busy, "split", "300")
    assert {sample.weight for sample in result.samples} == {4000}


@within_sampling_error
def test_event_with_a_period(busy):
    result = profile("--event", "page-faults", "--period", "100", "--", busy, "faults", "10000")
    lost = result.stats["gap_reasons"].get("lost-samples", {}).get("missing", 0)
    # Each CPU counts toward its own next sample.
    assert_likely(abs(len(result.under("touch")) + lost - 100) <= os.cpu_count())
    assert {sample.weight * 1000 for sample in result.samples} == {100}


@within_sampling_error
def test_event_at_a_rate(busy):
    result = profile("--event", "faults", "--", busy, "faults", "50000")
    assert_likely(result.weight("touch") > 0.8 * result.weight())


@within_sampling_error
def test_hardware_event_or_the_timer(busy):
    result = profile("--event", "cycles", "--", busy, "split", "200")
    assert ("the timer was sampled instead" in result.stderr) != is_available("cycles")
    assert_likely(result.weight("hot") > 0.8 * result.weight())


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.plain_build
@pytest.mark.parametrize("kinds", [2, 1], ids=["both count", "one lacks the event"])
def test_both_kinds_of_core_are_sampled_on_stand_in_counters(busy, kinds):
    big, little = sorted(os.sched_getaffinity(0))[:2]
    for name, cpu in ("cpu_core", big), ("cpu_atom", little if kinds == 2 else 9999):
        Path("machine", name).mkdir(parents=True)
        Path("machine", name, "cpus").write_text(f"{cpu}\n")
        Path("machine", name, "type").write_text(f"{100 + cpu}\n")
    stand_in = subject("perfometer_hybrid_pmu.c", "-shared", "-fPIC")
    result = profile("--event", "cycles", "--period", "100", "--", "env", "-u", "LD_PRELOAD", "sh",
                     "-c", f"for n in {big} {little}; do taskset -c $n {busy} faults 5000; done",
                     env=os.environ | {"LD_PRELOAD": str(stand_in), "BIG_CPU": str(big)})
    assert {sample.cpu for sample in result.under("touch")} == {big, little if kinds == 2 else big}
    assert kinds == 2 or "some kinds of core in this machine do not count cycles" in result.stderr


def test_user_only(busy):
    result = profile("--user-only", "--", busy, "kernel", "300")
    assert result.under("call_kernel")
    assert not [sample for sample in result.samples if sample.address.startswith("ffff")]


@pytest.mark.skipif(int(os.uname().release.split(".")[0]) < 6,
                    reason="before Linux 6.0 only a later sample tells of a loss")
def test_lost_samples_are_counted(busy):
    """The program does all of its work while the collector is stopped."""
    script = f"echo ready; read line; {busy} split 300 >/dev/null; echo done"
    with started("swtrace", "profile", "--engine", "perf", "--buffer-size", "64K", "--",
                 "sh", "-c", script, stdin=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        pid = int(info()["collector"])
        os.kill(pid, signal.SIGSTOP)
        try:
            print(file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "done\n"
        finally:
            os.kill(pid, signal.SIGCONT)
        stderr = recorder.communicate(timeout=60)[1]
    lost = int(re.search(r"(\d+) samples \([\d.]+%\) were lost.*--buffer-size", stderr)[1])
    assert lost >= 20 and Profile().stats["gap_reasons"]["lost-samples"]["missing"] == lost


@within_sampling_error
def test_duration_leaves_the_command_running(busy):
    result = profile("--duration", "100ms", "--", busy, "phases", "1600")
    assert set(result.truth()) == {"early", "late"}
    assert_likely(result.under("early") and not result.under("late"))


def test_killed_target_keeps_its_samples(busy):
    done = run("swtrace", "profile", "--", "sh", "-c", f"{busy} split 100; kill -9 $$",
               status=-signal.SIGKILL)
    assert Profile().under("hot") and "recorded" in done.stderr


def test_many_short_processes_fit_the_size_limit():
    """Each has mappings of its own, and those of dropped samples must not take up the room."""
    result = profile("--rate", "10000", "--max-size", "48K", "--", "sh", "-c",
                     "for i in $(seq 300); do env true; done")
    assert os.path.getsize("swtrace.nrm2") <= 48 << 10
    assert len(result.samples) >= 15


@pytest.mark.parametrize("limit", [(), ("--max-size", "1M")])
@within_sampling_error
def test_program_starts_stops_and_marks(limit):
    result = profile("--start-off", *limit, "--", subject("profile/windows.c", PERFUTIL))
    assert_likely(min(result.weight("first_window"), result.weight("second_window")) > 50000)
    assert not result.under("before") + result.under("between") + result.under("after")
    assert any("half way" in line for line in listing("swtrace.nrm2"))


def test_script_starts_and_stops(busy):
    script = f"{busy} vdso 50; swtrace on; {busy} split 100; swtrace off; {busy} kernel 50"
    result = profile("--start-off", "--", "sh", "-ec", script)
    assert result.under("hot") and not result.under("read_clock") + result.under("call_kernel")


@pytest.mark.parametrize("setting, weight", [(("setrate", "500"), 2000),
                                             (("event", "task-clock", "-c", "3M"), 3000)])
def test_classic_commands(setting, weight):
    with collector():
        run("swtrace", "enable", "tprof")
        run("swtrace", *setting)
        run(subject("profile/windows.c", PERFUTIL))
        run("swtrace", "get")
    result = Profile()
    assert {sample.weight for sample in result.samples} == {weight}
    run(POST)
    assert "first_window" in Path("tprof.out").read_text()


@pytest.mark.parametrize("words, expected", [
    ("profile --rate 0 -- true", "cannot be 0"),
    ("profile --rate 1M -- true", "at most 100000"),
    ("profile --rate 10 --period 1M -- true", "one of them"),
    ("profile --period 10 -- true", "at least 10000"),
    ("profile --event nonsense -- true", "swtrace event list"),
    ("profile --event no/such/ -- true", "swtrace event list"),
    ("profile --event no:such -- true", "tracepoint"),
    ("profile --event faults --thread-time -- true", "leave one of them out"),
    ("profile --event cs --user-only -- true", "--user-only"),
    ("profile --max-size 1K -- true", "at least 16384"),
    ("profile --stack-size 1G -- true", "at most"),
    ("profile --buffer-size 1 -- true", "at least"),
    ("profile --engine fast -- true", "cannot take samples"),
    ("profile", "nothing to record"),
    ("setrate", "one number"),
    ("setrate 0", "cannot be 0"),
    ("event nonsense", "swtrace event list"),
    ("ai 0", "out of range"),
    ("ai 1 0", "above 0"),
])
def test_refusals(words, expected):
    assert expected in refusal("swtrace", *words.split())
    assert not Path("swtrace.nrm2").exists()


@within_sampling_error
def test_ai_sees_a_busy_cpu(busy):
    Path("log").unlink(missing_ok=True)
    cpu = min(os.sched_getaffinity(0))
    with started("taskset", "-c", cpu, busy, "split", "60000"):
        text = run("swtrace", "ai", "0.3", "2", "-l", "log").stdout
    rows = [line.split() for line in text.splitlines()]
    assert rows[0] == ["INTERVAL", "CPU", "IDLE", "BUSY", "INTR", "STEAL"]
    assert [row[0] for row in rows if row[1] == "all"] == ["1", "2", "total"]
    assert all(abs(sum(map(float, row[2:])) - 100) < 0.1 for row in rows[1:])
    assert_likely([float(row[2]) < 30 for row in rows if row[:2] == ["total", str(cpu)]] == [True])
    assert Path("log").read_text() == text


def test_ai_summary_after_an_interrupt():
    with started("swtrace", "ai", "-s", "-t") as watcher:
        assert watcher.stdout.readline().startswith("TIME")
        watcher.send_signal(signal.SIGINT)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8} +total +all( +[\d.]+){4}\n",
                            watcher.communicate(timeout=60)[0])
        assert watcher.returncode == 0
