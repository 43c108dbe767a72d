# SPDX-License-Identifier: MIT
"""perf_server's page in Chromium and Firefox, with real programs."""
import re

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from harness import POST, run, subject, wait_for
from profiling import needs_perf_events

pytest_plugins = ["browser", "monitoring"]
pytestmark = pytest.mark.browser

COUNT_PIXELS = """
    const [selector, ...wanted] = arguments;
    const canvas = document.querySelector(selector);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let i = (selector === "#graph" ? 24 : 0) * canvas.width * 4; i < data.length; i += 4)
      count += data[i + 3] > 200 && wanted.every((value, j) => Math.abs(data[i + j] - value) < 9);
    return count;
"""
RED, BLUE = (255, 0, 0), (0, 0, 255)
in_both = pytest.mark.parametrize("page", ["browser", "firefox_browser"], indirect=True,
                                  ids=["chromium", "firefox"])


@pytest.fixture
def page(request, lab):
    browser = request.getfixturevalue(getattr(request, "param", "browser"))
    browser.resize(1280, 800)
    first_tab = browser.driver.current_window_handle
    yield browser
    errors = [error for error in browser.errors()
              if "net::ERR_" not in error and "400 (Bad Request)" not in error]
    for tab in set(browser.driver.window_handles) - {first_tab}:
        browser.driver.switch_to.window(tab)
        browser.driver.close()
    browser.driver.switch_to.window(first_tab)
    browser.driver.get("about:blank")
    assert not errors


def pixels(page, color, selector="#graph"):
    """How many pixels below the strip of phases have this colour."""
    return page.script(COUNT_PIXELS, selector, *color)


def choose(page, selector, value):
    page.find(f"{selector} option[value='{value}']")
    page.wait(page.find(selector).is_displayed, f"{selector} to appear")
    page.wait(lambda: Select(page.find(selector)).select_by_value(value) or True, "the choice")


def watch(lab, page, *arguments):
    script, server = lab.watched(*arguments)
    page.open(server.url)
    page.wait_text("#state", "running")
    choose(page, "#window", "0")
    return script, server


@in_both
def test_a_program_is_added_and_its_phases_appear(lab, page):
    script = lab.script()
    script.send("start")
    page.open(lab.server().url)
    page.wait_text("#welcome", "No program is being watched")
    page.find("#address").send_keys("no such port", Keys.ENTER)
    page.wait_text("#refusal", "is not a port")
    page.find("#address").clear()
    page.find("#address").send_keys(f" localhost:{script.port} ", Keys.ENTER)
    hostile = "<img src=x onerror=alert(1)>"
    script.do("gauge 5 level", "mark 16711680 solve")
    choose(page, "#window", "0")
    choose(page, "#metric", "app.level")
    page.wait_text("#reading", "5")
    script.do("sleep 1", f"mark 255 {hostile}", "sleep 1")
    script.finish()
    page.wait_text("#state", "exited")
    page.wait_text("#phases", hostile)
    assert "mean 5" in page.wait_text("#phases li", "solve")
    assert not page.all("img")
    counts = {}
    for style in "Line", "Bar", "Scatter":
        page.click("#styles button", style)
        page.wait_text("#styles [aria-pressed=true]", style)
        counts[style] = page.wait(lambda: min(pixels(page, RED), pixels(page, BLUE)), "both phases")
    assert counts["Bar"] > 5 * max(counts["Line"], counts["Scatter"])
    details = page.wait_text("#details", "Processor")
    assert script.child.args[0] in details and str(script.pid) in details


def figures(page, label):
    """The mean and the sum that the legend gives for a phase."""
    text = page.wait_text("#phases li", label)
    numbers = re.search(r"mean ([\d.]+)( k)?/s, ([\d.]+)( k)? in all", text)
    assert numbers, text
    return [float(numbers[at]) * (1000 if numbers[at + 1] else 1) for at in (1, 3)]


@in_both
def test_short_phases_have_their_own_rates_and_counts(lab, page):
    script, server = lab.watched()
    script.do("two-rates 20", "rows 20 0.003", "stop")
    server.wait_state("ended")
    page.open(server.url)
    choose(page, "#metric", "app.items")
    page.wait_text("#phases", "in all")
    assert figures(page, "slow")[0] == pytest.approx(1000, rel=0.1)
    assert figures(page, "fast")[0] == pytest.approx(9000, rel=0.1)
    choose(page, "#metric", "app.rows")
    page.wait_text("#phases", ", 2 k in all")  # The metric before may show "1.82 k in all".
    assert figures(page, "write")[1] == 2000 and figures(page, "solve") == [0, 0]


@in_both
def test_a_reload_shows_the_same_view(lab, page):
    scripts = [lab.script() for _ in range(2)]
    for script in scripts:
        script.send("start", "gauge 7 level")
    page.open(lab.server(*(script.port for script in scripts)).url)
    page.click(".tile", str(scripts[1].pid))
    choose(page, "#metric", "app.level")
    choose(page, "#window", "120")
    page.click("#styles button", "Scatter")
    page.wait_text("#reading", "7")
    page.click("#hold")
    page.wait(lambda: "&to=" in page.driver.current_url, "the moment in the address")
    page.driver.refresh()
    page.wait_text("#title", str(scripts[1].pid))
    page.wait_text("#reading", "7")
    assert [page.find(choice).get_attribute("value") for choice in ("#metric", "#window")] \
        == ["app.level", "120"]
    assert page.texts("#styles [aria-pressed=true], #hold") == ["Scatter", "Follow live"]


@in_both
def test_a_gap_shows_live_in_the_replay_and_in_the_viewer(lab, page, tmp_path):
    script = lab.script(PERFOMETER_WAIT="0", PERFOMETER_BACKLOG="1k", PERFOMETER_RATE="100")
    script.do("start", "mark 255 early", "sleep 1")
    live = lab.server("-f", "r.nrm2", script.port)
    page.open(live.url)
    said = page.wait_text("#gaps:not([hidden])", "Samples are missing from 0.0 s to")
    script.finish()
    live.wait_state("ended")
    page.open("about:blank")
    live.stop()
    page.open(lab.server("-r", "r.nrm2").url)
    assert page.wait_text("#gaps:not([hidden])", "Samples are missing") == said
    page.wait_text("#notes", "are missing")
    run(POST, "-r", "r.nrm2", "-html")
    page.open(tmp_path / "report.html")
    page.click("nav a", "Summary")
    assert "whole" not in page.wait_text("#missing", "out of reach")


def test_an_alarm_pauses_and_resume_works(lab, page):
    script, _ = watch(lab, page)
    choose(page, "#alarm-metric", "memory")
    page.find("#alarm-value").send_keys("30M", Keys.ENTER)
    page.wait_text("#alarms", "Resident memory above 30 MB in any process: pause it")
    script.send("thread", "touch 40")
    page.wait_text("#remark", "An alarm paused it: memory was")
    script.wait_paused()
    page.click("#resume")
    script.wait_running()
    page.wait_text("#state", "running")
    page.click("#alarms button")
    page.wait(lambda: not page.all("#alarms li"), "the alarm to go")
    page.click("#pause")
    script.wait_paused()


def test_holding_the_graph_leaves_the_program_running(lab, page):
    script, server = watch(lab, page)
    script.do("mark 255 early", "thread")
    page.wait_text("#phases", "early")
    page.click("#hold")
    page.wait_text("#hold", "Follow live")
    script.do("mark 16711680 late")
    wait_for(lambda: "late" in server.labels(), "the mark")
    script.wait_running()
    assert "late" not in page.wait_text("#phases", "early")
    page.click("#hold")
    page.wait_text("#phases", "late")


@pytest.mark.parametrize("kind", ["trace", pytest.param("profile", marks=needs_perf_events)])
def test_a_capture_opens_in_the_viewer(lab, page, kind):
    script, _ = watch(lab, page)
    script.do("work")
    if kind == "trace":
        page.find("#capture-time").send_keys(Keys.END, "0")
    page.click(f"#{kind}")
    link = page.find("#captures a").get_attribute("href")
    page.wait(lambda: len(page.driver.window_handles) == 2, "a new tab")
    script.do("idle")
    [tab] = set(page.driver.window_handles) - {page.driver.current_window_handle}
    page.driver.switch_to.window(tab)
    page.wait_text("body", "busy_round")
    assert page.driver.current_url == link


def test_small_graphs_choose_the_main_one(lab, page, closed_port):
    scripts = [lab.script() for _ in range(2)]
    for script, color in zip(scripts, (0xff0000, 0x0000ff)):
        script.send("start", f"mark {color} phase {script.pid}", "thread")
    page.open(lab.server(*(script.port for script in scripts), closed_port).url)
    page.wait_text("#state", "running")
    choose(page, "#window", "0")
    page.click("#styles button", "Bar")
    choose(page, "#metric", "memory")
    page.wait(lambda: pixels(page, BLUE, ".tile:nth-child(2) canvas"), "the small graph")
    page.click(".tile", str(scripts[1].pid))
    page.wait_text("#title", str(scripts[1].pid))
    page.wait_text("#phases", f"phase {scripts[1].pid}")
    page.click("#to-all")
    page.click("#pause")
    for script in scripts:
        script.wait_paused()
    page.click("#to-all")
    page.click("#stop")
    page.driver.switch_to.alert.accept()
    page.wait_text("#state", "is no longer monitored")
    scripts[1].wait_running()
    scripts[0].wait_paused()
    page.click(".tile", f":{closed_port}")
    page.wait_text("#remark", "Connection refused")
    page.click("#remove")
    page.wait(lambda: len(page.all(".tile")) == 2, "the entry to go")


def test_metrics_switch_and_an_unavailable_one_says_why(lab, page):
    script = lab.script(subject("perfometer_deny_events.c"))
    script.send("start", "thread")
    server = lab.server(script.port)
    page.open(server.url)
    choose(page, "#metric", "threads")
    page.wait(lambda: page.texts("#reading") == ["2"], "the count of threads")
    choose(page, "#metric", "cycles")
    page.wait_text("#excuse", "Cycles: unavailable, because perf_event_open is not permitted")
    assert page.texts("#reading") == [""]
    page.click("#metrics input[value=faults]")
    wait_for(lambda: not server.metrics()["faults"]["on"], "the metric to go off")
    server.kill()
    page.wait(lambda: page.find("#offline").is_displayed(), "the warning")


def test_it_fits_a_phone(lab, page):
    page.resize(360, 740)
    script, server = watch(lab, page, "-f", "a-recording-with-quite-a-long-name.nrm2")
    other = lab.script()
    other.send("start")
    server.post("add", address=other.port)
    script.do(f"mark 255 {'long' * 26}", f"gauge 1 {'wide' * 11}")
    page.wait_text("#phases", "long")
    page.wait_text("#metrics", "wide")
    page.wait(lambda: len(page.all(".tile")) == 2, "the small graphs")
    # It moves the buttons when it appears.
    page.wait(page.find("#to-all").is_displayed, "the second program")
    assert page.script("return document.documentElement.scrollWidth") <= 360
    assert page.script("return document.querySelector('#graph').getBoundingClientRect().bottom") \
        < 740
    assert all(button.size["height"] >= 36 for button in page.all("button")
               if button.is_displayed())
    page.click("#pause")
    script.wait_paused()


def test_a_recording_replays_and_shows_in_the_viewer(lab, page, tmp_path):
    script, server = lab.watched("-nogui", "-f", "r.nrm2")
    script.do("mark 16711680 first", "gauge 3 level", "sleep 1", "mark 255 second", "sleep 0.5")
    script.finish()
    server.finish()
    page.open(lab.server("-r", "r.nrm2").url)
    page.wait_text("#phases", "second")
    assert not page.find("#pause").is_displayed()
    page.find("#scrubber").send_keys(Keys.HOME)
    page.wait(lambda: "second" not in page.texts("#phases")[0], "the start")
    page.click("#hold", "Play")
    page.wait_text("#phases", "second")
    page.wait_text("#hold", "Play")
    run(POST, "-r", "r.nrm2", "-html")
    page.open(tmp_path / "report.html")
    page.wait(lambda: all(pixels(page, color, "#timeline canvas") for color in (RED, BLUE)),
              "the marks in the viewer")
    assert '"level"' in page.script("return document.getElementById('page-data').textContent")
