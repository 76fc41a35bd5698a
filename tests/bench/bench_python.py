"""An object under 16 Python frames; a workload beside memray; start-up, and speed afterwards."""
import time

from bench.figures import best_round, best_round_profiled, floor_of, show
from support import inspection
from support.profiling import Profiler, start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, python
from support.runtimes import runtime


def start_script(*command):
    return start_gated(command, env={**STEADY, "PYTHONPATH": str(SCRIPTS)})


def event(version, kind, *arguments):
    """Floor and profiler take turns, so that a noisy spell cannot fall on only one."""
    target = start_script(python(version), SCRIPTS / "depth.py", kind)
    label = " ".join([f"{version}, {kind}", *arguments])
    floors, costs = [], []
    for _ in range(3):
        floors.append(floor_of(target, *arguments))
        cost, profile = best_round_profiled(target, *arguments)
        assert profile.row(kind)["allocs"] > 0 and not profile["quality"]["truncated_stacks"]
        costs.append(cost)
    show(f"{label}: allocprof", min(costs), "ns")
    show(f"{label}: allocprof / empty probes", min(costs) / min(floors), "x",
         at_most=None if arguments else 2.5)


def attach_and_detach(version):
    target = start_script(python(version), SCRIPTS / "workload.py", "time")
    twin = start_script(python(version), SCRIPTS / "workload.py", "time")
    began = time.monotonic()
    profiler = Profiler("-p", target.pid)
    show(f"{version}: ready", time.monotonic() - began, "s", at_most=2)
    best_round(target, rounds=1)
    pid = profiler.process.pid
    show(f"{version}: peak resident set and maps",
         (inspection.status_bytes(pid, "VmHWM") + inspection.map_bytes(pid)) / 1e6, "MB")
    profiler.stop()
    after, never = zip(*((best_round(target), best_round(twin)) for _ in range(3)))
    show(f"{version}: after detaching / never profiled", min(after) / min(never), "x", at_most=1.15)


def beside_memray():
    interpreter, workload = runtime("memray") / "bin/python", [SCRIPTS / "workload.py", "time"]
    target = start_script(interpreter, *workload)
    alone = best_round(target)
    show("workload: unprofiled", alone * 1e3, "ms")
    for options in ([], ["--no-frees"], ["--gc-only"]):
        cost, _ = best_round_profiled(target, *options)
        show(" ".join(["workload: allocprof", *options, "/ unprofiled"]), cost / alone, "x")
    in_full = ["--trace-python-allocators", "--native"]
    for label, options in (("memray", []), ("memray, objects and C stacks", in_full)):
        peer = start_script(interpreter, "-m", "memray", "run", "-q", "-f", "-o", "memray.bin",
                            *options, *workload)
        show(f"workload: {label} / unprofiled", best_round(peer) / alone, "x")
        peer.communicate()


def run():
    for version in VERSIONS:
        event(version, "instances")
        event(version, "floats")
    event("3.13", "instances", "--no-frees")
    for version in VERSIONS:
        attach_and_detach(version)
    beside_memray()
