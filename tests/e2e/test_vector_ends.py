"""Pointers to the end of a block, where that is also the start of the next."""
from support.build import fixture_on
from support.profiling import start_gated
from support.snapshots import snapshot

COUNT, BYTES = 100, 1024


def test_a_buffer_that_looks_like_a_vectors_end_is_kept_and_lost_vectors_are_lost():
    # Debug data would tell what the words are.
    program, env = fixture_on("jemalloc", "adjacent_buffers.c", "-Wl,--strip-debug")
    profile = snapshot(start_gated([program], env=env).pid, "--by", "holder,size")
    assert profile.row(holder="adjacent_buffers:streams", size=BYTES)["live"] == 4 * COUNT
    assert 0.9 * COUNT <= profile.row(holder="[unreachable]", size=BYTES)["live"] <= COUNT
