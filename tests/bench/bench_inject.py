"""Injections into busy targets, with allocprof killed in a third of them; and the stall."""
import os
import statistics
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.figures import show
from support import processes
from support.injecting import INJECT, LIBCS, fragile, has_sampler
from support.profiling import Profiler, finish, start_gated
from support.trials import Death, trial

TRIALS = 2000
STALLS = 30


def outcome(seed):
    folder = Path(str(seed)).resolve()
    folder.mkdir()
    os.chdir(folder)
    try:
        return trial(seed)
    except Exception:
        print(f"seed {seed}: {traceback.format_exc()}", flush=True)
        return "failed"
    finally:
        processes.end_all()
        os.chdir(folder.parent)


def stall(libc):
    """The longest call of an allocator, from before the entry until after the leaving."""
    target = start_gated(fragile("stall", libc))
    profiler = Profiler(*INJECT, "-p", target.pid)
    processes.wait_until(lambda: has_sampler(target.pid) and profiler.so_far()["totals"]["allocs"])
    profiler.stop()
    return float(finish(target).split()[0])


def run(trials=TRIALS):
    stalls = [stall(LIBCS[run % len(LIBCS)]) for run in range(STALLS)]
    show("stall of a thread beside a busy loader, median", statistics.median(stalls), "ms")
    show(f"the longest of {STALLS}", max(stalls), "ms", at_most=100)
    # A trial often waits, so there are more of them than cores.
    with ProcessPoolExecutor(os.cpu_count() + 1) as workers:
        outcomes = Counter(workers.map(outcome, range(trials)))
    show(f"injections that failed, hung or did harm, of {trials}", outcomes["failed"], "",
         at_most=0)
    show("runs in which we were killed",
         sum(count for each, count in outcomes.items() if isinstance(each, Death)), "")
    show("of those, with a thread in our hands", outcomes[Death("entry", True)], "")
    show("of those, while leaving", outcomes[Death("leaving", True)], "")
