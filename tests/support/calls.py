"""Comparing a report's per-call figures with the samples that a fixture printed."""
from collections import Counter, defaultdict

from support.build import BUILD, fixture
from support.profiling import ledgers

PERCENTILES = (0, 25, 50, 75, 90, 99, 100)
# Every way to leave a function, in tests/fixtures/regions.c.
FUNCTIONS = ("spread large recurse does_nothing only_frees jumps_to_malloc jumps_to_helper "
             "jumped_to jumps_to_region jumps_by_pointer switches long_jumps catches "
             "switches_stacks never_returns never_called").split()
THROWING = ["shop::parse", "shop::descend", "shop::handle"]


def marked_fixture(source, *flags, **options):
    return fixture(source, f"-I{BUILD / 'include'}", "-DMARKED", *flags, **options)


def region_options(functions):
    return [word for function in functions for word in ("--region", function)]


def calls_of(profile, name):
    found = [calls for calls in profile["calls"]
             if name == (calls["region"] if calls["marked"] else calls["region"].split(":", 1)[1])]
    assert len(found) == 1, (name, [calls["region"] for calls in profile["calls"]])
    return found[0]


def values_of(calls, counter):
    return [value for value, count in calls["histograms"][counter] for _ in range(count)]


def nearest_rank(values, percent):
    return sorted(values)[max(-(-len(values) * percent // 100), 1) - 1]


def is_close(value, truth):
    return value == truth if abs(truth) <= 1000 else abs(value - truth) <= abs(truth) / 100


def assert_distribution(calls, counter, truth):
    context = (calls["region"], counter)
    values = values_of(calls, counter)
    assert calls["samples"] == len(values) == len(truth), (*context, calls)
    assert all(map(is_close, values, sorted(truth))), (
        *context, Counter(values) - Counter(truth), Counter(truth) - Counter(values))
    for percent in PERCENTILES:
        assert is_close(calls[counter][f"p{percent}"], nearest_rank(truth, percent)), context


def assert_samples(profile, output):
    """Returns the names of the regions that it checked."""
    truth = defaultdict(lambda: defaultdict(list))
    for sample in ledgers(output):
        region = sample.pop("region")
        for counter, value in sample.items():
            truth[region][counter].append(value)
    assert truth, output
    for region, counters in truth.items():
        for counter, values in counters.items():
            assert_distribution(calls_of(profile, region), counter, values)
    return set(truth)


def gaps(profile):
    """(left open, ended without a begin) of each region that has any."""
    return {calls["region"]: (calls["left_open"], calls["unmatched_ends"])
            for calls in profile["calls"] if calls["left_open"] or calls["unmatched_ends"]}


def check_every_ending(profile, output):
    assert assert_samples(profile, output) == set(FUNCTIONS) - {"never_returns", "never_called"}
    assert gaps(profile) == {"regions:never_returns": (1, 0)}, gaps(profile)
    assert profile.warnings("regions:never_returns: 1 left open")
    assert calls_of(profile, "never_called")["samples"] == 0
    assert "allocs" not in calls_of(profile, "never_called")
