"""Large heaps lose nothing; small limits lose nothing silently."""
import pytest

from support import inspection
from support.build import fixture
from support.forms import short_form
from support.processes import read_line
from support.profiling import (Profiler, assert_matches, ledgers, open_gate, profile_attached,
                               start_gated)


def test_three_million_blocks_over_65536_stacks():
    target = start_gated([fixture("many.c"), 16, 46])
    profiler = Profiler("-p", target.pid)
    empty = inspection.map_bytes(profiler.process.pid)
    open_gate(target)
    ledger, = ledgers(read_line(target.stdout))
    full = inspection.map_bytes(profiler.process.pid)
    profile = profiler.stop()
    assert ledger["total"]["live"] > 3_000_000
    assert_matches(profile["totals"], ledger["total"])
    assert_matches(profile.row("leaf"), ledger["leaf"])
    assert len(profile["stacks"]) == 65536
    assert profile["quality"] == {"lost": 0, "truncated_stacks": 0, "estimated": False,
                                  "warnings": []}
    assert full > 3 * empty, "the maps should grow with use"


@pytest.mark.parametrize("option, room", [("--max-stacks", 1), ("--max-blocks", 30)])
@pytest.mark.parametrize("then", [[], ["free"]], ids=str)
def test_attributed_plus_lost_is_the_truth(option, room, then):
    profile, output = profile_attached([fixture("many.c"), 8, 10, *then], option, room)
    truth = ledgers(output)[0]["total"]
    attributed, lost = profile.row("leaf"), profile.row(region="[lost]")
    for counter in ("allocs", "bytes", "frees", "live", "live_bytes"):
        assert attributed[counter] + lost[counter] == profile["totals"][counter] == truth[counter]
    assert 0 < attributed["allocs"] <= 300
    assert profile["quality"]["lost"] == lost["allocs"]
    assert profile.warnings(f"raise {option}")


@short_form("bytes")
@pytest.mark.parametrize("count, size", [(50000, 100000), ((1 << 24) + 5, 1000)],
                         ids=["bytes", "counts"])
def test_counts_pass_24_bits_and_bytes_32(count, size):
    target = start_gated([fixture("pairs.c", f"-DSIZE={size}"), count])
    profiler = Profiler("-p", target.pid, "--no-frees")
    open_gate(target)
    read_line(target.stdout, timeout=600)
    row = profiler.stop().row("pairs")
    assert (row["allocs"], row["bytes"]) == (count, count * size)
