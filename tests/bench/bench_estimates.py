"""--max-overhead 5 beside an exact run of the same work: twenty runs of 30 s each."""
import statistics
import time

from bench.figures import show
from bench.workloads import WORKLOADS, Django, Redis, Waking
from support.profiling import Profiler

RUNS, SECONDS = 20, 30
WITH_GOALS = [Waking, Django, Redis]


def profile_of(target, units, *arguments):
    profiler = Profiler("-p", target.pid, *arguments)
    target.work(units)
    return profiler.stop()


def shares(profile, counter):
    return {(row["region"], row.get("line")): 100 * row[counter] / profile["totals"][counter]
            for row in profile["rows"]}


def share_error(estimate, exact, counter):
    truth, found = shares(exact, counter), shares(estimate, counter)
    top = sorted(truth, key=truth.get, reverse=True)[:10]
    return max(abs(found.get(region, 0) - truth[region]) for region in top)


def measure(target):
    def goal(bound):
        return bound if type(target) in WITH_GOALS else None

    began, units = time.monotonic(), 20
    target.work(units)
    units_a_second = units / (time.monotonic() - began)
    few, many = round(units_a_second / 2), round(units_a_second * SECONDS)
    exact = profile_of(target, few, "--no-frees")
    estimates = [profile_of(target, many, "--max-overhead", 5) for _ in range(goal(RUNS) or 3)]
    show(f"{target.name}: our own share of a core, median", statistics.median(
        100 * each["run"]["own_cpu_ns"] / each["run"]["duration_ns"] for each in estimates), "%", 5)
    show(f"{target.name}: runs with a warning that they are rough, of {len(estimates)}",
         sum(bool(each.warnings("rough")) for each in estimates), "")
    for counter in ("allocs", "bytes"):
        label, truth = f"{target.name}, {counter}", exact["totals"][counter] * many / few
        errors = [share_error(estimate, exact, counter) for estimate in estimates]
        misses = [abs(100 * estimate["totals"][counter] / truth - 100) for estimate in estimates]
        intervals = [estimate["quality"]["intervals"][counter] for estimate in estimates
                     if "intervals" in estimate["quality"]]
        spans = [high / low for low, high in intervals]
        for name, values, unit, bound in (("top ten's share error", errors, "points", 5),
                                          ("error of the total", misses, "%", 20),
                                          ("span of the interval", spans, "x", 2)):
            show(f"{label}: {name}, median", statistics.median(values), unit, goal(bound))
            show(f"{label}: the same, worst", max(values), unit)
            show(f"{label}: runs over {bound}", sum(value > bound for value in values), "")
        show(f"{label}: intervals that miss or lack, of {len(estimates)}",
             len(estimates) - sum(low <= truth <= high for low, high in intervals), "", goal(3))
    target.stop()


def run():
    for kind in [Waking, *WORKLOADS]:
        measure(kind())
