"""Printing measurements, and timing a target under several profilers in turn."""
from support.processes import read_line
from support.profiling import Profiler, open_gate

EMPTY_PROBES = {"ALLOCPROF_EMPTY_PROBES": "1"}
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


def best_round_profiled(target, *arguments, env=None):
    """Returns the time and the profile. With env=EMPTY_PROBES, the time is the floor."""
    profiler = Profiler("-p", target.pid, *arguments, env=env)
    time = best_round(target)
    return time, profiler.stop()
