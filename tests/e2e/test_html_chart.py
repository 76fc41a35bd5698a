"""The HTML report's chart: which moment it reads, and when it doubts its own lines."""
import pytest
from selenium.webdriver import Keys

from support.saved import made_up

pytest_plugins = ["support.html_page"]
pytestmark = pytest.mark.xdist_group("browser")

MS = 10**6


def run_of(timeline, readings, ended=False):
    """Times are in milliseconds. A reading is a time, the growth, and the one region's bytes."""
    peak = max(level for _, level in timeline)
    profile = made_up({"main;work": {"bytes": peak, "live_bytes": 300, "at_peak_bytes": peak}})
    profile["run"].update(duration_ns=timeline[-1][0] * MS, peak_bytes=peak)
    profile["processes"][0]["ended"] = ended
    profile["memory"] = [{"pid": 1, "process": 0, "anon_start": 0, "anon_end": 700}]
    profile["timeline"] = [[time * MS, level] for time, level in timeline]
    profile["history"] = [{"time_ns": time * MS, "anon_growth": growth, "live_bytes": [[0, level]]}
                          for time, growth, level in readings]
    return profile


# The two spikes, at 300 and 900 ms, are between readings.
SPIKES = run_of([(250, 100), (300, 600), (500, 200), (900, 1000), (1000, 0)],
                [(250, 400, 100), (500, 700, 200), (1000, 50, 0)])
AT_THE_PEAK = ["at 900 ms, the peak, when only the total was read", "-", "1000 B", "-"]


def legend(page):
    return page.each("#moment, #legend .figure")


def point_at(page, position, down=0):
    """At a corner of the total's line, counted from its start at zero."""
    chart = page.one("#timeline")
    corner = page.one("polyline.total").get_attribute("points").split()[position]
    x, y = map(float, corner.split(","))
    page.hover(chart, round(x - chart.rect["width"] / 2),
               round(y - chart.rect["height"] / 2) + down)
    return legend(page)


@pytest.mark.parametrize("width", [375, 1300])
def test_pointing_at_a_peak_reads_that_peak(show, width):
    page = show(SPIKES, width=width)
    assert legend(page) == AT_THE_PEAK
    assert point_at(page, 3) == ["at 500 ms", "700 B", "200 B", "200 B"]
    assert point_at(page, 4) == AT_THE_PEAK
    assert point_at(page, 2) == ["at 300 ms, when only the total was read", "-", "600 B", "-"]
    assert point_at(page, 4, down=80) == AT_THE_PEAK


def test_the_chart_opens_at_a_reading_that_is_almost_the_peak(show):
    page = show(run_of([(900, 1000), (1000, 990)], [(1000, 700, 990)]))
    assert legend(page) == ["at 1 s", "700 B", "990 B", "990 B"]
    assert point_at(page, 1) == AT_THE_PEAK


def test_a_run_that_ended_before_its_first_reading_has_only_the_total(show):
    profile = run_of([(20, 1000), (70, 0)], [(70, 700, 300)], ended=True)
    profile["history"][0].update(ended_anon_growth=700, ended_samples=1)
    assert legend(show(profile)) == ["at 20 ms, the peak", "1000 B"]


def test_the_keyboard_reads_the_chart(show):
    page = show(SPIKES)
    page.one("#peak").send_keys(Keys.TAB)
    assert page.focused() == page.one("#timeline")
    totals = []
    for key in Keys.HOME, Keys.LEFT, Keys.RIGHT, Keys.END, Keys.LEFT, Keys.LEFT:
        page.press(key)
        totals.append(legend(page)[2])
    assert totals == ["100 B", "100 B", "600 B", "0 B", "1000 B", "200 B"]
    assert page.focused().get_attribute("aria-valuetext") == (
        "at 500 ms; 700 B growth of resident anonymous memory; 200 B live in all regions; "
        "200 B app:work")


def test_only_a_reading_that_counts_an_ended_process_gets_the_note(show):
    def has_note(timeline, readings):
        return show(run_of(timeline, readings, ended=True)).one("#timeline-note").is_displayed()

    # The process ends 50 ms after the only reading.
    assert not has_note([(250, 300), (300, 0)], [(250, 700, 300)])
    # As earlier releases saved them: the readings go on after the process has left the total.
    assert has_note([(250, 300), (500, 0), (550, 0)], [(250, 700, 300), (500, 700, 300)])
    assert has_note([(250, 300), (500, 0)], [(250, 700, 300), (500, 700, 0)])
