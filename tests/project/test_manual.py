# SPDX-License-Identifier: MIT
"""The manual pages and docs agree with the commands and the libraries."""
import re

import pytest

from harness import BIN, BUILD, ROOT, run

PAGES = sorted((ROOT / "man").glob("*.[1-8]"))
COMMANDS = ["swtrace", "post", "perf_server", "it_setup", "it_teardown", "pi_load.sh",
            "pi_unload.sh", "pi_fetch_kernel.sh"]
OPTION = r"(?<![\w-])--?([a-z?][\w?-]*)"


def pages_of(command):
    return [page for page in PAGES if re.match(rf"{command}(-\w+)?\.[18]$", page.name)]


def rendered(page):
    text = run("mandoc", "-Tascii", "-Owidth=1000", page, cwd=ROOT).stdout
    return re.sub(".\b", "", text)


def options_in_help(command):
    text = run(BIN / command, "-??" if command == "swtrace" else "--help").stdout
    return {name for line in re.findall(r"^ +(-\S+(?:, -\S+)*)", text, re.M)
            for name in re.findall(OPTION, line)}


def test_these_are_all_the_commands():
    assert sorted(path.name for path in BIN.iterdir()) == sorted(COMMANDS)


def test_pages_are_clean():
    report = run("mandoc", "-Tlint", *PAGES, status=None, cwd=ROOT / "man").stdout
    # Which of the system's own pages are installed is not this project's affair.
    elsewhere = r"manual not found: (?!(Xr )?(swtrace|post|perf_s|perfo|it_|pi_|lib|I?Tr))"
    assert [line for line in report.splitlines() if not re.search(elsewhere, line)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_version(command):
    version = re.search(r"VERSION := (.*)", (ROOT / "Makefile").read_text())[1]
    assert version in run(BIN / command, "--version").stdout
    assert "usage" in run(BIN / command, "--help").stdout.lower()


@pytest.mark.parametrize("command", COMMANDS)
def test_pages_and_option_tables_agree(command):
    assert pages_of(command)
    text = "".join(map(rendered, pages_of(command)))
    tables = options_in_help(command)
    assert tables - set(re.findall(OPTION, text)) == set(), "missing from the manual"
    entries = set(re.findall(rf"^ {{5,7}}{OPTION}(?: [A-Z]\S*)*(?:$|  )", text, re.M))
    assert entries - tables - {"help", "version", "?", "??"} == set(), "only in the manual"


def test_each_sub_command_is_in_the_manual():
    listed = re.findall(r"^  ([a-z_]+)  ", run(BIN / "swtrace", "--help").stdout, re.M)
    text = "".join(map(rendered, pages_of("swtrace")))
    assert "run" in listed
    assert [name for name in listed if not re.search(rf"\b{name}\b", text)] == []


@pytest.mark.parametrize("library", ["nrm", "perfutil"])
def test_each_call_has_a_page(library):
    symbols = run("nm", "-D", "--defined-only", "-j", BUILD / f"lib/lib{library}.so").stdout
    calls = {name for name in symbols.split() if not name.startswith("_")}
    assert calls and calls - {page.stem for page in PAGES} == set()


def test_links_in_the_docs_lead_somewhere():
    readme = ROOT / "README.md"
    for page in (readme, *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        assert page == readme or f"(docs/{page.name})" in readme.read_text()


def test_the_docs_show_the_reader_example_as_it_is():
    example = (ROOT / "examples/count_loads.c").read_text()
    assert example[example.index("#include"):] in (ROOT / "docs/libnrm.md").read_text()
