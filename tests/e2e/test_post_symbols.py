# SPDX-License-Identifier: MIT
"""Names and source lines from outside the trace."""
import contextlib
import ctypes.util
import functools
import http.server
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

import post_traces as traces
from harness import BUILD, SUBJECTS, instructions, run, subject
from post_traces import Script, post, record, system_call_script

SOURCE = (SUBJECTS / "post/inlined.cc").read_text().splitlines()
MAIN_LINE = next(n for n, line in enumerate(SOURCE, 1) if line.startswith("int main")) + 1
KERNEL_MAP = "".join(f"{traces.KERNEL_TEXT + at:x} {kind} {name}\n" for at, kind, name in [
    (0, "T", "_text"), (0x100, "T", "__entry_alias"), (0x100, "T", "entry"),
    (0x200, "t", "from_map"), (0x300, "D", "data"), (0x500, "T", "_etext")])


def trace_main(folder, *flags):
    shutil.copy(subject("post/inlined.cc", "-O0", *flags), "program")
    return record(folder, Path("program").resolve(), "--engine", "ptrace", "--function", "main")


def first_arc_line(trace, *options):
    done = post(trace, "-arc", "-o", "-", *options)
    line = next(line for line in done.stdout.splitlines() if " @ " in line and line[0] != "#")
    return int(line.split()[-1]), done.stderr


def kernel_names(trace, *options):
    return {line.symbol.split("+")[0] for line in instructions(trace, *options) if line.mode == "K"}


@pytest.mark.parametrize("linkage, shown", [
    ("_ZN6shapes4areaEi", "shapes::area(int)"),
    ("_Znwm@plt", "operator new(unsigned long)@plt"),
    ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
    ("_RNvCs1234_7mycrate4main", "mycrate::main"),
    ("f", "f"),
])
def test_names_are_demangled(linkage, shown):
    trace = Script().module("/bin/demo", 0x1000, {0x1000: linkage}).insn(0x1000, "90").write()
    assert instructions(trace)[0].symbol == f"{shown}+0x0"
    assert instructions(trace, "-mangled")[0].symbol == f"{linkage}+0x0"


@pytest.mark.parametrize("flags", [[], ["-gdwarf-4"], ["-no-pie"], ["-gsplit-dwarf"]])
def test_arc_has_source_lines(tmp_path, flags):
    assert first_arc_line(trace_main(tmp_path, *flags)) == (MAIN_LINE, "")


@pytest.mark.parametrize("flags, then", [
    ([], None), (["-gdwarf-4", "-no-pie"], None), (["-gsplit-dwarf"], None),
    (["-gsplit-dwarf", "-gdwarf-4"], None), (["-gz"], None),
    (["-Wl,--compress-debug-sections=zstd"], None),
    ([], ["sh", "-c", "objcopy --only-keep-debug --compress-debug-sections=zstd program beside && "
          "objcopy -S --add-gnu-debuglink=beside program"]),
    ([], ["objcopy", "-R", ".debug_aranges", "program"]),
    ([], ["sh", "-c", "objcopy --only-keep-debug program beside && "
          "objcopy -S --add-gnu-debuglink=beside program"])])
def test_inlined_frames(flags, then):
    shutil.copy(SUBJECTS / "post/inlined.cc", ".")
    run("g++", "-O2", "-g", *flags, "inlined.cc", "-o", "program")
    store = re.search(r"(\w+):.*mov +%edi,.*sink", run("objdump", "-d", "program").stdout)[1]
    if then:
        run(*then)
    lines = [n for n, line in enumerate(SOURCE, 1) if "// the " in line]
    frames = run(BUILD / "tests/source_frames", Path("program").resolve(), f"{os.getcwd()}=/new",
                 input=store).stdout.splitlines()
    assert [frame.removeprefix("shapes::") for frame in frames] == [
        f"store /new/inlined.cc:{lines[0]}", f"area /new/inlined.cc:{lines[1]}"]


def test_a_missing_dwo_file_is_named():
    run("g++", "-O2", "-g", "-gsplit-dwarf", SUBJECTS / "post/inlined.cc", "-o", "program")
    (split,) = Path().glob("*.dwo")
    split.unlink()
    main = re.search(r"(\w+) T main", run("nm", "program").stdout)[1]
    done = run(BUILD / "tests/source_frames", "./program", input=main)
    assert f"{split.name} is missing" in done.stderr and "inlined.cc:" in done.stdout


def test_frames_agree_with_addr2line():
    program = subject("post/templates.cc", "-O2")
    addresses = "\n".join(re.findall(r"^ +(\w+):\t", run(
        "objdump", "-d", "-j.text", "--no-show-raw-insn", program).stdout, re.M)[::3])

    def places(text):
        return re.findall(r":([1-9]\d*)", text)

    ours = places(run(BUILD / "tests/source_frames", program, input=addresses).stdout)
    theirs = places(run("addr2line", "-i", "-e", program, input=addresses).stdout)
    assert len(ours) > 300 and ours == theirs


def test_a_moved_binary_is_named_and_found_by_sympath(tmp_path):
    trace = trace_main(tmp_path)
    os.mkdir("symbols")
    os.rename("program", "symbols/program")
    line, notice = first_arc_line(trace)
    assert line == 0 and f"{tmp_path}/program is missing" in notice and "-sympath" in notice
    assert instructions(trace)[0].symbol == "main+0x0"
    assert first_arc_line(trace, "-sympath", ".:symbols") == (MAIN_LINE, "")
    assert "does not exist" in first_arc_line(trace, "-sympath", "nowhere")[1]


def test_a_rebuilt_binary_is_used_only_with_nv(tmp_path):
    trace = trace_main(tmp_path)
    shutil.copy(subject("post/inlined.cc", "-O0", "-Wl,--build-id=0x12345678"), "program")
    line, notice = first_arc_line(trace)
    assert line == 0 and "has changed" in notice
    assert first_arc_line(trace, "-nv") == (MAIN_LINE, "")


def test_a_rebuilt_binary_without_a_build_id_is_noticed(tmp_path):
    trace = trace_main(tmp_path, "-Wl,--build-id=none")
    assert first_arc_line(trace) == (MAIN_LINE, "")
    shutil.copy(subject("post/inlined.cc", "-O1", "-Wl,--build-id=none"), "program")
    line, notice = first_arc_line(trace)
    assert line == 0 and "has changed" in notice


def test_the_traced_bytes_tell_builds_apart():
    program = subject("post/inlined.cc", "-O0", "-no-pie", "-Wl,--build-id=none")
    main = int(re.search(r"(\w+) T main", run("nm", program).stdout)[1], 16)
    for code, line in ("55", MAIN_LINE), ("90", 0):
        script = Script().module(str(program), 0x400000, {main: "main"}).insn(main, code)
        assert first_arc_line(script.write())[0] == line


@pytest.mark.parametrize("place", ["program.debug", ".build-id/ab/cdef01.debug"])
def test_a_separate_debug_file_names_a_stripped_program(tmp_path, place):
    whole = subject("post/inlined.cc", "-O0", "-rdynamic", "-Wl,--build-id=0xabcdef01")
    run("objcopy", "--strip-all", "-N", "_ZN6shapes4areaEi", whole, "program")
    trace = record(tmp_path, tmp_path / "program", "--engine", "ptrace", "--function", "main")
    line, notice = first_arc_line(trace)
    assert line == 0 and "/usr/lib/debug/.build-id/ab/cdef01.debug" in notice
    debug = Path("symbols") / place
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", whole, debug)
    assert first_arc_line(trace, "-sympath", "symbols") == (MAIN_LINE, "")


@contextlib.contextmanager
def file_server(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.skipif(not ctypes.util.find_library("debuginfod"), reason="needs libdebuginfod1")
def test_debuginfod_servers_are_asked_only_with_the_flag(tmp_path, monkeypatch):
    whole = subject("post/inlined.cc", "-O0", "-rdynamic", "-Wl,--build-id=0xabcdef01")
    run("objcopy", "--strip-all", whole, "program")
    trace = record(tmp_path, tmp_path / "program", "--engine", "ptrace", "--function", "main")
    os.makedirs("served/buildid/abcdef01")
    run("objcopy", "--only-keep-debug", whole, "served/buildid/abcdef01/debuginfo")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    assert "name one in DEBUGINFOD_URLS" in first_arc_line(trace, "-debuginfod")[1]
    with file_server(tmp_path / "served") as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert first_arc_line(trace)[0] == 0 and not Path("cache/abcdef01").exists()
        assert first_arc_line(trace, "-debuginfod") == (MAIN_LINE, "")
    assert Path("cache/abcdef01/debuginfo").exists()


def test_sympath_names_stripped_functions(tmp_path):
    whole = traces.known_program(2)
    run("strip", "-o", "known", whole)
    trace = record(tmp_path, tmp_path / "known", "--engine", "ptrace")
    assert instructions(trace)[3].symbol.startswith("NoSymbols+")
    assert instructions(trace, "-sympath", whole.parent)[3].symbol == "direct+0x0"


@pytest.mark.parametrize("slide", [0, 0x1e00000])
@pytest.mark.parametrize("recorded", [False, True])
def test_kmap_follows_a_moved_kernel(slide, recorded):
    trace = system_call_script(recorded, slide).write()
    Path("map").write_bytes(("\n  " + KERNEL_MAP.replace("\n", " \r\n")).encode())
    names = kernel_names(trace, "-kmap", "map")
    assert {"entry", "from_map"} < names and not {"data", "__entry_alias", "helper"} & names


def test_k_reads_an_image():
    Path("kernel.s").write_text(".text\n_text: .skip 0x100\nentry: .skip 0x100\n"
                                "from_image: .skip 0x300\n")
    run("gcc", "-nostdlib", "-static", f"-Wl,-Ttext={traces.KERNEL_TEXT:#x},-e0", "kernel.s", "-o",
        "vmlinux")
    trace = system_call_script(False, 0x200000).write()
    assert kernel_names(trace) == {"NoSymbols"}
    assert kernel_names(trace, "-k", "vmlinux") == {"entry", "from_image"}


@pytest.mark.parametrize("text, words", [
    ("0000000000000000 T _text\n", "as root reads it"), (KERNEL_MAP + "hello\n", "line 7")])
def test_an_unusable_map_is_refused(text, words):
    Path("map").write_text(text)
    assert words in post(system_call_script().write(), "-list", "-kmap", "map", status=2).stderr


@pytest.mark.parametrize("start, line_end", [("\ufeff", "\r\n"), ("", "\r")])
def test_kernel_map_saved_elsewhere_reads_the_same(start, line_end):
    trace = system_call_script().write()
    lines = KERNEL_MAP.splitlines()
    Path("clean").write_text("\n".join(lines))
    Path("saved").write_bytes((start + line_end.join(lines)).encode())
    assert kernel_names(trace, "-kmap", "saved") == kernel_names(trace, "-kmap", "clean")
    assert "from_map" in kernel_names(trace, "-kmap", "saved")
    Path("wide").write_text("\n".join(lines), encoding="utf-16")
    assert "UTF-16" in post(trace, "-list", "-kmap", "wide", status=2).stderr
    assert "larger than" in post(trace, "-list", "-kmap", "/dev/zero", status=2).stderr


@pytest.mark.parametrize("typed", [
    "max", "max<int>", "int max<int>(int, int)", "_Z3maxIiET_S0_S0_"])
def test_focus_takes_the_names_that_function_does(typed):
    script = Script().module("/bin/demo", 0x1000, {0x1000: "_Z3maxIiET_S0_S0_", 0x1100: "maximum"})
    trace = script.insn(0x1000, "90").gap(0, 0, "").insn(0x1100, "90").write()
    assert list(traces.folded(trace, "-focus", typed).values()) == [1]
