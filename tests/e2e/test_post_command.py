# SPDX-License-Identifier: MIT
"""post's command line, its failures and its output files."""
import gzip
import lzma
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

import post_traces as traces
from harness import POST, instructions, run, stats, wait_for
from post_traces import Script, known_program, post, record, system_call_script


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    return record(tmp_path_factory.mktemp("long"), known_program(3000), "--engine", "fast")


@pytest.mark.parametrize("options, words", [
    (["-bogus"], "'post --help' lists"),
    (["-list", "-ssi"], "use it with a report such as -arc"),
    (["-list", "other.nrm2"], "-r other.nrm2"),
    (["-list", "-tid", "99"], "no thread 99"),
    (["-list", "-tid", "4294967303"], "no thread id"),
    (["-list", "-count", "many"], "-count"),
    (["-list", "-p", "5", "-skip", "1"], "give only one"),
    (["-list", "-last", "5", "-skip", "1"], "give only one"),
    (["-list", "-pp", "5", "2"], "lower number first"),
    (["-list", "-regs"], "swtrace run --regs"),
    (["-list", "-arc", "-o", "x"], "once for each"),
    (["-list", "-o", "script.nrm2"], "would be overwritten"),
    (["-list", "-o", "no/such"], "name another file with -o"),
    (["-list", "-o", "."], "Is a directory"),
    (["-list", "-o", "/dev/full"], "make room"),
    (["-list", "-srcmap", "/src"], "OLD=NEW"),
    (["-list", "-kmap", "missing"], "System.map"),
    (["-list", "-k", "script.nrm2"], "vmlinux"),
    (["-champsim", "-o", "x.bz2"], ".xz"),
    (["-qt", "-warmup", "5"], "add -simpoints"),
    (["-qt", "-skip", "1M"], "no instructions"),
    (["-bbv", "-interval", "0"], "-interval 1 or more"),
    (["-simpoints", "missing"], "check its name"),
])
def test_mistakes_name_their_remedy(options, words):
    trace = system_call_script().write()
    before = trace.read_bytes()
    assert words in post(trace, *options, status=2).stderr
    assert os.listdir() == [trace.name] and trace.read_bytes() == before


@pytest.mark.parametrize("options", [
    "-diff other -flamegraph script.nrm2", "-diff other -flamegraph other", "-diff other -o other",
    "-list -kmap map -o map", "-tprof -x sections -o sections"])
def test_no_input_is_overwritten(options):
    for name in "script.nrm2", "other":
        system_call_script().write(name)
    Path("map").write_text(f"{traces.KERNEL_TEXT:x} T _text\n")
    Path("sections").write_text("41\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would be overwritten" in post("script.nrm2", *options.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("report, capabilities, words", [
    ("-qt", traces.INSTRUCTIONS, "without --no-data"),
    ("-champsim", traces.INSTRUCTIONS, "without --no-data"),
    ("-din", traces.INSTRUCTIONS, "without --no-data"),
    ("-bbv", traces.SAMPLES, "swtrace run"),
    ("-arc", traces.SAMPLES, "swtrace run"),
    ("-folded", traces.COUNTERS, "neither samples nor instructions"),
])
def test_a_trace_that_lacks_something_is_refused(report, capabilities, words):
    assert words in post(Script(capabilities=capabilities).write(), report, status=2).stderr


@pytest.mark.parametrize("flag", [["-dcnt"], ["-nsf"], ["-jdir", "log"]])
def test_a_flag_with_no_meaning_says_so(flag):
    done = post(system_call_script().write(), "-list", *flag)
    assert f"{flag[0]} has no effect" in done.stderr and "main+0x0" in done.stdout


def test_the_default_trace_and_several_reports():
    system_call_script().write("swtrace.nrm2")
    assert "main+0x0" in run(POST, "-arc", "-ss", "-show", "--list").stdout
    assert " ss: " in Path("arc").read_text() and Path("post.show").exists()


@pytest.mark.parametrize("suffix, expand", [
    (".gz", gzip.decompress), (".xz", lzma.decompress),
    (".zst", lambda data: run("zstd", "-d", input=data, text=False).stdout)])
def test_the_suffix_picks_the_compression(long_trace, suffix, expand):
    post(long_trace, "-list", "-o", f"out{suffix}")
    assert expand(Path(f"out{suffix}").read_bytes()).decode() == post(long_trace, "-list").stdout


def test_a_failed_write_keeps_the_old_file(long_trace):
    Path("arc").write_text("precious")
    done = post(long_trace, "-arc", "-ssi", status=2,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)))
    assert "cannot write arc" in done.stderr
    assert os.listdir() == ["arc"] and Path("arc").read_text() == "precious"


def test_a_signal_leaves_nothing_behind():
    script = Script().insn(0x1000, "f3aa", ("w", 0x1000, 1 << 50))
    child = subprocess.Popen([POST, "-r", script.write(), "-din", "-o", "endless.gz"])
    try:
        wait_for(lambda: any(path.stat().st_size for path in Path().glob("*.partial")), "output")
    finally:
        child.terminate()
    assert child.wait() == -signal.SIGTERM and os.listdir() == ["script.nrm2"]


def test_a_link_and_a_mode_survive():
    Path("real").write_text("old")
    os.chmod("real", 0o600)
    os.symlink("real", "link")
    post(system_call_script().write(), "-list", "-o", "link")
    assert Path("link").is_symlink() and "main" in Path("real").read_text()
    assert os.stat("real").st_mode & 0o777 == 0o600


def test_a_link_that_the_kernel_would_not_follow_is_refused():
    """nosymfollow stands in for fs.protected_symlinks, which is the whole machine's setting."""
    Path("real").write_text("precious")
    os.mkdir("guarded")
    inside = ["unshare", "-rm", "sh", "-c",
              'mount -t tmpfs -o nosymfollow none guarded && ln -s ../real guarded/link && "$@"',
              "sh"]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount in a namespace of its own")
    done = run(*inside, POST, "-r", system_call_script().write(), "-list", "-o", "guarded/link",
               status=2)
    assert "cannot write guarded/link" in done.stderr and Path("real").read_text() == "precious"


def test_a_closed_pipe_ends_it_quietly(long_trace):
    done = run("sh", "-c", '"$0" -r "$1" -list | head -n 1', POST, long_trace)
    assert done.stderr == "" and done.stdout.count("\n") == 1


def test_a_cut_trace_gives_status_3(long_trace):
    Path("cut.nrm2").write_bytes(long_trace.read_bytes()[:-9])
    totals = stats("cut.nrm2", status=3)
    assert not totals["complete"] and totals["instructions"] == stats(long_trace)["instructions"]
    assert "byte" in post("cut.nrm2", "-arc", status=3).stderr and Path("arc").exists()


def test_a_terminal_is_told_which_file_was_written(long_trace):
    master, terminal = os.openpty()
    subprocess.run([POST, "-r", long_trace, "-bbv", "-o", "vectors"], stderr=terminal, check=True)
    assert b"post: wrote vectors" in os.read(master, 4096)
    assert "wrote" not in post(long_trace, "-bbv", "-o", "vectors").stderr


REPORTS = ("-annotate main,-arc,-bbv,-callers main,-callgrind,-champsim,-diff script.nrm2,-din,"
           "-folded,-functions,-html,-leaf,-list,-perfetto,-pprof,-qt,-show,-stats,-tprof,-tree")


@pytest.mark.parametrize("report", REPORTS.split(","))
def test_selecting_nothing_keeps_the_old_file(report):
    trace = system_call_script().write()
    Path("old").write_text("precious")
    for selection in f"-skip {stats(trace)['instructions']}", "-count 0", "-pp 1G 2G":
        done = post(trace, *report.split(), *selection.split(), "-o", "old", status=2)
        assert "no instructions" in done.stderr or "matches the selection" in done.stderr
    assert sorted(os.listdir()) == ["old", trace.name] and Path("old").read_text() == "precious"


@pytest.mark.parametrize("report", ["-folded", "-pprof", "-tree", "-callgrind", "-perfetto"])
def test_a_filter_that_matches_nothing_keeps_the_old_file(report):
    Path("old").write_text("precious")
    post(system_call_script().write(), report, "-from", "1h", "-o", "old", status=2)
    assert Path("old").read_text() == "precious"


def test_help_follows_the_users_questions():
    text = run(POST, "--help").stdout
    places = [text.index(words) for words in (
        "Why is it slow?", "  -tree ", "Why did it crash", "  -list ", "feed a simulator",
        "  -champsim ", "Options of every report")]
    assert places == sorted(places)
    assert "simulator" not in run(POST, "-tree", "--help").stdout


def test_last_selects_from_the_end():
    script = Script()
    for tid, address in (7, 1), (8, 2), (8, 3), (7, 4), (7, 5):
        script.task(7, tid).insn(address, "90")
    trace = script.write()
    for options, addresses in [("-last 3", [3, 4, 5]), ("-last 3 -count 1", [3]),
                               ("-last 1 -tid 8", [3]), ("-last 1M", [1, 2, 3, 4, 5])]:
        assert [line.address for line in instructions(trace, *options.split())] == addresses
    post(trace, "-din", "-last", 1)
    assert [Path(f"output{tid}.din").read_text() for tid in ("", ".8")] == ["i 5 1\n", "i 3 1\n"]


@pytest.mark.parametrize("options", ["-r other -list", "-list -skip 1 -skip 2", "-list -o a -o b",
                                     "-stats -top 1 -top 2", "-callers main -callers entry"])
def test_a_repeated_option_is_not_dropped(options):
    assert "twice" in post(system_call_script().write(), *options.split(), status=2).stderr
