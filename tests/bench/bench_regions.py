"""A marker with and without a profiler, a call under --region, and a Swift retain."""
from bench.figures import best_round, best_round_profiled, floor_of, missed, show
from support.calls import marked_fixture
from support.profiling import start_gated
from support.runtimes import has_runtime
from support.swift import swift_fixture


def against_floor(label, target, *arguments, at_most=None):
    """Floor and profiler take turns, so that a noisy spell cannot fall on only one."""
    floors, costs = [], []
    for _ in range(3):
        floors.append(floor_of(target, *arguments))
        cost, profile = best_round_profiled(target, *arguments)
        costs.append(cost)
    show(f"{label}: empty probes (the floor)", min(floors), "ns")
    show(f"{label}: allocprof", min(costs), "ns")
    show(f"{label}: allocprof / floor", min(costs) / min(floors), "x", at_most=at_most)
    return profile


def run():
    loop = marked_fixture("marker_loop.c")
    show("C marker, unattached", best_round(start_gated([loop, "markers", 10**8])), "ns", at_most=2)
    for label, arguments, target in (
            ("C marker", [], start_gated([loop, "markers", 20000])),
            ("--region call", ["--region", "function"], start_gated([loop, "calls", 10000]))):
        assert against_floor(label, target, *arguments)["calls"][0]["samples"] == 70000

    if not has_runtime("debian-13"):
        missed.append("Swift retain: test runtime debian-13 is missing")
        return
    target = start_gated([swift_fixture("retains.swift", "-O", marked=False)])
    show("Swift retain, unprobed", best_round(target), "ns")
    profile = against_floor("Swift retain", target, at_most=2)
    assert profile.row("Shop.measure(_:)")["retains"] == 140000
    assert not profile["quality"]["truncated_stacks"]
