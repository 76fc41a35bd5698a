"""The budget of plain -a, and the warning of -p. What each costs is for `make bench` to say."""
import re

import pytest

from support import inspection, swift
from support.build import fixture, fixture_on
from support.calls import marked_fixture
from support.forms import long_form_only, short_form
from support.machine import Machine, check_no_frees
from support.processes import read_line, wait_until
from support.profiling import Profiler, finish, open_gate, start_gated
from support.pythons import copy_python
from support.serving import series

# A process that waits for a core pays little.
pytestmark = pytest.mark.usefixtures("priority")

URL = "http://127.0.0.1:7117"


def phases():
    """Static, as another profiler's return probes on a shared malloc would add to its traps."""
    return fixture("phases.c", "-static")


@pytest.fixture
def box(box):
    box.root.install(fixture("tides.c"))
    box.root.install(phases())
    return box


def test_figures_that_need_frees_are_exact_and_then_gone(box):
    box.root.install(marked_fixture("markers.c"))
    box.sh("ip link set lo up")
    marked, mark, _ = box.start_gated("markers distribution")
    machine = Machine(box, "--listen 7117")
    mark()
    box.sh(f"wait {marked}")
    machine.check_exact()
    assert machine.profiler.so_far()["calls"]
    assert series(box.sh(f"wget -qO- {URL}/metrics"))["allocprof_live_bytes"] == 2048

    machine.rush()
    metrics = box.sh(f"wget -qO- {URL}/metrics")
    assert "top_allocations_total" in metrics and not re.search("live|peak|frees|temp", metrics)
    assert "409" in box.sh(f"wget -O- {URL}/debug/pprof/heap", status=1)
    wait_until(lambda: machine.turn().row("rise")["allocs"] > 8)
    profile = machine.stop()
    check_no_frees(profile)
    assert profile.warnings("marked regions are left out") and profile.warnings("count requests")


def blocks_of(machine):
    pid = inspection.outer_pid(machine.box.process.pid, machine.profiler.pid)
    return inspection.map_entries(pid, "blocks", "more_blocks")


def run_in_bursts(box, command, has_rows):
    """The program's files have probes from the start, but it allocates only after the rush."""
    box.start_gated(command)
    machine = Machine(box, "--by region,type")
    machine.rush()
    blocks = blocks_of(machine)

    def run_once():
        box.sh(f"echo 0.5 | {command} >/dev/null")
        return has_rows(machine.profiler.so_far())
    wait_until(run_once)
    assert blocks_of(machine) == blocks
    check_no_frees(machine.stop())


def test_bursts_see_pythons_objects_and_follow_none(box):
    run_in_bursts(box, copy_python(box.root, "3.11", "paced.py"),
                  lambda profile: profile.rows(type="dict"))


@long_form_only
def test_bursts_see_swifts_objects_and_follow_none(box):
    program, leaks = swift.objects()
    swift.copy_into(box.root, program)
    run_in_bursts(box, f"{program.name} {leaks}", lambda profile: profile.rows(type=swift.RING))


@long_form_only
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_each_phase_counts_nested_calls_as_its_own_mode_does(box, allocator):
    """Once a rush is over the probes stay in, so a new process is counted whole."""
    box.root.install(fixture_on(allocator, "new.cc")[0], "/bin/nested")
    box.start_gated("nested")

    def counts(profiler):
        pid = int(box.sh("nested >/dev/null & echo $!; wait $!"))
        return {row["region"]: (row["allocs"], row["bytes"])
                for row in profiler.so_far().rows(pid=pid) if row["region"].startswith("nested:")}

    def counts_with(options):
        profiler = box.start_profiler(f"-a {options}")
        found = counts(profiler)
        profiler.stop()
        return found

    with_frees, without = counts_with("--exact"), counts_with("--exact --no-frees")
    machine = Machine(box)
    assert with_frees and counts(machine.profiler) == with_frees
    machine.rush()
    wait_until(lambda: counts(machine.profiler) == without)


@short_form("--exact")
@pytest.mark.parametrize("option", ["--exact", "-m live-bytes"])
def test_a_lifted_budget_counts_a_busy_program_exactly(box, option):
    pid, open_gate, _ = box.start_gated("phases 1 50000 10")
    profiler = box.start_profiler(f"-a {option}")
    open_gate()
    box.sh(f"wait {pid}")
    profile = profiler.stop()
    assert profile.row("dense")["frees"] == 500000 and not profile["quality"]["estimated"]


def test_a_slowed_target_is_named_once_and_one_that_mostly_computes_is_not():
    slowed = start_gated([phases(), 1000000000, 1000, 0])
    computing = start_gated([phases(), 1, 300, 100000])
    profiler = Profiler("-p", f"{computing.pid},{slowed.pid}")
    finish(computing)
    open_gate(slowed)
    said = re.fullmatch(rf"allocprof: warning: phases \({slowed.pid}\) is slowed by about (\d+)%"
                        rf".* try 'allocprof --max-overhead 5 -p {slowed.pid}' or .*\n",
                        line := read_line(profiler.process.stderr))
    assert said and int(said[1]) >= 50, line
    began = inspection.cpu_seconds(slowed.pid)
    wait_until(lambda: inspection.cpu_seconds(slowed.pid) > began + 0.6)
    profiler.stop()
    assert "slowed" not in profiler.stderr
