# SPDX-License-Identifier: MIT
"""`make install`, what a user then does outside the checkout, and `make uninstall`."""
import os
import re
import shlex
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run, stats

pytestmark = pytest.mark.plain_build


def make(*words, status=0):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    clean.pop("WERROR", None)
    return run("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *words, env=clean,
               status=status)


def test_missing_and_old_libraries_are_named_before_anything_is_compiled(tmp_path):
    Path("sodium.h").write_text("#include <no such file>\n")
    Path("zstd.h").write_text("#define ZSTD_VERSION_NUMBER 10308\n")
    errors = make("-j4", f"BUILD={tmp_path}/build", f"CPPFLAGS=-I{tmp_path}", status=2).stderr
    assert errors.splitlines()[:2] == ["zstd is too old; pitrace needs 1.4 or later",
                                       "libsodium is missing; on Debian it is libsodium-dev"]
    assert not list(tmp_path.rglob("*.o"))


def test_a_warning_does_not_stop_a_plain_make(tmp_path):
    Path("warns.h").write_text("static int unused;\n")
    words = [f"BUILD={tmp_path}/build", f"CPPFLAGS=-include {tmp_path}/warns.h", "-B",
             f"{tmp_path}/build/obj/common/lines.o"]
    assert "unused" in make(*words).stderr
    make(*words, "WERROR=-Werror", status=2)


def test_install_use_and_uninstall(tmp_path, monkeypatch):
    prefix = tmp_path / "my prefix"
    make("install", f"DESTDIR={tmp_path}/stage", f"PREFIX={prefix}")
    Path(f"{tmp_path}/stage{prefix}").rename(prefix)
    monkeypatch.setenv("PATH", f"{prefix}/bin:/usr/bin:/bin")
    monkeypatch.setenv("PKG_CONFIG_PATH", f"{prefix}/lib/pkgconfig")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{prefix}/lib")
    for name, package in (("testcase", "perfutil"), ("count_loads", "nrm")):
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", package).stdout)
        run("cc", prefix / f"share/doc/pitrace/examples/{name}.c", "-o", name, *flags)
        assert f"lib{package}.so.1" in run("readelf", "-d", name).stdout
    run("it_setup")
    try:
        run("./testcase")
    finally:
        run("it_teardown", "--trace-output=trace.nrm2")
    run("post", "-qt", "-arc", "-ssi", "-r", "trace.nrm2")
    assert Path("output.qt").stat().st_size and " ss: " in Path("arc").read_text()
    totals = stats("trace.nrm2")
    assert run("./count_loads", "trace.nrm2").stdout == (
        f"{totals['instructions']} instructions, {totals['loads']} loads\n")
    assert (prefix / "lib/pitrace/qemu-plugin.so").exists()
    assert "ITrace_Off" in (prefix / "share/man/man3/ITrace_Off.3").read_text()

    (prefix / "bin/mine").write_text("")
    make("uninstall", f"PREFIX={prefix}")
    assert [path.name for path in prefix.rglob("*") if not path.is_dir()] == ["mine"]


@pytest.mark.parametrize("library, headers", [
    ("nrm", ["nrm.h", "nrm_replay.h", "nrm_inspect.h"]),
    ("perfutil", ["perfutil.h", "perfometer.h"])])
def test_a_library_exports_what_its_headers_declare(library, headers):
    text = "".join((ROOT / "include" / header).read_text() for header in headers)
    declared = re.findall(r"^(?!static |typedef )\w[^;(#{]*?(\w+)\(", text, re.M)
    exported = run("nm", "-D", "--defined-only", "-j", BUILD / f"lib/lib{library}.so").stdout
    assert sorted(exported.split()) == sorted(declared)


@pytest.mark.parametrize("line, expected", [
    ("swtrace itr", ["itracepids"]),
    ("swtrace run --no", ["--no-data"]),
    ("swtrace run --engine f", ["fast"]),
    ("swtrace run -- gzip --no", []),
    ("post -r x -ch", ["-champsim", "-charge"]),
    ("it_teardown --tr", ["--trace-output"]),
])
def test_completion(line, expected):
    script = f""". {ROOT}/scripts/completion.bash
        COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1}
        _pitrace "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}" """
    assert sorted(run("bash", "-c", script).stdout.split()) == expected
