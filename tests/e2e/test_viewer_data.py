# SPDX-License-Identifier: MIT
"""What post -html and -serve hand to the page, against plain reports; the server's guards."""
import re
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import POST, SWTRACE, instructions, run, stats, subject
from post_traces import Script
from viewing import fetch, page_data, phases, request, serving, triples, write_page


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("viewer") / "phases.nrm2"
    run(SWTRACE, "run", "-o", path, "--function", "work", "--", phases(), 8)
    return path


@pytest.fixture(scope="module")
def listed(trace):
    return instructions(trace)


@pytest.fixture(scope="module")
def data(trace):
    return page_data(write_page(trace).read_text())


@pytest.fixture(scope="module")
def url(trace):
    with serving(trace) as address:
        yield address


def function_of(insn):
    return insn.symbol.rpartition("+")[0]


def name_of(data, function):
    return data["functions"][function]["name"]


def folded(data):
    stacks = [""]
    for parent, function in list(zip(data["tree"]["parents"], data["tree"]["functions"]))[1:]:
        stacks.append(f"{stacks[parent]};{name_of(data, function)}")
    weights = Counter()
    for cells in data["slices"]:
        for node, _, weight in triples(cells):
            weights[stacks[node][1:]] += weight
    return weights


def post_folded(trace, *options):
    lines = run(POST, "-r", trace, "-folded", *options).stdout.splitlines()
    return {stack: int(weight) for stack, _, weight in (line.rpartition(" ") for line in lines)}


def innermost(data, calls):
    """The function at each instruction of a chart."""
    names = {}
    for row in calls["rows"][1:]:
        end = calls["from"]
        for gap, length, function in triples(row):
            end += gap + length
            names.update(dict.fromkeys(range(end - length, end), name_of(data, function)))
    return [names.get(position) for position in range(calls["from"], calls["to"])]


def steps_of(window):
    for step in window["steps"]:
        site, *accesses = step if isinstance(step, list) else [step]
        touched = (window["accesses"][index] for index in accesses)
        yield int(window["sites"][site][0], 16), tuple(
            ("rw"[write], int(address, 16), size) for write, size, address, _ in touched)


def test_the_tree_is_that_of_folded(trace, data):
    assert folded(data) == post_folded(trace)


def test_each_slice_holds_exactly_its_instructions(data, listed):
    width = data["sliceWidth"]
    assert len(data["slices"]) > 300
    for index, cells in enumerate(data["slices"]):
        found = Counter()
        for node, _, weight in triples(cells):
            found[name_of(data, data["tree"]["functions"][node])] += weight
        assert found == Counter(map(function_of, listed[index * width:(index + 1) * width]))


def test_code_has_each_instruction_s_runs_and_branches_by_slice(data, listed):
    [(function, code)] = ((int(key), code) for key, code in data["code"].items()
                          if name_of(data, int(key)) == "sum_cells")
    start = int(code["rows"][0]["address"], 16)
    own, taken = Counter(), Counter()
    for position, (insn, following) in enumerate(zip(listed, listed[1:])):
        if function_of(insn) == "sum_cells":
            key = (int(insn.symbol.rpartition("+")[2], 16), position // data["sliceWidth"])
            own[key] += 1
            taken[key] += following.address != insn.address + len(insn.bytes) // 2
    assert sum(row.get("conditional", False) for row in code["rows"]) >= 2
    for row in code["rows"]:
        offset = int(row["address"], 16) - start
        for kind, truth in [("own", own), ("taken", taken)][:1 + row.get("conditional", False)]:
            series = code["series"][row[kind]] if kind in row else []
            assert {index: weight for index, _, weight in triples(series)} == {
                index: count for (at, index), count in truth.items() if at == offset and count}


def test_a_short_trace_is_held_whole(data, listed):
    [calls], [addresses] = data["calls"], data["addresses"]
    assert list(steps_of(data["steps"])) == [(insn.address, insn.accesses) for insn in listed]
    assert innermost(data, calls) == [function_of(insn) for insn in listed]
    rows = [(int(address, 16), band["rowBytes"]) for band in addresses["bands"]
            for address in band["rows"]]
    truth = [(position, access) for position, insn in enumerate(listed) for access in insn.accesses]
    assert len(addresses["points"]) == 3 * len(truth)
    at = 0
    for (distance, row, flags), (position, access) in zip(triples(addresses["points"]), truth):
        at += distance
        assert (at, "rw"[flags % 2]) == (position, access.kind)
        assert 0 <= access.address - rows[row][0] < rows[row][1]
    assert {"[stack]", "phases"} <= {band["name"] for band in addresses["bands"]}


def test_a_selection_keeps_the_trace_s_numbering(trace, listed):
    run(POST, "-r", trace, "-html", "-skip", 5000, "-count", 700)
    part = page_data(Path("report.html").read_text())
    assert (part["from"], part["to"]) == (5000, 5700)
    assert list(steps_of(part["steps"])) == [(i.address, i.accesses) for i in listed[5000:5700]]
    assert innermost(part, part["calls"][0]) == [function_of(i) for i in listed[5000:5700]]
    assert "[stack]" in {band["name"] for band in part["addresses"][0]["bands"]}
    assert "skip fewer" in run(POST, "-r", trace, "-html", "-skip", "1G", status=2).stderr


def test_a_forked_process_has_what_its_ancestors_had_mapped_by_then():
    script = Script().add("event", 2, 0, 0, 0)
    for pid in 7, 8:
        script.task(pid, pid).add("event", 3, pid << 16, pid + 1 << 16, 0, f"/file{pid}")
        script.task(pid + 1, pid + 1).add("event", 2, 0, pid, 0)
    script.task(7, 7).add("event", 3, 9 << 16, 10 << 16, 0, "/too late")
    script.task(9, 9).insn(0x1000, "90", *(("r", pid << 16, 1) for pid in (7, 8, 9)))
    accesses = page_data(write_page(script.write()).read_text())["steps"]["accesses"]
    assert [place for *_, place in accesses] == ["file7+0x0", "file8+0x0", ""]


def test_a_profile_keeps_its_weights():
    run(SWTRACE, "profile", "-o", "p", "--thread-time", "--", phases(), 100000, 1000)
    weights = folded(page_data(write_page(Path("p")).read_text()))
    truth = post_folded("p")
    whole = [stack for stack in weights if not stack.startswith("[")]
    assert any("nap;" in stack for stack in whole)
    assert sum(weights.values()) / 1000 == pytest.approx(sum(truth.values()), abs=len(truth))
    for stack in whole:
        assert weights[stack] / 1000 == pytest.approx(truth[stack], abs=1)


@pytest.mark.slow
def test_a_page_for_a_huge_call_tree_stays_small_and_says_what_it_folded():
    run(SWTRACE, "run", "-o", "t", "--function", "main", "--", subject("viewer/bushy.c"), 18)
    page = write_page(Path("t"))
    data = page_data(page.read_text())
    assert page.stat().st_size < 10e6
    assert sum(folded(data).values()) == stats("t")["instructions"]
    assert any("[small calls]" in line for line in data["missing"])
    assert [window["grain"] > 1 for window in data["calls"]] == [False, True]


def test_a_damaged_trace_gives_a_page_that_says_so(trace):
    Path("cut").write_bytes(trace.read_bytes()[:-20])
    data = page_data(write_page(Path("cut"), status=3).read_text())
    assert data["missing"][0].startswith("The file is incomplete")


def test_the_page_needs_no_network_and_is_reproducible(trace):
    pages = [run(POST, "-r", trace, "-html", "-o", "-").stdout for _ in range(2)]
    assert pages[0] == pages[1]
    assert "default-src 'none'" in pages[0]
    assert not re.search(r"(src|href)=.(https?:)?//|@import|url\(", pages[0])


@pytest.mark.parametrize("start, end", [(0, 1), (4321, 5555), (30000, 30100)])
def test_the_server_gives_any_window(url, listed, start, end):
    data = page_data(request(url).text)
    query = f"?from={start}&to={end}"
    part = listed[start:end]
    assert list(steps_of(fetch(f"{url}steps{query}"))) == [(i.address, i.accesses) for i in part]
    assert innermost(data, fetch(f"{url}calls{query}")) == [function_of(i) for i in part]
    assert len(fetch(f"{url}addresses{query}")["points"]) == 3 * sum(len(i.accesses) for i in part)


@pytest.mark.parametrize("route, status, words", [
    ("steps", 400, "no 'from'"),
    ("steps?from=x&to=1", 400, "'x'"),
    ("steps?from=0&to=25000", 400, "at most"),
    ("calls?from=5&to=5", 400, "empty"),
    ("addresses?from=0&to=1e18", 400, "outside"),
    ("code?function=99999", 400, "no function"),
    ("nothing", 404, "nothing"),
])
def test_a_bad_request_gets_a_reason(url, route, status, words):
    response = request(url + route)
    assert (response.status, words in response.text) == (status, True), response.text


def test_the_server_answers_only_its_own_page(url):
    parts = urlsplit(url)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", url)
    assert "frame-ancestors 'none'" in request(url).headers["Content-Security-Policy"]
    assert request(url, Host="localhost:1", Origin="http://localhost:1").status == 200
    assert request(url, "POST").status == 405
    for response in (request(f"http://{parts.netloc}/"),
                     request(f"http://{parts.netloc}/{'0' * 32}/"),
                     request(url, Host="other.invalid"),
                     request(url, Host="127.0.0.1.other.invalid"),
                     request(url, Origin="http://other.invalid"),
                     request(url, Origin="null")):
        assert response.status == 403 and "phases" not in response.text


def test_a_port_in_use_is_named(trace, url):
    done = run(POST, "-r", trace, "-serve", "-port", urlsplit(url).port, status=2)
    assert "choose another port" in done.stderr
    assert "is no port" in run(POST, "-r", trace, "-serve", "-port", 70000, status=2).stderr
