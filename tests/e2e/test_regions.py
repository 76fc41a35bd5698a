"""--region on unmodified programs, against each program's own account of its calls."""
import re
from pathlib import Path

import pytest

from support.build import ALLOCATORS, ALLOCPROF, SANITIZED, fixture
from support.calls import (FUNCTIONS, PERCENTILES, THROWING, assert_distribution, assert_samples,
                           calls_of, check_every_ending, gaps, nearest_rank, region_options,
                           values_of)
from support.processes import output_of, run
from support.profiling import Profiler, ledgers, profile_attached, profile_command
from support.services import load_redis, start_redis

TAIL_CALLS = "-foptimize-sibling-calls"
BUILDS = {
    "gcc-O2": ("gcc", [TAIL_CALLS]),
    "gcc-O0": ("gcc", ["-O0"]),
    "gcc-hardened": ("gcc", [TAIL_CALLS, "-fcf-protection", "-D_FORTIFY_SOURCE=2", "-fno-plt",
                             "-fstack-protector-all", "-fno-omit-frame-pointer"]),
    "clang-O2": ("clang", [TAIL_CALLS]),
    "static": ("gcc", [TAIL_CALLS, "-static"]),
    "musl": ("musl-gcc", [TAIL_CALLS, *ALLOCATORS["musl"][1]]),
    "jemalloc": ("gcc", [TAIL_CALLS, "-ljemalloc"]),
}


def program(build="gcc-O2"):
    compiler, flags = BUILDS[build]
    return fixture("regions.c", *flags, compiler=compiler)


@pytest.mark.parametrize("build", BUILDS)
def test_every_way_to_leave_a_function(build):
    check_every_ending(*profile_command([program(build)], *region_options(FUNCTIONS)))


@pytest.mark.parametrize("env", [{}, {"ALLOCPROF_NO_MULTI_LINKS": "1"}], ids=["multi", "perf"])
def test_a_running_process(env, monkeypatch):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    check_every_ending(*profile_attached([program()], *region_options(FUNCTIONS)))


def test_under_sanitizers():
    check_every_ending(*profile_command([program()], *region_options(FUNCTIONS), program=SANITIZED))


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("g++", ["-O0"]), ("g++", ["-static"]),
                                             ("clang++", [TAIL_CALLS])])
def test_exceptions(compiler, flags):
    profile, output = profile_command([fixture("regions_throw.cc", *flags, compiler=compiler)],
                                      *region_options(THROWING))
    assert assert_samples(profile, output) == set(THROWING)
    assert not gaps(profile)


@pytest.mark.parametrize("function", ["malloc", "strdup", "free"])
@pytest.mark.parametrize("options", [[], ["--no-frees"]], ids=["frees", "no-frees"])
def test_an_allocator_as_the_region(function, options):
    profile, _ = profile_command([fixture("regions_odd.c"), "allocators"], "--region",
                                 f"libc.so.6:{function}", *options)
    sizes = {"malloc": [*range(1, 11), 6, 6, 6], "strdup": [6] * 3, "free": [0] * 13}[function]
    assert_distribution(calls_of(profile, function), "bytes", sizes)
    if not options:
        assert_distribution(calls_of(profile, function), "frees", [int(not n) for n in sizes])


def test_a_return_from_the_first_branch_needs_no_probe_in_the_caller():
    """Threads call free(NULL) as they end, with every signal blocked, so they cannot be held."""
    profile, _ = profile_command([program()], "--region", "libc.so.6:free")
    assert calls_of(profile, "free")["frees"]["p0"] == 0 and not gaps(profile)


def test_a_tail_call_made_from_a_place_that_only_a_run_shows():
    profile, output = profile_command([fixture("regions_odd.c", TAIL_CALLS), "indirect"],
                                      "--region", "jumps_to_malloc")
    assert_samples(profile, output)
    assert not gaps(profile)


def test_such_a_call_that_ends_before_its_probe_is_in_gives_no_sample():
    profile, _ = profile_attached([fixture("regions_odd.c", TAIL_CALLS), "indirect"],
                                  "--region", "jumps_to_malloc")
    calls = calls_of(profile, "jumps_to_malloc")
    assert calls["left_open"] > 0 and calls["samples"] + calls["left_open"] == 10
    assert_distribution(calls, "bytes", range(1 + 2 * calls["left_open"], 20, 2))


def test_copies_and_parts_that_the_compiler_made_are_one_function():
    target = fixture("regions_odd.c", TAIL_CALLS)
    symbols = output_of(["nm", target])
    assert "split.part." in symbols and "cloned.constprop." in symbols and ".cold" in symbols
    functions = {"split", "split_again", "cloned"}
    profile, output = profile_command([target, "parts"], *region_options(functions))
    assert assert_samples(profile, output) == functions
    assert not gaps(profile)


def test_probes_avoid_instructions_that_the_kernel_refuses():
    functions = {"starts_locked", "ends_locked", "calls_then_jumps"}
    profile, output = profile_command([fixture("regions_odd.c"), "prefixes"],
                                      *region_options([*functions, "leaves", "only_refused"]))
    assert assert_samples(profile, output) == functions
    assert_distribution(calls_of(profile, "leaves"), "allocs", [3, 3])
    assert len(profile.warnings("the kernel cannot probe its start")) == 1 and not gaps(profile)


def test_a_real_server():
    server, port = start_redis()
    functions = ["processCommand", "setCommand", "zmalloc", "decrRefCount"]
    profiler = Profiler("-p", server.pid, *region_options(functions))
    load_redis(port, 300)
    profile = profiler.stop()
    statistics = output_of(["redis-cli", "-h", "127.0.0.1", "-p", port, "info", "commandstats"])
    sets = calls_of(profile, "setCommand")
    assert f"cmdstat_set:calls={sets['samples'] + sets['left_open']}," in statistics
    assert set(values_of(calls_of(profile, "zmalloc"), "allocs")) == {1}
    assert calls_of(profile, "decrRefCount")["allocs"]["p100"] == 0


def test_a_function_without_a_symbol_goes_by_its_address():
    address = int(re.search(r"(\w+) T spread", output_of(["nm", program()]))[1], 16)
    output_of(["strip", "-o", "bare", program()])
    profile, output = profile_command([Path("bare").resolve()], "--region", f"bare:{address:#x}")
    assert profile.row(f"{address:#x}")
    truth = [sample["allocs"] for sample in ledgers(output) if sample["region"] == "spread"]
    assert_distribution(calls_of(profile, f"{address:#x}"), "allocs", truth)


@pytest.mark.parametrize("name", ["nonesuch", "other:spread", "regions:0x1", "regions:0xzz"])
def test_a_name_that_matches_nothing_is_reported(name):
    profile, _ = profile_command([program()], "--region", name)
    assert profile.warnings(f"--region {name} matched no function")
    assert profile["calls"] == []


def test_without_frees_their_counters_are_absent():
    profile, output = profile_command([program()], "--no-frees", "--region", "recurse")
    truth = [sample["allocs"] for sample in ledgers(output) if sample["region"] == "recurse"]
    assert_distribution(calls_of(profile, "recurse"), "allocs", truth)
    assert set(calls_of(profile, "recurse")["histograms"]) == {"allocs", "bytes"}


def test_the_table():
    result = run([ALLOCPROF, *region_options(["spread", "never_returns"]), "--", program()])
    truth = [sample["allocs"] for sample in ledgers(result.stdout) if sample["region"] == "spread"]
    table = result.stdout.partition("regions:spread: 201 calls\n")[2].splitlines()
    assert table[0].split() == ["PER", "CALL", *(f"P{percent}" for percent in PERCENTILES)]
    assert table[1].split() == ["allocs", *(str(nearest_rank(truth, p)) for p in PERCENTILES)]
    assert "regions:never_returns: 0 calls, 1 left open\n" in result.stdout
