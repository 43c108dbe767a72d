# SPDX-License-Identifier: MIT
"""What all tests and benchmarks share: paths, running commands, building subjects."""
import fcntl
import hashlib
import json
import os
import subprocess
import time
from collections import namedtuple
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PITRACE_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
SUBJECTS = ROOT / "tests/subjects"
SWTRACE = BIN / "swtrace"
POST = BIN / "post"

Insn = namedtuple("Insn", "pid tid mode address bytes module symbol text accesses")
Access = namedtuple("Access", "kind address size")


def run(*command, status=0, timeout=240, **options):
    """Runs a command, captures its output as text and asserts its status (None: any)."""
    options.setdefault("text", True)
    if options["text"]:
        options.setdefault("errors", "replace")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    words = [str(word) for word in command]
    done = subprocess.run(words, stderr=subprocess.PIPE, timeout=timeout, **options)
    assert status is None or done.returncode == status, (
        f"{' '.join(words)} exited {done.returncode}\n{(done.stdout or '')[-2000:]}"
        f"\n{done.stderr[-4000:]}")
    return done


def subject(name, *flags, compiler=None):
    """Builds tests/subjects/NAME once for these flags, and returns the program's path."""
    source = SUBJECTS / name
    compiler = compiler or ("g++" if source.suffix == ".cc" else "gcc")
    words = [compiler, "-O1", "-g", "-pthread", f"-I{ROOT}/include", source, *flags]
    inputs = [source, *source.parent.glob("*.h"), *ROOT.glob("include/*.h"),
              *(f for f in flags if isinstance(f, Path))]
    key = repr((words, [path.stat().st_mtime_ns for path in inputs]))
    folder = BUILD / "tests/subjects" / hashlib.sha256(key.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / source.stem
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            run(*words, "-o", program)
    return program


def peer(variable):
    """The public reader that an environment variable names; without it the test is skipped."""
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name that reader")
    return os.environ[variable]


def wait_for(condition, what, timeout=60):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


def stats(trace, *options, status=0):
    return json.loads(run(POST, "-r", trace, "-stats", "-json", *options, status=status).stdout)


def parse_listing(text):
    """Yields an Insn for each instruction line of `post -list`, and a str for each other line."""
    for line in text.splitlines():
        if line.startswith("#"):
            yield line
            continue
        pid, tid, mode, address, code, module, symbol, disassembly, used = line.split("\t")[:9]
        parts = (access.split(":") for access in used.split(",") if access)
        accesses = tuple(Access(kind, int(at, 16), int(size)) for kind, at, size in parts)
        yield Insn(int(pid), int(tid), mode, int(address, 16), code, module, symbol, disassembly,
                   accesses)


def listing(trace, *options):
    """The instructions and event lines of a trace, in order."""
    return list(parse_listing(run(POST, "-r", trace, "-list", *options).stdout))


def instructions(trace, *options):
    return [line for line in listing(trace, *options) if isinstance(line, Insn)]
