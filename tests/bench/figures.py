"""Printing measurements, and timing a target under several profilers in turn."""
from support.build import SWITCHABLE
from support.processes import read_line
from support.profiling import Profiler, open_gate

missed = []


def verdict(label, value, at_most):
    if at_most is None:
        return ""
    if value > at_most:
        missed.append(label)
    return f"{'ok' if value <= at_most else 'MISSED'}: at most {at_most:g}"


def show(label, value, unit, at_most=None):
    line = f"{label:<56}{value:>12,.2f} {unit:<8}{verdict(label, value, at_most)}"
    print(line.rstrip(), flush=True)


def best_round(target, rounds=7):
    """The target times one round for each line that it reads, and prints the number."""
    def one():
        open_gate(target)
        return float(read_line(target.stdout))
    return min(one() for _ in range(rounds))


def best_round_profiled(target, *arguments, **options):
    """Returns the time and the profile."""
    profiler = Profiler("-p", target.pid, *arguments, **options)
    time = best_round(target)
    return time, profiler.stop()


def best_round_switched(target, *arguments, **switches):
    """Returns the time under the benchmarks' own build, with these variables set."""
    return best_round_profiled(target, *arguments, program=SWITCHABLE, env=switches)[0]


def floor_of(target, *arguments, **switches):
    """The time of a round under probes that do nothing."""
    return best_round_switched(target, *arguments, ALLOCPROF_EMPTY_PROBES="1", **switches)
