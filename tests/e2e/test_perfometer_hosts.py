# SPDX-License-Identifier: MIT
"""MPI jobs, and two hosts as network namespaces."""
import os
import shutil
from collections import namedtuple
from pathlib import Path

import pytest

from harness import BUILD, POST, SWTRACE, instructions, run, subject, wait_for
from monitoring import PERF_SERVER, recorded, state_of, total
from profiling import needs_perf_events

pytest_plugins = ["monitoring"]

OPEN_MPI_4 = "(Open MPI) 4." in run("sh", "-c", "mpirun --version", status=None).stdout
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "btl", "self,vader", "--mca", "pml", "ob1", "--mca", "plm_rsh_agent", "false",
          "--mca", "oob_tcp_if_include" if OPEN_MPI_4 else "if_include", "lo",
          "--mca", "mpi_yield_when_idle", "1"]
RANK_MARKS = [[(0x0000ff, f"compute on rank {rank}"), (0xffc800, "exchange")] for rank in range(4)]

Host = namedtuple("Host", "enter address")


@pytest.fixture
def job():
    library = BUILD / "lib/libmpiperfometer.a"
    if not library.exists() or not shutil.which("mpirun"):
        pytest.skip("needs Open MPI")
    return subject("perfometer_mpi.c", library, compiler="mpicc")


@pytest.fixture
def hosts(lab):
    """Two namespaces that reach only each other, over the device "wire" of each."""
    if run("unshare", "--net", "--uts", "true", status=None).returncode:
        pytest.skip("needs permission to make network namespaces")
    holders = [lab.process("unshare", "--net", "--uts", "sh", "-c", "echo ready >&2; cat")
               for _ in range(2)]
    for holder in holders:
        holder.said("ready")
    pair = [Host(["nsenter", "--net", "--uts", "--target", holder.pid], f"192.0.2.{number}")
            for number, holder in enumerate(holders, 1)]
    run(*pair[0].enter, "ip", "link", "add", "wire", "type", "veth",
        "peer", "wire", "netns", holders[1].pid)
    for host, name in zip(pair, ["node", "desk"]):
        run(*host.enter, "sh", "-ec", f"hostname {name}; ip link set lo up; ip link set wire up; "
                                      f"ip address add {host.address}/24 dev wire")
    return pair


def marks_of_ranks(path):
    return sorted(process.marks for process in recorded(path).values())


def test_one_port_leads_to_four_ranks(lab, job):
    ranks = lab.process(*MPIRUN, "-n", 4, job)
    run(PERF_SERVER, "-nogui", "-f", "r.nrm2", "localhost", ranks.port)
    ranks.finish()
    assert ranks.output() == "sum 6\n" and ranks.errors().count("listening on port") == 1
    assert marks_of_ranks("r.nrm2") == RANK_MARKS
    replay = lab.server("-r", "r.nrm2")
    programs = replay.get("overview", metric="app.cells")["programs"]
    assert [program["title"] for program in programs] == [
        f"perfometer_mpi rank {rank}" for rank in range(4)]
    assert [total(program["values"]) for program in programs] == pytest.approx(
        [100, 200, 300, 400], rel=0.01)


def test_ranks_dial_a_server(lab, job):
    server = lab.server("-nogui", "-accept", 0, "-f", "r.nrm2")
    lab.process(*MPIRUN, "-n", 4, job, PERFOMETER_SERVER=server.port, PERFOMETER_WAIT=1).finish()
    server.finish()
    assert marks_of_ranks("r.nrm2") == RANK_MARKS


def test_a_rank_is_traced_and_paused_through_rank_0(lab, job):
    ranks = lab.process(*MPIRUN, "-n", 4, job, 10000)
    server = lab.server(ranks.port)
    for program in range(1, 5):
        server.wait_state("running", program)
    pids = [server.get("details", program=program)["details"]["pid"] for program in range(1, 5)]
    server.post("capture", program=3, kind="trace", seconds=60, instructions=2000)
    trace = server.said(r"rank 2: saved its trace as (\S+)")[1]
    assert {insn.pid for insn in instructions(trace)} == {pids[2]}

    def paused():
        return [state_of(Path(f"/proc/{pid}")) == "t" for pid in pids]
    server.post("pause")
    wait_for(lambda: all(paused()), "all ranks to be paused")
    server.kill()
    wait_for(lambda: not any(paused()), "all ranks to run on")
    ranks.child.terminate()
    ranks.child.wait()


def test_before_mpi_init_it_says_so(job):
    Path("t.c").write_text("void perfometer(void); int main(void) { perfometer(); return 0; }")
    run("mpicc", "t.c", f"-L{BUILD}/lib", "-lmpiperfometer")
    assert "after MPI_Init()" in run("./a.out").stderr


def test_swtrace_run_writes_a_trace_for_each_rank(lab, job):
    ranks = lab.process(*MPIRUN, "-n", 4, SWTRACE, "run", "-o", "trace.%r.nrm2", "--function",
                        "compute", "--count", 1000, "--", job, PERFOMETER_WAIT=0)
    ranks.finish()
    assert ranks.output() == "sum 6\n"
    traces = [instructions(f"trace.{rank}.nrm2") for rank in range(4)]
    assert [(len(trace), trace[0].symbol) for trace in traces] == [(1000, "compute+0x0")] * 4
    assert len({trace[0].pid for trace in traces}) == 4


@needs_perf_events
def test_swtrace_profile_writes_a_profile_for_each_rank(lab, job):
    lab.process(*MPIRUN, "-n", 4, SWTRACE, "profile", "-o", "profile.%r.nrm2", "--", job, 5,
                PERFOMETER_WAIT=0).finish()
    for rank in range(4):
        assert ";compute" in run(POST, "-r", f"profile.{rank}.nrm2", "-folded").stdout


def test_another_host_is_kept_out_by_default(lab, hosts):
    node, desk = hosts
    script = lab.script(*node.enter)
    script.send("start")
    done = run(*desk.enter, PERF_SERVER, "-nogui", node.address, script.port,
               status=2)
    assert "Connection refused" in done.stderr


@pytest.mark.parametrize("program_dials", [False, True])
def test_a_cut_link_loses_nothing_and_leaves_nothing_paused(lab, hosts, program_dials):
    node, desk = hosts
    options = ["-f", "r.nrm2", "-alarm", "app.level>0:pause"]
    if program_dials:
        server = lab.server(*options, "-accept", f"{desk.address}:0", prefix=desk.enter)
        script = lab.script(*node.enter, PERFOMETER_SERVER=f"{desk.address}:{server.port}")
        script.send("start")
    else:
        script = lab.script(*node.enter, PERFOMETER_LISTEN=node.address)
        script.send("start")
        server = lab.server(*options, node.address, script.port, prefix=desk.enter)
    server.said("connected on node")
    script.send("mark 1 before", "work", "gauge 1 level")
    script.wait_paused()
    run(*desk.enter, "ip", "link", "set", "wire", "down")
    script.wait_running()
    server.said("silent for 6 s; trying to reconnect")
    script.do("idle", "mark 2 while cut", "count 500 items", "sleep 0.3")
    run(*desk.enter, "ip", "link", "set", "wire", "up")
    server.said("connected again")
    script.do("mark 3 after")
    script.finish()
    server.said("exited")
    server.stop()
    seen = recorded("r.nrm2")
    assert list(seen) == [script.pid] and not seen[script.pid].gaps
    assert seen[script.pid].marks == [(1, "before"), (2, "while cut"), (3, "after")]
    assert server.errors().count(": pausing") == 1
    replay = lab.server("-r", "r.nrm2")
    assert total(replay.values("app.items")) == pytest.approx(500, rel=0.001)


@pytest.mark.slow
def test_a_job_that_ends_during_a_cut_is_recorded_whole(lab, hosts, job):
    node, desk = hosts
    ranks = lab.process(*node.enter, *MPIRUN, "-n", 4, job, 8, PERFOMETER_LISTEN=node.address)
    server = lab.server("-nogui", "-f", "r.nrm2", "-alarm", "app.cells>0:note", node.address,
                        ranks.port, prefix=desk.enter)
    server.said("rank 3: app.cells was")
    run(*desk.enter, "ip", "link", "set", "wire", "down")
    ranks.finish()
    wait_for(lambda: server.errors().count("trying to reconnect") == 4, "the cut to be noticed")
    run(*desk.enter, "ip", "link", "set", "wire", "up")
    server.finish()
    assert marks_of_ranks("r.nrm2") == [marks * 8 for marks in RANK_MARKS]


def test_a_trace_comes_from_the_other_host(lab, hosts):
    node, desk = hosts
    os.mkdir("remote-tmp")
    script = lab.script(*node.enter, PERFOMETER_LISTEN=node.address,
                        TMPDIR=Path("remote-tmp").resolve())
    script.send("start", "work", "gauge 1 go")
    server = lab.server("-nogui", "-alarm", "app.go>0:trace", "-capture-count", 3000,
                        "-capture-time", 60, node.address, script.port, prefix=desk.enter)
    assert len(instructions(server.said(r"saved its trace as (\S+)")[1])) == 3000
    assert not os.listdir("remote-tmp")


@pytest.mark.parametrize("opted_in", [True, False])
def test_ranks_under_another_host_name(lab, hosts, job, opted_in):
    """Ranks 2 and 3 bear the node's outer address as their name, as if on a second node."""
    node, _ = hosts
    script = f"[ $OMPI_COMM_WORLD_RANK -lt 2 ] || hostname {node.address}; exec {job}"
    ranks = lab.process(*node.enter, *MPIRUN, "-n", 4, "unshare", "--uts", "sh", "-c", script,
                        PERFOMETER_LISTEN="0.0.0.0" if opted_in else "")
    done = run(*node.enter, PERF_SERVER, "-nogui", "-f", "r.nrm2", ranks.port,
               status=0 if opted_in else 2)
    ranks.finish()
    assert marks_of_ranks("r.nrm2") == RANK_MARKS[:4 if opted_in else 2]
    assert opted_in or done.stderr.count("set PERFOMETER_LISTEN=0.0.0.0") == 2
