"""What --pages costs steady programs, a loop of faults and a bystander, and its own size."""
import statistics
import time
from pathlib import Path

from bench.figures import show
from bench.workloads import Python, Redis, Sqlite
from support import inspection
from support.box import namespace_box, new_root
from support.build import fixture
from support.processes import read_line
from support.profiling import Profiler, finish, ledgers, open_gate, start_gated

TURNS, TURN_SECONDS = 15, 0.4
PROCESSES, IDLE_SECONDS = 500, 30
LARGE_MIB = 8192
SPARSE_CALLS = 200


def ratio(measure, pid):
    """The median over turns, each between two without the profiler, as the machine drifts."""
    ratios, before = [], measure()
    for _ in range(TURNS):
        profiler = Profiler("--pages", "-p", pid)
        during = measure()
        profiler.stop()
        after = measure()
        ratios.append(2 * during / (before + after))
        before = after
    return statistics.median(ratios)


def steady_programs(idle):
    for kind in (Redis, Sqlite, Python):
        workload = kind()
        units = workload.units_in(TURN_SECONDS)
        show(f"{kind.name}: CPU time", ratio(lambda: workload.cost(units), workload.pid), "x", 1.01)
        show(f"{kind.name}, as a bystander", ratio(lambda: workload.cost(units), idle.pid), "x",
             1.01)
        workload.stop()


def only_faults(idle):
    target = start_gated([fixture("touches.c"), "only-faults", 256])

    def measure():
        open_gate(target)
        return int(read_line(target.stdout))
    show("a fault, unprofiled", min(measure() for _ in range(5)) / (256 << 8), "ns")
    show("a loop of faults", ratio(measure, target.pid), "x", 1.5)
    show("a loop of faults, as a bystander", ratio(measure, idle.pid), "x")


def vast_ranges():
    """Unmaps, discards and moves of 8 GiB with one page each."""
    def measure(profiled):
        target = start_gated([fixture("page_ends.c"), "sparse"])
        profiler = Profiler("--pages", "-p", target.pid) if profiled else None
        before = cpu_ns(target.pid)
        open_gate(target)
        while read_line(target.stdout) != "ready\n":
            pass
        took = cpu_ns(target.pid) - before
        if profiler:
            profiler.stop()
        finish(target)
        return took
    added = min(measure(True) for _ in range(5)) - min(measure(False) for _ in range(5))
    show("added to a release of 8 GiB with one page", added / SPARSE_CALLS, "ns", 20000)


def cpu_ns(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def show_own_cost(label, pid):
    time.sleep(2)
    before = inspection.cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    show(f"{label}: idle", 100 * (inspection.cpu_seconds(pid) - before) / IDLE_SECONDS, "% core", 1)
    show(f"{label}: peak resident set and maps",
         (inspection.status_bytes(pid, "VmHWM") + inspection.map_bytes(pid)) / 1e6, "MB", 100)


def whole_system():
    box = namespace_box(new_root("root"))
    box.root.install(fixture("touches.c"))
    box.sh("mkfifo /tmp/gate; : >/tmp/ready")
    profiler = box.start_profiler("-a --pages")
    # Started afterwards, so that each has rows.
    box.sh(f"for i in $(seq {PROCESSES}); do /bin/touches 0<>/tmp/gate >>/tmp/ready & done")
    box.sh(f"until [ $(wc -l </tmp/ready) = {PROCESSES} ]; do sleep 0.1; done")
    show_own_cost(f"-a among {PROCESSES}", inspection.outer_pid(box.process.pid, profiler.pid))
    assert len(profiler.stop()["processes"]) >= PROCESSES


def large_target():
    target = start_gated([fixture("touches.c"), "large", LARGE_MIB])
    profiler = Profiler("--pages", "-p", target.pid)
    open_gate(target)
    account, = ledgers(read_line(target.stdout))
    show_own_cost("8 GiB", profiler.process.pid)
    found = profiler.stop().row("large")["resident_bytes"]
    show("8 GiB: error", 100 * abs(found / account["large"] - 1), "%", 2)
    finish(target)


def run():
    idle = start_gated([fixture("touches.c")])
    steady_programs(idle)
    only_faults(idle)
    vast_ranges()
    whole_system()
    large_target()
