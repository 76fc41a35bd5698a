"""allocprof diff."""
import re

import pytest

from support.build import ALLOCPROF, SANITIZED, fixture
from support.processes import output_of, run
from support.profiling import ledgers, profile_command
from support.saved import FORMAT_1, estimated, made_up, save


def sized(pid, **sizes):
    return made_up({f"main;{name}": {"allocs": 1, "bytes": size} for name, size in sizes.items()},
                   pid=pid)


OLD = sized(1, grows=100, shrinks=900, goes=30, stays=5)
NEW = sized(2, grows=300, shrinks=450, comes=70, stays=5)


def diff(old, new, *arguments):
    return output_of([SANITIZED, "diff", save(old, "old.json"), save(new, "new.json"), *arguments])


def cells(table):
    return [re.split(r"  +", line.strip()) for line in table.split("\n\n")[0].splitlines()[1:]]


def test_the_largest_change_comes_first():
    assert cells(diff(OLD, NEW)) == [["-450 B", "-50.0%", "900 B", "450 B", "app:shrinks"],
                                     ["+200 B", "+200.0%", "100 B", "300 B", "app:grows"],
                                     ["+70 B", "new", "0 B", "70 B", "app:comes"],
                                     ["-30 B", "gone", "30 B", "0 B", "app:goes"]]
    assert "(3 more rows" in diff(OLD, NEW, "-n", 1)


def test_processes_are_matched_by_name():
    assert cells(diff(OLD, NEW, "--by", "process")) == [
        ["-210 B", "-20.3%", "1.0 KiB", "825 B", "app"]]


def test_folded_stacks_have_two_weights():
    assert diff(OLD, NEW, "-f", "folded").splitlines() == [
        "app;main;comes 0 70", "app;main;goes 30 0", "app;main;grows 100 300",
        "app;main;shrinks 900 450", "app;main;stays 5 5"]


def test_two_real_runs():
    runs = [profile_command([fixture("many.c"), 2, each]) for each in (10, 25)]
    old, new = (ledgers(output)[0]["leaf"]["allocs"] for _, output in runs)
    assert cells(diff(runs[0][0], runs[1][0], "-m", "allocs")) == [
        [f"+{new - old}", "+150.0%", str(old), str(new), "many:leaf"]]


def test_a_profile_does_not_differ_from_itself():
    assert output_of([ALLOCPROF, "diff", FORMAT_1, FORMAT_1]).startswith("No row differs in bytes")


def test_an_estimate_on_one_side_is_marked():
    table = diff(OLD, estimated(NEW, "bursts"))
    assert cells(table)[0][:4] == ["~-450 B", "-50.0%", "900 B", "~450 B"]
    assert "New: Every figure is estimated from bursts" in table
    assert "app;[estimated];main;stays 5 5" in diff(OLD, estimated(NEW, "bursts"), "-f", "folded")


@pytest.mark.parametrize("arguments, cause", [
    ("-f csv", "table, json or folded"), ("-m live", "live was not measured in old.json"),
    ("--limit a:allocs:p50=1", "check one profile with report"), ("third.json", "two saved")])
def test_what_cannot_be_compared(arguments, cause):
    result = run([ALLOCPROF, "diff", save(OLD, "old.json"), FORMAT_1, *arguments.split()])
    assert result.returncode == 2 and cause in result.stderr
