"""A service among short processes and ever new binaries, and its cost beside many idle stacks."""
import os
import statistics
import time

from bench.figures import show
from support import churn, inspection
from support.box import namespace_box, new_root
from support.build import fixture
from support.processes import read_line
from support.profiling import Profiler, open_gate, start_gated
from support.pythons import copy_python

SECONDS = int(os.environ.get("ALLOCPROF_SOAK_SECONDS", 600))
READINGS, IDLE_SECONDS = 40, 30
# Fewer rows than the default, so that they fill within the first half.
SERVICES = {"exact": "-a --max-rows 5000", "unit": "-a --max-overhead 1 --pages --max-rows 5000"}


class Service:
    def __init__(self, name, options):
        self.box = namespace_box(new_root(name))
        self.box.root.install(churn.template(), "/tmp/template")
        command = copy_python(self.box.root, "3.11", churn.SCRIPT.name, "/tmp/template", 0, 0.1)
        self.profiler = self.box.start_profiler(options)
        self.pid = inspection.outer_pid(self.box.process.pid, self.profiler.pid)
        self.driver = self.box.sh(f"{command} & echo $!").strip()
        self.readings = []

    def read(self):
        entries = inspection.map_entries(self.pid)
        self.readings.append({
            "anonymous memory": inspection.status_bytes(self.pid, "RssAnon") / 1e6,
            "descriptors": len(inspection.descriptors(self.pid)), **entries})


def judge(name, service):
    """Caches fill and empty, so the last quarter's most is held to the third's."""
    readings = service.readings
    third, last = readings[READINGS // 2:READINGS * 3 // 4], readings[READINGS * 3 // 4:]
    show(f"{name}: processes", service.processes, "")
    for key in readings[-1]:
        before, after = (max(each.get(key, 0) for each in part) for part in (third, last))
        # What one round of processes holds for a moment comes on top.
        spread = statistics.pstdev(each.get(key, 0) for each in third)
        if after:
            show(f"{name}: {key}, most in the last quarter", after, "",
                 at_most=round(1.05 * before + 3 * spread + 2 * ("memory" not in key), 1))


def soak():
    services = {name: Service(name, options) for name, options in SERVICES.items()}
    start = time.monotonic()
    for reading in range(1, READINGS + 1):
        time.sleep(max(0, start + reading * SECONDS / READINGS - time.monotonic()))
        for service in services.values():
            service.read()
    for name, service in services.items():
        last = service.box.sh(f"kill {service.driver}; sh -c 'echo $$'")
        service.processes = int(last) - int(service.driver)
        assert service.profiler.stop()["totals"]["allocs"]
        print(name, "MB:", *(round(each["anonymous memory"], 1) for each in service.readings))
        judge(name, service)


def idle():
    target = start_gated([fixture("many.c", "-DPADDING=100"), 17, 1])
    profiler = Profiler("-p", target.pid)
    open_gate(target)
    read_line(target.stdout)
    time.sleep(10)
    before = inspection.cpu_seconds(profiler.process.pid)
    time.sleep(IDLE_SECONDS)
    used = inspection.cpu_seconds(profiler.process.pid) - before
    show(f"idle, with {len(profiler.stop()['samples']):,} stacks", 100 * used / IDLE_SECONDS,
         "% core", at_most=2)


def run():
    idle()
    soak()
