# SPDX-License-Identifier: MIT
"""`swtrace run`: what it passes on, what it refuses, and what it keeps when things go wrong."""
import itertools
import os
import pty
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from collecting import (await_instructions, calls_program, endless, info, kill_collector, refusal,
                        run_confined, started)
from hard_programs import build
from harness import BUILD, ROOT, run, stats, subject, wait_for
from tracing import ENGINES, Trace, bare_environment

SHORT = ("swtrace", "run", "--count", "100")
EARLIER = "an earlier trace"


def leftovers():
    return [*Path().glob("*.partial"), *Path(os.environ["PITRACE_DIR"]).glob("*")]


def test_streams_and_status_pass_through():
    done = run(*SHORT, "--", "sh", "-c", "cat; echo $0 >&2; exit 7", "--count", input="in",
               status=7)
    assert done.stdout == "in" and "--count\n" in done.stderr
    assert "recorded 100 instructions of 1 thread" in done.stderr
    assert f"engine {stats('swtrace.nrm2')['engine']}" in done.stderr
    assert Path("swtrace.nrm2").stat().st_mode & 0o777 == 0o600 and not leftovers()


def test_death_by_signal_passes_through():
    run(*SHORT, "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)


@pytest.mark.plain_build
def test_command_inherits_nothing_of_ours():
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"],
                    ["cat", "/proc/self/limits"]):
        assert (run(*SHORT, "--", *command, preexec_fn=prepare).stdout ==
                run(*command, preexec_fn=prepare).stdout)


def test_quiet_prints_nothing():
    assert run(*SHORT, "--quiet", "true").stderr == ""


def test_output_name_takes_pid_and_rank():
    done = run(*SHORT, "-o", "t-%p-%r-%%-%x", "sh", "-c", "echo $$",
               env=bare_environment(PMI_RANK="12"))
    assert stats(f"t-{done.stdout.strip()}-12-%-%x")["instructions"] == 100


def test_output_may_be_a_link_or_a_pipe():
    Path("real").write_text(EARLIER)
    Path("link").symlink_to("real")
    run(*SHORT, "-o", "link", "true")
    assert Path("link").is_symlink() and stats("real")["instructions"] == 100
    Path("piped").write_bytes(run(*SHORT, "-o", "/dev/stdout", "true", text=False).stdout)
    assert stats("piped")["instructions"] == 100


def test_a_link_that_the_kernel_would_not_follow_is_refused():
    """nosymfollow stands in for fs.protected_symlinks, which is a setting of the whole machine."""
    Path("victim").write_text(EARLIER)
    done = run_confined(f"""
        mkdir shared && mount -t tmpfs -o nosymfollow shared shared
        ln -s "$PWD/victim" shared/trace
        {' '.join(SHORT)} -o shared/trace touch ran || echo $?
        it_setup && {calls_program()} ITrace_On_CurPID ITrace_Off >/dev/null
        swtrace get shared/trace || echo $?
        it_teardown -o shared/trace || echo $?
        ls shared""")
    assert done.stdout.split() == ["2", "2", "2", "trace"]
    assert done.stderr.count("cannot write shared/trace") == 3
    assert Path("victim").read_text() == EARLIER and not Path("ran").exists()


def test_a_planted_file_or_dangling_link_is_replaced_and_gets_nothing():
    Path("planted").write_text(EARLIER)
    Path("planted").chmod(0o666)
    os.link("planted", "hard")
    Path("dangling").symlink_to("victim")
    for name in ("hard", "dangling"):
        run(*SHORT, "-o", name, "true", umask=0)
        assert Path(name).lstat().st_mode == stat.S_IFREG | 0o600
    assert Path("planted").read_text() == EARLIER and not Path("victim").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
@pytest.mark.parametrize("folder_mode, owner, refused", [
    (0o1777, 65534, True), (0o1777, 0, False), (0o755, 65534, False)])
def test_a_strangers_pipe_in_a_shared_folder_is_refused(folder_mode, owner, refused):
    Path("shared").mkdir()
    Path("shared").chmod(folder_mode)
    os.mkfifo("shared/trace")
    os.chown("shared/trace", owner, owner)
    with open(os.open("shared/trace", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        done = run(*SHORT, "-o", "shared/trace", "touch", "ran", status=2 * refused)
        assert ("cannot write shared/trace: Permission denied" in done.stderr) == refused
        assert bool(pipe.read()) == Path("ran").exists() == (not refused)


def test_a_signal_ends_the_wait_for_a_pipes_reader():
    def is_waiting():
        return (list(Path(os.environ["PITRACE_DIR"]).glob("run-*")) and
                "State:\tS" in Path(f"/proc/{tracer.pid}/status").read_text())

    os.mkfifo("pipe")
    with started(*SHORT, "-o", "pipe", "touch", "ran") as tracer:
        wait_for(is_waiting, "the pipe to be opened")
        tracer.send_signal(signal.SIGINT)
        assert tracer.communicate(timeout=60) == ("", "") and tracer.returncode == -signal.SIGINT
    assert not Path("ran").exists()


@pytest.mark.parametrize("words, cause", [
    ("", "nothing to record"),
    ("--pid {me} true", "--pid excludes a command"),
    ("--pid 2147483647", "pid 2147483647 is not running"),
    ("--pid 12x", "'12x' is not a pid"),
    ("--engine slow true", "no engine named 'slow'"),
    ("--engine ptrace --kernel-function vfs_read true", "cannot trace a kernel function"),
    ("--engine qemu --pid {me}", "cannot attach"),
    ("--count many true", "--count"),
    ("--count 0 true", "record nothing"),
    ("--every 10 true", "add --count"),
    ("--every 10 --count 20 true", "overlap"),
    ("--user-only --kernel-function vfs_read true", "excludes"),
    ("--sysroot missing true", "not a directory"),
    ("--colour true", "unknown option --colour"),
    ("missing-program", "not in PATH"),
    ("./missing", "No such file"),
    ("./swtrace.nrm2", "chmod +x"),
    ("./orphaned", "interpreter is missing"),
    ("-o missing/trace touch ran", "cannot write missing/trace"),
    ("-o . touch ran", "Is a directory"),
    ("--engine ptrace --function no_such_symbol true", "no_such_symbol"),
    ("--engine fast --function no_such_symbol true", "no_such_symbol"),
    ("--engine fast --skip 1e12 true", "nothing was recorded"),
])
def test_failed_run_names_the_cause_and_keeps_the_old_trace(words, cause):
    Path("swtrace.nrm2").write_text(EARLIER)
    Path("orphaned").write_text("#!/missing\n")
    Path("orphaned").chmod(0o755)
    assert cause in refusal("swtrace", "run", *words.format(me=os.getpid()).split())
    assert Path("swtrace.nrm2").read_text() == EARLIER
    assert not leftovers() and not Path("ran").exists()


def test_program_of_an_unknown_architecture_is_refused():
    image = bytearray(Path("/bin/true").read_bytes())
    image[18:20] = (243).to_bytes(2, "little")
    Path("foreign").write_bytes(image)
    Path("foreign").chmod(0o755)
    assert "ELF machine 243" in refusal("swtrace", "run", "./foreign")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
@pytest.mark.parametrize("engine", ENGINES)
def test_refused_permission_names_the_capability(engine):
    with started("sleep", "600", user=65534) as target:
        message = refusal("setpriv", "--bounding-set=-sys_ptrace", "swtrace", "run", "--engine",
                          engine, "--pid", target.pid)
        assert "belongs to user 65534" in message and "CAP_SYS_PTRACE" in message
        assert target.poll() is None


@pytest.mark.parametrize("engine", ENGINES)
def test_interrupt_detaches_and_keeps_the_trace(engine):
    with endless() as target, started("swtrace", "run", "--engine", engine, "--pid",
                                      f" {target.pid}\r\n") as tracer:
        await_instructions(1000)
        second = refusal("swtrace", "run", "--engine", engine, "-o", "second", "--pid", target.pid)
        assert "already trace" in second
        tracer.send_signal(signal.SIGINT)
        assert tracer.wait(60) == 0 and "recorded" in tracer.stderr.read()
    assert stats("swtrace.nrm2")["complete"] and Trace().within("sum_to")


def test_duration_ends_the_recording():
    with endless() as target:
        done = run("swtrace", "run", "--duration", "500ms", "--pid", target.pid)
    assert float(re.search(r" in ([\d.]+) s", done.stderr)[1]) >= 0.5
    assert stats("swtrace.nrm2")["complete"]


def test_signal_to_swtrace_alone_leaves_the_command_running():
    with started("swtrace", "run", build("endless"), "paced") as tracer:
        wait_for(Path("pid").exists, "the program's start")
        tracer.terminate()
        assert tracer.wait(60) == -signal.SIGTERM
        Path("stop").touch()
        assert tracer.stdout.read() == "untraced\n" and "runs on untraced" in tracer.stderr.read()
    assert stats("swtrace.nrm2")["complete"]


def test_terminal_shows_progress_and_ctrl_c_saves():
    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(terminal, 4096)

    terminal, line = pty.openpty()
    with started("setsid", "--ctty", "swtrace", "run", build("endless"), "paced", stdin=line,
                 stdout=line, stderr=line, start_new_session=False) as tracer:
        read_until(b"\r\x1b[Kswtrace: ")
        await_instructions(100)
        os.write(terminal, b"\x03")
        read_until(b"swtrace: recorded ")
        assert tracer.wait(60) == -signal.SIGINT
    assert stats("swtrace.nrm2")["complete"] and not leftovers()


def test_waiting_for_children_is_explained():
    with started("swtrace", "run", "--engine", "fast", "sh", "-c", "sleep 600 & exit 3") as tracer:
        assert "children are still traced" in tracer.stderr.readline()
        tracer.send_signal(signal.SIGINT)
        assert tracer.wait(60) == 3
    assert stats("swtrace.nrm2")["processes"] == 2


def test_start_off_waits_for_swtrace_on():
    script = f"{build('endless')} paced; true"
    with started("swtrace", "run", "--start-off", "sh", "-c", script) as tracer:
        wait_for(Path("pid").exists, "the program's start")
        assert info()["instructions"] == "0" and info()["tracing"] == "off"
        run("swtrace", "on")
        await_instructions(10000)
        run("swtrace", "off")
        Path("stop").touch()
        assert tracer.communicate(timeout=60)[0] == "untraced\n"
    assert Trace().within("sum_to") and not Trace().within("_start")


DEBUGGER = """
import ctypes, subprocess, sys
debugged = subprocess.Popen(["true"], preexec_fn=lambda: ctypes.CDLL(None).ptrace(0, 0, 0, 0))
print(debugged.pid, flush=True)
sys.stdin.read()
debugged.kill()
"""


def test_swtrace_on_names_a_descendant_that_it_cannot_trace():
    with started("swtrace", "run", "--engine", "fast", "--start-off", sys.executable, "-Sc",
                 DEBUGGER, stdin=subprocess.PIPE) as tracer:
        debugged = int(tracer.stdout.readline())
        run("swtrace", "on")
        run("swtrace", "off")
        assert f"process {debugged} is already traced" in tracer.communicate(timeout=60)[1]


FULL_DISK = """
mkdir disk && mount -t tmpfs -o size=16m disk disk
{start}
until post -r disk/{growing} -list -count 1 2>/dev/null | grep -qv '^#'; do sleep 0.1; done
cat /dev/zero >disk/filler 2>/dev/null || true
until grep -q 'TracerPid:.0' /proc/$(cat pid)/status; do sleep 0.1; done
touch stop
wait $! || echo "status $?"
{end}
"""


def fill_disk(**parts):
    return run_confined(FULL_DISK.format(**parts), env=bare_environment())


@pytest.mark.parametrize("engine, earlier", [("ptrace", False), ("fast", True)])
def test_full_disk_leaves_readable_data_and_a_whole_program(engine, earlier):
    done = fill_disk(start=f"echo {EARLIER} >disk/trace\n" * earlier +
                     f"swtrace run --engine {engine} -o disk/trace {build('endless')} paced &",
                     growing="*.partial", end="cp disk/trace* .")
    assert done.stdout == "untraced\nstatus 2\n" and "No space left" in done.stderr
    assert (Path("trace").read_bytes() == f"{EARLIER}\n".encode()) == earlier
    left = stats(Path(done.stderr.rpartition("readable in ")[2].strip()).name, status=3)
    assert not left["complete"] and left["instructions"] > 0


def test_teardown_saves_what_fitted_on_a_full_disk():
    done = fill_disk(start=f"export PITRACE_DIR=$PWD/disk/d; it_setup; {build('endless')} paced &\n"
                     "swtrace itracepids $!", growing="d/trace.nrm2", end="! it_teardown")
    assert "No space left" in done.stderr and "readable in swtrace.nrm2" in done.stderr
    assert stats("swtrace.nrm2", status=3)["instructions"] > 0


def test_a_snapshot_that_does_not_fit_loses_nothing():
    done = run_confined(f"""
        mkdir disk && mount -t tmpfs -o size=64k disk disk
        echo {EARLIER} >disk/trace && ! cat /dev/zero >disk/filler 2>/dev/null
        it_setup && {calls_program()} ITrace_On_CurPID work=100 ITrace_Off >/dev/null
        swtrace get disk/trace || echo $?
        cat disk/trace && ls disk && it_teardown""")
    assert done.stdout == f"2\n{EARLIER}\nfiller\ntrace\n"
    assert "No space left" in done.stderr and "readable" not in done.stderr
    assert len(Trace().within("count_down")) == 201


def test_program_outlives_a_killed_collector():
    with started("swtrace", "run", "--engine", "fast", build("endless"), "paced") as tracer:
        wait_for(lambda: any("\tU\t" in run("post", "-r", path, "-list", "-count", 1,
                                            status=None).stdout
                             for path in Path().glob("*.partial")), "data in the file")
        kill_collector()
        Path("stop").touch()
        output, message = tracer.communicate(timeout=60)
    assert (output, tracer.returncode) == ("untraced\n", 2)
    assert "the collector died (Killed)" in message and "readable in swtrace.nrm2" in message
    assert stats("swtrace.nrm2", status=3)["instructions"] > 0 and not leftovers()


def test_collector_saves_the_trace_of_a_killed_swtrace():
    with endless() as target, started("swtrace", "run", "--pid", target.pid) as tracer:
        await_instructions(1000)
        tracer.kill()
        wait_for(lambda: not leftovers(), "the collector's end")
    saved = stats("swtrace.nrm2")
    assert saved["complete"] and saved["instructions"] > 1000


@pytest.mark.plain_build
@pytest.mark.parametrize("mode", ["busy", "paced"])
def test_collector_may_be_killed_at_each_step_from_attach_to_detach(mode):
    preload = str(subject("cache/fatal_ptrace.c", "-shared", "-fPIC"))
    for call in itertools.count(1):
        with endless(mode) as target:
            done = run("swtrace", "run", "--engine", "fast", "--count", 10, "--pid", target.pid,
                       env=bare_environment(LD_PRELOAD=preload, FATAL_CALL=str(call)), status=None)
        if done.returncode == 0:
            break
        assert "the collector died" in done.stderr
    assert call > 50


@pytest.mark.parametrize("mode", ["busy", "paced", "threads", "restless"])
@pytest.mark.parametrize("moments", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_collector_may_be_killed_at_any_moment(mode, moments):
    for moment in range(moments):
        with endless(mode) as target, started("swtrace", "run", "--engine", "fast", "--pid",
                                              target.pid) as tracer:
            await_instructions(moment * 1000)
            kill_collector()
            assert tracer.wait(60) == 2
            # It may be traced again.
            run("swtrace", "run", "--engine", "fast", "--count", 5000, "--pid", target.pid)


def test_doctor_tries_each_engine():
    lines = [line.split() for line in run("swtrace", "doctor").stdout.splitlines()]
    verdicts = {line[0]: line[1:] for line in reversed(lines)}
    assert verdicts["ptrace"][0] == verdicts["fast"][0] == "ok:"
    assert verdicts["cycles"][0] in ("ok", "no:")
    assert verdicts["driver"][0].startswith("ok") == Path("/dev/pitrace").exists()
    assert all(";" in " ".join(line) for line in lines if "no:" in line)


def test_self_test_compares_the_engines():
    text = run("swtrace", "doctor", "--self-test").stdout
    count = re.search(r"ptrace +ok: (\d+) instructions", text)[1]
    assert f"ok: the same {count} instructions as ptrace" in re.search("fast .*", text)[0]
    assert Path("/dev/pitrace").exists() or re.search("driver +not tested: .*pi_load.sh", text)


def test_every_command_has_help_and_a_version():
    text = run("swtrace", "--help").stdout
    commands = [line.split()[0] for line in text.splitlines() if line.startswith("  ")]
    assert {"run", "itracepids", "init", "it_install", "doctor"} <= set(commands)
    for command in commands:
        assert run("swtrace", command, "--help").stdout in run("swtrace", "-??").stdout
    for program in ("swtrace", "it_setup", "it_teardown"):
        assert "pitrace" in run(program, "--version").stdout
    assert "unknown command 'rn'" in refusal("swtrace", "rn")


def test_demo():
    for name in ("search", "testcase"):
        Path(name).symlink_to(BUILD / "demo" / name)
    done = subprocess.run([ROOT / "examples/demo.sh"], capture_output=True, text=True, check=True)
    assert "search+0x0" in done.stdout and "the median is 50" in done.stdout
    assert " compare:" in done.stdout and "not traced" not in done.stderr


@pytest.mark.parametrize("making, words", [
    ("echo 1000 10 name | iconv -t UTF-16 >$map", "not UTF-16"),
    ("echo name 1000 10 >$map", "START SIZE NAME"),
    ("mkfifo $map", "not a plain file"),
    ("ln -s /etc/passwd $map", "symbolic link"),
    ("truncate -s 2G $map", "larger than 1 GiB"),
    pytest.param("touch $map; chown nobody $map", "another user",
                 marks=pytest.mark.skipif(os.geteuid(), reason="only root gives files away")),
    ("touch $map", None), ("true", None)])
def test_a_jit_map_of_no_use_is_explained(making, words):
    script = f"map=/tmp/perf-$$.map; echo $map; rm -f $map; {making}; exec $0 reprotect"
    done = run("swtrace", "run", "--function", "main", "--", "sh", "-c", script, build("jit"))
    path = Path(done.stdout.split()[0])
    path.unlink(missing_ok=True)
    for text in done.stderr, run("post", "-stats").stdout:
        assert (f"no names from {path}: " in text and words in text) if words else (
            "no names" not in text)
