"""What is particular to the heaps of mimalloc. test_heaps.py has what all allocators share."""
import json
from pathlib import Path
from statistics import mean

import pytest

from support.build import ALLOCPROF, LIBRARIES, fixture, fixture_on, rust_keeper
from support.forms import long_form_only, short_form, sized
from support.processes import output_of, read_line, run, wait_until
from support.profiling import open_gate, profile_command, start_gated
from support.runtimes import runtime
from support.snapshots import (MIB, areas, check_lost, is_at_gate, kinds, snapshot, summed,
                               without_huge_pages)

RELEASES = ["2.0", "3.1", "3"]
EXACT_PARTS = ("small", "large", "delayed", "abandoned", "own_heap")
NO_TIMED_PURGE = {"MIMALLOC_DECOMMIT_DELAY": "10000000", "MIMALLOC_PURGE_DELAY": "10000000"}


def library(release):
    if release == "2.0":
        return LIBRARIES / "libmimalloc.so.2"
    if release in ("secure", "debug"):
        flags = ["-DNDEBUG", "-DMI_SECURE=4"] if release == "secure" else ["-DMI_DEBUG=1"]
        source = runtime("mimalloc")
        return fixture(source / "src/static.c", "-O0", "-g0", "-fPIC", "-shared", "-s",
                       f"-I{source}/include", *flags, name="libbundle.so")
    return runtime(f"mimalloc-{release}") / "lib/libmimalloc.so"


def start_shapes(shape, *releases, **options):
    """Returns the process, and {part: [blocks, usable bytes]}."""
    target = start_gated([fixture("mimalloc_shapes.c"), shape, *map(library, releases)],
                         env={**NO_TIMED_PURGE, **options}, preexec_fn=without_huge_pages)
    ledger = json.loads(read_line(target.stdout))
    wait_until(lambda: shape in ("spinning", "traded") or is_at_gate(target.pid))
    return target, ledger


def held_by(profile, variable):
    rows = [row for row in profile["rows"]
            if row["holder"].partition(":")[2].partition(".")[0] == variable]
    return [sum(row[counter] for row in rows) for counter in ("live", "live_bytes")]


def check_every_kind(profile, ledger):
    assert {part: held_by(profile, part) for part in EXACT_PARTS} == {
        part: ledger[part] for part in EXACT_PARTS}
    # An aligned block begins before the address that the program has.
    blocks, size = held_by(profile, "aligned")
    assert blocks == ledger["aligned"][0] and size >= ledger["aligned"][1]
    # A free block that passed for one in use would be a leak of another size.
    leaked = summed(profile["rows"], "size", "leaked")
    assert set(leaked) == {1024} and 0.99 * ledger["lost"][0] <= leaked[1024] <= ledger["lost"][0]
    assert kinds(profile) <= {"leaked", "fragmentation"} and areas(profile)["anonymous"] < MIB


@pytest.mark.parametrize("releases", [*RELEASES, " ".join(RELEASES)])
def test_every_kind_of_block_and_of_free(releases):
    target, ledger = start_shapes("every-kind", *releases.split())
    check_every_kind(snapshot(target.pid, "--by", "holder,size"), ledger)


@short_form("secure")
@pytest.mark.parametrize("build", ["secure", "debug"])
def test_a_copy_with_another_layout_is_named_beside_one_that_is_walked(build):
    target, ledger = start_shapes("freed", build, "3")
    profile = snapshot(target.pid, "--by", "holder")
    assert profile.warnings("uses mimalloc") and "damaged-heap" not in kinds(profile)
    assert held_by(profile, "large")[0] == ledger["large"][0] / 2


@pytest.mark.parametrize("release", RELEASES)
def test_a_page_with_a_broken_free_list_is_left_out(release):
    target, ledger = start_shapes("written-after-free", release)
    profile = snapshot(target.pid, "--by", "holder")
    assert kinds(profile) == {"damaged-heap"} and profile["totals"]["leaked"] == 0
    assert 0 < held_by(profile, "chain")[0] < ledger["chain"][0]


@pytest.mark.parametrize("arena", ["0", "256MiB"])
def test_a_segment_whose_header_is_overwritten_is_missed(arena):
    target, ledger = start_shapes("overwritten-segment", "2.0", MIMALLOC_RESERVE_OS_MEMORY=arena)
    profile = snapshot(target.pid, "--by", "holder")
    assert kinds(profile) == {"damaged-heap"} and profile["totals"]["leaked"] == 0
    assert 0 < held_by(profile, "large")[0] < ledger["large"][0]


def test_what_a_huge_segment_leaves_of_an_arena_is_free():
    target, ledger = start_shapes("reused", "2.0", MIMALLOC_RESERVE_OS_MEMORY="256MiB",
                                  MIMALLOC_ALLOW_DECOMMIT="0")
    profile = snapshot(target.pid, "--by", "holder")
    assert held_by(profile, "large") == ledger["large"] and not kinds(profile)
    assert areas(profile)["malloc-free"] > 12 * MIB and areas(profile)["anonymous"] < MIB


@pytest.mark.parametrize("release", ["2.0", "3"])
def test_the_page_of_a_thread_that_never_rests(release):
    target, ledger = start_shapes("spinning", release)
    for _ in range(sized(1, 20)):
        profile = snapshot(target.pid, "--by", "holder")
        assert held_by(profile, "chain") == ledger["chain"] and profile["totals"]["leaked"] == 0


@long_form_only
@pytest.mark.parametrize("release", ["2.0", "3"])
def test_threads_that_free_each_others_blocks_flat_out(release):
    target, ledger = start_shapes("traded", release)
    totals = [snapshot(target.pid)["totals"]["live_bytes"] for _ in range(3)]
    assert mean(abs(total / ledger["small"][1] - 1) for total in totals) < 0.03


def test_the_bitmaps_of_further_heaps_are_not_the_programs():
    target, ledger = start_shapes("heaps", "3")
    profile = snapshot(target.pid, "--by", "holder,size")
    assert held_by(profile, "own_heap") == ledger["own_heap"]
    # What mi_heap_new() returns is a block of under 8 KiB.
    assert max(summed(profile["rows"], "size", "live")) <= 8192


@pytest.mark.parametrize("release", RELEASES)
def test_collecting_gives_back_what_the_advice_says(release):
    target, _ = start_shapes("freed", release)
    before = snapshot(target.pid)
    assert areas(before)["malloc-free"] > 60 * MIB and areas(before)["malloc"] < MIB
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    returned = areas(before)["malloc-free"] - areas(snapshot(target.pid))["malloc-free"]
    warning, = before.warnings("was freed")
    if release == "2.0":
        assert "mi_collect" not in warning and returned < MIB
    else:
        promised = warning.partition("mi_collect(true) in the program would give back ")[2]
        assert float(promised.partition(" MiB")[0]) == pytest.approx(returned / MIB, rel=0.1)


@short_form("mimalloc")
@pytest.mark.parametrize("allocator", ["mimalloc", "mimalloc-preloaded", "mimalloc-static"])
def test_a_leak_check(allocator):
    program, env = fixture_on(allocator, "lost.c")
    profile, _ = profile_command([program], "--by", "region,holder", "--skip", "chain", env=env)
    check_lost(profile)
    assert profile.row("keep_list")["holder"] == "lost:kept_list" and not profile.diagnostics
    result = run([ALLOCPROF, "--limit", "leaked-bytes=0", "--excuse", "lose_*", "--", program],
                 env=env)
    assert result.returncode == 0, result.stderr


@long_form_only
def test_a_stripped_rust_program():
    program = rust_keeper("mimalloc")
    output_of(["strip", program])
    target = start_gated([program])
    wait_until(lambda: is_at_gate(target.pid))
    profile = snapshot(target.pid, "--by", "size")
    # Its standard input has a buffer of 8 KiB.
    assert profile.row(size=8192)["live"] == 1
    assert not kinds(profile) and profile["totals"]["leaked"] == 0


ARROW_JOB = """
import ctypes, sys, threading
sys.modules["numpy"] = None
import pyarrow
pool = pyarrow.mimalloc_memory_pool()
# With up to 63 bytes more for their alignment, these just fit mimalloc's size classes.
FITTING = [pyarrow.allocate_buffer((1 << bits) - 64, pool)
           for bits in range(14, 23) for _ in range(8)]
fitting = pool.bytes_allocated()
ODD = [pyarrow.allocate_buffer(10_000 + 7777 * i, pool) for i in range(100)]
STRAY = ctypes.c_void_p(ODD[-1].address + 5000)  # as any object's stale word might point
def churn():
    while True:
        [pyarrow.allocate_buffer(64 << bits, pool) for bits in range(14)]
print("ready", fitting, pool.bytes_allocated() - fitting, sep="\\n", flush=True)
if sys.argv[1] == "busy":
    threading.Thread(target=churn, daemon=True).start()
sys.stdin.read()
"""


@short_form("idle")
@pytest.mark.parametrize("state", ["idle", "busy"])
def test_the_buffers_of_pyarrow(state):
    """Arrow counts the sizes that were asked for. A size class is at most a quarter larger."""
    Path("job.py").write_text(ARROW_JOB)
    target = start_gated([runtime("pandas") / "bin/python", "job.py", state])
    fitting, odd = (int(read_line(target.stdout)) for _ in range(2))
    for _ in range(10 if state == "busy" else 1):
        profile = snapshot(target.pid, "--by", "holder")
        held = summed(profile["rows"], "holder", "live_bytes")
        assert held["__main__.FITTING"] == pytest.approx(fitting, rel=0.01)
        assert odd <= held["__main__.ODD"] <= 1.25 * odd
        assert not kinds(profile) and profile["totals"]["leaked"] == 0
