"""One threaded service on every allocator, against its ledger and the allocator's statistics."""
import pytest

from support.build import fixture_on
from support.forms import IS_LONG, short_form, sized
from support.heaps import ALLOCATORS, LINKAGES, LOST_PARTS, Service
from support.profiling import Profiler, start_gated
from support.snapshots import MIB, areas, kinds, snapshot, summed

# Those of --by size, which hold a Connection and a Session with their counts.
LOST_SIZES = {512: "Connection", 1024: "Session"}


def bytes_in_use(profile, allocator):
    """As the allocator counts them: glibc with the header of each block."""
    totals = profile["totals"]
    return totals["live_bytes"] + 8 * totals["live"] * allocator.startswith("glibc")


def check_leaks(profile, ledger):
    leaked = summed(profile["rows"], "size", "leaked")
    assert set(leaked) == set(LOST_SIZES), profile.rows(holder="[unreachable]")
    for size, part in LOST_SIZES.items():
        assert 0.9 * ledger[part]["blocks"] <= leaked[size] <= ledger[part]["blocks"]


@short_form("glibc", "jemalloc-static", "tcmalloc-preloaded", "tcmalloc-static", "mimalloc",
            "mimalloc3")
@pytest.mark.parametrize("allocator", LINKAGES)
def test_an_idle_service(allocator):
    # glibc's statistics count its thread caches as in use, which are under 1% of this much.
    service = Service(allocator, mib=128 if allocator.startswith("glibc") else 16, stripped=True)
    profile = snapshot(service.pid, "--by", "holder,size")
    assert kinds(profile) == {"leaked"}
    assert bytes_in_use(profile, allocator) == pytest.approx(service.in_use(), rel=0.01)
    check_leaks(profile, service.ledger())
    # The service writes to all that it keeps. No part of the heap passes for other memory.
    kept = sum(part["bytes"] for part in service.ledger().values())
    assert areas(profile)["malloc"] == pytest.approx(kept, rel=0.03)
    assert areas(profile)["malloc-free"] > 0 and areas(profile)["anonymous"] < 3 * MIB


def check_classes(profile, ledger):
    """A vtable tells these, with or without symbols."""
    blocks = summed(profile["rows"], "type", "live")
    assert blocks["LoginEvent"] == ledger["audit_"]["blocks"] - 1
    leaked = summed(profile["rows"], "type", "leaked_bytes")
    assert leaked == {part: pytest.approx(ledger[part]["bytes"], rel=0.03) for part in LOST_PARTS}


@short_form("glibc-global", "jemalloc-local", "tcmalloc-global", "mimalloc-local",
            "mimalloc3-global")
@pytest.mark.parametrize("place", ["global", "local"])
@pytest.mark.parametrize("allocator", LINKAGES)
def test_members_and_types(allocator, place):
    service = Service(allocator, mib=16, local=place == "local")
    profile = snapshot(service.pid, "--by", "holder,type")
    ledger = service.ledger()
    pattern = "main (local local_service.{})" if place == "local" else "g_service.{}"
    parts = {pattern.format(part): part for part in ("cache_", "audit_", "buffers_", "archive_")}
    held = summed(profile["rows"], "holder", "live_bytes")
    for holder, part in {**parts, "scratch": "scratch"}.items():
        assert held[f"heap_service:{holder}"] == pytest.approx(ledger[part]["bytes"], rel=0.03)
    check_classes(profile, ledger)


@short_form("tcmalloc")
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_classes_in_a_stripped_service(allocator):
    service = Service(allocator, mib=16, stripped=True)
    check_classes(snapshot(service.pid, "--by", "holder,type"), service.ledger())


@short_form("tcmalloc")
@pytest.mark.parametrize("allocator", LINKAGES)
def test_a_busy_service(allocator):
    service = Service(allocator, mib=64 if allocator.startswith("glibc") else 16)
    ledger = service.ledger()
    service.tell("busy")
    for _ in range(sized(1, 20 if allocator in ALLOCATORS else 2)):
        profile = snapshot(service.pid, "--by", "holder,size")
        assert bytes_in_use(profile, allocator) == pytest.approx(service.in_use(), rel=0.03)
        # Verdicts on a running target are a matter of statistics.
        if IS_LONG:
            check_leaks(profile, ledger)


@short_form("tcmalloc")
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_profile_tells_what_is_lost_from_what_is_kept(allocator):
    service = Service(allocator, mib=4)
    before = service.ledger()
    profiler = Profiler("-p", service.pid, "--by", "holder,size")
    service.tell("grow")
    after = service.ledger()
    profile = profiler.stop()
    assert "unwalked-allocator" not in kinds(profile)
    check_leaks(profile, {part: {"blocks": after[part]["blocks"] - before[part]["blocks"]}
                          for part in LOST_PARTS})
    # Half of the cache's blocks are its texts.
    texts = summed(profile.rows(size=2048), "holder", "live")
    assert "[anonymous]" not in texts and 2 * sum(texts.values()) == pytest.approx(
        after["cache_"]["blocks"] - before["cache_"]["blocks"], rel=0.03)


@pytest.mark.parametrize("allocator, filler", [
    ("glibc", "text"), ("jemalloc", "number"), ("tcmalloc", "number"),
    ("mimalloc-static", "number")])
def test_data_that_looks_like_an_allocators_records(allocator, filler):
    program, env = fixture_on(allocator, "lookalikes.c")
    target = start_gated([program, 20_000, filler], env=env)
    profile = snapshot(target.pid, "--by", "size")
    assert kinds(profile) == {"leaked"}
    assert 19_900 <= profile["totals"]["leaked"] <= 20_000
