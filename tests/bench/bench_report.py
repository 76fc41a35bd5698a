"""How reading and writing a profile grow with its stacks, and what live readers cost."""
import os
import resource
import time
from pathlib import Path

from bench.figures import show
from support.build import ALLOCPROF, fixture
from support.processes import output_of, read_line
from support.profiling import open_gate, start_gated
from support.saved import ENDINGS, large, save
from support.serving import Server, get
from support.terminal import terminal

FEW, MANY = 10_000, 100_000
BITS = 16


def cost(*arguments):
    """CPU seconds and MiB. A child of ours would count our memory as its own, hence time(1)."""
    def once():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        output_of(["/usr/bin/time", "-f", "%M", "-o", "memory", ALLOCPROF, *arguments])
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return seconds, int(Path("memory").read_text()) / 1024
    return min(once() for _ in range(3))


def growth(label, arguments):
    (short, small), (long, big) = (cost(*arguments(f"{count}.json")) for count in (FEW, MANY))
    show(f"{label}, {MANY:,} stacks: CPU", long, "s")
    show(f"{label}, {MANY:,} stacks: memory", big, "MiB")
    show(f"{label}, 10 times the stacks: CPU", long / short, "x", at_most=15)
    show(f"{label}, 10 times the stacks: memory", big / small, "x", at_most=12)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fill(target):
    open_gate(target)
    read_line(target.stdout)


def scrapes():
    target = start_gated([fixture("many.c"), BITS, 1])
    server = Server("-p", target.pid)
    fill(target)
    server.metrics()
    for path in ("/metrics", "/debug/pprof/heap"):
        before = cpu_seconds(server.process.pid)
        for _ in range(5):
            assert get(server.url + path)[0] == 200
        show(f"{path}, {1 << BITS:,} stacks: CPU", (cpu_seconds(server.process.pid) - before) * 200,
             "ms")
    server.stop()


def load_of(*arguments):
    target = start_gated([fixture("many.c"), BITS, 1])
    with terminal() as term:
        term.enter("exec", ALLOCPROF, "-p", target.pid, *arguments)
        term.wait_for("q quit|profiling")
        fill(target)
        time.sleep(3)
        before = cpu_seconds(pid := term.state("pane_pid"))
        time.sleep(5)
        return (cpu_seconds(pid) - before) * 20


def run():
    for count in (FEW, MANY):
        save(large(count), f"{count}.json")
    for ending in ENDINGS:
        growth(f"report to .{ending}", lambda path: ["report", path, "-o", f"out.{ending}"])
    growth("diff", lambda path: ["diff", path, path])
    scrapes()
    show(f"no live view, {1 << BITS:,} stacks", load_of("-d", "1h"), "% of a core")
    show(f"live view, {1 << BITS:,} stacks", load_of(), "% of a core")
