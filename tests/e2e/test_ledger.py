"""Every counter equals the fixture's own ledger, on every allocator."""
import pytest

from support.build import ALLOCATORS, fixture, fixture_on
from support.profiling import (assert_matches, cases, ledgers, profile_attached, profile_command)

CXX_ALLOCATORS = [name for name in ALLOCATORS if "musl" not in name]
# The fixture cannot know the order in which its threads' calls reached the allocator.
RACING = {"churns"}
# Each call site is a stack of its own, and a row's peak is the sum of theirs.
ONE_CALL_SITE = {"leaks", "temporaries", "builds_up_and_down", "zero_bytes", "reallocs", "produces"}


def check(profile, ledger, **keys):
    for name, truth in cases(ledger).items():
        row = profile.row(name, **keys)
        assert_matches(row, truth, but=() if name in ONE_CALL_SITE else ["peak_bytes"])
        assert name in RACING or truth["peak_bytes"] <= row["peak_bytes"] <= truth["bytes"]
    assert profile["quality"]["lost"] == 0


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_malloc_family(allocator):
    program, env = fixture_on(allocator, "heap.c")
    profile, output = profile_attached([program], env=env)
    ledger, = ledgers(output)
    assert ("jemalloc_extensions" in ledger) == allocator.startswith("jemalloc")
    check(profile, ledger)
    assert_matches(profile["totals"], ledger["total"])
    assert profile["quality"]["warnings"] == []
    if "musl" not in allocator:
        assert profile["quality"]["truncated_stacks"] == 0


@pytest.mark.parametrize("allocator", CXX_ALLOCATORS)
def test_new_and_delete(allocator):
    program, env = fixture_on(allocator, "new.cc")
    profile, output = profile_attached([program], env=env)
    ledger, = ledgers(output)
    check(profile, ledger)
    assert_matches(profile["totals"], ledger["total"])
    assert profile["quality"]["truncated_stacks"] == 0


@pytest.mark.parametrize("allocator", ["glibc", "glibc-static", "musl", "jemalloc-preloaded"])
def test_started_command(allocator):
    program, env = fixture_on(allocator, "heap.c")
    profile, output = profile_command(["env", *(f"{k}={v}" for k, v in env.items()), program])
    check(profile, *ledgers(output))
    # What main allocates before its gate is seen too, as the probes were in from the start.
    assert any(names[0] == "main" and sample["bytes"] == 5 for sample, names, _ in profile.stacks())


@pytest.mark.parametrize("allocator, source", [
    *((name, "heap.c") for name in ("glibc", "musl", "jemalloc", "tcmalloc", "mimalloc")),
    *((name, "new.cc") for name in ("glibc", "jemalloc", "tcmalloc", "mimalloc"))])
def test_no_frees_counts_each_request_once(allocator, source):
    program, env = fixture_on(allocator, source)
    profile, output = profile_attached([program], "--no-frees", env=env)
    # An entry probe cannot see what became of these requests.
    undecidable = {"realloc_to_zero", "jemalloc_extensions"}
    for name, truth in cases(ledgers(output)[0]).items():
        if name not in undecidable:
            row = profile.row(name)
            assert (row["allocs"], row["bytes"]) == (truth["allocs"], truth["bytes"]), name
    assert set(profile["totals"]) == {"allocs", "bytes"}
    assert profile.warnings("count requests")
    assert bool(profile.warnings("too large to succeed")) == (source == "heap.c")


def test_perf_event_links():
    target = [fixture("heap.c")]
    profile, output = profile_command(target, env={"ALLOCPROF_NO_MULTI_LINKS": "1"})
    check(profile, *ledgers(output))


def test_musl_stacks_are_whole_or_marked():
    program, _ = fixture_on("musl", "heap.c")
    profile, _ = profile_attached([program])
    stacks = list(profile.stacks())
    assert len(stacks) > 10
    for _, names, cut in stacks:
        assert cut or names[-1] in ("_start", "_start_c", "__clone"), names
        assert "main" in names or "work" in names, names
