"""The free lists of glibc's malloc: fast bins and threads' caches."""
import pytest

from support.build import SANITIZED, fixture
from support.processes import read_line, wait_until
from support.profiling import start_gated
from support.pythons import is_asleep
from support.snapshots import kinds, snapshot

KEPT = 1000


def snapshot_of(*arguments):
    target = start_gated([fixture("glibc_lists.c"), *arguments])
    pid = int(read_line(target.stdout))
    assert read_line(target.stdout) == "ready\n"
    wait_until(lambda: is_asleep(pid))
    return snapshot(pid, "--by", "size", program=SANITIZED)


def test_whole_lists_are_no_damage():
    profile = snapshot_of("fast", "nothing")
    assert profile.row(size=64)["live"] == KEPT and not kinds(profile)


@pytest.mark.parametrize("place", [
    "fast noise", "fast null", "fast pointer", "fast loop", "head null",
    "cache noise", "cache null", "cache loop", "cache key"])
def test_a_write_to_a_freed_block_is_damage(place):
    profile = snapshot_of(*place.split())
    assert kinds(profile) == {"damaged-heap"} and profile["totals"]["leaked"] == 0
    # The block that was written to no longer looks free.
    assert KEPT <= profile.row(size=64)["live"] <= KEPT + 1


def test_a_child_has_not_lost_the_caches_of_its_parents_threads():
    profile = snapshot_of("fork")
    assert profile["totals"]["leaked"] == 0 and not kinds(profile)
