"""The CPU time that real programs take under each mode and each peer, over what they take alone."""
import statistics
from contextlib import contextmanager, nullcontext

from bench import figures, peers
from bench.workloads import WORKLOADS, Django, Python
from support.build import SAMPLER
from support.profiling import Profiler

GOALS = {"--max-overhead 5": 1.07, "--sample 512K": 1.05}


@contextmanager
def allocprof(target, *arguments):
    profiler = Profiler("-p", target.pid, *arguments)
    yield
    assert profiler.stop()["totals"]["allocs"] > 0


def ratio(alone, target, attached=nullcontext, seconds=0.3, turns=3):
    """The two take turns, as this machine's own speed may drift by more than a cheap mode costs."""
    units = alone.units_in(seconds)
    ratios, before = [], alone.cost(units)
    for _ in range(turns):
        with attached():
            cost = target.cost(units)
        after = alone.cost(units)
        ratios.append(2 * cost / (before + after))
        before = after
    if target is not alone:
        target.stop()
    return statistics.median(ratios)


def measure(kind):
    alone = kind()
    row = {
        "unprofiled": ratio(alone, alone, seconds=1, turns=5),
        "exact": ratio(alone, alone, lambda: allocprof(alone), seconds=0.1),
        "--no-frees": ratio(alone, alone, lambda: allocprof(alone, "--no-frees"), seconds=0.1),
        "--max-overhead 5": ratio(alone, alone, lambda: allocprof(alone, "--max-overhead", 5),
                                  seconds=2.5, turns=11),
    }
    if kind in (Python, Django):
        memray = ["-m", "memray", "run", "-q", "-f", "-o", "memray.bin",
                  "--follow-fork",
                  "--trace-python-allocators"]
        row["memray"] = ratio(alone, kind(memray))
    else:
        preloaded = {"LD_PRELOAD": str(SAMPLER)}
        row["sampler, detached"] = ratio(alone, kind(env=preloaded), turns=15)
        target = kind(env=preloaded)
        with allocprof(target, "--sample", "512K"):
            row["--sample 512K"] = ratio(alone, target, turns=31)
        row["heaptrack"] = ratio(alone, kind(["heaptrack", "-o", "heaptrack"]))
        library, env = peers.private_copy(kind.allocator)
        target = kind(env=env)
        row["bpftrace"] = ratio(alone, target, lambda: peers.bpftrace(library, target.pid), 0.1)
    alone.stop()
    return row


def run():
    columns = {kind.name: measure(kind) for kind in WORKLOADS}
    print(f"{'CPU time / unprofiled':<24}" + "".join(f"{name:>10}" for name in columns))
    for mode in dict.fromkeys(mode for column in columns.values() for mode in column):
        cells = "".join(f"{column[mode]:>10.2f}" if mode in column else f"{'-':>10}"
                        for column in columns.values())
        worst = max(column.get(mode, 0) for column in columns.values())
        print(f"{mode:<24}{cells}  {figures.verdict(mode, worst, GOALS.get(mode))}".rstrip())
    figures.show("sqlite3, exact", columns["sqlite3"]["exact"], "x", at_most=7.5)
