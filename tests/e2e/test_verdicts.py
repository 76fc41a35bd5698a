"""The verdicts of `allocprof why`, on saved profiles whose sizes are written here."""
import json
import re

import pytest

from support.build import REPOSITORY, SANITIZED
from support.processes import output_of, run
from support.saved import outputs, report, save
from support.surveys import MIB, surveyed

STEADY = [10, 20, 30, 40, 50, 60, 70]


def answer(rows, **survey):
    path = save(surveyed(rows, **survey))
    return json.loads(output_of([SANITIZED, "report", path, "-f", "json"]))


def verdicts(rows, **survey):
    return [(each["kind"], each["holder"]) for each in answer(rows, **survey)["verdicts"]]


def level(size):
    return [size] * len(STEADY)


@pytest.mark.parametrize("sizes, kind, doubt", [
    pytest.param(STEADY, "growing", None, id="steady"),
    pytest.param([50, 50.1, 50.2, 50.3, 50.4, 50.5, 50.6], "growing", None, id="slow"),
    pytest.param([10, 22, 29, 43, 48, 61, 70], "growing", None, id="noisy"),
    pytest.param([10, 10, 30, 30, 50, 50, 70], "growing", None, id="steps"),
    pytest.param([10, 30, 30, 50, 50, 70, 70], "growing", None, id="between-steps"),
    pytest.param([10, 20, 30, 1, 50, 60, 70], "growing", None, id="misnamed-once"),
    pytest.param(level(70), "large", None, id="full-cache"),
    pytest.param([70, 60, 50, 40, 30, 25, 20], "large", None, id="shrinking"),
    pytest.param([10, 40, 70, 70, 70, 70, 70], "large", "stood still", id="warm-up"),
    pytest.param([10, 22, 34, 46, 58, 70, 70], "large", "stood still", id="late-warm-up"),
    pytest.param([10, 32, 47, 57, 63, 67, 70], "large", "more slowly", id="filling-cache"),
    pytest.param([10, 50, 20, 60, 30, 45, 70], "large", "fell in between", id="saw-tooth"),
    pytest.param([10, 10, 10, 10, 10, 10, 70], "large", "enough looks", id="one-jump"),
    pytest.param([10, 70], "large", "enough looks", id="two-looks")])
def test_only_growth_through_the_whole_watch_is_growing(sizes, kind, doubt):
    found = answer({"app:cache": sizes})
    assert [each["kind"] for each in found["verdicts"]] == [kind]
    warnings = found["quality"]["warnings"]
    assert len(warnings) == bool(doubt)
    assert all(doubt in warning and "-d 5m" in warning for warning in warnings)


def test_the_most_important_comes_first():
    assert verdicts({"app:table": level(300), "app:cache": STEADY, "[unreachable]": level(49),
                     "app:log": [1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6], "[files]": level(40),
                     "[malloc headers]": [size / 4 for size in STEADY]}) == [
        ("growing", "app:cache"), ("leaked", "[unreachable]"), ("large", "app:table")]
    assert verdicts({"[free in malloc]": level(700),
                     "app:log": [size / 256 for size in STEADY]}) == [
        ("free", "[free in malloc]"), ("growing", "app:log")]


def test_a_small_process_has_no_verdict():
    rows = {"[files]": level(30), "app:table": level(3), "[free in malloc]": level(9)}
    assert verdicts(rows) == []
    assert "Nothing stands out" in report("saved.json")


def test_growth_in_the_workers_that_stayed_counts():
    profile = surveyed({"app:cache": [40, 60, 80, 50, 60, 70, 80]})
    assert json.loads(report(save(profile), "-f", "json"))["verdicts"][0]["kind"] == "large"
    profile["survey_rows"][0]["lasting_sizes"] = [size * MIB for size in range(20, 90, 10)]
    verdict, = json.loads(report(save(profile), "-f", "json"))["verdicts"]
    assert (verdict["kind"], verdict["bytes"]) == ("growing", 60 * MIB)


def test_thin_evidence_says_how_long_to_watch():
    def message(rows, **survey):
        return answer(rows, **survey)["verdicts"][0]["message"]

    made = [*STEADY, {"main;fill": 9, "main;other": 1}]
    assert message({"app:cache": made}) == (
        "app:cache is growing: 100% of the growth, filled by app:fill.")
    assert message({"app:cache": STEADY}).endswith(
        "No maker was seen; watch for longer, with -d 5m.")
    assert "empty 35 s ago" in message({"app:cache": made}, age_ns=86400 * 10**9)
    assert "only 3 looks" in message({"app:cache": [10, 40, 70, made[-1]]})


def test_an_address_for_a_name_comes_with_the_way_to_a_name():
    verdict, = answer({"app:0x4010": level(70)})["verdicts"]
    assert verdict["message"].endswith("install the debug symbols of app, or add --debug-dir.")


def test_the_table_adds_up_and_keeps_a_small_row_that_has_a_verdict():
    rows = {f"app:table_{n}": level(20 - n) for n in range(12)}
    table = report(save(surveyed({**rows, "app:log": [size / 10 for size in STEADY]})), "-n", 3)
    assert table.startswith("app (1) uses 181.0 MiB, and grew by 6.0 MiB in 30 s.")
    assert re.findall(r"^ *([\d.]+) MiB +\S+(?: MiB)?  (.+)$", table, re.M) == [
        ("20.0", "app:table_0"), ("19.0", "app:table_1"), ("18.0", "app:table_2"),
        ("7.0", "app:log"), ("117.0", "(9 smaller rows)")]


def test_another_grouping_loses_nothing():
    whole = answer({"app:cache": [*STEADY, {"main;fill": 9}]})
    report("saved.json", "--by", "type", *outputs("typed"))
    assert "TYPE" in report("typed.json")
    typed = json.loads(report("typed.json", "-f", "json"))
    assert typed["verdicts"] == whole["verdicts"] and typed["survey_rows"] == whole["survey_rows"]


def test_diff_covers_memory_outside_the_heaps():
    old = save(surveyed({"app:cache": level(10), "[anonymous]": level(10)}), "old.json")
    new = save(surveyed({"app:cache": level(12), "[anonymous]": level(50)}), "new.json")
    rows = json.loads(output_of([SANITIZED, "diff", old, new, "-f", "json"]))["rows"]
    assert [(row["holder"], row["change"]["resident_bytes"]) for row in rows] == [
        ("[anonymous]", 40 * MIB), ("app:cache", 2 * MIB)]


@pytest.mark.parametrize("damage", [
    lambda profile: profile["survey"].update(times_ns=[]),
    lambda profile: profile["survey"]["times_ns"].reverse(),
    lambda profile: profile["survey_rows"][0]["sizes"].pop(),
    lambda profile: profile["survey_rows"][0]["makings"][0].update(stack=99),
    lambda profile: profile["run"].pop("snapshot"),
    lambda profile: profile.pop("survey")])
def test_a_damaged_survey_is_refused(damage):
    profile = surveyed({"app:cache": [*STEADY, {"main;fill": 9}]})
    damage(profile)
    result = run([SANITIZED, "report", save(profile)])
    assert result.returncode == 1 and "damaged" in result.stderr


def test_a_survey_of_an_earlier_release_opens():
    table = report(REPOSITORY / "tests/profiles/survey.json")
    assert re.search(r"reused_addresses:kept is growing.* reused_addresses:keep ", table)
