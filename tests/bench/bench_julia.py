"""One small Julia object under 16 frames, in CPU time; then start-up and memory."""
import time

from bench.figures import best_round, best_round_profiled, floor_of, show
from support import inspection
from support.julias import VERSIONS, home, start_julia
from support.profiling import Profiler, finish
from support.runtimes import has_runtime

OBJECTS = 7 * 20000  # in the rounds under one profiler


def cost_of_an_object(label, target, prefix):
    show(f"{label}: unprobed", best_round(target), "ns")
    floors, costs = [], []
    # They take turns, so that a noisy spell cannot fall on only one.
    for _ in range(3):
        floors.append(floor_of(target))
        cost, profile = best_round_profiled(target, "--by", "type")
        assert profile.row(type="Main.Point")["allocs"] == OBJECTS
        assert not profile["quality"]["truncated_stacks"]
        costs.append(cost)
    floor, cost = min(floors), min(costs)
    show(f"{label}: empty probes (the floor)", floor, "ns")
    show(f"{label}: allocprof", cost, "ns")
    show(f"{label}: allocprof / floor", cost / floor, "x", at_most=2.5)

    peer = start_julia(prefix, "loop.jl", "profiled")
    peer_cost = best_round(peer, rounds=3)
    finish(peer)
    show(f"{label}: Profile.Allocs at rate 1", peer_cost, "ns")
    show(f"{label}: allocprof / Profile.Allocs", cost / peer_cost, "x")


def footprint(label, target):
    began = time.monotonic()
    profiler = Profiler("-p", target.pid)
    show(f"{label}: ready", time.monotonic() - began, "s")
    best_round(target)
    time.sleep(1)
    pid = profiler.process.pid
    show(f"{label}: peak resident set and maps",
         (inspection.status_bytes(pid, "VmHWM") + inspection.map_bytes(pid)) / 1e6, "MB")
    profiler.stop()


def run():
    for version in VERSIONS:
        if not has_runtime(f"julia-{version}"):
            print(f"skipped Julia {version}; run tests/runtimes.sh julia-{version}")
            continue
        target = start_julia(home(version), "loop.jl")
        cost_of_an_object(f"Julia {version}", target, home(version))
        footprint(f"Julia {version}", target)
        finish(target)
