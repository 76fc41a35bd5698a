"""How often the live bytes of `--sample 512K --inject` are inside their 95% interval."""
import json
import statistics

from bench.figures import show
from support.build import fixture_on
from support.injecting import arrow_strings, sample
from support.processes import output_of
from support.profiling import ledgers, profile_attached
from support.pythons import SCRIPTS, STEADY, profile_script, python

RUNS, MOST_MISSES = 20, 3
OPTIONS = ("--sample", "512K", "--inject")


def native(allocator):
    """The truth is the program's ledger."""
    program, _ = fixture_on(allocator, "patterns.c", "-lm")
    for _ in range(RUNS):
        profile, output = profile_attached([program, "leak", 4], *OPTIONS)
        yield profile, ledgers(output)[0]["total"]["live_bytes"]


def arrow():
    """The truth is Arrow's own counter. The frames' Python objects add under 1% to it."""
    for _ in range(RUNS):
        profile, output = sample("injected", arrow_strings(200), mean="512K", env=STEADY)
        yield profile, ledgers(output)[0]["live_bytes"]


def short_phases():
    """The truth is tracemalloc's, from a run of its own."""
    traced = output_of([python("3.13"), "-X", "tracemalloc", SCRIPTS / "short_phases.py"],
                       env=STEADY)
    for _ in range(RUNS):
        profile, _ = profile_script(python("3.13"), "short_phases.py", options=OPTIONS)
        yield profile, json.loads(traced.splitlines()[1])["live_bytes"]


def judge(name, runs):
    misses, ratios, widths = 0, [], []
    for profile, truth in runs:
        low, high = profile["quality"].get("intervals", {}).get("live_bytes", (0, 0))
        misses += not low <= truth <= high
        ratios.append(profile["totals"]["live_bytes"] / truth)
        widths.append(100 * (high - low) / truth)
    show(f"{name}: intervals that miss or lack, of {RUNS}", misses, "", at_most=MOST_MISSES)
    show(f"{name}: estimate over truth, mean", statistics.fmean(ratios), "x")
    show(f"{name}: width of the interval, median", statistics.median(widths), "%")


def run():
    judge("C", native("glibc"))
    judge("jemalloc linked in", native("jemalloc-static"))
    judge("pandas with Arrow", arrow())
    judge("Python, short phases", short_phases())
