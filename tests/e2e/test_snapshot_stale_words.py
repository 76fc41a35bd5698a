"""A doubtful word gives way to a sure path, and a slab is no object of its first class."""
import sys
from pathlib import Path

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


FAR_WORDS = """
import ctypes, sys
malloc = ctypes.CDLL(None).malloc
malloc.restype = ctypes.c_void_p
data = malloc(4 << 20)
STRAY = ctypes.c_void_p(data + 5000)
OWNER = ctypes.c_void_p(malloc(32))
ctypes.memset(OWNER, 0, 32)
ctypes.c_void_p.from_address(OWNER.value).value = data
LONE = ctypes.c_void_p(malloc(2 << 20) + 5000)
print("ready", flush=True)
sys.stdin.read()
"""


def test_an_object_that_points_far_into_a_block_has_it_only_if_no_record_does():
    Path("job.py").write_text(FAR_WORDS)
    target = start_gated([sys.executable, "job.py"])
    wait_until(lambda: is_asleep(target.pid))
    held = summed(snapshot(target.pid, "--by", "holder")["rows"], "holder", "live_bytes")
    assert held["__main__.OWNER"] == pytest.approx(4 << 20, rel=0.01)
    assert held["__main__.LONE"] == pytest.approx(2 << 20, rel=0.01)
