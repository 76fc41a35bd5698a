"""Heaps that are large enough for the graph's prefetching, its batches and its long queues."""
import pytest

from support.build import fixture
from support.forms import short_form
from support.heaps import linkage
from support.processes import read_line
from support.profiling import start_gated
from support.snapshots import snapshot

MIB = 40


@short_form("glibc-array-shuffled-stripped", "jemalloc-array-sparse-stripped", "glibc-table-debug")
@pytest.mark.parametrize("data", ["debug", "stripped"])
@pytest.mark.parametrize("shape", ["table", "tree-shuffled", "list-shuffled", "array-shuffled",
                                   "array-sparse"])
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_every_block_has_its_holder(allocator, shape, data):
    flags, env = linkage(allocator)
    # Symbols stay, or the two ends of a list would be two holders.
    program = fixture(fixture("small_blocks.cc", "-c", name="small_blocks.o"), *flags,
                      *["-Wl,--strip-debug"] * (data == "stripped"), compiler="g++")
    target = start_gated([program, shape, MIB], env=env)
    blocks = int(read_line(target.stdout))
    profile = snapshot(target.pid, "--by", "holder")
    kept = profile.row(holder=f"small_blocks:g_{shape.split('-')[0]}")["live"]
    # What main() last touched is still in its frame, which is the nearer root.
    stale = sum(row["live"] for row in profile.rows(holder="small_blocks:main (local)"))
    assert kept + stale == blocks and kept > 0.99 * blocks
    assert profile["totals"]["leaked"] == 0
