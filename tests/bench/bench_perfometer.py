# SPDX-License-Identifier: MIT
"""Perfometer: its cost to a program, its delay to the screen, and a server with 256 processes."""
import os
import statistics
import time
from pathlib import Path

from browser import chromium
from harness import SWTRACE, run, subject, wait_for
from measure import report
from monitoring import LIBPERFUTIL, Lab

ROUNDS = 25
PROCESSES = 256
WATCH_READING = """
    window.seen = {};
    new MutationObserver(() => {
      const step = document.querySelector("#reading").textContent;
      // The frame is on the screen by the time of a task that its callback queues.
      requestAnimationFrame(() => setTimeout(() => (seen[step] ??= Date.now())));
    }).observe(document.querySelector("#reading"), { childList: true });
"""


def cpu_seconds(*pids):
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())


def share_of_a_core(seconds, *groups):
    before, start = [cpu_seconds(*pids) for pids in groups], time.monotonic()
    time.sleep(seconds)
    return [(cpu_seconds(*pids) - used) / (time.monotonic() - start)
            for pids, used in zip(groups, before)]


def one_round(program):
    done = len(program.output().split())
    program.child.stdin.write(b"\n")
    time.sleep(0.3)
    return [float(word) for word in wait_for(lambda: program.output().split()[done:], "a round")]


def overhead(load):
    with Lab() as lab:
        plain, watched = lab.process(load, "compute", "off"), lab.process(load, "compute")
        lab.server("-nogui", watched.port).said("connected")
        agent, = watched.agents()
        used, start = cpu_seconds(agent), time.monotonic()
        # Every round spans several samples, so the fastest still pays for them.
        with_samples, without = zip(*((one_round(watched), one_round(plain))
                                      for _ in range(ROUNDS)))
        for column, clock in enumerate(["wall", "CPU"]):
            best = [min(times[column] for times in rounds) for rounds in (with_samples, without)]
            report(f"{clock} time added at 10 samples a second (best of {ROUNDS})",
                   100 * (best[0] / best[1] - 1), "%", at_most=1)
        report("CPU of the agent beside it",
               100 * (cpu_seconds(agent) - used) / (time.monotonic() - start), "% of a core",
               at_most=1)
    mark, count = run(load, "calls", env=os.environ | {"PERFOMETER_WAIT": "0"}).stdout.split()
    report("mark_perfometer()", float(mark), "ns")
    report("perfometer_count()", float(count), "ns")


def delay(load, page):
    with Lab() as lab:
        program = lab.process(load, "stamp")
        page.open(lab.server(program.port).url)
        page.click("#metric option[value='app.step']")
        page.wait(lambda: page.texts("#reading")[0].isdigit(), "the gauge")
        page.script(WATCH_READING)
        time.sleep(15)
        seen = page.script("return seen")
        delays = [seen[step] - float(made) for step, made in
                  map(str.split, program.output().splitlines()) if step in seen]
        report("from perfometer_update() to the screen, median", statistics.median(delays), "ms")
        report(f"the longest of {len(delays)}", max(delays), "ms", at_most=250)


def many_processes(load, page):
    with Lab() as lab:
        server = lab.server("-accept", 0, "-f", "many.nrm2")
        programs = [lab.process(load, "idle", PERFOMETER_SERVER=server.port)
                    for _ in range(PROCESSES)]
        wait_for(lambda: server.errors().count(": connected on") == PROCESSES, "all programs")
        page.open(server.url)
        page.wait(lambda: len(page.all(".tile")) == PROCESSES, "all small graphs")
        time.sleep(8)
        agents = [pid for program in programs[:16] for pid in program.agents()]
        own, beside = share_of_a_core(8, [server.pid], agents)
        graphs = server.get("overview", metric="cpu", seconds=1)["programs"]
        assert all(graph["state"] == "running" and graph["values"] for graph in graphs)
        report(f"perf_server: {PROCESSES} processes, recording, page open", own, "cores",
               at_most=0.5)
        report("each agent beside them", 100 * beside / len(agents), "% of a core")


def main():
    os.environ.update(PERFOMETER_SWTRACE=str(SWTRACE), PERFOMETER_KEY_FILE=os.path.abspath("key"))
    load = subject("perfometer_load.c", LIBPERFUTIL)
    overhead(load)
    with chromium() as page:
        delay(load, page)
        many_processes(load, page)
