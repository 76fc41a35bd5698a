"""What is particular to the heap of gperftools' tcmalloc. test_heaps.py has the rest."""
import re
import shutil

import pytest

from support.build import LIBRARIES, fixture
from support.forms import short_form
from support.heaps import linkage
from support.processes import read_line
from support.profiling import finish, open_gate, profile_command, start_gated
from support.snapshots import MIB, areas, kinds, snapshot, summed, without_huge_pages

COUNT = 4000
BUILDS = ["tcmalloc", "tcmalloc-static", "tcmalloc-newest", "tcmalloc-newest-static"]


def program_on(build):
    return fixture("tcmalloc_heap.c", *linkage(build)[0])


def look_at(*arguments, build="tcmalloc", env=None):
    target = start_gated([program_on(build), *arguments], env=env, preexec_fn=without_huge_pages)
    return snapshot(target.pid, "--by", "holder,size"), target


def held(profile, counter="live"):
    return summed(profile["rows"], "holder", counter)


@short_form("tcmalloc-plain", "tcmalloc-newest-mmap", "tcmalloc-sampling")
@pytest.mark.parametrize("env", [
    pytest.param({}, id="plain"), pytest.param({"TCMALLOC_SKIP_SBRK": "1"}, id="mmap"),
    pytest.param({"TCMALLOC_SAMPLE_PARAMETER": "65536"}, id="sampling"),
    pytest.param({"TCMALLOC_AGGRESSIVE_DECOMMIT": "1"}, id="decommit"),
    pytest.param({"TCMALLOC_TRANSFER_NUM_OBJ": "4096"}, id="batches")])
@pytest.mark.parametrize("build", BUILDS)
def test_every_byte_is_accounted_for(build, env):
    profile, target = look_at("odd", build=build, env=env)
    assert profile["totals"]["live_bytes"] == int(finish(target))
    assert held(profile)["tcmalloc_heap:kept"] == COUNT
    assert held(profile)["tcmalloc_heap:large"] == 25
    assert profile["totals"]["leaked"] == 0 and not kinds(profile)
    assert areas(profile)["malloc"] < 32 * MIB


@short_form("tcmalloc-static", "tcmalloc-newest")
@pytest.mark.parametrize("build", BUILDS)
def test_its_records_keep_no_block(build):
    profile, _ = look_at("loses", build=build)
    assert set(summed(profile["rows"], "size", "leaked")) == {512}
    # A stale address, in a register or a frame, may keep the last few.
    assert COUNT - 5 <= profile["totals"]["leaked"] <= COUNT


@short_form("tcmalloc")
@pytest.mark.parametrize("build", BUILDS)
def test_the_leak_gate(build):
    gate = ["--by", "holder", "--limit", "leaked-bytes=0"]
    profile, _ = profile_command([program_on(build), "exits"], *gate)
    assert held(profile)["tcmalloc_heap:kept"] == COUNT
    assert "unwalked-allocator" not in kinds(profile)
    profile, _ = profile_command([program_on(build), "loses"], *gate, status=3)
    assert COUNT - 5 <= profile["totals"]["leaked"] <= COUNT


def test_the_advised_call_gives_back_what_it_promises():
    before, target = look_at("freed", env={"TCMALLOC_RELEASE_RATE": "0"})
    advice, = before.warnings("ReleaseFreeMemory")
    promised = float(re.search(r"would give back ([\d.]+) MiB", advice)[1]) * MIB
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    after = snapshot(target.pid)
    assert sum(areas(before).values()) - sum(areas(after).values()) == pytest.approx(
        promised, rel=0.01)
    assert promised == pytest.approx(64 * MIB, rel=0.01) and not kinds(after)


def test_two_copies_beside_glibc():
    shutil.copy(LIBRARIES / "libtcmalloc_minimal.so.4", "libpool.so")
    profile, _ = look_at("three", "./libpool.so")
    assert {name: held(profile, "live_bytes")[f"tcmalloc_heap:{name}"] / COUNT
            for name in ("kept", "other", "of_libc")} == {
                "kept": 2048, "other": 4096, "of_libc": 1000}
    # Each copy drops an object of 8 bytes at its start, and only one is excused.
    assert not kinds(profile) and set(summed(profile["rows"], "size", "leaked")) <= {8}


@pytest.mark.parametrize("damage", ["loop", "stray"])
def test_a_write_after_free_gives_a_partial_answer(damage):
    profile, _ = look_at(damage)
    assert "damaged-heap" in kinds(profile)
    assert 0.8 * COUNT / 2 <= held(profile)["tcmalloc_heap:kept"] <= COUNT / 2


def test_a_damaged_page_map_is_read_once():
    profile, _ = look_at("root", build="tcmalloc-static")
    assert held(profile)["tcmalloc_heap:kept"] == COUNT and not profile.warnings("cut short")


def test_the_debugging_build_is_not_guessed_at():
    target = start_gated([fixture("tcmalloc_heap.c", "-ltcmalloc_minimal_debug"), "loses"])
    profile = snapshot(target.pid)
    assert kinds(profile) == {"unwalked-allocator"} and profile.warnings("tcmalloc")
    assert not profile["rows"]
