"""What a snapshot costs us, on each allocator and in CPython, and what it costs the target."""
import os
import statistics
import time
from pathlib import Path

from bench.figures import show
from support.build import ALLOCPROF, fixture
from support.heaps import linkage
from support.inspection import status_bytes
from support.processes import output_of, start, wait_until
from support.profiling import Profile, start_gated
from support.pythons import SCRIPTS, python

FEW, MANY = 500_000, 5_000_000
TURNS = 15
GIB = 1024  # in MiB
ALLOCATORS = ("glibc", "jemalloc", "tcmalloc", "mimalloc", "mimalloc3")
# Each allocator gets the first of small_blocks.cc's shapes, and glibc gets all.
SHAPES = ("table", "tree-shuffled", "list", "array-shuffled")
FREE_BYTES = 64_000_000  # of our own memory, whatever the heap


class Cost:
    """Of the fastest of some snapshots."""

    def __init__(self, target, runs):
        def once():
            began = time.monotonic()
            output_of(["/usr/bin/time", "-f", "%M", "-o", "memory", ALLOCPROF, "snapshot",
                       "-p", target.pid, "--by", "holder", "-o", "snapshot.json"])
            return time.monotonic() - began, int(Path("memory").read_text()) * 1024

        self.seconds, self.peak_bytes = min(once() for _ in range(runs))
        self.profile = Profile.read("snapshot.json")
        self.resident = status_bytes(target.pid, "VmRSS")
        self.blocks = self.profile["totals"]["live"]

    def assert_found(self, holder):
        """A snapshot that gives up is fast too."""
        rows = [row for row in self.profile["rows"] if row["holder"].startswith(holder)]
        assert sum(row["live_bytes"] for row in rows) > 0.6 * self.resident, self.profile["rows"]


def show_costs(label, small, large, seconds):
    show(f"{label}: {large.blocks / 1e6:.0f}M blocks", large.seconds, "s", at_most=seconds)
    show(f"{label}: over a tenth", large.seconds / small.seconds, "x", at_most=12)
    show(f"{label}: ours past 64 MB", (large.peak_bytes - FREE_BYTES) / large.blocks, "B/block",
         at_most=16)


def start_native(allocator, shape, *more):
    """A tenth of a GiB and a GiB, in a program whose debug data is the file small_blocks.debug."""
    flags, env = linkage(allocator)
    built = fixture(fixture("small_blocks.cc", "-c", name="small_blocks.o"), *flags, compiler="g++")
    output_of(["objcopy", "--only-keep-debug", built, "small_blocks.debug"])
    output_of(["objcopy", "--strip-all", "--add-gnu-debuglink=small_blocks.debug", built,
               "small_blocks"])
    return [start_gated([Path("small_blocks").resolve(), shape, mib, *more], env=env)
            for mib in (GIB // 10, GIB)]


def end(targets):
    for target in targets:
        target.kill()
        target.wait()


def native_cost(allocator, shape):
    targets = start_native(allocator, shape)
    for data, holder in (("debug data", "small_blocks:g_"), ("stripped", "small_blocks:0x")):
        small, large = Cost(targets[0], runs=2), Cost(targets[1], runs=1)
        large.assert_found(holder)
        show_costs(f"{allocator}, {shape}, {data}", small, large, seconds=5)
        Path("small_blocks.debug").unlink(missing_ok=True)
    end(targets)


def busy_cost():
    """A target that runs is scanned at least twice."""
    targets = start_native("glibc", SHAPES[0], "busy")
    small, large = (Cost(target, runs=1) for target in targets)
    large.assert_found("small_blocks:g_")
    show(f"glibc, {SHAPES[0]}, busy: a tenth", small.seconds, "s")
    show(f"glibc, {SHAPES[0]}, busy: {large.blocks / 1e6:.0f}M blocks", large.seconds, "s")
    end(targets)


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


def python_cost(version):
    targets = [start_gated([python(version), SCRIPTS / "millions.py", count])
               for count in (FEW, MANY)]
    small, large = (Cost(target, runs=2) for target in targets)
    large.assert_found("__main__.CACHE")
    show_costs(f"Python {version}", small, large, seconds=2)
    floor = min(copying_time(targets[1].pid) for _ in range(3))
    show(f"Python {version}: over a bare read", large.seconds / floor, "x")
    end(targets)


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
    for allocator in ALLOCATORS:
        for shape in SHAPES if allocator == "glibc" else SHAPES[:1]:
            native_cost(allocator, shape)
    busy_cost()
    for version in ("3.11", "3.14"):
        python_cost(version)
    target_cost()
