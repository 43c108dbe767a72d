# SPDX-License-Identifier: MIT
"""The viewer on crashes, rare calls, long names and the models, against post's text reports."""
import json
import re
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from browser import chromium, firefox_browser  # noqa: F401
from harness import SUBJECTS, SWTRACE, run, stats, subject
from post_traces import Script, post
from viewing import Viewer, fetch, page_data, serving, triples, write_page

pytestmark = pytest.mark.browser
CALLS = 20


@pytest.fixture(scope="module")
def opened():
    with chromium() as browser:
        yield Viewer(browser)


@pytest.fixture
def viewer(opened):
    yield opened
    assert opened.errors() == []


def record(folder, name, source, *words, options=(), status=0):
    path = folder.mktemp("answers") / f"{name}.nrm2"
    run(SWTRACE, "run", "-o", path, *options, "--", subject(source, "-O2", "-static"), *words,
        status=status)
    return path


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    return record(tmp_path_factory, "crash", "viewer/crash.c", 40000, status=None)


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    return record(tmp_path_factory, "rare", "viewer/rare.cc", 20000)


@pytest.fixture(scope="module")
def rare_page(rare):
    return write_page(rare)


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    return record(tmp_path_factory, "long", "viewer/rare.cc", 1000000)


def line_of(source, comment):
    lines = (SUBJECTS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if comment in line)


def number(text):
    return int(text.replace(",", ""))


def choice(viewer, name):
    return viewer.script("return new URLSearchParams(location.hash.slice(1)).get(arguments[0])",
                         name)


def test_a_crash_is_at_its_instruction_and_line(viewer, crashed):
    line = line_of("viewer/crash.c", "crashes")
    viewer.show(write_page(crashed))
    viewer.wait_text("#summary > :first-child h2", "crashed with SIGSEGV")
    assert f"crash.c:{line}" in viewer.find("#crash").text
    assert viewer.texts("#crash .name")[:3] == ["value_of", "sum", "main"]
    origin = viewer.find("#crash pre").get_attribute("textContent")
    assert f"crash.c:{line_of('viewer/crash.c', 'spoils')}" in origin
    assert origin in post(crashed, "-crash").stdout
    viewer.label("#timeline", "SIGSEGV")

    viewer.click("#crash a", "The last of")
    call, fault = viewer.wait(lambda: viewer.rows(".steps .rows")[-2:], "the last instructions")
    assert number(call[0]) == stats(crashed)["instructions"] - 1 > 300_000
    assert "call" in call[3] and "SIGSEGV" not in call[4]
    assert (fault[2], fault[4], fault[5]) == ("value_of+0x0", "SIGSEGV", f"crash.c:{line}")

    viewer.click(".steps .fault")
    viewer.selected(".assembly", "SIGSEGV here")
    viewer.selected(".source", "/* crashes */")


def test_a_crash_after_the_last_instructions_alone(tmp_path_factory):
    trace = record(tmp_path_factory, "last", "viewer/crash.c", 40000, options=("--last", "1k"),
                   status=None)
    data = page_data(write_page(trace).read_text())
    assert [data["functions"][id]["name"] for id in data["crash"]["stack"][:3]] \
        == ["value_of", "sum", "main"]
    assert data["crash"]["data"] == "0"


def test_values_and_the_previous_write(viewer, tmp_path_factory):
    trace = record(tmp_path_factory, "values", "viewer/crash.c", 3, options=("--values",),
                   status=None)
    steps = [line.split("\t") for line in post(trace, "-list", "-values").stdout.splitlines()
             if line[0] != "#"]
    loads = [at for at, step in enumerate(steps)
             if step[6].startswith("sum+") and "0x8(" in step[7]]
    pointer = re.search(r"rdi=(\w+)", steps[loads[0]][9])[1]
    with serving(trace) as address:
        viewer.show(address, f"view=chart&at={loads[0]}")
        viewer.wait_text("#values", f"data {pointer}")
        viewer.find(".steps").send_keys(Keys.DOWN)
        viewer.wait_text("#values", f"rdi {pointer}")
        viewer.find(".steps").send_keys(Keys.UP, "w")
        viewer.wait_text("#writer", "Nothing in the trace wrote this")
        viewer.find(".steps").send_keys(Keys.END)
        viewer.click(".steps button.read", "read 8 " + steps[loads[-1]][8].split(":")[1])
        viewer.wait_text("#writer", "The previous write.")
        assert viewer.selected(".steps", "unlink_next+0x0")[5] \
            == f"crash.c:{line_of('viewer/crash.c', 'spoils')}"


def test_an_instruction_opens_in_its_code(viewer, crashed):
    viewer.show(write_page(crashed), f"view=chart&at={stats(crashed)['instructions'] - 3}")
    text = viewer.selected(".steps")[3]
    viewer.find(".steps").send_keys(Keys.ENTER)
    assert viewer.selected(".assembly")[4].split()[0] == text.split()[0]
    assert viewer.selected(".assembly")[2] == choice(viewer, "address")


def matches(viewer, label):
    """Where each click on a button leads, until there is no further match."""
    found = []
    while True:
        before = choice(viewer, "at")
        viewer.script("document.querySelector('#outcome').textContent = ''")
        viewer.click("#chart button", label)
        viewer.wait(lambda: choice(viewer, "at") != before or viewer.find("#outcome").text, label)
        if choice(viewer, "at") == before:
            return found
        found.append(int(choice(viewer, "at")))


@pytest.mark.slow
def test_the_search_finds_every_call(viewer, long_trace):
    other = max(thread["tid"] for thread in stats(long_trace)["thread_list"])
    with serving(long_trace) as address:
        viewer.show(address, f"view=chart&search=needle&thread={other}")
        forward = matches(viewer, "Next match")
        assert len(forward) == CALLS
        assert matches(viewer, "Previous match") == forward[-2::-1]
        first = post(long_trace, "-list", "-skip", forward[0], "-count", 1).stdout.split("\t")
        assert (int(first[1]), first[6]) == (other, "needle+0x0")

        viewer.open("about:blank")
        viewer.show(address, f"view=chart&search=needle&from={forward[16] + 900000}")
        assert matches(viewer, "Next match") == forward[17:]

        data = page_data(viewer.driver.page_source)
        rows = fetch(f"{address}calls?from=0&to={data['to']}")["rows"]
    boxes = [id for row in rows[1:] for _, _, id in triples(row)]
    assert [data["functions"][abs(id)]["name"] for id in boxes].count("filler") == 2 * CALLS + 2


def test_merged_calls_are_marked(viewer, crashed):
    with serving(crashed) as address:
        viewer.show(address, "view=chart")
        viewer.wait_text("#detail", "striped boxes hold several calls")


def test_long_names_can_be_told_apart(viewer, rare_page):
    viewer.show(rare_page, "view=functions&search=sort_fruit")
    names = sorted(row[5] for row in viewer.rows(".functions .rows"))
    assert names == ["sort_fruit<…apple…>", "sort_fruit<…banana…>"]


def test_the_keyboard_reaches_matches_and_addresses(viewer, rare_page):
    viewer.show(rare_page)
    viewer.press("/")
    viewer.press("needle", Keys.ENTER)
    viewer.selected(".functions", "needle")
    viewer.tab("Addresses")
    surface = viewer.find("#addresses .surface")
    surface.send_keys(Keys.ARROW_DOWN, Keys.ARROW_DOWN)
    viewer.wait_text("#addresses .status", "Instruction")
    assert viewer.find("#addresses canvas").value_of_css_property("outline-style") == "solid"
    position = re.search(r"Instruction ([\d,]+),", viewer.find("#addresses .status").text)[1]
    surface.send_keys(Keys.ENTER)
    assert re.match("read|write", viewer.selected(".steps", position)[4])


@pytest.mark.parametrize("view, names", [
    ("functions", ".functions .rows .name"), ("top-down", ".tree .rows .name"),
    ("code", ".source .rows .text"), ("code", ".assembly .rows .text"),
    ("chart", ".steps .rows .name")])
def test_a_narrow_window_shows_names_and_reaches_every_column(viewer, rare_page, view, names):
    viewer.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
        "width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False})
    try:
        viewer.show(rare_page, f"view={view}&at=5")
        left, width, hidden, page_width = viewer.script("""
            const cell = arguments[0], list = cell.closest(".list");
            const {left, width} = cell.getBoundingClientRect();
            list.scrollLeft = 1e6;
            const cells = [...cell.closest(".row").children];
            const ends = cells.map((other) => other.getBoundingClientRect().right);
            return [left, width, Math.max(...ends) - innerWidth, document.body.scrollWidth];""",
                                                        viewer.find(names))
    finally:
        viewer.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert left < 200 and width > 150 and hidden <= 0 and page_width <= 390


def test_cut_stacks_are_listed_and_generated_code_gets_no_advice_to_rebuild(viewer):
    code = Script().module("", 0x1000, {0x1000: "jitted"}, kind=2)
    for _ in range(1100):
        code.call(0x1000, 0x1000)
    viewer.show(write_page(code.write().resolve()))
    viewer.wait_text("#missing", "deeper than 1024")
    viewer.tab("Code")
    viewer.wait_text("#code .notice", "generated as it ran")


def test_a_stopped_server_leaves_no_stale_rows(opened, rare):
    with serving(rare) as address:
        opened.show(address, "view=chart&at=10")
        opened.selected(".steps", "10")
    opened.find(".steps").send_keys(Keys.END)
    opened.wait_text(".steps .notice", "does not answer")
    opened.tab("Code")
    opened.wait_text("#code .notice", "does not answer")
    assert opened.find("[role=alert]").is_displayed() and not opened.rows(".assembly .rows")
    assert all("ERR_CONNECTION_REFUSED" in str(error) for error in opened.errors())


def test_a_line_has_the_share_of_its_inlined_calls(viewer, tmp_path_factory):
    viewer.show(write_page(record(tmp_path_factory, "inlined", "post/inlined_calls.c", 100000)),
                "view=functions")
    viewer.selected(".functions", "innerinlined")
    viewer.tab("Code")
    viewer.wait_text("#code h2", "holder")
    viewer.selected(".source", "/* hot */")
    viewer.script("document.querySelector('.source').scrollTop = 1e6")
    assert float(viewer.row(".source", "/* calls outer */")[0].rstrip("%")) > 99
    viewer.choose("inlined", "Inlined calls folded")
    viewer.tab("Functions")
    viewer.row(".functions", "holder")
    assert not viewer.all(".functions .tag")


def test_the_models_agree_with_their_reports(viewer, rare, rare_page):
    results = json.loads(post(rare, "-explain", "-reuse", "-calls", "-json", "-top", 200).stdout)
    viewer.show(rare_page)
    finding, = results["findings"]
    assert finding["line"] == line_of("viewer/rare.cc", "strides")
    for words in finding["title"], finding["evidence"], f"rare.cc:{finding['line']}":
        viewer.wait_text("#findings", words)

    viewer.tab("Memory")
    viewer.wait_text("#miss-curve .status", f"{results['reuse']['miss_curve'][0]['misses']:,} ")
    viewer.find("#working-set .surface").send_keys(Keys.END)
    viewer.wait_text("#working-set .status", f"{results['reuse']['working_set'][-1]['position']:,}")

    viewer.choose("weigh", "By D1 misses")
    viewer.tab("Functions")
    worst = next(row for row in results["cache"]["functions"] if row["function"] == "by_columns")
    misses = worst["d1_read_misses"] + worst["d1_write_misses"]
    assert number(viewer.selected(".functions", "by_columns")[1]) == misses
    viewer.tab("Code")
    viewer.wait_text("#code .bar", f"self {misses:,} D1 misses")
    viewer.selected(".source", "// strides")
    viewer.tab("Flame graph")
    viewer.label("#flame", "by_columns")
    all_misses = results["d1_read_misses"] + results["d1_write_misses"]
    viewer.wait_text("#flame .status", f"{all_misses:,}")

    viewer.open("about:blank")
    viewer.show(rare_page, "view=functions&search=filler")
    viewer.click(".functions .rows .row")
    calls = next(row for row in results["calls"]["functions"] if row["function"] == "filler")
    viewer.wait_text("#lengths", f"Median {calls['median']:,}")
    assert sum(number(row[1]) for row in viewer.rows("#lengths")) == calls["calls"] == 2 * CALLS + 2


@pytest.mark.slow
def test_a_long_trace_gets_the_models_on_request(long_trace):
    def has_models(*options):
        page = write_page(long_trace, "-count", "21M", *options)
        return "models" in page_data(page.read_text())

    assert (has_models(), has_models("-models")) == (False, True)


@pytest.mark.slow
def test_firefox_shows_the_same_numbers(firefox_browser, rare, rare_page, crashed):  # noqa: F811
    heaviest = stats(rare)["top_functions"][0]
    firefox_browser.open(Path(rare_page).as_uri() + "#view=functions&inlined=fold")
    firefox_browser.wait_text(".functions [aria-selected=true]", f"{heaviest['instructions']:,}")
    for view in "Flame graph", "Code", "Call chart", "Addresses", "Memory":
        firefox_browser.click("nav a", view)
        firefox_browser.wait_text("nav a[aria-current]", view)
    firefox_browser.open(write_page(crashed).as_uri())
    firefox_browser.wait_text("#crash", "SIGSEGV")
    assert firefox_browser.errors() == []
