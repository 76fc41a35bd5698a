"""What a snapshot of CPython costs us, and what it costs the target."""
import os
import statistics
import time
from pathlib import Path

from bench.figures import show
from support.build import ALLOCPROF
from support.inspection import status_bytes
from support.processes import output_of, start, wait_until
from support.profiling import start_gated
from support.pythons import SCRIPTS, python

FEW, MANY = 500_000, 5_000_000
TURNS = 15


def cost(*command):
    """Seconds and MiB, of the best of three."""
    def once():
        began = time.monotonic()
        output_of(["/usr/bin/time", "-f", "%M", "-o", "memory", *command])
        return time.monotonic() - began, int(Path("memory").read_text()) / 1024
    return min(once() for _ in range(3))


def copying_time(pid):
    """The floor: reading its anonymous memory once, the way that a snapshot does."""
    began = time.monotonic()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for fields in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines()):
            first, end = (int(address, 16) for address in fields[0].split("-"))
            if fields[1] != "rw-p" or fields[4] != "0":
                continue
            for at in range(first, end, 1 << 16):
                os.pread(memory.fileno(), min(1 << 16, end - at), at)
    return time.monotonic() - began


def our_cost(version):
    small, large = (start_gated([python(version), SCRIPTS / "millions.py", count])
                    for count in (FEW, MANY))
    size = status_bytes(large.pid, "VmRSS") / (1 << 20)
    for key, goal in (("type", 2), ("holder", 10)):
        (short, _), (long, memory) = (cost(ALLOCPROF, "snapshot", "-p", target.pid, "--by", key)
                                      for target in (small, large))
        label = f"{version}, {MANY:,} objects by {key}"
        show(label, long, "s", at_most=goal)
        floor = min(copying_time(large.pid) for _ in range(3))
        show(f"{label}, over a bare read", long / floor, "x")
        show(f"{label}, our memory over its", memory / size, "x", at_most=1)
        show(f"{label}, over a tenth of them", long / short, "x", at_most=12)
    for target in (small, large):
        target.kill()


def target_cost():
    """The share of the time in which the target is off its CPU, and the CPU time of its work."""
    with open("rounds", "w") as log:
        target = start([python("3.13"), SCRIPTS / "millions.py", MANY, "busy"], stdout=log)
    wait_until(lambda: len(Path("rounds").read_text().splitlines()) > 10)

    def during(command):
        def on_cpu():
            return int(Path(f"/proc/{target.pid}/schedstat").read_text().split()[0]) / 1e9

        began, before = time.monotonic(), on_cpu()
        output_of(command)
        ended, ran = time.monotonic(), on_cpu() - before
        lines = Path("rounds").read_text().splitlines()[1:-1]
        rounds = (map(float, line.split()) for line in lines)
        return ran / (ended - began), statistics.median(
            seconds for when, seconds in rounds if began < when < ended)

    # The floor keeps the other core busy too: cores may share their caches and their power.
    spin = ["sh", "-c", "timeout 2 sh -c 'while :; do :; done'; true"]
    turns = [(during([ALLOCPROF, "snapshot", "-p", target.pid, "--by", "holder"]), during(spin))
             for _ in range(TURNS)]
    show("CPU time that a busy target loses", 100 * statistics.median(
        1 - read[0] / floor[0] for read, floor in turns), "%", at_most=2)
    show("CPU time of its work meanwhile, over the floor's", statistics.median(
        read[1] / floor[1] for read, floor in turns), "x")


def run():
    for version in ("3.11", "3.14"):
        our_cost(version)
    target_cost()
