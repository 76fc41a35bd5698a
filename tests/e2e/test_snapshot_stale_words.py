"""A doubtful word gives way to a sure path, and a slab is no object of its first class."""
import pytest

from support.build import SANITIZED, fixture
from support.processes import wait_until
from support.profiling import start_gated
from support.pythons import is_asleep
from support.snapshots import snapshot, summed


def profile_by(keys):
    target = start_gated([fixture("stale_words.cc", "-g0")])
    wait_until(lambda: is_asleep(target.pid))
    return snapshot(target.pid, "--by", keys, program=SANITIZED)


@pytest.mark.parametrize("size, holders", [
    pytest.param(1024, {"whole_owner": 20, "whole_link": 2}, id="free-link"),
    pytest.param(2048, {"torn_owner": 20, "torn_link": 2}, id="partly-overwritten-link"),
    pytest.param(65536, {"wrapped_owner": 1}, id="middle-against-header"),
    pytest.param(4096, {"only_link": 22}, id="doubtful-link-still-holds"),
    pytest.param(512, {"list_owner": 20}, id="true-list")])
def test_holders(size, holders):
    found = summed(profile_by("holder,size").rows(size=size), "holder", "live")
    assert {name: found[f"stale_words:{name}"] for name in holders} == holders


def test_only_slabs_lose_their_class():
    found = summed(profile_by("type").rows(), "type", "live")
    assert {name: found[name] for name in ("Leaf", "Rare", "Row", "Text", "Large")} == {
        "Leaf": 0, "Rare": 1, "Row": 1, "Text": 2, "Large": 1}
