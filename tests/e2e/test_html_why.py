"""The HTML page of `allocprof why`."""
import pytest

from support.html_page import zoomed
from support.surveys import surveyed

pytest_plugins = ["support.html_page"]
pytestmark = pytest.mark.xdist_group("browser")

CACHE = "app:<img src=x>"
ROWS = {CACHE: [10, 20, 30, 40, 50, {"main;serve;fill": 3, "main;warm_up": 1}],
        "[files]": [25] * 5, **{f"app:table_{n}": [1] * 5 for n in range(25)}}


@pytest.mark.parametrize("width", [375, 1300])
def test_the_page_opens_with_the_verdicts_and_all_memory(show, width):
    page = show(surveyed(ROWS), width=width)
    assert page.one("h1").text == "app (1) uses 100.0 MiB, and grew by 40.0 MiB in 30 s."
    assert page.is_in_sight(page.one("#verdicts li"))
    assert page.one("#verdicts span").text.startswith(f"{CACHE} is growing")
    scale = page.one("#whole-bar").rect["width"] / 100
    parts = dict(page.each("#whole-bar div", "[e.textContent, e.getBoundingClientRect().width]"))
    assert sum(parts.values()) == pytest.approx(100 * scale, abs=2)
    assert [parts[CACHE], parts["[files]"], parts["(15 smaller rows)"]] == pytest.approx(
        [50 * scale, 25 * scale, 15 * scale], abs=1)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width


def test_a_verdict_leads_to_its_holders_and_its_makers(show):
    page = show(surveyed(ROWS))
    assert not page.one("#makers").is_displayed()
    page.one("#verdicts button").click()
    assert zoomed(page) == CACHE
    assert page.each("#makers summary") == ["75.0% app:fill", "25.0% app:warm_up"]
    assert page.each("#makers details[open] li") == [
        "app:fill", "app:serve", "app:main", "app:_start"]
    page.refresh()
    assert page.one("#makers").is_displayed()
    page.execute_script("arguments[0].click()", page.each("#whole-rows button", "e")[1])
    assert zoomed(page) == "[files]" and not page.one("#makers").is_displayed()
