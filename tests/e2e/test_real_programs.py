# SPDX-License-Identifier: MIT
"""Programs that we did not write give their usual output under the fast engine."""
import os
import shutil
from pathlib import Path

import pytest

from harness import POST, ROOT, SUBJECTS, run, stats
from real_programs import workloads
from tracing import Trace, assert_same_steps, bare_environment, record

NODE = """
const { Worker } = require("worker_threads");
function hot(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
let sum = 0;
for (let i = 0; i < 3000; i++) sum ^= hot(i) + JSON.stringify({ i }).length;
new Worker("console.log(6 * 7)", { eval: true }).on("exit", () => console.log(sum));
"""


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def traced(*command, allowed=()):
    """Checks that the output is the usual one and that the trace decodes; returns its totals."""
    usual = run(*command, text=False).stdout
    assert usual and record("fast", *command, text=False, env=os.environ).stdout == usual
    totals = stats("swtrace.nrm2", "-top", 100000)
    assert totals["complete"] and totals["instructions"] > 100000
    assert set(totals["gap_reasons"]) <= {"unsteppable", "killed", *allowed}
    listed = run(POST, "-list", "-skip", totals["instructions"] // 2, "-count", 20000).stdout
    assert "(bad)" not in listed and listed.count("\tU\t") == 20000
    totals["functions"] = {row["name"] for row in totals["top_functions"]}
    return totals


@pytest.mark.parametrize("name, function", [("gzip", "__libc_start_main"), ("xz", "lzma_code"),
                                            ("sqlite3", "sqlite3_step"), ("perl", "Perl_regexec"),
                                            ("python3", "_PyEval_EvalFrameDefault")])
@pytest.mark.parametrize("scale", [0.02, pytest.param(1, marks=pytest.mark.slow)])
def test_workload(name, function, scale):
    need(name)
    if name == "sqlite3" and "libsqlite3" not in run("ldd", shutil.which(name)).stdout:
        function = "malloc"  # Debian unstable's holds the library, stripped.
    totals = traced(*workloads(scale)[name])
    assert any(found.startswith(function) for found in totals["functions"])
    assert (totals["threads"] > 1) == (name == "xz") and not totals["gaps"]


def test_shell_pipeline():
    totals = traced("sh", "-c", "seq 3000 | sort -r | (sed s/1/x/; echo end) | uniq | head -n 2000")
    assert totals["processes"] >= 6


@pytest.mark.slow
def test_gcc():
    totals = traced("gcc", "-O2", "-S", "-o", "-", ROOT / "examples/search.c")
    assert "cc1" in {thread["process"] for thread in totals["thread_list"]}


@pytest.mark.slow
def test_node():
    need("node")
    assert traced("node", "-e", NODE)["threads"] > 2


@pytest.mark.slow
def test_go():
    need("go")
    run("go", "build", "-o", "workers", SUBJECTS / "hard/workers.go",
        env=os.environ | {"GOCACHE": str(Path("cache").resolve()), "CGO_ENABLED": "0"})
    totals = traced("./workers")
    assert "main.collatz" in totals["functions"] and totals["threads"] > 1


@pytest.mark.slow
def test_rust():
    need("rustc")
    run("rustc", "-O", "-o", "workers", SUBJECTS / "hard/workers.rs")
    totals = traced("./workers")
    assert any(name.startswith("workers::collatz") for name in totals["functions"])


@pytest.mark.parametrize("sanitizer", ["address", pytest.param("thread", marks=pytest.mark.slow)])
def test_sanitized_program(sanitizer):
    """Sanitizers want their own layout of memory, and the leak checker uses ptrace."""
    run("gcc", f"-fsanitize={sanitizer}", ROOT / "examples/search.c", "-o", "search")
    assert "search" in traced("./search", allowed=["unsupported"])["functions"]


@pytest.mark.slow
def test_engines_agree_on_a_dynamic_program():
    """From the loader's first instruction on, with the layout of memory fixed."""
    def steps(engine):
        run("setarch", "-R", "swtrace", "run", "--engine", engine, "-o", engine, "seq", 3,
            env=bare_environment())
        return Trace(engine).steps()

    assert_same_steps(steps("fast"), steps("ptrace"), "seq")
