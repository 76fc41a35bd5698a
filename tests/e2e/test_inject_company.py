"""Other tools work on a process before, while and after it is sampled, and the sampling does."""
import shutil

import pytest

from support.build import INJECTED_SAMPLER, LIBRARIES, fixture_on
from support.debuggers import Debugger, orders
from support.forms import short_form
from support.injecting import COUNT, EVERY_BLOCK, guarded, has_sampler, serve
from support.inspection import command_of, patched_bytes
from support.processes import read_line, wait_until
from support.profiling import (Profiler, assert_matches, cases, finish, ledgers, open_gate,
                               start_gated)

# In a name, a small letter is a coming and a capital is a going.
ORDERS = {"".join(step[0] if step.endswith("comes") else step[0].upper() for step in order): order
          for order in orders("sampler", "other")}
# A thread notices a change of the mean within 16 KiB.
SLACK = 20

each_order = pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)


def take_turns(order, work, comings, goings):
    """Works once after each step. Returns what each tool found, and the blocks that it saw made."""
    tools, found = {}, {}
    for step in order:
        who, what = step.split()
        if what == "comes":
            tools[who] = comings[who]()
        else:
            rounds = order.index(step) - order.index(f"{who} comes")
            found[who] = goings[who](tools[who]), rounds * COUNT
        work()
    return found["sampler"], found["other"]


def start_serving(allocator):
    """A hook of jemalloc's is where gdb breaks, so another test's uprobes must not reach it."""
    if allocator == "jemalloc":
        shutil.copy(LIBRARIES / "libjemalloc.so.2", ".")
    return start_gated(guarded("serves", allocator=allocator), env={"LD_LIBRARY_PATH": "."})


def beside_a_sampler(order, comes, goes, allocator="glibc"):
    target = start_serving(allocator)
    (sampled, truth), other = take_turns(
        order, lambda: serve(target),
        {"sampler": lambda: Profiler(*EVERY_BLOCK, "-p", target.pid),
         "other": lambda: comes(target.pid)}, {"sampler": Profiler.stop, "other": goes})
    assert sampled.row("leaks")["live"] == pytest.approx(truth, abs=SLACK)
    assert has_sampler(target.pid) and patched_bytes(target.pid) == 0
    finish(target)
    return other


@short_form("glibc-soSO", "glibc-osOS", "jemalloc-soOS")
@each_order
@pytest.mark.parametrize("allocator", ["glibc", "musl", "jemalloc"])
def test_an_exact_profile(allocator, order):
    profile, truth = beside_a_sampler(order, lambda pid: Profiler("-p", pid), Profiler.stop,
                                      allocator)
    assert_matches(profile.row("leaks"), {"allocs": truth, "bytes": 1000 * truth})
    assert profile["totals"]["allocs"] == truth


@short_form("soSO", "soOS")
@each_order
def test_a_second_sampler(order):
    profile, truth = beside_a_sampler(order, lambda pid: Profiler(*EVERY_BLOCK, "-p", pid),
                                      Profiler.stop)
    assert profile.row("leaks")["live"] == pytest.approx(truth, abs=SLACK)


def test_a_second_sampler_goes_on_when_the_first_is_killed():
    target = start_gated(guarded("serves"))
    first = Profiler(*EVERY_BLOCK, "-p", target.pid)
    serve(target)
    second = Profiler(*EVERY_BLOCK, "-p", target.pid)
    first.process.kill()
    first.process.wait()
    serve(target)
    assert second.stop().row("leaks")["live"] == pytest.approx(COUNT, abs=SLACK)
    assert patched_bytes(target.pid) == 0


def test_two_samplers_with_different_means_both_estimate_the_truth():
    target = start_gated(guarded("serves"))
    profilers = []
    for mean in ("1K", "4K"):
        profilers.append(Profiler("--sample", mean, "--inject", "-p", target.pid))
        for _ in range(4):
            serve(target)
    # From over 1,400 picks each, so chance stays within 12%.
    assert [profiler.stop().row("leaks")["live"] for profiler in profilers] == \
        pytest.approx([8 * COUNT, 4 * COUNT], rel=0.12)


def test_two_samplers_wait_for_the_same_first_allocation():
    target = start_gated(guarded("serves"))
    profilers = [Profiler(*EVERY_BLOCK, "-p", target.pid) for _ in range(2)]
    serve(target)
    for profiler in profilers:
        profiler.catch_up()
    serve(target)
    assert all(profiler.stop().row("leaks")["live"] >= COUNT - SLACK for profiler in profilers)
    assert patched_bytes(target.pid) == 0
    finish(target)


@short_form("jemalloc-soSO", "glibc-soOS")
@pytest.mark.parametrize("order", ["sSoO", "soSO", "soOS", "oOsS"])
@pytest.mark.parametrize("allocator", ["glibc", "glibc-2.41", "musl", "jemalloc"])
def test_gdb_with_a_breakpoint_on_malloc(allocator, order):
    """A process that gdb has first is refused."""
    hits, truth = beside_a_sampler(ORDERS[order], lambda pid: Debugger(pid, breaks=True),
                                   Debugger.leave, allocator)
    assert hits >= truth


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_gdb_breaks_on_malloc_while_the_sampler_waits_to_enter(allocator):
    """jemalloc's hook can only be on the very instruction where gdb breaks."""
    target = start_serving(allocator)
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    debugger = Debugger(target.pid, breaks=True)
    profiler.stop()
    serve(target)
    assert debugger.leave() >= COUNT and patched_bytes(target.pid) == 0
    serve(target)
    finish(target)


def test_an_exact_profile_of_every_form_of_new_under_the_hooks():
    """A command has its hooks before its gate, so the exact profile's first scan meets them."""
    sampler = Profiler("--sample", "1", "--", fixture_on("jemalloc", "new.cc")[0])
    assert read_line(sampler.process.stdout) == "ready\n"
    profiler = Profiler("-p", command_of(sampler.process.pid))
    open_gate(sampler.process)
    output = read_line(sampler.process.stdout)
    profile = profiler.wait()
    for name, truth in cases(*ledgers(output)).items():
        assert_matches(profile.row(name), truth, but=["peak_bytes"])
    assert sampler.wait()["totals"]["allocs"] > 0


@short_form("osSO", "soSO")
@each_order
def test_the_whole_system(box, order):
    box.root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    box.root.install(guarded()[0])
    pid, open_gate, log = box.start_gated("guarded serves")

    def work():
        gates = box.sh(f"cat {log}").count("ready")
        open_gate()
        wait_until(lambda: box.sh(f"kill -0 {pid} && cat {log}").count("ready") > gates)
    (sampled, sampled_truth), (exact, truth) = take_turns(
        order, work, {"sampler": lambda: box.start_profiler(f"--sample 1 --inject -p {pid}"),
                      "other": lambda: box.start_profiler("-a --exact")},
        dict.fromkeys(["sampler", "other"], lambda profiler: profiler.stop()))
    assert sampled.row("leaks")["live"] == pytest.approx(sampled_truth, abs=SLACK)
    assert exact.row("leaks")["allocs"] == truth
