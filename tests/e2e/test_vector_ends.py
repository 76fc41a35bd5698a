"""Pointers to the end of a block, where that is also the start of the next."""
from support.build import ALLOCPROF, fixture, fixture_on
from support.processes import run
from support.profiling import start_gated
from support.snapshots import snapshot

COUNT, BYTES = 100, 1024


def test_a_buffer_that_looks_like_a_vectors_end_is_kept_and_lost_vectors_are_lost():
    # Debug data would tell what the words are.
    program, env = fixture_on("jemalloc", "adjacent_buffers.c", "-Wl,--strip-debug")
    profile = snapshot(start_gated([program], env=env).pid, "--by", "holder,size")
    assert profile.row(holder="adjacent_buffers:streams", size=BYTES)["live"] == 4 * COUNT
    assert 0.9 * COUNT <= profile.row(holder="[unreachable]", size=BYTES)["live"] <= COUNT


def test_an_empty_array_is_kept_by_the_pointer_past_its_length():
    program, env = fixture_on("jemalloc", "empty_arrays.cc")
    for arguments, least, most in ([], 0, 0), (["lose"], 900, 1000):
        profile = snapshot(start_gated([program, *arguments], env=env).pid)
        assert least <= profile["totals"]["leaked"] <= most


def test_an_empty_array_passes_a_leak_check():
    check = [ALLOCPROF, "--limit", "leaked-bytes=0", "--", fixture("empty_arrays.cc")]
    assert [run(command).returncode for command in (check, [*check, "lose"])] == [0, 3]
