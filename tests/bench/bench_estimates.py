"""--max-overhead 5 beside an exact run of the same work: twenty runs of ten seconds each."""
import statistics

from bench.figures import show
from bench.workloads import WORKLOADS
from support.profiling import Profiler

RUNS, SECONDS = 20, 10


def profile_of(target, units, *arguments):
    profiler = Profiler("-p", target.pid, *arguments)
    target.work(units)
    return profiler.stop()


def shares(profile, counter):
    return {(row["region"], row.get("line")): 100 * row[counter] / profile["totals"][counter]
            for row in profile["rows"]}


def share_error(estimates, exact, counter):
    """Of the estimates' mean, so with many of them it is the part that chance does not explain."""
    truth, found = shares(exact, counter), [shares(estimate, counter) for estimate in estimates]
    top = sorted(truth, key=truth.get, reverse=True)[:10]
    return max(abs(statistics.mean(run.get(region, 0) for run in found) - truth[region])
               for region in top)


def measure(target):
    few, many = target.units_in(0.5), target.units_in(SECONDS)
    exact = profile_of(target, few, "--no-frees")
    estimates = [profile_of(target, many, "--max-overhead", 5) for _ in range(RUNS)]
    for counter in ("allocs", "bytes"):
        label, truth = f"{target.name}, {counter}", exact["totals"][counter] * many / few
        errors = [share_error([estimate], exact, counter) for estimate in estimates]
        intervals = [estimate["quality"]["intervals"][counter] for estimate in estimates]
        show(f"{label}: top ten's worst share error, median", statistics.median(errors), "points",
             at_most=3)
        show(f"{label}: the same, in the worst run", max(errors), "points")
        show(f"{label}: the same, of the runs' mean", share_error(estimates, exact, counter),
             "points")
        show(f"{label}: intervals that miss, of {RUNS}",
             sum(not low <= truth <= high for low, high in intervals), "", at_most=3)
        for name, values in (("low", [low for low, _ in intervals]),
                             ("estimate", [estimate["totals"][counter] for estimate in estimates]),
                             ("high", [high for _, high in intervals])):
            show(f"{label}: {name} / truth, median", statistics.median(values) / truth, "x")
    target.stop()


def run():
    for kind in WORKLOADS:
        measure(kind())
