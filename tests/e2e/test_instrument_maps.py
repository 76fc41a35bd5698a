"""A run creates the BPF maps of the instruments that it uses, and of no other."""
import json

import pytest

from support import inspection
from support.build import SAMPLER, fixture
from support.processes import output_of
from support.profiling import Profiler, finish, start_gated

OWN_MAPS = {
    "--max-overhead=5": {"burst_control", "meters", "slices"},
    "--pages": {"spans", "span_counts", "page_totals"},
    "--sample=512K": {"pick_variance", "freed_picks"},
}


def map_names(pid):
    return {json.loads(output_of(["bpftool", "-j", "map", "show", "id", number])).get("name")
            for number in inspection.maps(pid)}


@pytest.mark.parametrize("options", [[], *([option] for option in OWN_MAPS)], ids=str)
def test_only_the_maps_in_use_exist(options):
    target = start_gated([fixture("pairs.c"), 1000], env={"LD_PRELOAD": str(SAMPLER)})
    profiler = Profiler(*options, "-p", target.pid)
    names = map_names(profiler.process.pid)
    finish(target)
    profiler.wait()
    assert "rows" in names
    for option, own in OWN_MAPS.items():
        assert names & own == (own if option in options else set())
