# SPDX-License-Identifier: MIT
"""A command behaves in the vm engine's guest as it does outside, and cannot get out."""
import hashlib
import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from collecting import children_of, is_running, run_confined, started
from guest.debian import CACHE
from harness import ROOT, SWTRACE, run, stats, wait_for
from machines import command, kernel, record
from tracing import bare_environment

pytestmark = pytest.mark.guest
# These tests are not about the trace, and the guest is faster once that is complete.
BRIEFLY = ["--count", "1000"]


def test_streams_surroundings_and_limits_of_the_guest(tmp_path):
    outside, scratch = CACHE / "written-by-a-guest", tmp_path / "scratch"
    folder = tmp_path / "a, b=c"
    folder.mkdir()
    data = os.urandom(300000)
    script = f"""
        tee copy | md5sum; echo "$PWD $VARIABLE $(id -u) $(umask) $(ulimit -n)" >/dev/stderr
        cat copy; ls /sys/class/net >&2; echo x >{scratch} && cat {scratch} >&2
        mount -o remount,rw / 2>&-; touch {outside} 2>&- || echo refused >&2; exit 42"""
    done = record("sh", "-c", script, options=BRIEFLY, input=data, text=False, status=42,
                  cwd=folder, env=bare_environment(VARIABLE="two words"), umask=0o27)
    assert done.stdout == f"{hashlib.md5(data).hexdigest()}  -\n".encode() + data
    assert (folder / "copy").read_bytes() == data
    limit = run("sh", "-c", "ulimit -n").stdout.strip()
    said = [line for line in done.stderr.decode().splitlines() if not line.startswith("swtrace")]
    assert said == [f"{folder} two words {os.geteuid()} 0027 {limit}", "lo", "x", "refused"]
    assert not outside.exists() and not scratch.exists() and b"--vm-share /tmp" in done.stderr


def test_an_input_file_is_read_no_further_and_a_closed_pipe_ends_the_command():
    Path("input").write_text("first\nsecond\n")
    reader, writer = os.pipe()
    os.close(reader)
    with open("input", "rb", buffering=0) as file:
        done = record("sh", "-c", "read line; echo $line >&2; exec yes", options=BRIEFLY,
                      stdin=file, stdout=writer, status=-signal.SIGPIPE)
        assert file.read() == b"second\n" and "first" in done.stderr.split()
    os.close(writer)


def test_a_terminal_with_its_modes_and_ctrl_c():
    script = ("test -t 0 && test -t 1 && stty size; read line; echo got $line; stty -echo;"
              "echo quiet; read line; exec sleep 500")
    pid, master = pty.fork()
    if not pid:
        termios.tcsetwinsize(0, (33, 77))
        words = command("sh", "-c", script, options=["--user-only", "--quiet"])
        os.execv(SWTRACE, [str(word) for word in words])
    seen = bytearray()

    def expect(text):
        while text not in seen:
            assert select.select([master], [], [], 300)[0], seen
            seen.extend(os.read(master, 1000))

    try:
        expect(b"33 77\r\n")
        os.write(master, b"wordx\x7f\n")
        expect(b"got word\r\nquiet\r\n")
        wait_for(lambda: not termios.tcgetattr(master)[3] & termios.ECHO, "the end of echoing")
        os.write(master, b"\x03")
        wait_for(lambda: not is_running(pid), "the end of swtrace", timeout=200)
        assert termios.tcgetattr(master)[3] & termios.ECHO
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitpid(pid, 0)[1]
        os.close(master)
    assert os.waitstatus_to_exitcode(status) == -signal.SIGINT and stats("swtrace.nrm2")["complete"]


@pytest.mark.parametrize("victim", ["swtrace", pytest.param("emulator", marks=pytest.mark.slow)])
def test_a_kill_leaves_a_trace_and_no_emulator(victim):
    words = command("sh", "-c", "echo running; read line", options=["--user-only"])
    with started(*words, stdin=subprocess.PIPE) as swtrace:
        assert swtrace.stdout.readline() == "running\n"
        [emulator] = [pid for child in children_of(swtrace.pid) for pid in children_of(child)]
        os.kill(swtrace.pid if victim == "swtrace" else emulator, signal.SIGKILL)
        wait_for(lambda: not is_running(emulator), "the end of the emulator")
        wait_for(Path("swtrace.nrm2").exists, "the trace")
        if victim == "emulator":
            assert swtrace.wait(60) == 2 and "emulator has died" in swtrace.stderr.read()
    assert stats("swtrace.nrm2")["instructions"] > 50000


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can crash the guest")
def test_a_panic_is_named_and_the_trace_leads_to_it():
    done = record("sh", "-c", "echo c >/proc/sysrq-trigger", status=2,
                  options=["--kernel-function", "write_sysrq_trigger"])
    assert "the guest has crashed: Kernel panic" in done.stderr
    summary = stats("swtrace.nrm2", "-top", 2000)
    assert "panic" in {row["name"] for row in summary["top_functions"]}
    assert list(summary["gap_reasons"]) == ["killed"]


def test_a_full_disk_stops_the_recording_and_not_the_command():
    words = command("sh", "-c", "ls -lR /usr/include/linux | tail -n 0; echo done",
                    options=["-o", "disk/trace"])
    done = run_confined(f"""mkdir disk && mount -t tmpfs -o size=2m disk disk
        {shlex.join(map(str, words))} || echo "status $?"
        cp disk/trace* kept""")
    assert done.stdout == "done\nstatus 2\n" and "No space left" in done.stderr
    assert stats("kept", status=3)["instructions"] > 0


@pytest.mark.slow
def test_a_disk_image_and_another_shared_folder(tmp_path):
    for name in ("work", "shared"):
        Path(name).mkdir()
    run(shutil.which("mkfs.ext4", path="/usr/sbin:/sbin"), "-E", "root_owner", "disk", "16M")
    options = ["--vm-disk", "../disk", "--vm-share", "../shared", "--kernel-function", "vfs_write"]
    record("sh", "-c", "echo kept >/mnt/file", options=options, cwd="work")
    assert "[ext4]" in {row["module"]
                        for row in stats("work/swtrace.nrm2", "-top", 50)["top_functions"]}
    record("cp", "/mnt/file", "../shared", options=options[:4] + BRIEFLY, cwd="work")
    assert Path("shared/file").read_text() == "kept\n"


@pytest.mark.slow
def test_a_kernel_without_its_modules(tmp_path):
    image = shutil.copy(next(kernel().glob("boot/vmlinuz*")), "image")
    done = run(SWTRACE, "run", "--engine", "vm", "--vm-kernel", image, "--", "true", status=2,
               env=bare_environment(XDG_CACHE_HOME=str(tmp_path)), timeout=550)
    assert "lacks CONFIG_VIRTIO_PCI" in done.stderr


@pytest.mark.slow
def test_a_damaged_saved_machine_is_booted_again(tmp_path):
    environment = bare_environment(XDG_CACHE_HOME=str(tmp_path))
    record("true", options=BRIEFLY, env=environment)
    [saved] = Path("pitrace/vm").glob("machine-*")
    os.truncate(saved, 1000000)
    assert record("echo", "fine", options=BRIEFLY, env=environment).stdout == "fine\n"
    assert saved.stat().st_size > 1000000


def test_refusals_name_their_remedy(tmp_path):
    def refusal(*options, **environment):
        return run(SWTRACE, "run", *options, "--", "/bin/true", status=2,
                   env=bare_environment(**environment)).stderr

    usable = ["--engine", "vm", "--vm-kernel", kernel()]
    assert "install the package qemu-system-x86" in refusal(*usable, PATH=str(tmp_path))
    assert "pi_fetch_kernel.sh x86_64" in refusal("--engine", "vm", "--vm-kernel", "absent")
    assert "no Linux kernel" in refusal("--engine", "vm", "--vm-kernel", ROOT / "README.md")
    if not list(Path("/boot").glob("vmlinu*")):
        assert "pi_fetch_kernel.sh x86_64" in refusal("--engine=vm", XDG_CACHE_HOME=str(tmp_path))
    assert "cannot share absent" in refusal(*usable, "--vm-share", "absent")
    assert "mkfs.ext4" in refusal(*usable, "--vm-disk", "absent")
    assert "256M to 32G" in refusal(*usable, "--vm-memory", "512")
    assert "no function named 'absent'" in refusal(*usable, "--kernel-function", "absent")
    assert "use another engine: driver, vm" in refusal("--engine", "fast", "--with-kernel")
    assert not Path("swtrace.nrm2").exists()


@pytest.mark.skipif(Path("/dev/pitrace").exists(), reason="the driver comes first")
def test_only_with_kernel_chooses_the_virtual_machine():
    assert kernel().is_relative_to(CACHE)
    assert "--with-kernel" in run(SWTRACE, "run", "--", "true").stderr
    assert "add --engine vm" in run(SWTRACE, "run", "--interrupts", "--", "true", status=2).stderr
    assert "engine vm" in run(SWTRACE, "run", "--with-kernel", *BRIEFLY, "--", "true").stderr
