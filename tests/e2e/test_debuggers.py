"""gdb and allocprof on one process, coming and going in every order."""
import pytest

from support.build import fixture
from support.debuggers import Debugger, orders
from support.forms import short_form
from support.lifecycles import plugin
from support.processes import read_line, wait_until
from support.profiling import Profiler, open_gate, start_gated


def serve(target):
    open_gate(target)
    assert read_line(target.stdout) == "done\n", target.wait()


@short_form("gdb comes, allocprof comes, gdb goes, allocprof goes-break malloc",
            "gdb comes, allocprof comes, allocprof goes, gdb goes-plain",
            "allocprof comes, gdb comes, gdb goes, allocprof goes-plain",
            "allocprof comes, gdb comes, allocprof goes, gdb goes-break malloc")
@pytest.mark.parametrize("breaks", [False, True], ids=["plain", "break malloc"])
@pytest.mark.parametrize("order", orders("gdb", "allocprof"), ids=", ".join)
def test_the_target_survives_and_counts_are_exact(order, breaks):
    target = start_gated([fixture("loader.c"), "serve", plugin("make", 10)])
    open_gate(target)
    serve(target)
    for step in order:
        if step == "gdb comes":
            debugger = Debugger(target.pid, breaks)
        elif step == "gdb goes":
            debugger.leave()
        elif step == "allocprof comes":
            profiler = Profiler("-p", target.pid)
        else:
            profile = profiler.stop()
        serve(target)
    served = order.index("allocprof goes") - order.index("allocprof comes")
    assert (profile.row("serve")["allocs"], profile.row("make")["allocs"]) == (served, served)
    target.stdin.close()
    assert target.wait() == 0


@pytest.mark.parametrize("is_first", [False, True])
def test_a_debugger_is_reported(is_first):
    target = start_gated([fixture("pairs.c")])
    debugger = Debugger(target.pid, False) if is_first else None
    profiler = Profiler("-p", target.pid)
    debugger = debugger or Debugger(target.pid, False)
    wait_until(lambda: is_first or "traces" in read_line(profiler.process.stderr))
    assert profiler.stop().warnings(f"gdb ({debugger.process.pid}) traces pairs")
