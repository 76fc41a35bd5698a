"""The HTML report, in headless Chromium."""
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from support.build import ALLOCPROF, FIXTURES, fixture
from support.html_page import click_row, column, drawn, graphs_of_rows, regions, search, zoomed
from support.processes import TIMEOUT, output_of
from support.profiling import profile_command
from support.saved import FORMAT_1, estimated, large, made_up, report

pytest_plugins = ["support.html_page"]
pytestmark = pytest.mark.xdist_group("browser")

SHOP = made_up({"main;serve;parse": {"allocs": 10, "bytes": 6144},
                "main;serve;reply": {"allocs": 30, "bytes": 2048},
                "main;load;parse": {"allocs": 60, "bytes": 2048}})
# One name is part of the others, allocates itself, calls one of them, and recurs.
COMPILER = made_up({"main;lra": {"allocs": 100, "bytes": 1},
                    "main;lra;lra_assign": {"allocs": 400, "bytes": 2},
                    "main;lra;spill;lra": {"allocs": 200, "bytes": 4},
                    "main;lra;spill;grow": {"allocs": 50, "bytes": 8},
                    "main;parse;grow": {"allocs": 250, "bytes": 16}})
DEEP = made_up({";".join(f"level_{n}" for n in range(120)): {"bytes": 1000},
                "level_0;other": {"bytes": 9000}})
MAX_PAGE_BYTES = 10_000_000


def share(page, name):
    return pytest.approx(page.frame(name).rect["width"] / page.one("#flame").rect["width"],
                         abs=0.005)


def number(figure):
    return int(figure.removesuffix(" B").replace(",", ""))


def assert_rows_open(page, metric, count=50):
    """Each row has its own figure at the top of its graph."""
    figures = column(page, metric)[:count]
    graphs = graphs_of_rows(page, count)
    assert [graph.get(labels) for labels, graph in graphs] == figures != []
    # Whatever the samples failed to explain would be there.
    assert not [path for _, graph in graphs for path in graph if "[omitted]" in path]


# ---- The graph ----

def test_zoom(show):
    page = show(SHOP)
    assert (share(page, "serve"), share(page, "reply")) == (0.8, 0.2)
    page.hover(page.frame("reply"))
    assert page.one("#pointed").text == "2.0 KiB (20.0%) app:reply"
    page.frame("serve").click()
    assert (share(page, "serve"), share(page, "reply")) == (1, 0.25)
    assert "load" not in page.each(".frame")
    page.one("#reset").click()
    assert share(page, "load") == 0.2


def test_hovering_gives_the_lines_of_the_calls(show):
    source = (FIXTURES / "call_lines.c").read_text().splitlines()
    place = {line.split("/* ")[1][:-3]: f"call_lines.c:{at}"
             for at, line in enumerate(source, 1) if "; /* " in line}
    profile_command([fixture("call_lines.c")], "-o", "real.json")
    page = show("real.json")
    page.hover(page.frame("make"))
    assert page.one("#place").text == (
        f"called at {place['large']}, {place['small']}; allocates at {place['malloc']}")
    assert f"/{place['large']}" in page.frame("make").get_attribute("title")
    click_row(page, "call_lines:make")
    page.hover(page.frame("main"))
    assert page.one("#place").text == (
        f"calls the frame above at {place['large']}, {place['small']}")


@pytest.mark.parametrize("stacks", [
    {f"main;f{n}": {"bytes": 8} for n in range(5000)},
    {"main;large": {"bytes": 10**6}, **{f"main;f{n}": {"bytes": 900} for n in range(300)}},
    {"main;large": {"bytes": 10**12}, "main;f0": {"bytes": 1}},
    {"main": {"bytes": 10**12}, "main;f0": {"bytes": 1}}], ids=["even", "tail", "speck", "own"])
def test_every_hatched_box_opens(show, stacks):
    page = show(made_up(stacks))
    found = page.execute_script("""
        const frames = selector => [...document.querySelectorAll(selector)];
        const visit = depth => {
            const address = location.hash, names = frames(".frame").map(e => e.ariaLabel);
            for (let i = 0; depth < 4 && i < frames(".small").length; i++) {
                frames(".small")[i].click();
                names.push(...visit(depth + 1));
                history.replaceState({}, "", address || "#");
                dispatchEvent(new PopStateEvent("popstate", {state: {}}));
                if (frames(".small").length > 5 && i == 0) i = frames(".small").length - 2;
            }
            return names;
        };
        return visit(0)""")
    small = [stack[5:] for stack in stacks if ";f" in stack]
    assert small[0] not in page.each(".frame", "e.ariaLabel")
    # Of many boxes side by side, only the first and the last were opened.
    assert set(small if len(small) < 1000 else [small[0], small[-1]]) <= set(found)


@pytest.mark.parametrize("reset", [lambda page: page.one("#reset").click(),
                                   lambda page: page.press(Keys.ESCAPE)], ids=["button", "key"])
def test_reset_after_a_deep_zoom(show, reset):
    page = show(DEEP)
    page.frame("level_119").click()
    assert page.is_in_sight(page.frame("level_119")) and not page.is_in_sight(page.frame("all"))
    reset(page)
    assert page.is_in_sight(page.frame("all")) and page.is_in_sight(page.frame("other"))
    assert page.focused() == page.frame("all")


def test_the_graph_of_the_peak(show):
    profile = made_up({"main;spike": {"bytes": 900, "peak_bytes": 900, "at_peak_bytes": 900},
                       "main;later": {"bytes": 990, "peak_bytes": 500, "at_peak_bytes": 0},
                       "main;always": {"bytes": 100, "peak_bytes": 100, "at_peak_bytes": 100}})
    profile["totals"]["peak_bytes"] = 1000
    profile["timeline"] = [[10**8, 1000], [10**9, 600]]
    truth = {"all": "1000 B", "all;app": "1000 B", "all;app;main": "1000 B",
             "all;app;main;spike": "900 B", "all;app;main;always": "100 B"}
    assert drawn(show(profile, "-m", "peak-bytes")) == truth
    for control in "#peak", "#sort-peak_bytes":
        page = show(profile, "-m", "bytes")
        page.frame("later").click()
        page.one(control).click()
        page.press(Keys.ESCAPE)
        assert drawn(page) == truth and column(page, "share")[0] == "90.0%"


# ---- Rows ----

def test_a_row_opens_its_own_callers_wherever_one_is_zoomed(show):
    page = show(COMPILER, "-m", "allocs")
    page.frame("parse").click()
    click_row(page, "app:lra")
    assert drawn(page) == {
        "app:lra": "300", "app:lra;main": "100", "app:lra;main;app": "100", "app:lra;spill": "200",
        "app:lra;spill;lra": "200", "app:lra;spill;lra;main": "200",
        "app:lra;spill;lra;main;app": "200"}
    assert page.one("#caption").text.startswith("300 (30.0% of all allocs) is in this row.")
    assert page.is_in_sight(page.frame("app:lra"))
    assert page.each("[aria-current] .name") == ["app:lra"]
    page.one("#sort-bytes").click()
    assert drawn(page)["app:lra"] == "5 B"
    page.one("#all").click()
    assert drawn(page)["all"] == "31 B"


def test_a_row_with_callees_counts_a_stack_once(show):
    page = show(COMPILER, "-m", "allocs", "--cumulative")
    assert_rows_open(page, "allocs")
    click_row(page, "app:lra")
    assert [drawn(page)[path] for path in ("app:lra", "app:lra;main", "app:lra;spill")] == [
        "750", "550", "200"]
    assert "with its callees" in page.one("#caption").text


def test_a_row_follows_skip(show):
    page = show(COMPILER, "-m", "allocs", "--skip", "grow")
    assert dict(graphs_of_rows(page))["app:parse"] == {
        "app:parse": "250", "app:parse;main": "250", "app:parse;main;app": "250"}


@pytest.mark.parametrize("options", [
    "region", "line", "type", "module", "thread", "process", "container", "size",
    "process,size,line", "module --cumulative", "thread,line --cumulative", "type --cumulative"])
def test_rows_of_any_key_open_with_their_figure(show, options):
    page = show(FORMAT_1, "-m", "allocs", "--by", *options.split())
    truth = json.loads(report(FORMAT_1, "-fjson", "-m", "allocs", "--by", *options.split()))
    assert column(page, "allocs") == [str(row["allocs"]) for row in truth["rows"]]
    assert_rows_open(page, "allocs")


def test_a_row_that_is_no_function_has_its_regions_first(show):
    graphs = dict(graphs_of_rows(show(FORMAT_1, "-m", "allocs", "--by", "thread")))
    assert graphs["worker (44)"] == {
        "worker (44)": "6", "worker (44);parse": "5", "worker (44);parse;main": "5",
        "worker (44);parse;main;shop": "5", "worker (44);libz.so.1:0x4a10": "1",
        "worker (44);libz.so.1:0x4a10;[truncated]": "1",
        "worker (44);libz.so.1:0x4a10;[truncated];shop": "1"}


def test_rows_of_a_real_program_by_holder(show):
    profile_command([fixture("call_lines.c")], "--by", "holder", "-m", "live", "-o", "real.json")
    page = show("real.json")
    assert_rows_open(page, "live")
    assert dict(graphs_of_rows(page))["call_lines:kept"]["call_lines:kept;make;main"] == "2"


def test_a_row_that_grew_in_one_stack_and_shrank_in_another(show):
    profile = made_up({"main;a;put": {"live_bytes": 700}, "main;b;put": {"live_bytes": 100},
                       "main;log": {"live_bytes": 400}})
    profile["history"] = [{"time_ns": 10**8, "anon_growth": 0, "live_bytes": [[1, 200]]}]
    page = show(profile, "--last", "0.5")
    assert column(page, "share") == re.findall(
        r"\S+%", report("saved.json", "--last", "0.5"))[:2] == ["60.0%", "40.0%"]
    click_row(page, "app:put")
    assert re.match(r"600 B \(60.0% .* shrank, by 100 B in all", page.one("#caption").text)
    assert drawn(page)["app:put;a"] == "700 B"


def test_switching_the_metric_and_sorting(show):
    page = show(SHOP)
    assert column(page, "share") == ["80.0%", "20.0%"]
    Select(page.one("#metric")).select_by_value("allocs")
    assert (share(page, "serve"), share(page, "load")) == (0.4, 0.6)
    assert page.each("td") == ["70.0%", "app:parse", "70", "8.0 KiB",
                               "30.0%", "app:reply", "30", "2.0 KiB"]
    page.one("th[aria-sort=descending] button").click()
    assert regions(page) == ["app:reply", "app:parse"]
    page.one("th.name button").click()
    assert regions(page) == ["app:parse", "app:reply"]
    assert page.each("[aria-sort=ascending]") == ["region"]


@pytest.mark.parametrize("width", [360, 590])
def test_the_sorted_column_is_in_sight_on_a_narrow_screen(show, width):
    page = show(FORMAT_1, "-m", "temporary", "--by", "process,region", width=width)
    page.one("#to-table").click()
    for name, figure in ("temporary", "90"), ("live bytes", "4.0 KiB"):
        assert page.each("[aria-sort]") == [name] and column(page, name)[0] == figure
        assert page.is_in_sight(page.one("[aria-sort]"))
        page.one("#sort-live_bytes").send_keys(Keys.ENTER)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width


# ---- Search ----

def test_search(show):
    page = show(SHOP)
    page.press("/PARS")
    assert page.each(".match") == ["parse", "parse"]
    assert page.one("#matched").text == "Matched 8.0 KiB (80.0%)"
    assert regions(page) == ["app:parse"]
    page.press(Keys.ESCAPE)
    assert page.each(".match") == [] and len(regions(page)) == 2


def test_search_says_when_it_counts_callees(show):
    page = show(COMPILER, "-m", "allocs")
    assert search(page, "lra") == "Matched 750 (75.0%) with callees, 700 without"
    assert search(page, "grow") == "Matched 300 (30.0%)"
    click_row(page, "app:grow")
    assert search(page, "spill") == "Matched 50 (16.7% of the row) with callees, 0 without"


def test_search_finds_types_files_and_processes(show):
    page = show(FORMAT_1, "-m", "allocs")
    cart, in_xml = ["shop.cart:Cart.add"], ["shop:parse (xml.c:20)"]
    for text, matched, rows, frames in [
            ("cart.Item", "20 (15.7%)", cart, cart), ("42", "20 (15.7%)", cart, cart),
            ("0a1b2c", "20 (15.7%)", cart, cart), ("/src/xml.c", "5 (3.9%)", in_xml, ["parse"]),
            ("xml.c:25", "5 (3.9%)", in_xml, ["parse"]), (in_xml[0], "5 (3.9%)", in_xml, ["parse"]),
            ("main.c", "105 (82.7%) with callees, 0 without", [], ["main"]),
            ("nothing", "0 (0.0%)", [], [])]:
        assert search(page, text) == f"Matched {matched}"
        assert (regions(page), page.each(".match", "e.ariaLabel")) == (rows, frames)
    assert search(show(FORMAT_1, "-m", "allocs", "--by", "type"), "[native]").startswith(
        "Matched 106 ")


def test_typing_leaves_the_table_in_sight(show):
    page = show(DEEP)
    page.one("#to-table").click()
    page.press("/other")
    assert regions(page) == ["app:other"] and page.is_in_sight(page.one("td.name"))


def test_stepping_between_matches(show):
    page = show(made_up({"main;a;wanted": {"bytes": 300}, "main;b;wanted;wanted": {"bytes": 500},
                         "main;other": {"bytes": 10**9},
                         "main;" + "c;" * 100 + "wanted": {"bytes": 1}}))
    page.press("/wanted")
    assert page.one("#position").text == "3 matches" and page.each(".hides-match")
    for position, figure in (1, 500), (2, 300), (3, 1), (1, 500):
        page.press(Keys.ENTER)
        assert page.one("#position").text == f"{position} of 3"
        assert page.one("#pointed").text == f"{figure} B (0.0%) app:wanted"
        assert zoomed(page) == "wanted" and page.is_in_sight(page.frame("wanted"))
    page.press(Keys.ENTER, holding=Keys.SHIFT)
    page.one("#previous").click()
    assert page.one("#position").text == "2 of 3"
    page.one("#next").click()
    assert page.one("#position").text == "3 of 3"


# ---- The address ----

def appearance(page):
    return (drawn(page), page.each(".above"), page.each(".match"), page.each("#rows td"),
            page.each("[aria-sort]", "e.ariaSort + e.textContent"), page.each("[aria-current]"),
            page.each("#metric, #search", "e.value"))


def test_the_address_holds_the_view(show):
    page = show(COMPILER)
    seen = [appearance(page)]
    for action in (lambda: page.frame("grow").click(),
                   lambda: Select(page.one("#metric")).select_by_value("allocs"),
                   lambda: search(page, "lra"), lambda: click_row(page, "app:lra"),
                   lambda: page.frame("spill").click(), lambda: page.one("#sort-region").click(),
                   lambda: page.one("#sort-region").click()):
        action()
        assert appearance(page) not in seen
        seen.append(appearance(page))
    address = page.current_url
    page.refresh()
    assert appearance(page) == seen[-1]
    for earlier in reversed(seen[:-1]):
        page.back()
        WebDriverWait(page, TIMEOUT, 0.02).until(lambda _: appearance(page) == earlier)

    page.open_afresh(address)
    assert appearance(page) == seen[-1]

    # A running profile writes its page again, with more in it and in another order.
    later = made_up({"main;new": {"allocs": 9000, "bytes": 1}, "main;lra": {"allocs": 1},
                     "main;lra;spill;lra": {"allocs": 700, "bytes": 1}})
    show(later).open_afresh(address)
    assert zoomed(page) == "spill" and drawn(page)["app:lra;spill"] == "700"


def test_the_address_holds_a_hatched_box_and_one_of_two_rows_of_a_name(show):
    profile = made_up({"main;large": {"bytes": 10**6}, "main;f": {"bytes": 7},
                       "main;again": {"bytes": 5}})
    profile["processes"].append({**profile["processes"][0], "image": 2})
    profile["samples"][2]["process"] = 1
    page = show(profile, "--by", "process")
    page.one(".small").click()
    page.open_afresh(page.current_url)
    assert share(page, "f") == 7 / 12
    assert regions(page) == ["app (1)"] * 2
    page.one("#rows tr:last-child").click()
    page.open_afresh(page.current_url)
    assert drawn(page)["app (1)"] == "5 B"


def test_an_address_that_does_not_fit_shows_everything(show):
    page = show(SHOP)
    plain, address = appearance(page), page.current_url
    for fields in "metric=x&row=y&zoom=z.&span=3-99&sort=share", "%&nth=-1&span=0-0&row=":
        page.open_afresh(f"{address}#{fields}")
        assert appearance(page) == plain


# ---- The keyboard ----

def test_the_keyboard_reaches_narrow_frames_and_keeps_its_place(show):
    page = show(made_up({"main;wide": {"bytes": 10**6}, "main;narrow;inner": {"bytes": 10**4},
                         "main;speck": {"bytes": 1}}))

    def after(*keys):
        page.press(*keys)
        return page.focused().get_attribute("aria-label")

    assert after("/", Keys.TAB, Keys.TAB) == "all"
    assert after(Keys.DOWN * 3, Keys.RIGHT) == "narrow" and page.focused().text == ""
    assert page.one("#pointed").text == "9.8 KiB (1.0%) app:narrow"
    assert after(Keys.ENTER) == zoomed(page) == "narrow"
    assert after(Keys.DOWN) == "inner"
    assert after(Keys.UP * 2, Keys.SPACE, Keys.DOWN, Keys.END) == "1 small frame"
    assert after(Keys.ENTER) == zoomed(page) == "speck"
    assert after(Keys.ESCAPE) == "all"


def test_the_keyboard_reaches_every_row_and_keeps_its_place(show):
    page = show(made_up({f"main;f{n}": {"bytes": 100 - n} for n in range(60)}))
    page.frame("all").send_keys(Keys.TAB, Keys.TAB)
    page.press(Keys.ENTER, Keys.ENTER)
    assert page.focused().text == "bytes"
    page.press(Keys.TAB, Keys.TAB, Keys.ENTER, Keys.DOWN)
    assert "app:f51" in page.focused().text and page.is_in_sight(page.focused())
    page.press(Keys.ENTER)
    assert page.focused() == page.frame("app:f51") and page.is_in_sight(page.focused())
    page.press(Keys.DOWN, Keys.ENTER, Keys.ESCAPE)
    assert page.focused() == page.frame("app:f51")
    page.press(Keys.ESCAPE)
    assert "app:f51" in page.focused().text and page.is_in_sight(page.focused())
    assert zoomed(page) == "all"


# ---- The chart, and the rest ----

def heights(page, selector):
    """Of each line or outline, above the chart's zero."""
    lines = [[float(point.split(",")[1]) for point in points.split()]
             for points in page.each(f"svg {selector}", "e.getAttribute('points')")]
    return [[line[0] - y for y in line] for line in lines]


def test_resident_memory_beside_live_bytes_by_region(show):
    profile = made_up({"main;a;cache": {"live_bytes": 300}, "main;b;cache": {"live_bytes": 100},
                       "main;parse": {"live_bytes": 0, "bytes": 1}})
    profile["totals"]["peak_bytes"] = 500
    profile["memory"] = [{"pid": 1, "process": 0, "rss_start": 10, "rss_end": 1010,
                          "rss_peak": 1010, "anon_start": 0, "anon_end": 1000}]
    profile["timeline"] = [[5 * 10**8, 500], [10**9, 400]]
    profile["history"] = [
        {"time_ns": 5 * 10**8, "anon_growth": 600, "live_bytes": [[0, 100], [1, 50], [2, 350]]},
        {"time_ns": 10**9, "anon_growth": 1000, "live_bytes": [[0, 300], [1, 100]]}]
    page = show(profile, "--by", "process")
    lines = [line for kind in (".resident", ".total", ".region") for line in heights(page, kind)]
    assert [[round(1000 * y / lines[0][-1]) for y in line[:3]] for line in lines] == [
        [0, 600, 1000], [0, 500, 400], [0, 150, 400], [0, 500, 400]]
    assert page.each("#legend .label")[2:] == ["app:cache", "app:parse"]
    assert page.each("#moment, #legend .figure") == [
        "at 500 ms, the peak", "600 B", "500 B", "150 B", "350 B"]
    page.hover(page.one("svg text[text-anchor=end]:last-of-type"))
    assert page.each("#moment, #legend .figure") == ["at 1 s", "1000 B", "400 B", "400 B", "0 B"]


def test_processes_leave_the_chart_when_they_end(show):
    one = "dd if=/dev/zero of=/dev/null bs=8M count=1 status=none; sleep 0.3"
    output_of([ALLOCPROF, "-o", "saved.json", "--", "sh", "-c", f"{one}; {one}; {one}"])
    saved = json.loads(Path("saved.json").read_text())
    assert saved["history"][-1]["anon_growth"] > 20 << 20
    page = show(saved)
    page.hover(page.one("svg text[text-anchor=end]:last-of-type"))
    # The last reading may be from just before the shell and its sleep ended.
    units = {figure.split()[1] for figure in page.each("#legend .figure")}
    assert units and units <= {"B", "KiB"}
    assert not page.one("#timeline-note").is_displayed()


def test_live_bytes_over_time_and_the_rest_of_a_profile(show):
    page = show(FORMAT_1)
    [total] = heights(page, ".total")
    assert [y / max(total) for y in total] == pytest.approx([0, 2000 / 9000, 1, 4496 / 9000],
                                                            abs=0.01)
    assert page.each("#moment, #legend .figure") == ["at 1 s, the peak", "8.8 KiB"]
    assert page.title == "Allocations of shop, python3"
    assert column(page, "bytes")[0] == report(FORMAT_1).splitlines()[1][:7] == "6.2 KiB"
    assert "request: 10 calls" in page.one("#details").text
    assert "[truncated]" in page.each(".frame") and "--max-stacks" in page.one("#notes").text
    assert page.one("#omitted").text == ""
    assert not re.search(r"\b(src|href)=|url\(|https?:", Path("page.html").read_text())


def test_estimates_are_marked(show):
    page = show(estimated(SHOP, "sampling"))
    assert page.title == "Estimated allocations of app"
    assert "from sampling; 95% intervals of the totals: 1.0 KiB to 3.0" in page.one("#notes").text
    assert page.each("td")[1:4] == ["app:parse", "~70", "~8.0 KiB"]


def test_a_profile_of_nothing(show):
    assert show(made_up({"main": {"bytes": 0}})).one("#flame").text == "No stack has any bytes."


def test_a_profile_without_counters(show):
    page = show(made_up({}))
    assert page.title == "Allocations of app" and not page.one("#bar").is_displayed()


def test_names_stay_text_in_a_selected_row_and_its_address(show):
    name = "</script><img src=x>&row=#%41 +\"'"
    page = show(made_up({("main", name): {"bytes": 8}}))
    click_row(page, f"app:{name}")
    page.open_afresh(page.current_url)
    assert zoomed(page) == f"app:{name}" and page.each("img") == []


# ---- Large profiles ----

def test_20000_stacks(show):
    profile = large(20000)
    page = show(profile, "-m", "allocs")
    assert 100 < len(page.each(".frame")) < 13000 and len(regions(page)) == 50
    wanted = {i for i, function in enumerate(profile["functions"]) if "n_99" in function["name"]}
    allocs = sum(sample["allocs"] for sample, stack in zip(profile["samples"], profile["stacks"])
                 if wanted & set(stack["frames"]))
    assert_rows_open(page, "allocs", 3)
    page.one("#all").click()
    assert search(page, "n_99").startswith(f"Matched {allocs:,} (")
    page.frame("function_2").click()
    assert share(page, "function_2") == 1


def test_very_many_deep_stacks_keep_their_ends_and_their_sum(show):
    stacks = {("main", *(f"branch_{bit}" for bit in f"{n:013b}"), *["pad"] * 100, "near", "leaf"):
              {"allocs": 1 + (n == 5000)} for n in range(8192)}
    page = show(made_up(stacks))
    assert Path("page.html").stat().st_size < MAX_PAGE_BYTES
    cut = number(re.search(r"frames of the (\S+) smallest stacks", page.one("#omitted").text)[1])
    assert search(page, "[omitted]").startswith(f"Matched {cut:,} (")
    assert search(page, "near").startswith("Matched 8,193 (100.0%)")
    page.press(Keys.ESCAPE)
    [(_, graph)] = graphs_of_rows(page)
    assert graph["app:leaf"] == graph["app:leaf;near"] == "8,193"
    assert graph["app:leaf;near;pad;pad;pad;pad"] == f"{8193 - cut:,}"


@pytest.mark.parametrize("options", [[], ["--cumulative"]], ids=["own", "cumulative"])
def test_very_many_long_names_stay_within_the_bound_and_rows_stay_right(show, options):
    def name(kind, n):
        return f"{kind}_{n}_" + "<" * 700

    stacks = {("main", name("caller", n), name("leaf", n) if n % 2 else "shared"):
              {"allocs": 3000 - n} for n in range(3000)}
    stacks["main", "x" * 10**6] = {"allocs": 5000}
    truth = Counter()
    for stack, counters in stacks.items():
        truth[f"app:{stack[-1]}"] += counters["allocs"]
    page = show(made_up(stacks), *options)
    assert Path("page.html").stat().st_size < MAX_PAGE_BYTES
    assert re.search(r"smallest stacks.* smallest rows", page.one("#omitted").text)
    assert number(drawn(page)["all"]) == truth.total()
    graphs = dict(graphs_of_rows(page, 4))
    assert number(graphs["app:shared"]["app:shared"]) == truth["app:shared"]
    assert "app:shared;[omitted]" in graphs["app:shared"]
    if options:
        assert number(graphs["app:main"]["app:main"]) == truth.total()
    else:
        page.execute_script("while (!more.hidden) more.click()")
        figures = dict(zip(regions(page), map(number, column(page, "allocs"))))
        assert sum(figures.values()) == truth.total()
        assert all(figure == truth[label] for label, figure in figures.items()
                   if label != "[omitted]" and not label.endswith("x..."))
