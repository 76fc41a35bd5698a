"""The HTML report of a snapshot: resident memory, objects and their tables, and holders."""
import re

import pytest
from selenium.webdriver.support.select import Select

from support import inspection
from support.build import REPOSITORY
from support.html_page import click_row, column, drawn, regions
from support.processes import read_line, start, wait_until
from support.pythons import python
from support.saved import made_up
from support.shared_pages import Forked
from support.snapshots import MIB, is_at_gate, snapshot, without_huge_pages

pytest_plugins = ["support.html_page"]
pytestmark = pytest.mark.xdist_group("browser")

AREAS = re.findall(r'"(.+?)"', re.search(
    r"area_names\[AREA_COUNT\] = {(.*?)}", (REPOSITORY / "user/profile/process.c").read_text(),
    re.S)[1])
# Each list has its items, which are None, in a second block.
LISTS = "LISTS = [[None] for _ in range(30_000)]; print(flush=True); input()"


def snapshot_of(*processes, live_bytes=MIB):
    """Each process is its areas, in MiB. The PIDs count from 100."""
    profile = made_up({"app:kept": {"live": 1, "live_bytes": live_bytes}}, holder="app:kept")
    profile["run"]["snapshot"] = True
    profile["processes"] = [{"pid": 100 + n, "comm": "app", "container": "host"}
                            for n in range(len(processes))]
    profile["memory"] = [
        {"pid": 100 + n, "process": n, "rss_end": sum(areas.values()) * MIB,
         "areas": [{"kind": kind, "resident_bytes": size * MIB} for kind, size in areas.items()]}
        for n, areas in enumerate(processes)]
    return profile


def explained(page):
    """Under each heading, every area's figure and words."""
    return dict(page.each("#area-lists > div", """[e.firstChild.textContent, Object.fromEntries(
        [...e.querySelectorAll("li")].map(entry => [entry.querySelector("b").textContent,
            [entry.firstChild.textContent, entry.lastChild.lastChild.data.slice(2)]]))]"""))


@pytest.mark.parametrize("width", [375, 1300])
def test_every_area_is_drawn_to_scale_and_explained(show, width):
    sizes = {name: 1 + n for n, name in enumerate(AREAS)}
    page = show(snapshot_of(sizes), width=width)
    groups = explained(page)
    assert set(groups["In the graph"]) == {"python", "malloc"}
    areas = groups["In the graph"] | groups["Not in the graph"]
    assert {name: figure for name, (figure, _) in areas.items()} == {
        name: f"{size}.0 MiB" for name, size in sizes.items()}
    assert all(len(words.split()) >= 4 for _, words in areas.values())
    for name, word in {"go": "pprof", "julia": "take_heap_snapshot", "java": "jcmd 100 ",
                       "v8": "writeHeapSnapshot", "lazy-free": "MADV_FREE"}.items():
        assert word in areas[name][1]

    scale = page.one("#area-bar").rect["width"] / sum(sizes.values())
    parts = page.each("#area-bar div", "[e.textContent, e.getBoundingClientRect().width]")
    assert dict(parts) == pytest.approx({name: scale * sizes[name] for name in AREAS}, abs=1)
    assert {name for name, _ in parts[:2]} == {"python", "malloc"}
    assert page.one("#area-covered").rect["width"] == pytest.approx(
        parts[0][1] + parts[1][1], abs=1)
    assert "malloc-free" not in page.one("#notes").text
    assert page.execute_script("return document.documentElement.scrollWidth") <= width


def test_a_graph_of_a_small_part_says_so(show):
    page = show(snapshot_of({"malloc": 1, "java": 8}, {"malloc": 1, "java": 80, "file": 10}))
    assert page.one("#coverage.warning").text == (
        "The graph covers only 2.0 MiB (2.0%) of the 100.0 MiB that is resident in 2 processes, "
        "which each count the pages that they share. The largest part outside it is 88.0 MiB of "
        "java: the JVM's heap; to list its objects, use 'jcmd 101 GC.class_histogram', which "
        "pauses the JVM.")
    page = show(snapshot_of({"malloc": 3, "file": 1}, live_bytes=3 * MIB))
    assert page.one("#coverage:not(.warning)").text == (
        "The graph covers 3.0 MiB (75.0%) of the 4.0 MiB that is resident.")
    page = show(snapshot_of({"malloc": 3, "file": 1}, live_bytes=50 * MIB))
    assert "The graph's own total is 50.0 MiB" in page.one("#coverage").text


def test_a_snapshot_without_blocks_has_its_areas(show):
    page = show({**snapshot_of({"go": 9, "file": 1}), "samples": [], "totals": {}})
    assert page.one("#coverage.warning").text.startswith("The graph covers only 0 B (0.0%)")
    assert list(explained(page)) == ["Not in the graph"]


@pytest.fixture
def lists():
    """A snapshot of LISTS, and the process's resident size."""
    target = start([python("3.13"), "-c", LISTS], preexec_fn=without_huge_pages)
    read_line(target.stdout)
    wait_until(lambda: is_at_gate(target.pid))
    return snapshot(target.pid).path, inspection.status_bytes(target.pid, "VmRSS")


def cell(page, label, name):
    return column(page, name)[regions(page).index(label)]


def test_the_page_of_forked_workers_opens_on_resident_bytes(show):
    page = show(snapshot(Forked(1).pid, "--children", "--by", "holder").path)
    assert Select(page.one("#metric")).first_selected_option.get_attribute("value") == \
        "resident_bytes"
    assert regions(page)[0] == "forked_pages:model"
    assert [cell(page, "forked_pages:spare", name) for name in ("resident bytes", "live bytes")] \
        == ["1.0 MiB", "64.0 MiB"]
    assert "with the pages that they share counted once" in page.one("#coverage").text


def test_a_python_object_counts_once(show, lists):
    path, resident = lists
    page = show(path, "-m", "live")
    assert drawn(page)["all;python3.13;__main__;LISTS;list"] == "30,000"
    assert "counts once" in page.one("#caption").text and cell(page, "list", "tables") == "-"
    whole = re.search(r"of the (\S+) MiB that is resident", page.one("#coverage").text)[1]
    assert float(whole) == pytest.approx(resident / MIB, rel=0.02)
    Select(page.one("#metric")).select_by_value("tables")
    assert drawn(page)["all;python3.13;__main__;LISTS;list"] == "30,000"
    assert (regions(page)[0], column(page, "share")[0]) == ("[table]", "100.0%")
    # With the outer list and its items.
    page = show(path, "-m", "live", "--by", "holder")
    assert [cell(page, "__main__.LISTS", name) for name in ("live", "tables")] == ["30,001"] * 2


def test_a_leaked_object_counts_once(show):
    lost = {"live": 5, "leaked": 5}
    profile = made_up({"[unreachable];list": lost, ("[unreachable]", "list"): lost},
                      type="list", holder="[unreachable]")
    profile["run"]["snapshot"] = True
    profile["samples"][1]["type"] = "[table]"
    page = show(profile, "-m", "leaked", "--by", "holder")
    assert column(page, "leaked") == ["5"] and drawn(page)["all"] == "5"


def test_a_rows_graph_runs_the_way_that_its_caption_says(show, lists):
    page = show(lists[0], "--by", "holder")
    click_row(page, "__main__.LISTS")
    assert page.each(".frame", "e.ariaLabel") == [
        "__main__.LISTS", "python3.13", "__main__", "LISTS", "list"]
    assert page.one("#caption").text.endswith("Holders are above what they hold.")
    page = show(lists[0], "--by", "type", "-m", "live")
    click_row(page, "list")
    assert drawn(page)["list;list;LISTS;__main__"] == "30,000"
    assert "below each of those is what holds it" in page.one("#caption").text
