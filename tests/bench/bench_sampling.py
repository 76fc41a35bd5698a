"""
What `--sample 512K --inject` costs a process, while it runs and after it has left, over what the
same process took before it was ever entered.

A machine's speed drifts by more than that. So the process takes turns of a few milliseconds with a
twin, on one core, and the twin's CPU time for the same work is the clock.
"""
import math
import os
import statistics
import time

from bench import figures
from bench.workloads import Django, Python, SmallRedis, Sqlite
from support.injecting import has_sampler
from support.profiling import Profiler

SECONDS = 150  # at most, for each workload
MIN_PROCESSES = 8
ENOUGH_PROCESSES, ENOUGH_PERCENT = 16, 0.6
STAGE_SECONDS = 0.25
CORES = os.sched_getaffinity(0)


def stage(target, twin, turns):
    """The logarithm of the target's CPU time over the twin's."""
    # Unmeasured: the first work after a change enters the process, or refills the caches.
    target.work(1), twin.work(1)
    before = target.cpu_seconds(), twin.cpu_seconds()
    for turn in range(turns):
        for each in (twin, target) if turn % 2 else (target, twin):
            each.work(1)
    return math.log((target.cpu_seconds() - before[0]) / (twin.cpu_seconds() - before[1]))


def one_life(target, twin, turns):
    first, second = stage(target, twin, turns), stage(target, twin, turns)
    profiler = Profiler("--sample", "512K", "--inject", "-p", target.pid,
                        preexec_fn=lambda: os.sched_setaffinity(0, CORES))
    if not target.allocator:  # Python has windows only after its first 256 MiB
        stage(target, twin, 6 * turns)
    sampled = stage(target, twin, turns)
    profiler.stop()
    assert has_sampler(target.pid)
    never = (first + second) / 2
    return second - first, sampled - never, stage(target, twin, turns) - never


def is_enough(found):
    return len(found) >= ENOUGH_PROCESSES and resolution(found) < ENOUGH_PERCENT


def lives(kind, seconds):
    """A process is new only once, so each gives one measurement."""
    found, deadline = [], time.monotonic() + seconds
    while len(found) < MIN_PROCESSES or time.monotonic() < deadline and not is_enough(found):
        one, other = kind(), kind()
        stage(one, other, 4)
        before = one.cpu_seconds()
        stage(one, other, 3)
        turns = 2 * math.ceil(STAGE_SECONDS / ((one.cpu_seconds() - before) / 4) / 2)
        found += [one_life(one, other, turns), one_life(other, one, turns)]
        one.stop(), other.stop()
    return found


def estimate(logarithms, confidence=0.95):
    """The ratio, and the ends of Student's interval."""
    z = statistics.NormalDist().inv_cdf((1 + confidence) / 2)
    t = z + (z ** 3 + z) / (4 * (len(logarithms) - 1))
    mean = statistics.fmean(logarithms)
    margin = t * statistics.stdev(logarithms) / math.sqrt(len(logarithms))
    return math.exp(mean), math.exp(mean - margin), math.exp(mean + margin)


def resolution(found):
    """Half of the widest interval, in percent."""
    return max(50 * (high - low) for _, low, high in map(estimate, zip(*found)))


def show(label, logarithms, verdict):
    ratio, low, high = estimate(logarithms)
    print(f"{label:<40}{ratio:>7.3f}  ({low:.3f} to {high:.3f})  {verdict}", flush=True)


def not_measurable(label, logarithms):
    """At 99.9%, as a run asks this eight times."""
    _, low, high = estimate(logarithms, 0.999)
    if low <= 1 <= high:
        return "ok: not measurable"
    figures.missed.append(label)
    return "MISSED: measurable"


def measure(kind, seconds=SECONDS):
    os.sched_setaffinity(0, {max(CORES)})
    try:
        found = lives(kind, seconds)
    finally:
        os.sched_setaffinity(0, CORES)
    control, sampled, left = zip(*found)
    label = f"{kind.name}, --sample 512K --inject"
    show(label, sampled, figures.verdict(label, estimate(sampled)[0], 1.02))
    for label, values in ((f"{kind.name}, after we have left", left),
                          (f"{kind.name}, nothing (the control)", control)):
        show(label, values, not_measurable(label, values))
    figures.show(f"{kind.name}: what {len(found)} processes can tell", resolution(found), "%", 1)


def run():
    print("CPU time over never entered, with 95% intervals")
    for kind in (SmallRedis, Sqlite, Python, Django):
        measure(kind)
