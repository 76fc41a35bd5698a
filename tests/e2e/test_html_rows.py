"""The HTML report's rows: opening, sorting and linking them, and what the page says above them."""
from pathlib import Path

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from support.html_page import click_row, column, drawn, regions, search, zoomed
from support.profiling import profile_command
from support.saved import made_up

pytest_plugins = ["support.html_page"]
pytestmark = pytest.mark.xdist_group("browser")

# Its graph has 3 levels by bytes, and 103 by allocs.
TWO_DEPTHS = made_up({**{f"f{n}": {"allocs": 0, "bytes": 100 - n} for n in range(60)},
                      "deep;" * 100 + "leaf": {"allocs": 5, "bytes": 0}})


def test_a_row_without_the_metric_is_drawn_in_one_that_it_has(show):
    page = show(made_up({"main;kept": {"allocs": 1, "bytes": 600, "at_peak_bytes": 600},
                         "main;a;brief": {"allocs": 2, "bytes": 300, "at_peak_bytes": 0},
                         "main;b;brief": {"allocs": 3, "bytes": 100, "at_peak_bytes": 0},
                         "main;empty": {"allocs": 4, "bytes": 0, "at_peak_bytes": 0}}),
                "-m", "at-peak-bytes")
    click_row(page, "app:brief")
    assert drawn(page).items() >= {"app:brief": "400 B", "app:brief;a": "300 B"}.items()
    assert page.one("#other-metric").text == (
        'This row has no "at peak bytes", so its graph shows "bytes".')
    assert page.one("#caption").text.startswith("400 B (40.0% of all bytes) is in this row.")
    assert column(page, "share") == ["100.0%", "0.0%", "0.0%"]
    assert search(page, "app:b").startswith("Matched 400 B (100.0% of the row)")
    page.press(Keys.ESCAPE)
    click_row(page, "app:empty")
    assert drawn(page)["app:empty"] == "4" and '"allocs"' in page.one("#other-metric").text
    click_row(page, "app:kept")
    assert drawn(page)["app:kept"] == "600 B" and page.one("#other-metric").text == ""


def test_a_row_that_shrank_is_drawn_in_another_metric(show):
    profile = made_up({"main;put": {"bytes": 900, "live_bytes": 100}})
    profile["history"] = [{"time_ns": 10**8, "anon_growth": 0, "live_bytes": [[0, 200]]}]
    page = show(profile, "--last", "0.5")
    click_row(page, "app:put")
    assert drawn(page)["app:put"] == "900 B"
    assert 'no growth in "live bytes"' in page.one("#other-metric").text


def test_every_row_and_program_of_a_compilation(show):
    Path("a.cc").write_text("#include <cstddef>\n")
    profile_command(["g++", "-c", "a.cc"], "--sample", "16K", "-m", "peak-bytes", "-o", "real.json")
    page = show("real.json")
    page.execute_script("while (!more.hidden) more.click()")
    assert "~0 B" in column(page, "at peak bytes")
    tops = page.execute_script("""return [...document.querySelectorAll("#rows tr")].map((_, i) => {
        document.querySelectorAll("#rows tr")[i].click();
        return document.querySelector(".frame")?.ariaLabel;
    })""")
    assert tops == regions(page)
    assert {"g++", "cc1plus"} <= set(page.title.partition(" of ")[2].split(", "))


def test_the_title_has_the_command_and_the_main_programs_whatever_the_metric(show):
    figures = {"make": (0, 0), "cc1plus": (9000, 0), "as": (500, 70), "ld": (400, 30), "rm": (1, 0)}
    profile = made_up({name: {"bytes": made, "live_bytes": left}
                       for name, (made, left) in figures.items()})
    profile["processes"] = [{"pid": pid, "comm": name, "container": "host"}
                            for pid, name in enumerate(figures, 1)]
    for position, sample in enumerate(profile["samples"]):
        sample["process"] = position
    assert show(profile, "-m", "live-bytes").title == (
        "Allocations of cc1plus, as, ld, make and 1 more")


def test_a_double_click_does_what_one_click_does(show):
    page = show(made_up({"caller;" * 60 + "leaf": {"bytes": 900}, "other": {"bytes": 100}}))
    page.one("#to-table").click()
    page.double_click(page.one("td.name"))
    assert zoomed(page) == "app:leaf"
    page = show(made_up({"main;wide": {"bytes": 900}, "main;narrow": {"bytes": 100}}))
    page.double_click(page.one("#sort-region"))
    assert regions(page) == ["app:wide", "app:narrow"]
    assert page.each("[aria-sort=descending]") == ["region"]


@pytest.mark.parametrize("choose", [
    lambda page, name: page.one(f"#sort-{name}").click(),
    lambda page, name: Select(page.one("#metric")).select_by_value(name)], ids=["heading", "list"])
def test_the_table_stays_where_it_is_when_the_graph_changes_its_height(show, choose):
    page = show(TWO_DEPTHS, "-m", "bytes")
    [top] = page.each("#headings", "e.getBoundingClientRect().top")
    for name, first in ("allocs", "app:leaf"), ("bytes", "app:f0"):
        choose(page, name)
        assert page.each("#headings", "e.getBoundingClientRect().top") == [
            pytest.approx(top, abs=1)]
        assert regions(page)[0] == first and page.is_in_sight(page.one("td.name"))


def test_a_link_to_a_row_far_down_lists_that_row(show):
    page = show(made_up({f"main;f{n}": {"bytes": 1000 - n} for n in range(300)}))
    page.open_afresh(f"{page.current_url}#row=app:f250")
    assert regions(page) == [f"app:f{n}" for n in (*range(50), 250)]
    assert page.each("[aria-current] .name") == page.each(".after-gap .name") == ["app:f250"]
    assert page.one("#more").text == "Show more (249 left)"
    page.one("#to-table").click()
    assert "app:f250" in page.focused().text and page.is_in_sight(page.focused())
    page.press(Keys.ENTER)
    assert zoomed(page) == "app:f250"
    page.press(Keys.ESCAPE)
    assert "app:f250" in page.focused().text and page.is_in_sight(page.focused())


def is_readable(page, selector, text):
    """The last `text` there is on the screen, and no element around it cuts it off."""
    return page.execute_script("""
        const [element, text] = arguments, node = element.firstChild, range = new Range();
        const start = node.data.lastIndexOf(text);
        if (start < 0) return false;
        range.setStart(node, start);
        range.setEnd(node, start + text.length);
        const {right, bottom} = range.getBoundingClientRect();
        for (let at = element; at != document.body; at = at.parentElement)
            if (getComputedStyle(at).overflow != "visible"
                && bottom > at.getBoundingClientRect().bottom + 1) return false;
        return right <= element.getBoundingClientRect().right + 1 && bottom <= innerHeight
        """, page.one(selector), text)


def test_a_phone_shows_whole_line_numbers(show):
    name = "a_function_with_" + "a_very_" * 20 + "long_name"
    profile = made_up({f"main;{name}": {"bytes": 900}})
    for frame, line in zip(profile["frames"], (1234, 5678)):
        frame.update(file="/src/translation_unit_of_the_request_parser.c", line=line)
    page = show(profile, "--by", "line", width=375)
    before = page.frame(name).rect
    page.hover(page.frame(name))
    assert is_readable(page, "#place", ":5678") and is_readable(page, "#place", ":1234")
    assert page.frame(name).rect == before
    page.one("td.name").click()
    assert is_readable(page, "#pointed", ":1234)") and is_readable(page, "#pointed", "900 B")
