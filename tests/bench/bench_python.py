# SPDX-License-Identifier: MIT
"""How fast the Python package reads, beside a C program that reads the same trace."""
import sys
import time
from pathlib import Path

from harness import BUILD, ROOT, SWTRACE, run
from measure import cost, report

COUNT = 200_000_000


def rate(trace, use, **options):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for batch in trace.batches(**options):
            use(batch)
        times.append(time.perf_counter() - start)
    return trace.instructions / min(times) / 1e6


def main():
    sys.path.insert(0, str(BUILD / "python"))
    import numpy
    import pitrace

    text = b"".join(path.read_bytes() for path in sorted(Path("/usr/include").glob("**/*.h"))[:999])
    run(SWTRACE, "run", "--count", COUNT, "--", "gzip", "-9", input=text, text=False)
    trace = pitrace.open("swtrace.nrm2")
    run("cc", "-O2", ROOT / "examples/count_loads.c", f"-I{ROOT}/include", f"-L{BUILD}/lib",
        f"-Wl,-rpath,{BUILD}/lib", "-lnrm", "-o", "count_loads")
    in_c = trace.instructions / cost("./count_loads", "swtrace.nrm2").wall / 1e6
    usual = rate(trace, lambda batch: (batch.address.max(initial=0), len(batch.accesses)))
    report("batches, with accesses", usual, "M insn/s", at_least=50)
    report("  beside examples/count_loads.c", usual / in_c, "times")
    report("batches, without accesses", rate(trace, len, accesses=False), "M insn/s")
    report("batches, with accesses and stacks", rate(trace, len, stacks=True), "M insn/s")
    report("counting by function",
           rate(trace, lambda batch: numpy.bincount(batch.function), accesses=False), "M insn/s")
