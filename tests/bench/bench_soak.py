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
COMMON = "-a --listen 7117 --max-rows 5000"
# Its own options, and the profiles that are fetched at each reading.
SERVICES = {"exact": ("--exact", ["heap?types=go"]),
            "unit": ("--max-overhead 1 --pages", ["allocs?types=go", "resident?types=go"])}


class Service:
    def __init__(self, name, options, profiles):
        self.box = namespace_box(new_root(name))
        self.box.root.install(churn.template(), "/tmp/template")
        command = copy_python(self.box.root, "3.11", churn.SCRIPT.name, "/tmp/template", 0, 0.1)
        self.routes = ["metrics", *(f"debug/pprof/{profile}" for profile in profiles)]
        self.box.sh("ip link set lo up")
        self.profiler = self.box.start_profiler(f"{COMMON} {options}")
        self.pid = inspection.outer_pid(self.box.process.pid, self.profiler.pid)
        self.driver = self.box.sh(f"{command} & echo $!").strip()
        self.readings = []

    def read(self):
        entries = inspection.map_entries(self.pid)
        self.readings.append({
            "anonymous MB": inspection.status_bytes(self.pid, "RssAnon") / 1e6,
            "descriptors": len(inspection.descriptors(self.pid)), **entries})
        for route in self.routes:
            self.box.sh(f"wget -q -O /dev/null 'http://127.0.0.1:7117/{route}'")


def judge(name, readings):
    """Caches fill and empty, so the end's median is held to the most of the first half."""
    print(f"{name}: MB by the minute:",
          *(f"{each['anonymous MB']:.1f}" for each in readings[3::READINGS // 10]))
    first, last = readings[:READINGS // 2], readings[READINGS * 3 // 4:]
    for key in readings[-1]:
        most = max(each.get(key, 0) for each in first)
        if end := statistics.median(each.get(key, 0) for each in last):
            show(f"{name}: {key} at the end", end, "", at_most=round(1.05 * most, 1))


def soak():
    services = {name: Service(name, *service) for name, service in SERVICES.items()}
    start = time.monotonic()
    for reading in range(1, READINGS + 1):
        time.sleep(max(0, start + reading * SECONDS / READINGS - time.monotonic()))
        for service in services.values():
            service.read()
    for name, service in services.items():
        last = service.box.sh(f"kill {service.driver}; sh -c 'echo $$'")
        show(f"{name}: processes that came and went", int(last) - int(service.driver), "")
        show(f"{name}: our time", 100 * inspection.cpu_seconds(service.pid) / SECONDS, "% core")
        assert service.profiler.stop()["totals"]["allocs"]
        judge(name, service.readings)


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
