"""A malloc and a free under 16 frames; then start-up, shutdown and memory on real programs."""
import signal
import statistics
import time
from pathlib import Path

from bench import peers
from bench.figures import best_round, best_round_profiled, best_round_switched, floor_of, show
from support import inspection
from support.build import fixture, fixture_on
from support.processes import read_line, start, wait_until
from support.profiling import Profiler, start_gated
from support.services import load_redis, start_redis


def against_floor(label, target, *arguments, goal=True):
    """Floor and profiler take turns, so that a noisy spell cannot fall on only one."""
    floors, costs = [], []
    for _ in range(3):
        floors.append(floor_of(target, *arguments))
        cost, profile = best_round_profiled(target, *arguments)
        assert profile["totals"]["allocs"] > 0 and not profile["quality"]["truncated_stacks"]
        costs.append(cost)
    floor, cost = min(floors), min(costs)
    show(f"{label}: empty probes (the floor)", floor, "ns")
    show(f"{label}: allocprof", cost, "ns")
    show(f"{label}: allocprof / floor", cost / floor, "x", at_most=1.8 if goal else None)
    return cost


def against_three_traps(allocator):
    """The floor has an empty probe on the entry and the return of glibc's malloc, and on free."""
    target, plain = (start_gated([fixture_on(name, "pairs.c")[0]]) for name in (allocator, "glibc"))
    floors, costs = [], []
    for _ in range(5):
        floors.append(floor_of(plain, ALLOCPROF_RETURN_PROBES="1"))
        cost, profile = best_round_profiled(target)
        costs.append(cost)
    show(f"{allocator}: traps for a malloc and a free",
         round(profile["run"]["probe_hits"] / profile["totals"]["allocs"], 2), "", at_most=2)
    show(f"{allocator}: allocprof / three empty traps", min(costs) / min(floors), "x", at_most=1.2)


def cost_of_peaks():
    """The median of many close pairs, as the difference is smaller than the machine's drift."""
    target = start_gated([fixture("pairs.c")])
    ratios = [best_round_profiled(target)[0] /
              best_round_switched(target, ALLOCPROF_ONLY_COUNTS="1") for _ in range(21)]
    show("with peaks by row and region / without", statistics.median(ratios), "x", at_most=1.05)


def with_bpftrace(program):
    libc, env = peers.private_copy("libc.so.6")
    target = start_gated([program], env=env)
    with peers.bpftrace(libc, target.pid):
        return best_round(target, rounds=3)


def with_heaptrack(program):
    target = start(["heaptrack", "-o", "heaptrack", program])
    while (line := read_line(target.stdout)) != "ready\n":
        assert line
    cost = best_round(target)
    target.communicate()
    return cost


def costs():
    program = fixture("pairs.c")
    target, bystander = start_gated([program]), start_gated([program, 1000000])
    alone = best_round(bystander)
    show("unprobed", alone, "ns")
    cost = against_floor("with frees", target, goal=False)
    for allocator in ("glibc", "jemalloc"):
        against_three_traps(allocator)
    cost_of_peaks()
    against_floor("--no-frees", target, "--no-frees")
    for name, peer in (("bpftrace", with_bpftrace), ("heaptrack", with_heaptrack)):
        peer_cost = peer(program)
        show(name, peer_cost, "ns")
        show(f"allocprof / {name}", cost / peer_cost, "x")
    profiler = Profiler("-p", target.pid)
    show("a second process on the same libc / unprobed", best_round(bystander) / alone, "x",
         at_most=1.5)
    profiler.stop()
    for allocator in ("tcmalloc", "mimalloc"):
        program, _ = fixture_on(allocator, "pairs.c")
        show(f"{allocator}: allocprof", best_round_profiled(start_gated([program]))[0], "ns")


def timed_start(label, pid, goal, env=None):
    began = time.monotonic()
    profiler = Profiler("-p", pid, env=env)
    show(f"{label}: ready", time.monotonic() - began, "s", at_most=goal)
    return profiler


def timed_stop(label, profiler, goal):
    began = time.monotonic()
    profiler.process.send_signal(signal.SIGINT)
    wait_until(profiler.path.exists)
    show(f"{label}: report after Ctrl-C", time.monotonic() - began, "s", at_most=1)
    profiler.process.wait()
    show(f"{label}: gone after Ctrl-C", time.monotonic() - began, "s", at_most=goal)


def real_programs():
    server, port = start_redis()
    profiler = timed_start("redis", server.pid, 1)
    load_redis(port, 10000)
    time.sleep(0.5)
    pid = profiler.process.pid
    show("redis: peak resident set and maps",
         (inspection.status_bytes(pid, "VmHWM") + inspection.map_bytes(pid)) / 1e6, "MB",
         at_most=100)
    timed_stop("redis", profiler, 1)
    label = "redis, perf-event links"
    timed_stop(label, timed_start(label, server.pid, None, {"ALLOCPROF_NO_MULTI_LINKS": "1"}), None)

    clang = start(["clang", "-x", "c", "-fsyntax-only", "-"])
    wait_until(lambda: "libLLVM" in Path(f"/proc/{clang.pid}/maps").read_text())
    timed_stop("clang", timed_start("clang", clang.pid, 3), 1)


def run():
    costs()
    real_programs()
