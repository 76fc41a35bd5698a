"""The time from the shell's prompt to the report, for commands that do little but load."""
import shutil
import statistics
import time

from bench.figures import show
from support.build import ALLOCPROF, fixture
from support.lifecycles import copy_libraries
from support.processes import output_of


def seconds(*commands, turns):
    """The median for each. They take turns, so that a noisy spell cannot fall on only one."""
    times = [[] for _ in commands]
    for _ in range(turns):
        for command, taken in zip(commands, times):
            began = time.monotonic()
            output_of(command)
            taken.append(time.monotonic() - began)
    return [statistics.median(taken) for taken in times]


def profiled(*command):
    return [ALLOCPROF, "--", *command]


def run():
    true, python = [shutil.which("true")], ["/usr/bin/python3", "-c", "pass"]
    for name, command in (("true", true), ("python3 -c pass", python)):
        ours, peer = seconds(profiled(*command), ["heaptrack", "-o", "heaptrack", *command],
                             turns=15)
        show(f"{name}: allocprof", ours, "s", at_most=0.5)
        show(f"{name}: allocprof / heaptrack", ours / peer, "x",
             at_most=1 if command is true else None)
    copy_libraries(2000)
    loader = fixture("loader.c")
    fewer, more = seconds(*(profiled(loader, "libraries", count) for count in (1000, 2000)),
                          turns=3)
    show("1,000 libraries", fewer, "s", at_most=3)
    show("2,000 libraries / 1,000", more / fewer, "x", at_most=2.5)
    alone, ours = seconds([loader, "threads", 8000], profiled(loader, "threads", 8000), turns=3)
    show("8,000 threads, start-up included / unprofiled", ours / alone, "x")
