# SPDX-License-Identifier: MIT
"""What a release promised: its traces still open, and programs built against it still work.

Files in the folders here are never changed, except to correct a wrong result or to add what a
release adds. docs/design.md says how.
"""
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import BUILD, POST, ROOT, run, stats

HERE = Path(__file__).parent
TRACES = sorted(HERE.glob("format-*/*.nrm2"))
each_trace = pytest.mark.parametrize("trace", TRACES, ids=lambda t: f"{t.parent.name}/{t.stem}")


def without_disassembly(listing):
    """Its spelling belongs to the installed libopcodes."""
    lines = (line.split("\t") for line in listing.splitlines())
    return [fields[:7] + fields[8:] for fields in lines]


def test_each_kind_of_trace_is_kept():
    assert {stats(trace)["engine"] for trace in TRACES} >= {
        "ptrace", "fast", "driver", "qemu", "vm"}
    assert {trace.stem for trace in TRACES} >= {
        "profile", "monitor", "last", "registers", "values", "repeats"}


@each_trace
def test_listing(trace):
    options = {"registers": ["-regs"], "last": ["-count", 100], "values": ["-values"],
               "repeats": ["-last", 100], "vm": ["-physical"]}.get(trace.stem, [])
    listing = run(POST, "-r", trace, "-list", *options).stdout
    assert without_disassembly(listing) == without_disassembly(
        trace.with_suffix(".list").read_text())


@each_trace
def test_totals(trace):
    expected, found = json.loads(trace.with_suffix(".json").read_text()), stats(trace)
    assert found["complete"] and {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("expected", sorted([*HERE.glob("*/*.folded"), *HERE.glob("*/*.qt")]),
                         ids=lambda path: path.name)
def test_other_reports(expected):
    run(POST, "-r", expected.with_suffix(".nrm2"), f"-{expected.suffix[1:]}", "-o", "found")
    assert Path("found").read_bytes() == expected.read_bytes()


@pytest.mark.plain_build
@pytest.mark.parametrize("library", ["nrm", "perfutil"])
def test_the_binary_interface_only_grows(library):
    run("abidiff", "--no-added-syms", "--fail-no-debug-info", "--suppressions",
        HERE / "abi/allowed.ini", HERE / f"abi/lib{library}.xml", BUILD / f"lib/lib{library}.so.1")


def released_members(name):
    """The path and the offset of each member of a struct, down through its unions and structs."""
    types = {node.get("id"): node for node in ElementTree.parse(HERE / "abi/libnrm.xml").iter()
             if node.tag in ("class-decl", "union-decl") and len(node)}

    def members(node, prefix, start):
        for member in node.findall("data-member"):
            path = ".".join(filter(None, (prefix, member[0].get("name"))))
            offset = start + int(member.get("layout-offset-in-bits", 0)) // 8
            inner = types.get(member[0].get("type-id"))
            yield from [(path, offset)] if inner is None else members(inner, path, offset)

    found = list(members(next(node for node in types.values() if node.get("name") == name), "", 0))
    assert len(found) > 20
    return found


def test_the_constants_keep_their_values():
    constants = [line.split() for line in (HERE / "abi/constants.txt").read_text().splitlines()]
    source = "".join(f"#include <{name}.h>\n" for name in ("nrm", "perfutil", "perfometer",
                                                           "perfcolorcodes"))
    source += "".join(f'static_assert({name} == {value}, "{name}");\n' for name, value in constants)
    source += "static_assert(sizeof(nrm_insn) == 32, \"instructions come in arrays\");\n"
    source += "#include <stddef.h>\n" + "".join(
        f'static_assert(offsetof(nrm_event, {member}) == {offset}, "{member}");\n'
        for member, offset in released_members("nrm_event"))
    assert len(constants) > 100
    run("g++", f"-I{ROOT}/include", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "-", input=source)
