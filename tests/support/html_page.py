"""The HTML report in Chromium: the fixture `show`, and ways to read and use the page."""
import pytest
from selenium.webdriver import Keys

from support.browser import browser
from support.saved import report, save


@pytest.fixture(scope="session")
def chromium():
    with browser() as opened:
        yield opened


@pytest.fixture
def show(chromium):
    def opened(profile, *options, width=1200):
        report(save(profile) if isinstance(profile, dict) else profile, "-o", "page.html", *options)
        chromium.resize(width, 800)
        chromium.open("page.html")
        return chromium
    yield opened
    assert chromium.complaints() == []


def regions(page):
    return page.each("td.name")


def column(page, name):
    position = page.each("#table-section th").index(name) + 1
    return page.each(f"#table-section td:nth-child({position})")


def click_row(page, label):
    cell = page.each("td.name", "e")[regions(page).index(label)]
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", cell)
    cell.click()


def search(page, text):
    page.one("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, text)
    return page.one("#matched").text


def zoomed(page):
    return page.one(".frame:not(.above)").get_attribute("aria-label")


# The graph as it is drawn: the figure that pointing at a frame gives, by the frame's path.
DRAWN = """() => {
    const figures = {}, seen = [];
    for (const frame of document.querySelectorAll(".frame")) {
        const {left, right, top} = frame.getBoundingClientRect(), middle = (left + right) / 2;
        const above = seen.find(e => Math.abs(top - e.top - 20) < 1 && e.left <= middle
                                     && middle <= e.right);
        const path = (above ? `${above.path};` : "") + frame.ariaLabel;
        seen.push({left, right, top, path});
        frame.dispatchEvent(new MouseEvent("mouseover", {bubbles: true}));
        figures[path] = document.getElementById("pointed").textContent.split(" (")[0];
    }
    return figures;
}"""


def drawn(page):
    return page.execute_script(f"return ({DRAWN})()")


def graphs_of_rows(page, count=50):
    """Clicks the first rows, and gives each one's labels and graph."""
    return page.execute_script(f"""
        return [...document.querySelectorAll("#rows tr")].slice(0, {count}).map((_, i) => {{
            const line = document.querySelectorAll("#rows tr")[i];
            const labels = [...line.querySelectorAll(".name")].map(e => e.textContent).join(", ");
            line.click();
            return [labels, ({DRAWN})()];
        }})""")
