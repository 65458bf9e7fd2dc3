"""The HTML report, in headless Chromium."""

import os
import shutil

import pytest
from records import record, run, sweep

RACE = {"numpy": 4, "mine": 1}
ROOFLINE = {
    "bound": "memory",
    "fraction": 0.5,
    "in_cache": False,
    "bandwidth": 1e9,
    "peak_flops": 4e9,
}


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not os.environ.get("KERNBENCH_REQUIRE_BROWSER"):
        pytest.importorskip("playwright")
        if path is None:
            pytest.skip("needs chromium or google-chrome on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, report):
    """Opens a report. Any console message, error, dialog or request then fails the test."""
    context, noticed = browser.new_context(offline=True), []

    def show(*runs, scheme="light"):
        page, url = context.new_page(), report(*runs, to="out.html")[2].as_uri()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda seen: noticed.append(str(seen)))
        page.on("request", lambda seen: seen.url == url or noticed.append(seen.url))
        page.emulate_media(color_scheme=scheme)
        page.goto(url)
        return settled(page)

    yield show
    context.close()
    assert noticed == []


def settled(page):
    page.locator("body[aria-busy=false]").wait_for()
    return page


def cells(page, table, index):
    return page.locator(f"#{table} tbody td:nth-child({index})").all_text_contents()


def traces(page, chart):
    found = settled(page).locator(f"#{chart}-chart").evaluate("chart => chart.data ?? []")
    return {trace.get("name", index): trace for index, trace in enumerate(found)}


def test_it_opens_on_the_regression_and_charts_it(show):
    steady = sweep("add", [1, 2, 3, 4], RACE)
    old, new = (
        run(*steady, *sweep("scale", [1, 10], RACE | {"mine": t}, flops=2000, roofline=ROOFLINE))
        for t in (1, 3)
    )
    page = show(old, new)
    assert page.inner_text("#headline") == "Against 0.json: 2 slower, 10 same."
    assert cells(page, "verdicts", 6) == ["+200%", "+200%"]
    assert cells(page, "winners", 6) == ["4.00×", "1.33×"]  # noqa: RUF001
    assert page.inner_text("#case-title") == "scale[n=1]"
    line = traces(page, "time")["cpu mine"]
    assert (line["x"], line["y"]) == ([1, 10], pytest.approx([3e-6, 3e-5]))
    assert traces(page, "throughput")["cpu numpy"]["y"] == pytest.approx([0.5, 0.05])
    assert traces(page, "history")["cpu mine"]["y"] == pytest.approx([1e-6, 3e-6])
    assert traces(page, "samples")[1]["x"] == [3e-6] * 9
    assert traces(page, "roofline")["scale numpy"]["x"] == [250, 25]
    assert traces(page, "roofline")[0]["y"] == [1, 4, 4]
    assert page.locator("#clocks-chart").is_hidden()


def test_filtering_sorting_and_choosing(show):
    on_gpu = sweep("add", [2], {"cuda": 1}, device="cuda")
    page = show(run(*sweep("add", [2, 10], RACE), *sweep("scale", [5], RACE), *on_gpu))
    page.fill("#filter", "MINE add")
    assert cells(page, "rows", 1) == ["add[n=2]", "add[n=10]"]
    assert list(traces(page, "time")) == ["cpu mine"]
    page.fill("#filter", "nothing like it")
    assert settled(page).inner_text("#rows") == "No row matches the filter."
    page.fill("#filter", "")
    page.select_option("#device", "cuda")
    assert cells(page, "rows", 3) == ["cuda"]
    page.select_option("#device", "cpu")
    page.click("#rows th >> text=time")
    page.click("#rows th >> text=time")
    assert [float(time.split()[0]) for time in cells(page, "rows", 4)] == [40, 20, 10, 8, 5, 2]
    page.click("#rows td >> text=scale[n=5]")
    assert traces(page, "time")[0]["x"] == pytest.approx([2e-5, 5e-6])
    page.get_by_label("kernel").select_option("add")
    assert settled(page).inner_text("#case-title") == "add[n=10]"


def test_a_second_axis_is_fixed_so_that_no_line_doubles_back(show):
    grid = [
        row | {"case": f"{row['case']}{m}", "params": row["params"] | {"m": m}}
        for m in range(1, 6)
        for row in sweep("add", range(1, 7), {"numpy": 4 * m, "mine": m})
    ]
    page = show(run(*grid))
    page.get_by_label("m", exact=True).select_option("2")
    assert traces(page, "time")["cpu mine"]["y"] == pytest.approx([2e-6 * n for n in range(1, 7)])
    page.get_by_label("against").select_option("m")
    assert traces(page, "time")["cpu mine"]["x"] == [1, 2, 3, 4, 5]


def test_a_traced_row_shows_both_clocks_and_its_launches(show):
    parts = [{"name": "reduce<float, 4>", "count": 2, "time": 3e-6}]
    clocks = {"clock": "device", "timer": "trace", "device_time": 3e-6, "wall": 2e-5}
    page = show(run(record(3e-6, device="cuda", launches=2, breakdown=parts, **clocks)))
    assert [trace["x"] for trace in traces(page, "clocks").values()] == [[3e-6], [2e-5]]
    assert cells(page, "launches", 1) == ["reduce<float, 4>"]
    page.get_by_label("clock").select_option("wall")
    assert traces(page, "time")[0]["x"] == [2e-5]


def test_history_never_joins_times_from_other_hardware(show):
    page = show(run(record(1e-6)), run(record(2e-6), hardware="another"), run(record(1.1e-6)))
    assert traces(page, "history")["cpu mine"]["x"] == [0, 2]


def test_a_run_in_which_every_test_failed(show):
    failed = run()
    failed["kernbench"]["failures"] = {"test_<b>": "wrong"}
    notes = show(failed).locator("#notes .bad")
    assert notes.all_text_contents() == ["test_<b> failed, and has no time: wrong"]


def test_names_stay_text(show):
    name = "</script><b>$x$&amp;%{y}"
    markup = "<img src=x onerror=alert(1)><a href='//example.invalid'>"
    rows = sweep(name, [1, 2], {name: 1, markup: 2}, flops=9, warnings=[markup])
    rows = [row | {"params": {name: row["params"]["n"], "__proto__": markup}} for row in rows]
    page = show(run(*rows, hardware=markup), run(*rows, hardware=markup, datetime=markup))
    assert cells(page, "rows", 3) == [name, markup] * 2
    assert page.locator("#time-chart .legendtext").first.text_content() == f"cpu {name}"
    assert page.locator("#time-chart .xtitle").text_content() == name
    assert page.locator("main img, main b, svg a").count() == 0


def test_a_plain_run_in_the_dark(show):
    stats = {"median": 2.0, "data": [1.0, 2.0, 3.0]}
    rows = [{"name": f"test_load[{n}]", "stats": stats} for n in (10, 100)]
    page = show({"benchmarks": rows}, scheme="dark")
    assert traces(page, "time")["cpu load"]["x"] == [10, 100]
    assert traces(page, "samples")[0]["x"] == [1, 2, 3]
    ink = "() => [getComputedStyle(document.body).color, byId('time-chart').layout.font.color]"
    assert page.evaluate(ink) == ["rgb(228, 233, 239)", "#e4e9ef"]
    page.click("#theme")
    assert settled(page).evaluate(ink) == ["rgb(27, 33, 41)", "#1b2129"]
