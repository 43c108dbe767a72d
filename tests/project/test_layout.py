# SPDX-License-Identifier: MIT
"""The folders depend on each other as docs/design.md says, and each has its licence."""
import collections
import graphlib
import re

import pytest

from harness import BIN, BUILD, ROOT, run

MAY_USE = {
    "include": set(),
    "driver": set(),
    "libperfutil": set(),
    "libnrm": set(),
    "common": {"libnrm"},
    "symbols": {"libnrm"},
    "python": {"symbols"},
    "swtrace": {"libnrm", "common", "symbols"},
    "post": {"libnrm", "common", "symbols"},
    "perfometer": {"libnrm", "common", "libperfutil", "swtrace"},
}
LICENCES = {"post": "GPL-3.0-or-later", "driver": "GPL-2.0-only"}
CODE = (".c", ".h", ".cc", ".S", ".js", ".css", ".py", ".sh", ".bash", ".mk")


def code_in(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in CODE]


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_what_it_may(folder):
    forbidden = set(MAY_USE) - MAY_USE[folder] - {folder, "include"} | {"..", "tests"}
    assert code_in(folder)
    assert [(str(path.relative_to(ROOT)), used) for path in code_in(folder)
            for used in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.M)
            if used in forbidden] == []


def test_sub_folders_do_not_include_each_other_in_a_cycle():
    def home(path):
        """The code for an architecture is part of the folder that holds its arch/."""
        return re.sub(r"/arch(/.*)?$", "", str(path.parent.relative_to(ROOT)))

    uses = collections.defaultdict(set)
    for path in (path for folder in MAY_USE for path in code_in(folder)):
        for used in re.findall(r'^#include "(.+/.+)"', path.read_text(), re.M):
            uses[home(path)] |= {home(ROOT / used)} - {home(path)}
    order = list(graphlib.TopologicalSorter(uses).static_order())  # Its error names a cycle.
    assert order.index("swtrace/system") < order.index("swtrace/commands")


def test_reports_read_events_only_through_the_replay_layer():
    assert [path.name for path in code_in("post")
            if re.search(r"nrm_(reader|cursor)_\w+\(", path.read_text())] == []


@pytest.mark.parametrize("folder", [*MAY_USE, "examples", "mk", "scripts", "tests", "web"])
def test_each_file_names_its_licence(folder):
    wanted = LICENCES.get(folder, "" if folder in ("tests", "mk", "include") else "MIT")
    unmarked = [str(path.relative_to(ROOT)) for path in code_in(folder) if path.stat().st_size
                and not re.search(f"SPDX-License-Identifier: ({wanted}|MIT)",
                                  path.read_text()[:200])]
    assert unmarked == []


@pytest.mark.plain_build
def test_only_post_links_binutils():
    def needed(path):
        return re.findall(r"\(NEEDED\).*\[lib(\w+)", run("readelf", "-d", path).stdout)

    assert "opcodes" in needed(BIN / "post")
    for path in (BIN / "swtrace", BIN / "perf_server"):
        assert not {"bfd", "opcodes"} & set(needed(path))
    assert needed(BUILD / "lib/libperfutil.so") == ["c"]
    assert set(needed(BUILD / "lib/libnrm.so")) <= {"c", "zstd", "Zydis"}
