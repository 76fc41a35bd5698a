"""--limit. In the fixture's scene, "spread" makes each of 0 to 199 allocations once."""
import pytest

from support.build import ALLOCPROF, fixture
from support.calls import marked_fixture
from support.processes import run


def check(*limits, options=(), command=None, exit_with=0):
    """Returns the status and the lines about limits."""
    command = command or [marked_fixture("markers.c"), "distribution", exit_with]
    result = run([ALLOCPROF, *options, *(f"--limit={limit}" for limit in limits), "--", *command])
    assert "Total in" in result.stdout, result.stderr
    return result.returncode, [line.removeprefix("allocprof: ")
                               for line in result.stderr.splitlines() if " limit " in line]


RANKS = {"p0": 0, "p50": 99, "p50.001": 100, "p99": 197, "p99.5": 198, "p99.9": 199, "p100": 199}


def test_limits_that_are_just_met():
    limits = [f"spread:allocs:{percentile}={value}" for percentile, value in RANKS.items()]
    assert check(*limits, "spread:live-bytes:p100=0", "spread:live_bytes:p100=0") == (0, [])


def test_each_exceeded_limit_gets_a_line():
    limits = [f"spread:allocs:{percentile}={value - 1}" for percentile, value in RANKS.items()]
    assert check(*limits, "outer:live:p100=0") == (3, [
        f"limit exceeded: spread has allocs {percentile} = {value}, over {value - 1}"
        for percentile, value in RANKS.items()])


def test_a_function_goes_by_the_names_that_region_takes():
    names = ["shop::parse", "regions_throw:shop::parse"]
    status, lines = check(*(f"{name}:frees:p100=97" for name in names),
                          options=["--region", "shop::parse"],
                          command=[fixture("regions_throw.cc")])
    assert (status, lines) == (
        3, ["limit exceeded: regions_throw:shop::parse has frees p100 = 99, over 97"] * 2)


@pytest.mark.parametrize("name", ["never_called", "never_returns", "nonesuch"])
def test_a_region_without_a_sample_is_an_error(name):
    status, (line,) = check(f"{name}:allocs:p50=1000", options=["--region", name],
                            command=[fixture("regions.c")])
    assert status == 1 and f"limit on {name}: that region was never entered" in line


@pytest.mark.parametrize("counter, options", [("retains", []), ("at-peak-bytes", []),
                                              ("live", ["--no-frees"])])
def test_a_counter_that_was_not_measured_is_an_error(counter, options):
    status, (line,) = check(f"spread:{counter}:p50=1000", options=options)
    assert status == 1 and f"{counter.replace('-', '_')} was not measured" in line


def test_an_error_outranks_an_exceeded_limit_and_a_failed_command_both():
    limits = ["spread:allocs:p50=0", "typo:allocs:p50=0"]
    status, lines = check(*limits)
    assert status == 1 and len(lines) == 2
    assert check(*limits, exit_with=42) == (42, lines)


@pytest.mark.parametrize("limit", [
    "", "parse", "parse:allocs", ":allocs:p50=3", "parse:allocs:p101=3", "parse:allocs:50=3",
    "parse:allocs:p50=", "parse:allocs:p50=3x", "parse:allocs:p50=1.5", "parse:allocs:p-1=3",
    "parse:allocs:p50=99999999999999999999", "parse:mallocs:p50=3"])
def test_a_malformed_limit_is_refused_before_anything_runs(limit):
    result = run([ALLOCPROF, "--limit", limit, "--", "echo", "ran"])
    assert (result.returncode, result.stdout) == (2, "")
    assert f"--limit '{limit}'" in result.stderr
