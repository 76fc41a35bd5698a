"""The HTML report, in headless Chromium."""
import re
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from support.browser import browser
from support.saved import FORMAT_1, estimated, large, made_up, report, save

SHOP = made_up({"main;serve;parse": {"allocs": 10, "bytes": 6144},
                "main;serve;reply": {"allocs": 30, "bytes": 2048},
                "main;load;parse": {"allocs": 60, "bytes": 2048}})


@pytest.fixture(scope="module")
def chromium():
    with browser() as opened:
        yield opened


@pytest.fixture
def show(chromium):
    def opened(profile):
        report(save(profile) if isinstance(profile, dict) else profile, "-o", "page.html")
        chromium.open("page.html")
        return chromium
    yield opened
    assert chromium.complaints() == []


def share(page, name):
    return pytest.approx(page.frame(name).rect["width"] / page.one("#flame").rect["width"],
                         abs=0.005)


def regions(page):
    return page.each("td.name")


def test_zoom(show):
    page = show(SHOP)
    assert (share(page, "serve"), share(page, "reply")) == (0.8, 0.2)
    ActionChains(page).move_to_element(page.frame("reply")).perform()
    assert page.one("#pointed").text == "2.0 KiB (20.0%) app:reply"
    page.frame("serve").click()
    assert (share(page, "serve"), share(page, "reply")) == (1, 0.25)
    assert "load" not in page.each(".frame")
    page.one("#reset").click()
    assert share(page, "load") == 0.2


def test_search(show):
    page = show(SHOP)
    ActionChains(page).send_keys("/PARS").perform()
    assert page.each(".match") == ["parse", "parse"]
    assert page.one("#matched").text == "Matched 8.0 KiB (80.0%)"
    assert regions(page) == ["app:parse"]
    ActionChains(page).send_keys(Keys.ESCAPE).perform()
    assert page.each(".match") == [] and len(regions(page)) == 2
    page.one("tbody tr:last-child").click()
    assert page.each(".match") == ["reply"]


def test_switching_the_metric_and_sorting(show):
    page = show(SHOP)
    Select(page.one("#metric")).select_by_value("allocs")
    assert (share(page, "serve"), share(page, "load")) == (0.4, 0.6)
    assert page.each("td") == ["app:parse", "70", "8.0 KiB", "app:reply", "30", "2.0 KiB"]
    page.one("th[aria-sort] button").click()
    assert regions(page) == ["app:reply", "app:parse"]
    page.one("th.name button").click()
    assert regions(page) == ["app:parse", "app:reply"]


def test_live_bytes_over_time_and_the_rest_of_a_profile(show):
    page = show(FORMAT_1)
    points = page.one(".curve").get_attribute("points").split()
    heights = [float(point.split(",")[1]) for point in points]
    assert [(heights[0] - y) / (heights[0] - min(heights)) for y in heights] == pytest.approx(
        [0, 2000 / 9000, 1, 4496 / 9000], abs=0.01)
    ActionChains(page).move_to_element(page.one("#timeline")).perform()
    assert page.one("#moment").text == "8.8 KiB at 1 s"
    assert page.title == "Allocations of shop, python3"
    assert page.each("td")[2] == report(FORMAT_1).splitlines()[1][:7] == "6.2 KiB"
    assert "request: 10 calls" in page.one("#details").text
    assert "[truncated]" in page.each(".frame") and "--max-stacks" in page.one("#notes").text
    assert not re.search(r"\b(src|href)=|url\(|https?:", Path("page.html").read_text())


def test_estimates_are_marked(show):
    page = show(estimated(SHOP, "sampling"))
    assert page.title == "Estimated allocations of app"
    assert "from sampling; 95% intervals of the totals: 1.0 KiB to 3.0" in page.one("#notes").text
    assert page.each("td")[:3] == ["app:parse", "~70", "~8.0 KiB"]


def test_a_profile_of_nothing(show):
    assert show(made_up({"main": {"bytes": 0}})).one("#flame").text == "No stack has any bytes."


def test_50000_stacks(show):
    profile = large(50000)
    page = show(profile)
    assert 100 < len(page.each(".frame")) < 13000 and len(regions(page)) == 50
    wanted = {i for i, function in enumerate(profile["functions"]) if "n_99" in function["name"]}
    allocs = sum(sample["allocs"] for sample, stack in zip(profile["samples"], profile["stacks"])
                 if wanted & set(stack["frames"]))
    Select(page.one("#metric")).select_by_value("allocs")
    page.one("#search").send_keys("n_99")
    assert page.one("#matched").text.startswith(f"Matched {allocs:,} (")
    page.frame("function_2").click()
    assert share(page, "function_2") == 1
