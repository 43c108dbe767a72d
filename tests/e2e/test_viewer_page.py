# SPDX-License-Identifier: MIT
"""Clicks through the viewer in Chromium, and checks what it draws."""
import re
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from browser import chromium
from harness import POST, SWTRACE, instructions, run, stats
from post_traces import SAMPLES, Script
from viewing import Viewer, phases, serving, write_page

pytestmark = pytest.mark.browser
ROUNDS = 8
HOSTILE = "</script><img src=x onerror=alert(1)>"
USER, WAITING, READ, WRITE = (76, 141, 230), (185, 192, 204), (47, 125, 225), (229, 72, 77)


@pytest.fixture(scope="module")
def opened():
    with chromium() as browser:
        yield Viewer(browser)


@pytest.fixture
def viewer(opened):
    yield opened
    assert opened.errors() == []


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "trace.nrm2"
    run(SWTRACE, "run", "-o", path, "--function", "work", "--", phases(), ROUNDS)
    return path


@pytest.fixture(scope="module")
def page(trace):
    return write_page(trace)


@pytest.fixture(scope="module")
def counts(trace):
    return {entry["name"]: entry["instructions"]
            for entry in stats(trace, "-top", 100)["top_functions"]}


@pytest.fixture(scope="module")
def profile_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "profile.nrm2"
    run(SWTRACE, "profile", "-o", path, "--thread-time", "--", phases(), 100000, 1000)
    return write_page(path)


def number(text):
    return int(text.replace(",", ""))


def names(viewer):
    return [row[5] for row in viewer.rows(".functions .rows")]


def test_summary(viewer, page, counts):
    viewer.show(page)
    assert f"{sum(counts.values()):,}" in viewer.wait_text("#totals .card", "Instructions")
    assert "Kernel code was not recorded" in viewer.wait_text("#missing", "outside --function")
    viewer.wait_text("#facts", f"phases {ROUNDS}")
    viewer.click("#hottest a", "sum_cells")
    viewer.wait_text("#code h2", "sum_cells")


def test_flame_graph(viewer, page, counts):
    viewer.show(page)
    viewer.tab("Flame graph")
    work, phase, leaf = (viewer.label("#flame", name)
                         for name in ("work", "second_phase", "sum_cells"))
    assert work.y < phase.y < leaf.y and phase.x == leaf.x
    viewer.on_label("#flame", "sum_cells").perform()
    assert f"{counts['sum_cells']:,} instructions" in viewer.wait_text(".tooltip", "sum_cells")
    viewer.on_label("#flame", "first_phase").click().perform()
    viewer.wait(lambda: "sum_cells" not in [at.text for at in viewer.labels("#flame")], "the zoom")
    assert viewer.label("#flame", "first_phase").x == work.x
    viewer.driver.back()
    viewer.label("#flame", "sum_cells")

    viewer.press("/", "sum_c")
    share = 100 * counts["sum_cells"] / sum(counts.values())
    viewer.wait_text("#matched", f"{share:.1f}%")
    assert viewer.label("#flame", "sum_cells").color == "#ffdf52"


def test_trees(viewer, page, counts):
    viewer.show(page, "view=top-down")
    assert number(viewer.row("#top-down", "work")[1]) == sum(counts.values())
    assert number(viewer.row("#top-down", "sum_cells")[3]) == counts["sum_cells"]
    viewer.click("#top-down .toggle")
    viewer.wait(lambda: len(viewer.rows("#top-down .rows")) == 1, "the root to close")

    viewer.tab("Bottom-up")
    assert number(viewer.row("#bottom-up", "store_cell")[1]) == counts["store_cell"]
    viewer.click("#bottom-up .row", "store_cell")
    viewer.press(*[Keys.RIGHT] * 3)
    assert number(viewer.row("#bottom-up", "first_phase")[1]) == (
        counts["store_cell"] * ROUNDS // (ROUNDS + 1))


def test_functions_with_callers_callees_and_filters(viewer, page, counts):
    viewer.show(page, "view=functions")
    viewer.click(".functions .row", "fill_cells")
    row = viewer.selected(".functions", "fill_cells")
    assert [number(row[i]) for i in (1, 3, 4)] == [
        counts["fill_cells"], counts["fill_cells"] + counts["store_cell"], ROUNDS + 1]
    assert [(row[0], row[2]) for row in viewer.rows("#callers")] == [
        ("88.9%", "first_phase"), ("11.1%", "second_phase")]
    assert [row[2] for row in viewer.rows("#callees")] == ["store_cell"]
    viewer.click(".head a", "Calls")
    viewer.wait(lambda: names(viewer)[0] == "store_cell", "the order by calls")

    viewer.click("aside button", "Focus")
    viewer.wait(lambda: sorted(names(viewer)) == ["fill_cells", "store_cell"], "the focus")
    viewer.click(".chip", "fill_cells")
    viewer.click(".functions .name", "syscall")
    viewer.click("aside button", "Charge module")
    viewer.wait_text(".chip", "libc.so.6")
    assert "syscall" not in names(viewer)
    viewer.choose("hide", "5%")
    viewer.wait(lambda: "ask_kernel" not in names(viewer), "small weights to be hidden")


def test_a_range_filters_every_view_and_is_bookmarked(viewer, trace, page):
    viewer.show(page, "view=functions")
    viewer.drag_range(0.1, 0.3)
    start, end = map(number, re.findall(r"[\d,]+", viewer.wait_text(".chip", " to ")))
    inside = instructions(trace, "-skip", start, "-count", end - start)
    stores = sum(insn.symbol.startswith("store_cell+") for insn in inside)
    assert number(viewer.row(".functions", "store_cell")[1]) == stores > 0
    assert "sum_cells" not in names(viewer)

    viewer.click(".functions .name", "store_cell")
    viewer.tab("Code")
    viewer.wait_text("#code .bar", f"self {stores:,} instructions")
    viewer.tab("Call chart")
    viewer.wait_text("#detail", f"{end - start:,} instructions")
    viewer.tab("Addresses")
    viewer.wait_text("#detail", f"{sum(len(insn.accesses) for insn in inside):,} accesses")
    viewer.tab("Flame graph")
    viewer.open(viewer.driver.current_url)
    viewer.wait_text(".status", f"{end - start:,} instructions")
    viewer.press(Keys.ESCAPE)
    viewer.label("#flame", "sum_cells")


def test_code_links_both_ways_and_into_callees(viewer, page):
    viewer.show(page, "view=code")
    viewer.wait_text("#code h2", "sum_cells")
    outcomes = " ".join(row[5] for row in viewer.rows(".assembly .rows"))
    assert re.search(r"taken (25|75)\.0%", outcomes)
    viewer.click(".source .row", "sum ^= i")
    line = viewer.selected(".source", "sum ^= i;")[2]
    assert viewer.selected(".assembly")[1:4:2] == [f"{ROUNDS * 64}", line]
    viewer.click(".assembly .text", "test")
    viewer.selected(".source", "if (i % 4 == 0)")

    viewer.tab("Top-down")
    viewer.click("#top-down .name", "work")
    viewer.press(Keys.ENTER)
    viewer.click(".assembly a", "first_phase")
    viewer.wait_text("#code h2", "first_phase")
    viewer.row(".source", "while (rounds--)")


def test_symbols_and_source_stay_text(viewer, page):
    viewer.show(page, "view=functions&search=onerror")
    viewer.click(".functions .name", HOSTILE)
    viewer.click("aside button", "Code")
    viewer.wait_text("#code h2", HOSTILE)
    viewer.wait_text(".source", '</script><b id="injected">&amp;')
    assert not viewer.all("img, #injected")


def check_jump(viewer, trace, position):
    [insn] = instructions(trace, "-skip", position, "-count", 1)
    field = viewer.find("#jump")
    field.clear()
    field.send_keys(f"{position:,}", Keys.ENTER)
    row = viewer.selected(".steps", f"{position:,}")
    assert row[1:3] == [f"{insn.address:x}", insn.symbol]
    assert all(f"{access.address:x}" in row[4] for access in insn.accesses)
    viewer.wait(lambda: viewer.texts("#detail") == ["200 instructions"], "the exact calls")


def test_call_chart_down_to_one_instruction(viewer, trace, page):
    viewer.show(page, "view=chart")
    assert viewer.label("#chart", "first_phase").x < viewer.label("#chart", "second_phase").x
    # Which of the two is wide enough for its name depends on the compiler.
    name = next(at.text for at in viewer.labels("#chart") if at.text in ("sum_cells", "fill_cells"))
    viewer.double_click("#chart", name)
    viewer.selected(".steps", f"{name}+0x0")
    position = next(at for at, insn in enumerate(instructions(trace))
                    if at > 5000 and insn.symbol.startswith("store_cell") and insn.accesses)
    check_jump(viewer, trace, position)
    viewer.click("#chart button", "+")
    assert viewer.label("#chart", "store_cell").y > viewer.label("#chart", "fill_cells").y
    viewer.find(".steps").send_keys(Keys.DOWN)
    viewer.selected(".steps", f"{position + 1:,}")

    viewer.find("#search").send_keys("ask_kernel")
    viewer.click("#chart button", "Next match")
    viewer.selected(".steps", "ask_kernel+0x0")


def test_address_map(viewer, page):
    viewer.show(page, "view=addresses")
    stack, table = viewer.label("#addresses", "[stack]"), viewer.label("#addresses", "phases")
    assert stack.y < table.y
    assert all(viewer.pixels("#addresses", color, within=100) > 2000 for color in (READ, WRITE))
    height = viewer.find("#addresses canvas").size["height"]

    def hover_table():
        for y in range(round(table.y) + 100, height, 6):
            viewer.point("#addresses canvas", 300, y).perform()
            if any("Write to phases" in text for text in viewer.texts(".tooltip:not([hidden])")):
                return y
    viewer.point("#addresses canvas", 300, viewer.wait(hover_table, "a store")).click().perform()
    row = viewer.selected(".steps")
    assert row[2].startswith("store_cell+") and row[4].startswith("write 4 ")


def test_keys_and_themes(viewer, page):
    def brightness():
        color = viewer.find("body").value_of_css_property("background-color")
        return int(re.search(r"\d+", color)[0])

    viewer.show(page)
    viewer.press("2")
    viewer.wait(lambda: viewer.all("#flame .surface:focus"), "the graph to have the keys")
    while not viewer.find(".status").text.startswith("work "):
        above = viewer.find(".status").text
        viewer.press(Keys.DOWN)
        viewer.wait(lambda: viewer.find(".status").text != above, "the next frame")
    viewer.press(Keys.DOWN, Keys.RIGHT)
    name = viewer.wait_text(".status", "_phase").split()[0]
    viewer.press("c")
    viewer.wait_text("#code h2", name)
    viewer.press("2")
    light, color = brightness(), viewer.label("#flame", "work").color
    viewer.press("t")
    assert brightness() < 40 < 200 < light and viewer.label("#flame", "work").color != color
    viewer.press("t", "?")
    viewer.wait_text("dialog[open]", "Switch the view")


@pytest.mark.parametrize("choices", [
    "view=code&function=99999&from=x&to=-5", "view=chart&at=1e99&left=9&right=2",
    "view=flame&zoom=7.7.x&focus=1e9&charge=5000&thread=1", "view=functions&sort=toString&hide=200",
    "view=addresses&from=1e12&process=1", "view=nothing&module=-1&function=1.5"])
def test_a_stale_bookmark_does_no_harm(viewer, page, choices):
    viewer.show(page, choices)
    viewer.press(Keys.ESCAPE, "2")
    viewer.label("#flame", "sum_cells")


def test_a_profile_in_every_view(viewer, profile_page):
    viewer.show(profile_page)
    assert viewer.texts("nav a") == [
        "Summary", "Flame graph", "Top-down", "Bottom-up", "Functions", "Code"]
    viewer.wait_text("#totals", "Waiting")
    viewer.wait_text("#marks", "<i>start</i>")
    viewer.label("#timeline", "<i>start</i>")
    assert viewer.pixels("#timeline", USER) > 200 and viewer.pixels("#timeline", WAITING) > 2000
    viewer.tab("Flame graph")
    viewer.label("#flame", "nap")
    viewer.choose("state", "On a CPU")
    viewer.label("#flame", "sum_cells")
    assert "nap" not in [at.text for at in viewer.labels("#flame")]
    for tab, view in (("Top-down", "#top-down"), ("Bottom-up", "#bottom-up"),
                      ("Functions", ".functions")):
        viewer.tab(tab)
        assert re.fullmatch(r"[\d.]+ m?s", viewer.row(view, "sum_cells")[1])
    viewer.click(".functions .name", "sum_cells")
    viewer.tab("Code")
    assert viewer.row(".source", "sum += cells[i];")[0].endswith("%")

    viewer.press(Keys.ESCAPE)
    viewer.tab("Functions")
    viewer.point("#timeline canvas", 20, 64).click().perform()
    viewer.wait(lambda: "sum_cells" not in names(viewer), "the second thread alone")
    assert "nap" in names(viewer)


def test_a_long_trace_offline_and_served(viewer):
    run(SWTRACE, "run", "-o", "long", "--function", "work", "--count", "3M", "--", phases(), 600)
    viewer.show(write_page(Path("long")), "view=chart&at=2000000")
    viewer.wait_text("#detail", "sampled every")
    viewer.wait_text(".steps .notice", "post -serve")
    with serving("long") as url:
        viewer.show(url, "view=chart")
        for position in (2_345_678, 7):
            check_jump(viewer, "long", position)
        viewer.tab("Addresses")
        viewer.wait(lambda: re.fullmatch(r"\d+ accesses", viewer.texts("#detail")[0]), "detail")
        viewer.tab("Code")
        viewer.row(".source", ";")
        assert viewer.errors() == []
    viewer.tab("Call chart")
    viewer.click("#chart button", "Fit")
    viewer.find("#jump").send_keys(Keys.CONTROL, "a", Keys.NULL, "1000000", Keys.ENTER)
    viewer.wait_text("[role=alert]", "does not answer")
    viewer.open("about:blank")


def test_the_deepest_stack_that_a_trace_holds(viewer):
    depth = 4096
    script = Script(capabilities=SAMPLES).module("/bin/demo", 0x1000, {0x1000: "f", 0x1100: "leaf"})
    for caller in range(depth):
        script.add("frame", caller, 0x1000 if caller + 1 < depth else 0x1100)
    deep = script.add("event", 6, depth, 1000, 0).write()
    viewer.show(write_page(deep), "view=flame&search=leaf")
    viewer.wait_text("#matched", "100.0%")
    viewer.tab("Top-down")
    viewer.row("#top-down", "demo")
    run(POST, "-r", deep, "-diff", deep, "-flamegraph", "d.html")
    viewer.show(Path("d.html"))
    viewer.label("#flame", "f")


def test_differential_flame_graph(viewer, trace, counts):
    run(SWTRACE, "run", "-o", "more", "--function", "work", "--", phases(), 2 * ROUNDS)
    for first, second, hue, change in ((trace, "more", 22, "+100.0%"),
                                       ("more", trace, 252, "−50.0%")):
        run(POST, "-r", first, "-diff", second, "-flamegraph", "d.html", status=1)
        viewer.show(Path("d.html"))
        assert viewer.label("#flame", "sum_cells").color.endswith(f" {hue})")
        viewer.on_label("#flame", "sum_cells").perform()
        assert change in viewer.wait_text(".tooltip", f"{counts['sum_cells']:,}")
    viewer.click("#flame button", "Widths of A")
    viewer.tab("Functions")
    assert viewer.row(".changes", "sum_cells")[:3] == [
        f"{2 * counts['sum_cells']:,}", f"{counts['sum_cells']:,}", "−50.0%"]
    assert viewer.row(".changes", "ask_kernel")[2] == "same"
