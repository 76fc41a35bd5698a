"""A doubtful word gives way to a sure path, and a slab is no object of its first class."""
import pytest

from support.build import SANITIZED, fixture
from support.processes import wait_until
from support.profiling import start_gated
from support.pythons import is_asleep
from support.runtimes import runtime
from support.snapshots import snapshot, summed


def profile_by(keys):
    target = start_gated([fixture("stale_words.cc", "-g0")])
    wait_until(lambda: is_asleep(target.pid))
    return snapshot(target.pid, "--by", keys, program=SANITIZED)


@pytest.mark.parametrize("size, holders", [
    pytest.param(1024, {"whole_owner": 20, "whole_link": 2}, id="free-link"),
    pytest.param(2048, {"torn_owner": 20, "torn_link": 2}, id="partly-overwritten-link"),
    pytest.param(65536, {"wrapped_owner": 1}, id="middle-against-header"),
    pytest.param(32768, {"paged_owner": 1}, id="last-word-against-middle"),
    pytest.param(4096, {"only_link": 22}, id="doubtful-link-still-holds"),
    pytest.param(8192, {"the_parent": 100, "a_stranger": 1}, id="children-of-a-parent"),
    pytest.param(16384, {"the_head": 100, "a_settings": 0}, id="list-with-its-own-head"),
    pytest.param(131072, {"inside_a_pool": 1}, id="loader-against-program"),
    pytest.param(512, {"list_owner": 20}, id="true-list")])
def test_holders(size, holders):
    found = summed(profile_by("holder,size").rows(size=size), "holder", "live")
    assert {name: found[f"stale_words:{name}"] for name in holders} == holders


def test_only_slabs_lose_their_class():
    found = summed(profile_by("type").rows(), "type", "live")
    assert {name: found[name] for name in ("Leaf", "Rare", "Row", "Text", "Large")} == {
        "Leaf": 0, "Rare": 1, "Row": 1, "Text": 2, "Large": 1}


PRELUDE = """
import ctypes, sys
from ctypes import c_void_p
calloc = ctypes.CDLL(None).calloc
calloc.restype = c_void_p
def behind(steps, target):
    for step in range(steps):
        record = calloc(1, 64 + 32 * (step % 2))
        c_void_p.from_address(record + 8).value = target
        target = record
    return c_void_p(target)
data = calloc(1, 4 << 20)
"""
OWNERS = {
    "far-word": "STRAY = c_void_p(data + 5000); OWNER = behind(1, data)",
    "only-a-far-word": "OWNER = c_void_p(data + 5000); del data",
    "word-near-the-start": "STRAY = c_void_p(data + 56); OWNER = [c_void_p(data)]",
    "int": "OWNER = data; del data",
    # An array of one dimension uses two words of the three that malloc gives.
    "rest-of-an-arrays-shape": """
import numpy
STRAY = numpy.ones(10)
shape = c_void_p.from_address(id(STRAY) + 32).value
c_void_p.from_address(shape + 16).value = data
OWNER = behind(4, data)""",
    "word-back-into-a-handle": """
STRAY, OWNER = behind(1, data), behind(2, data)
c_void_p.from_address(data + 8).value = STRAY.value + 32
c_void_p.from_address(data + 16).value = OWNER.value""",
}


@pytest.mark.parametrize("case", OWNERS)
def test_the_holder_of_a_native_block_in_python(case):
    script = f"{PRELUDE}{OWNERS[case]}\ninput('ready\\n')"
    target = start_gated([runtime("pandas") / "bin/python", "-c", script])
    wait_until(lambda: is_asleep(target.pid))
    held = summed(snapshot(target.pid, "--by", "holder")["rows"], "holder", "live_bytes")
    assert held["__main__.OWNER"] == pytest.approx(4 << 20, rel=0.01)
