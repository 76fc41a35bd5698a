"""Limits on totals, on rows and on growth."""
import json

import pytest

from support.build import ALLOCPROF, fixture
from support.calls import marked_fixture
from support.processes import output_of, run
from support.saved import estimated, made_up, save


@pytest.mark.parametrize("limit, status", [
    ("live-bytes=25M", 0), ("live_bytes=24.9MiB", 3), ("allocs=83", 0), ("allocs=82", 3),
    ("peak-bytes=30mb", 0), ("peak-bytes=29M", 3), ("early:peak-bytes=0", 0),
    ("*:kept:bytes=10,485,760", 0), ("growth:*a*:allocs=73", 0), ("growth:*a*:allocs=72", 3),
    ("absent*:allocs=1K", 1), ("retains=1", 1), ("bytes=+1M", 2), ("bytes=lots", 2)])
def test_totals_and_rows(limit, status):
    result = run([ALLOCPROF, "--limit", limit, "--", fixture("growth.c"), "phases"])
    assert result.returncode == status, result.stderr
    assert ("limit exceeded" in result.stderr) == (status == 3)


def test_a_percentile_takes_a_glob_and_a_size():
    command = ["--region", "outer", "--region", "inner", "--", marked_fixture("region_peaks.c")]
    assert [run([ALLOCPROF, "--limit", f"*er:peak-bytes:p100={most}", *command]).returncode
            for most in ("0.5K", "500")] == [0, 3]


@pytest.mark.parametrize("region, warns", [("delegates", True), ("outer", False)])
def test_a_limit_on_one_thread_warns_of_the_others(region, warns):
    result = run([ALLOCPROF, "--region", region, "--limit", f"{region}:live:p100=5", "--",
                  marked_fixture("region_peaks.c")])
    assert result.returncode == 0 and ("other threads made" in result.stderr) == warns


def release(name, parse_bytes):
    return made_up({"main;parse": {"allocs": 1, "bytes": parse_bytes},
                    "main;render": {"allocs": 1, "bytes": 9000}}, comm=name, module=name)


@pytest.mark.parametrize("limit, status", [
    ("bytes=+5%", 0), ("bytes=+4.9%", 3), ("bytes=+500", 0), ("bytes=+499", 3),
    ("parse:bytes=+49%", 3), ("render:bytes=+0", 0), ("gone:bytes=+1", 1), ("bytes=1M", 2)])
def test_growth(limit, status):
    files = save(release("app", 1000), "old.json"), save(release("app", 1500), "new.json")
    assert run([ALLOCPROF, "diff", *files, "--limit", limit]).returncode == status


def test_estimates_pass_no_limit():
    result = run([ALLOCPROF, "report", save(estimated(release("app", 1), "bursts")), "--limit",
                  "bytes=1G"])
    assert result.returncode == 1 and "estimates" in result.stderr


@pytest.mark.parametrize("old, new", [("app-1.2", "app-1.3"), ("before", "after")])
def test_a_diff_in_json_matches_a_renamed_binary(old, new):
    files = save(release(old, 1000), "old.json"), save(release(new, 1500), "new.json")
    diff = json.loads(output_of([ALLOCPROF, "diff", *files, "-f", "json", "--by",
                                 "process,region"]))
    assert diff["totals"]["change"] == {"allocs": 0, "bytes": 500}
    assert [(row["process"], row["region"], row["old"]["bytes"], row["change"]["bytes"])
            for row in diff["rows"]] == [(new, f"{new}:parse", 1000, 500),
                                         (new, f"{new}:render", 9000, 0)]
