# SPDX-License-Identifier: MIT
"""The perfometer calls, `swtrace monitor` and perf_server, as users drive them."""
import os
import shutil
import signal
import stat
import statistics
import time
import urllib.error
from pathlib import Path

import pytest

from harness import BUILD, POST, ROOT, SWTRACE, instructions, run, stats, subject, wait_for
from interrupting import assert_undisturbed, blocked
from monitoring import LIBPERFUTIL, PERF_SERVER, recorded, state_of, total
from profiling import needs_perf_events

pytest_plugins = ["monitoring"]
pytestmark = pytest.mark.usefixtures("lab")

CLASSIC = """
#include <perfometer.h>
#include <perfcolorcodes.h>
#include <unistd.h>
int main(void)
{
    perfometer();
    mark_perfometer(RED, "first");
    usleep(20000);
    perfometer_update();
    mark_perfometer(BLUE, "second");
    stop_perfometer();
    mark_perfometer(GREEN, "unseen");
    return 7;
}
"""


@pytest.mark.parametrize("build", [
    ["cc", "t.c", LIBPERFUTIL],
    ["cc", "-static", "t.c", LIBPERFUTIL],
    ["g++", "-Werror", "-xc++", "t.c", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lperfutil"],
], ids=["plain", "static", "shared-c++"])
def test_classic_program_is_recorded(lab, build):
    Path("t.c").write_text(CLASSIC)
    run(*build, f"-I{ROOT}/include")
    program = lab.process("./a.out")
    run(PERF_SERVER, "-nogui", "-f", "r.nrm2", "localhost", program.port)
    program.finish(7)
    assert program.errors() == f"perfometer: listening on port {program.port}\n"
    seen = recorded("r.nrm2")[program.pid]
    assert seen.marks == [(0xff0000, "first"), (0x0000ff, "second")]
    assert {"cpu", "faults", "switches", "memory", "read", "write"} <= set(seen.counters)
    assert stats("r.nrm2")["complete"]
    assert stat.S_IMODE(os.stat("r.nrm2").st_mode) == 0o600


def test_it_waits_for_a_server(lab):
    script = lab.script()
    script.send("start")
    port = script.port
    time.sleep(0.3)
    assert script.output() == ""
    lab.server(port)
    script.do()


def test_a_late_server_gets_the_past(lab):
    script = lab.script(PERFOMETER_WAIT="0")
    script.do("start", "mark 1 early", "mark 2 later")
    server = lab.server(script.port)
    server.wait_state("running")
    script.finish()
    server.wait_state("ended")
    assert server.labels() == ["early", "later"]


def test_a_full_backlog_is_a_stated_gap(lab):
    script = lab.script(PERFOMETER_WAIT="0", PERFOMETER_BACKLOG="1k", PERFOMETER_RATE="200")
    script.do("start", "mark 1 forgotten", "mark 2 in force")
    witness = lab.server(script.port)
    witness.wait_state("running")
    wait_for(lambda: len(witness.values("cpu")) > 30, "more samples than fit")
    server = lab.server("-nogui", "-f", "r.nrm2", script.port)
    server.said("samples and marks before .* are missing")
    script.finish()
    server.finish()
    seen = recorded("r.nrm2")[script.pid]
    assert seen.marks == [(2, "in force")]
    assert seen.gaps and all("disconnected" in gap for gap in seen.gaps)


def test_programs_dial_a_server_that_starts_later(lab, closed_port):
    scripts = [lab.script(PERFOMETER_SERVER=f" localhost:{closed_port}\r\n") for _ in range(3)]
    for number, script in enumerate(scripts):
        script.do("start", f"mark {number} before the server")
        script.said("Connection refused; trying again")
    server = lab.server("-nogui", "-accept", closed_port, "-f", "r.nrm2")
    for script in scripts:
        server.said(f"{script.pid}: connected")
    for script in scripts:
        script.finish()
    server.finish()
    assert {pid: seen.marks for pid, seen in recorded("r.nrm2").items()} == {
        script.pid: [(number, "before the server")] for number, script in enumerate(scripts)}


def test_the_program_notices_nothing(lab):
    script = lab.script()
    before = script.do("describe")
    script.send("start")
    server = lab.server(script.port)
    assert script.do("mark 1 a", "update", "count 1 n", "describe") == before
    server.post("pause")
    server.wait_state("paused")
    server.post("resume")
    assert script.do("describe") == before
    assert script.do("stop", "describe") == before
    assert "perfometer" not in Path(f"/proc/{script.pid}/maps").read_text().replace(
        script.child.args[0], "").replace(str(Path.cwd()), "")
    wait_for(lambda: not script.agents(), "the agent to end")
    assert server.wait_state("ended")["remark"] == "called stop_perfometer()"


def test_a_forked_child_leaves_its_parent_alone(lab):
    script, server = lab.watched()
    script.do("fork", "mark 1 parent")
    wait_for(server.labels, "the mark")
    assert server.labels() == ["parent"]
    assert "app.child" not in server.metrics()


def test_it_starts_again_on_the_same_port(lab, closed_port):
    script = lab.script(PERFOMETER_PORT=closed_port, PERFOMETER_WAIT="0")
    script.do("mark 1 before", "stop", "start", "start", "stop")
    wait_for(lambda: not script.agents(), "the agent to end")
    script.do("start", "mark 2 again")
    assert script.errors() == f"perfometer: listening on port {closed_port}\n" * 2
    server = lab.server(closed_port)
    server.wait_state("running")
    assert wait_for(server.labels, "the mark") == ["again"]


@pytest.mark.parametrize("setting, words", [
    ({"PERFOMETER_SWTRACE": "/nonexistent"}, "cannot find swtrace"),
    ({"PERFOMETER_PORT": "http"}, 'PERFOMETER_PORT: "http" is not a port'),
    ({"PERFOMETER_RATE": "1000"}, "PERFOMETER_RATE is out of range"),
    ({"PERFOMETER_WAIT": "maybe"}, "set it to 0 or 1"),
    ({"PERFOMETER_METRICS": "cpu,speed"}, 'no metric "speed"; choose among cpu'),
    ({"PERFOMETER_KEY_FILE": "/dev/null/key"}, "cannot make the key file"),
])
def test_a_failure_leaves_the_program_running(lab, setting, words):
    script = lab.script(**setting)
    script.do("start", "mark 1 a", "update", "count 1 n", "stop")
    assert words in script.errors() and "runs on unmonitored" in script.errors()
    script.finish()


@pytest.mark.parametrize("events_denied", [False, True])
def test_rates_add_up_to_the_work_done(lab, events_denied):
    script = lab.script(*[subject("perfometer_deny_events.c")] * events_denied)
    script.send("start")
    server = lab.server("-metric", "disk-write", "-metric", "major-faults", script.port)
    script.do("burn 0.3", "touch 40", "write 7000000", *["sleep 0.001"] * 50,
              *["count 10 items", "update"] * 100, "gauge -2.5 level", "stop")
    server.wait_state("ended")
    cpu = server.values("cpu")
    # The task clock, unlike the program's own, includes what a hypervisor takes.
    assert 0.29 < total(cpu) / 100 < cpu[-1][1] - cpu[0][0] + 0.05
    assert total(server.values("faults")) == pytest.approx(40e6 / os.sysconf("SC_PAGESIZE"), 0.02)
    assert total(server.values("write")) == pytest.approx(7e6, rel=0.001)
    # It wrote to /dev/null, and touched memory that no storage is behind.
    for part, whole in ("disk-write", "write"), ("major-faults", "faults"):
        assert server.values(part) and total(server.values(part)) < total(server.values(whole)) / 10
    assert total(server.values("switches")) >= 40
    assert 40e6 < server.values("memory")[-1][2] < 45e6
    assert total(server.values("app.items")) == pytest.approx(1000, rel=0.001)
    assert server.values("app.level")[-1][2] == -2.5
    if events_denied:
        assert "is not permitted" in server.metrics()["instructions"]["problem"]


@pytest.mark.parametrize("seconds", [0.003, 0])
def test_every_count_is_in_the_phase_that_made_it(lab, seconds):
    script, live = lab.watched("-f", "r.nrm2")
    script.do(f"rows 20 {seconds}", "stop")
    live.wait_state("ended")
    expected = {"solve": 0, "write": pytest.approx(2000, rel=0.02 if seconds == 0 else 1e-5),
                "after": 0}
    assert live.phase_sums("app.rows") == expected
    live.stop()
    assert lab.server("-r", "r.nrm2").phase_sums("app.rows") == expected


@pytest.mark.parametrize("level, advice", [(2, "a container must allow"), (3, "CAP_SYS_ADMIN")])
@pytest.mark.plain_build
def test_the_advice_on_a_refused_counter_fits_the_setting(level, advice):
    Path("machine").mkdir()
    Path("machine/paranoia").write_text(f"{level}\n")
    done = run(subject("perfometer_deny_events.c"), SWTRACE, "monitor", "--metrics", "cycles", "--",
               "true", env=os.environ | {"LD_PRELOAD": hybrid_pmu()})
    assert advice in done.stderr and ("paranoid=2" in done.stderr) == (level > 2)


def hybrid_pmu():
    return str(subject("perfometer_hybrid_pmu.c", "-shared", "-fPIC"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.plain_build
@needs_perf_events
def test_both_kinds_of_core_are_counted_on_stand_in_counters(lab):
    big, little = sorted(os.sched_getaffinity(0))[:2]
    for name, cpu in ("cpu_core", big), ("cpu_atom", little):
        Path("machine", name).mkdir(parents=True)
        Path("machine", name, "cpus").write_text(f"{cpu}\n")
        Path("machine", name, "type").write_text(f"{100 + cpu}\n")
    script = lab.script("taskset", "-c", big)
    script.do("idle")
    agent = lab.agent("--pid", script.pid, "--metrics", "cycles,faults", "--rate", "0.1",
                      LD_PRELOAD=hybrid_pmu(), BIG_CPU=big)
    server = lab.server(agent.port)
    server.wait_state("running")
    script.do("touch 10", "burn 0.1")
    os.sched_setaffinity(script.pid, {little})
    script.do("touch 30")
    script.finish()
    server.wait_state("ended")
    assert total(server.values("faults")) > 40e6 / os.sysconf("SC_PAGESIZE")
    assert total(server.values("cycles")) == pytest.approx(total(server.values("faults")), rel=0.01)


def test_update_takes_a_sample_now(lab):
    script, server = lab.watched(PERFOMETER_RATE="0.1")
    for value in range(1, 8):
        script.do(f"gauge {value} step", "sleep 0.01", "update")
        wait_for(lambda: [v for *_, v in server.values("app.step")][-1:] == [value], "the sample")
    spans = [end - start for start, end, _ in server.values("app.step")]
    assert len(spans) >= 7 and statistics.median(spans) < 9, "the ticks are 10 s apart"


def test_a_gauge_that_two_threads_named_at_once_follows_the_program(lab):
    script, server = lab.watched()
    script.do("gauge 1 level", "twin", "gauge 2 level", "sleep 0.1", "stop")
    server.wait_state("ended")
    assert server.values("app.level")[-1][2] == 2


def test_a_mark_that_is_never_finished_is_a_stated_gap(lab):
    script, server = lab.watched("-f", "r.nrm2")
    script.do("half-mark", "mark 1 next")
    assert wait_for(server.labels, "the mark") == ["next"]
    server.stop()
    [gap] = recorded("r.nrm2")[script.pid].gaps
    assert "count=1 " in gap


@needs_perf_events
def test_threads_and_children_are_counted(lab):
    burn = f"echo burn 0.2 | {subject('perfometer_script.c', LIBPERFUTIL)}"
    agent = lab.agent("--wait", "--", "sh", "-c", f"{burn} & {burn}; wait")
    server = lab.server(agent.port)
    server.wait_state("ended")
    assert total(server.values("cpu")) / 100 >= 0.39


def test_metrics_switch_while_it_runs(lab):
    script, server = lab.watched(PERFOMETER_METRICS=" cpu, memory ")
    assert [name for name, metric in server.metrics().items() if metric["on"]] == ["cpu", "memory"]
    script.do("thread", "thread")
    server.post("select", metric="memory", on=0)
    server.post("select", metric="threads")
    assert wait_for(lambda: server.values("threads"), "a sample")[0][2] == 3
    assert server.values("memory")[-1][1] <= server.values("threads")[0][0] + 1e-3


def test_an_unavailable_metric_says_why_and_has_no_value(lab):
    wanted = ["cycles", "ipc", "migrations", "PAPI_NONESUCH"]
    script = lab.script(subject("perfometer_deny_events.c"), PERFOMETER_METRICS=",".join(wanted))
    script.send("start", "burn 0.5", "stop")
    server = lab.server("-f", "r.nrm2", "-metric", "cpu", script.port)
    server.wait_state("ended")
    for name in wanted:
        assert not server.metrics()[name]["on"]
        assert f"{name} is unavailable: {server.metrics()[name]['problem']}" in script.errors()
    server.stop()
    assert set(recorded("r.nrm2")[script.pid].counters) == {"cpu"}


def test_hardware_counters_where_there_are_some(lab):
    script, server = lab.watched()
    if problem := server.metrics()["ipc"]["problem"]:
        pytest.skip(problem)
    script.do("burn 0.2", "stop")
    server.wait_state("ended")
    assert total(server.values("instructions")) > script.progress() * 20000
    assert 0.05 < statistics.median(value for *_, value in server.values("ipc")) < 16


@pytest.mark.plain_build
@needs_perf_events
def test_ratios_and_presets_on_stand_in_counters(lab):
    if "libpapi" not in run("ldd", SWTRACE).stdout:
        pytest.skip("swtrace was built without PAPI")
    script = lab.script()
    script.do("idle")
    agent = lab.agent("--pid", script.pid, "--metrics", "ipc,cpu,faults,PAPI_FP_OPS",
                      LD_PRELOAD=subject("perfometer_fake_pmu.c", "-shared", "-fPIC"))
    server = lab.server("-metric", "PAPI_L1_DCM", "-metric", "PAPI_SP_OPS", agent.port)
    server.said("PAPI_L1_DCM is unavailable: PAPI cannot count it")
    script.do("touch 50")
    wait_for(lambda: len(server.values("PAPI_SP_OPS")) > 15, "samples")
    wait_for(lambda: server.values("faults")[-1][2] == 0, "a sample without faults")
    script.finish()
    server.wait_state("ended")
    for name, rate in ("PAPI_FP_OPS", 1e6), ("PAPI_SP_OPS", 3e6):
        assert statistics.median(v for *_, v in server.values(name)) == pytest.approx(rate, rel=0.2)
    assert max(value for *_, value in server.values("ipc")) > 10, "nanoseconds for each fault"
    assert 0 < len(server.values("ipc")) < len(server.values("cpu")), "no ratio without a divisor"
    assert not server.values("instructions")


def test_labels_stay_text(lab):
    labels = ["</script><b>x", "\x1b[2J%s%n", "é" * 80, "bad \udcff byte", ""]
    script, server = lab.watched()
    script.do(*(f"mark -1 {label}" for label in labels), "stop")
    graph = server.wait_state("ended")
    assert [phase[1:] for phase in graph["phases"]] == [
        [0xffffff, label] for label in [*labels[:2], "é" * 53, "bad \ufffd byte", ""]]


def test_a_flood_of_marks_is_thinned_and_counted(lab):
    script, server = lab.watched("-nogui", "-f", "r.nrm2")
    script.do("marks 200000 flood", "mark 0 last")
    script.finish()
    server.finish()
    seen = recorded("r.nrm2")[script.pid]
    assert seen.marks[-1] == (0, "last") and len(seen.marks) < 100000
    assert len(seen.marks) + sum(int(gap.split("count=")[1].split()[0]) for gap in seen.gaps) \
        == 200001
    assert server.errors().count("some are left out") == 1


def test_too_many_counters_are_reported(lab):
    script, server = lab.watched()
    script.do(*(f"count 1 c{number}" for number in range(40)))
    server.said("more than 32 counters")
    wait_for(lambda: sum(name.startswith("app.") for name in server.metrics()) == 32, "them")


def test_pause_holds_every_thread(lab):
    script, server = lab.watched()
    script.do("thread", "thread", "work")
    for _ in range(3):
        server.post("pause", program=1)
        script.wait_paused()
        server.post("resume", program=1)
        script.wait_running()
    wait_for(lambda: server.get("graph", program=1)["pauses"], "the pauses in the graph")


def test_pause_loses_no_signal_and_breaks_no_call(lab):
    script, server = lab.watched()
    script.send("epoll")
    wait_for(lambda: len(os.listdir(f"/proc/{script.pid}/fd")) > 4, "the epoll descriptor")
    server.post("pause")
    script.wait_paused()
    server.wait_state("paused")
    server.post("resume")
    server.wait_state("running")
    script.do("idle")
    assert "epoll=1 " in script.output()
    server.post("pause")
    script.wait_paused()
    script.child.send_signal(signal.SIGUSR1)
    server.post("resume")
    assert script.do("describe").startswith("signals=1 ")


@pytest.mark.parametrize("ending", ["resume", "killed agent"])
def test_pause_cuts_no_transfer_and_keeps_each_deadline(lab, ending):
    with blocked() as program:
        agent = lab.agent("--pid", program.pid)
        server = lab.server(agent.port)
        server.wait_state("running")
        program.begin()
        program.halfway()
        server.post("pause")
        tasks = Path(f"/proc/{program.pid}/task")
        wait_for(lambda: {state_of(task) for task in tasks.iterdir()} == {"t"}, "the pause")
        if ending == "resume":
            time.sleep(0.95)
            server.post("resume")
        else:
            time.sleep(0.15)
            agent.kill()
        assert_undisturbed(program)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_paused_program_can_be_ended(lab, number):
    script, server = lab.watched()
    script.do("thread")
    server.post("pause")
    script.wait_paused()
    script.child.send_signal(number)
    script.finish(-number)
    server.wait_state("ended")


def test_alarm_pauses_once_for_each_crossing(lab):
    script, server = lab.watched("-alarm", "app.depth > 5")
    for _ in range(2):
        script.do("gauge 1 depth", "work")
        wait_for(lambda: [v for *_, v in server.values("app.depth")][-3:] == [1] * 3, "samples")
        script.send("gauge 9 depth")
        script.wait_paused()
        assert server.wait_state("paused")["remark"] == "app.depth was 9, above 5"
        server.post("resume")
        since = server.wait_state("running")["last"]
        wait_for(lambda: server.wait_state("running")["last"] > since + 0.4, "more samples")
    assert server.errors().count(": pausing") == 2
    with pytest.raises(urllib.error.HTTPError):
        server.post("select", metric="app.depth", on=0)


def test_alarm_below_a_threshold_makes_a_note(lab):
    script, server = lab.watched("-alarm", "app.level<5:note")
    script.do("gauge 9 level")
    wait_for(lambda: len(server.values("app.level")) > 2, "samples")
    assert "below" not in server.errors()
    script.do("gauge 2 level")
    server.said("app.level was 2, below 5")


def test_alarm_takes_a_trace_without_a_page(lab):
    script, server = lab.watched("-nogui", "-alarm", "app.go>0:trace", "-captures", "taken",
                                 "-capture-count", "5k", "-capture-time", "60")
    script.do("work", "gauge 1 go")
    trace = server.said(r"saved its trace as (\S+)")[1]
    traced = instructions(trace)
    assert len(traced) == 5000 and any(insn.symbol.startswith("busy_round") for insn in traced)
    assert stat.S_IMODE(os.stat(trace).st_mode) == 0o600
    script.wait_running()
    script.finish()
    server.finish()
    assert len(os.listdir("taken")) == 1


@needs_perf_events
def test_a_paused_program_is_profiled_and_paused_again(lab):
    script, server = lab.watched()
    script.do("work")
    server.post("pause")
    script.wait_paused()
    server.post("capture", program=1, kind="profile", seconds=2)
    profile = server.said(r"saved its profile as (\S+)")[1]
    assert "busy_round" in run(POST, "-r", profile, "-folded").stdout
    script.wait_paused()


def test_a_capture_survives_the_end_of_its_program(lab):
    script, server = lab.watched()
    script.do("work")
    server.post("capture", program=1, kind="trace", seconds=500, instructions="100G")
    wait_for(lambda: "TracerPid:\t0" not in Path(f"/proc/{script.pid}/status").read_text(), "it")
    script.finish()
    server.wait_state("ended")
    assert stats(server.said(r"saved its trace as (\S+)")[1])["complete"]


def test_stop_monitoring_leaves_the_program_running(lab):
    script, server = lab.watched()
    script.do("work")
    server.post("pause")
    script.wait_paused()
    server.post("stop")
    script.wait_running()
    wait_for(lambda: not script.agents(), "the agent to end")
    script.do("mark 1 unheard", "stop")


def test_monitor_passes_on_streams_and_status():
    done = run(SWTRACE, "monitor", "--", "sh", "-c", "cat; echo said >&2; exit 7",
               input="fed\n", status=7)
    assert done.stdout == "fed\n" and done.stderr.endswith("\nsaid\n")
    run(SWTRACE, "monitor", "--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    probe = ["sh", "-c", "grep ^Sig[BI] /proc/self/status; ls /proc/self/fd; ulimit -n"]
    assert run(SWTRACE, "monitor", "--", *probe).stdout == run(*probe).stdout


def test_monitor_of_a_command(lab):
    agent = lab.agent("--", "sh", "-c", "sleep 1000; true")
    server = lab.server(agent.port)
    server.wait_state("running")
    details = server.get("details", program=1)["details"]
    assert (details["name"], details["command"]) == ("sh", "sh -c sleep 1000; true")
    assert details["executable"] == os.path.realpath(shutil.which("sh"))
    shell = Path(f"/proc/{details['pid']}")
    child = int(wait_for((shell / f"task/{shell.name}/children").read_text, "its child"))
    server.post("pause")
    wait_for(lambda: state_of(Path(f"/proc/{child}")) == "t", "the child to be paused too")
    agent.child.terminate()
    assert server.wait_state("ended")["remark"] == "was killed by SIGTERM"
    agent.finish(-signal.SIGTERM)
    os.kill(child, signal.SIGKILL)


def test_monitor_of_a_pid_ends_without_it(lab):
    script = lab.script()
    script.do("traceable", "thread", "work")
    agent = lab.agent("--pid", script.pid)
    server = lab.server(agent.port)
    server.wait_state("running")
    server.post("pause")
    script.wait_paused()
    agent.child.send_signal(signal.SIGINT)
    agent.finish()
    script.wait_running()
    assert server.wait_state("ended")["remark"] == "is no longer monitored"


def test_a_removed_program_runs_on_and_has_no_graph(lab):
    script, server = lab.watched()
    script.do("work")
    server.post("pause")
    script.wait_paused()
    server.post("remove", program=1)
    script.wait_running()
    assert server.get("graph", program=1) is None


def test_two_servers_watch_one_program(lab):
    script, first = lab.watched()
    second = lab.server("-nogui", "-f", "r.nrm2", script.port)
    second.said("connected")
    script.do("mark 5 for both")
    wait_for(first.labels, "the mark")
    script.finish()
    second.finish()
    first.wait_state("ended")
    assert first.labels() == ["for both"]
    assert recorded("r.nrm2")[script.pid].marks == [(5, "for both")]


def test_replay_shows_what_was_live(lab):
    script, live = lab.watched("-f", "r.nrm2")
    script.do("mark 1 one", "burn 0.1", "count 5 n", "mark 2 two", "sleep 0.2")
    script.finish()
    live.wait_state("ended")
    routes = [("graph", {"metric": "cpu"}), ("graph", {"metric": "app.n"})]
    before = [live.get(route, program=1, **query) for route, query in routes]
    details = live.get("details", program=1)["details"]
    live.stop()
    replay = lab.server("-r", "r.nrm2")
    for seen, (route, query) in zip(before, routes):
        again = replay.get(route, program=1, **query)
        assert total(again["values"]) == pytest.approx(total(seen["values"]), rel=1e-3)
        assert [phase[1:] for phase in again["phases"]] == [[1, "one"], [2, "two"]]
    assert replay.get("details", program=1)["details"] == details
    assert replay.metrics()["cpu"]["unit"] == "%"
    with pytest.raises(urllib.error.HTTPError):
        replay.post("pause")


def test_a_killed_server_leaves_a_readable_recording(lab):
    script, server = lab.watched("-f", "r.nrm2")
    script.do("mark 1 kept")
    wait_for(lambda: "kept" in run(POST, "-r", "r.nrm2", "-list", status=None).stdout, "a flush")
    server.kill()
    replay = lab.server("-r", "r.nrm2")
    assert replay.labels() == ["kept"] and "is not whole" in replay.errors()
    replay.stop(3)


def test_a_restarted_server_loses_nothing(lab):
    script, server = lab.watched("-f", "r.nrm2")
    for label in "first", "second":
        script.do(f"mark 1 {label}")
        wait_for(lambda: label in server.labels(), "the mark")
        server.stop()
        server = lab.server("-f", "r.nrm2", script.port)
        server.wait_state("running")
    assert "the earlier r.nrm2 is now" in server.errors()
    script.do("mark 1 third", "stop")
    server.wait_state("ended")
    server.stop()
    assert {path.name: [label for _, label in recorded(path)[script.pid].marks]
            for path in Path().glob("r.*")} == {"r.1.nrm2": ["first"],
                                                "r.2.nrm2": ["first", "second"],
                                                "r.nrm2": ["first", "second", "third"]}


def test_a_program_that_joins_late_is_recorded_from_its_start(lab):
    early = lab.script(PERFOMETER_WAIT="0")
    early.do("start", "mark 1 long ago", "count 700 n", "update", "sleep 0.3")
    first, server = lab.watched("-f", "r.nrm2")
    wait_for(lambda: "counter" in run(POST, "-r", "r.nrm2", "-list", status=None).stdout, "a flush")
    server.post("add", address=early.port)
    server.wait_state("running", 2)
    for number, script in enumerate((first, early), 1):
        script.finish()
        server.wait_state("ended", number)
    server.stop()
    assert not stats("r.nrm2")["gaps"] and stats("r.nrm2")["seconds"] > 1.3
    assert lab.server("-r", "r.nrm2").phase_sums("app.n") == {"long ago": pytest.approx(700)}


def test_a_recording_says_what_it_lacks(lab, closed_port):
    script, server = lab.watched("-f", "r.nrm2", "-timeout", 100)
    server.post("add", address=closed_port)
    os.kill(*script.agents(), signal.SIGKILL)
    server.wait_state("reconnecting")
    server.stop()
    assert "r.nrm2 has 1 gap" in server.errors()
    summary = stats("r.nrm2")
    assert summary["gaps"] == 1
    assert summary["notices"] == [f"127.0.0.1:{closed_port} was never reached"]
    replay = lab.server("-r", "r.nrm2")
    assert "The rest of its run is missing" in replay.wait_state("lost")["remark"]


def test_an_unreachable_program_fails_and_keeps_the_old_recording(closed_port):
    Path("r.nrm2").write_text("old")
    done = run(PERF_SERVER, "-nogui", "-f", "r.nrm2", closed_port, status=2)
    assert "Connection refused" in done.stderr
    assert [path.read_text() for path in Path().glob("r.nrm2*")] == ["old"]


@pytest.mark.parametrize("command, words", [
    ([PERF_SERVER, "-nogui"], "nothing to watch"),
    ([PERF_SERVER, "localhost"], "has no port"),
    ([PERF_SERVER, "localhost", "70000"], "not a port"),
    ([PERF_SERVER, "-f", "missing/r.nrm2"], "cannot write missing/r.nrm2"),
    ([PERF_SERVER, "-f", "."], "not a regular file"),
    ([PERF_SERVER, "-f", "a", "-f", "b"], "-f is given twice"),
    ([PERF_SERVER, "-r", "missing.nrm2"], "missing.nrm2"),
    ([PERF_SERVER, "-nogui", "-accept", "0", "-alarm", "cpu>1"], "nobody could resume"),
    ([PERF_SERVER, "-alarm", "cpu=1"], "METRIC>VALUE"),
    ([SWTRACE, "monitor"], "either -- COMMAND or --pid"),
    ([SWTRACE, "monitor", "--", "./missing"], "missing"),
    ([SWTRACE, "monitor", "--pid", "4194305"], "4194305"),
    ([SWTRACE, "monitor", "--metrics", "speed", "--", "touch", "ran"], "no metric"),
    ([SWTRACE, "monitor", "--from-library", "--", "touch", "ran"], "is for the perfometer()"),
])
def test_misuse_is_explained(command, words):
    assert words in run(*command, status=2).stderr
    assert not Path("ran").exists()
