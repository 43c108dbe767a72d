# SPDX-License-Identifier: MIT
"""The page and the server for a billion instructions of Python, and -diff beside -stats."""
import random
import sys
import time
from pathlib import Path

from browser import chromium
from harness import POST, SWTRACE, run, stats
from measure import cost, report
from viewing import serving

WORK = ("import json\nfor _ in range(20):\n"
        "    json.loads(json.dumps({str(n): [n] for n in range(20000)}))")
# Calls back with the milliseconds from following a bookmark until its view has been painted.
TIME_JUMP = """
const [position, done] = arguments, start = performance.now();
location.hash = `view=chart&at=${position}&left=${position - 100}&right=${position + 100}`;
(function check() {
  const row = document.querySelector(".steps [aria-selected=true]");
  if (row?.firstChild.textContent === position.toLocaleString("en-US") &&
      document.querySelector("#detail").textContent === "200 instructions")
    requestAnimationFrame(() => done(performance.now() - start));
  else setTimeout(check, 1);
})();
"""


def measure_viewer(instructions=10**9):
    run(SWTRACE, "run", "-o", "python", "--count", instructions, "--", sys.executable, "-c", WORK,
        timeout=900)
    assert stats("python")["instructions"] == instructions
    made = cost(POST, "-r", "python", "-html", repeat=1)
    report("-html, 1 G instructions: CPU time", made.cpu, "s")
    report("-html: memory", made.megabytes, "MB")
    report("-html: the page", Path("report.html").stat().st_size / 1e6, "MB", at_most=10)
    with chromium() as browser:
        browser.open(Path("report.html").resolve().as_uri() + "#view=flame")
        browser.wait_text(".status", f"{instructions:,}")
        report("-html: from opening it to its flame graph", browser.script(
            "return performance.now()") / 1000, "s", at_most=2)
        start = time.perf_counter()
        with serving("python") as url:
            report("-serve: until it prints its address", time.perf_counter() - start, "s")
            browser.open(url + "#view=chart")
            browser.find("#detail")
            places = random.Random(1).sample(range(100, instructions - 100), 20)
            jumps = sorted(browser.driver.execute_async_script(TIME_JUMP, at) for at in places)
    report("-serve: jump to an instruction, median of 20", jumps[len(jumps) // 2], "ms",
           at_most=200)
    report("-serve: the slowest of them", jumps[-1], "ms", at_most=200)


def measure_diff():
    Path("numbers").write_text("".join(f"{n * n}\n" for n in range(150000)))
    for name in "ab":
        with open("packed", "wb") as packed:
            run(SWTRACE, "run", "-o", name, "--", "gzip", "-c", "numbers", stdout=packed)
    count = stats("a")["instructions"]
    counted, compared = cost(POST, "-r", "a", "-stats"), cost(POST, "-r", "a", "-diff", "b")
    report("-stats on gzip", count / counted.wall / 1e6, "M insn/s")
    report("-diff on two runs of gzip", count / compared.wall / 1e6, "M insn/s")
    report("-diff: speed beside -stats", counted.wall / compared.wall, "x", at_least=0.5)
    report("-diff: the same by CPU time", counted.cpu / compared.cpu, "x")


def main():
    measure_diff()
    measure_viewer()
