"""--sample: the preloaded library, and estimates beside the fixtures' own ledgers."""
import shutil
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCATORS, ALLOCPROF, INJECTED_SAMPLER, SAMPLER, fixture, fixture_on
from support.forms import long_form_only
from support.processes import output_of, read_line, run, wait_until
from support.profiling import (Profiler, assert_matches, cases, finish, ledgers, open_gate,
                               profile_attached, profile_command, start_gated)

SHARED = [name for name in ALLOCATORS if "static" not in name]
PRELOADED = {"LD_PRELOAD": str(SAMPLER)}


def patterns():
    return fixture("patterns.c", "-lm")


def preloaded(program, env, **options):
    """Samples every block of a program that has the library ahead of its allocator."""
    libraries = " ".join([str(SAMPLER), *env.values()])
    return profile_command(["env", f"LD_PRELOAD={libraries}", program], "--sample", "1", **options)


@pytest.mark.parametrize("allocator", SHARED)
def test_a_mean_of_one_byte_gives_the_ledger(allocator):
    profile, output = preloaded(*fixture_on(allocator, "heap.c"))
    for name, truth in cases(*ledgers(output)).items():
        if name not in ("zero_bytes", "realloc_to_zero"):
            assert_matches(profile.row(name), truth, but=["temporary", "peak_bytes"])
    assert not [f for f in profile["functions"] if "allocprof" in f["module"]]


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc"])
def test_each_form_of_new_counts_once(allocator):
    profile, output = preloaded(*fixture_on(allocator, "new.cc"))
    for name, truth in cases(*ledgers(output)).items():
        # Even at a mean of one byte, a block of a few bytes may be passed over.
        assert profile.row(name)["bytes"] == pytest.approx(truth["bytes"], abs=100)
        assert profile.row(name)["live"] == truth["live"]


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_throw_longjmp_and_swapcontext_out_of_new(allocator):
    program, _ = fixture_on(allocator, "unusual_exits.cc")
    profile, output = preloaded(program, {}, status=7)
    assert output.partition("{")[0] == run([program]).stdout.partition("{")[0]
    assert profile.row("afterwards")["bytes"] == ledgers(output)[0]["afterwards"]["bytes"]


# Over 20,000 picks each, so that chance alone all but never reaches 3%.
@pytest.mark.parametrize("pattern, gigabytes, mean", [
    ("tiny", 0.8, "32K"), ("huge", 24, "512K"), ("periodic", 24, "512K")])
def test_bytes_are_within_three_percent(pattern, gigabytes, mean):
    profile, output = profile_command([patterns(), pattern, gigabytes], "--sample", mean)
    for name, truth in cases(ledgers(output)[0]).items():
        row = profile.row(name)
        assert (row["bytes"], row["allocs"]) == pytest.approx((truth["bytes"], truth["allocs"]),
                                                              rel=0.03)
        assert row["live"] == row["live_bytes"] == 0
    assert profile["run"]["probe_hits"] < 150000


@long_form_only
def test_intervals_hold_the_totals():
    held = {"allocs": 0, "bytes": 0, "frees": 0, "live": 0, "live_bytes": 0}
    for _ in range(20):
        profile, output = profile_command([patterns(), "leak", 0.2], "--sample", "64K")
        truth = ledgers(output)[0]["total"]
        for counter in held:
            low, high = profile["quality"]["intervals"][counter]
            held[counter] += low <= truth[counter] <= high
            assert counter == "live" or high - low < truth[counter]
    # At 95%, fewer than this come once in 30,000 tries.
    assert min(held.values()) >= 14, held


def test_intervals_allow_for_small_blocks_that_were_never_picked():
    profile, _ = profile_command([fixture("crowd.c"), 1000], "--sample", "1G")
    low, high = profile["quality"]["intervals"]["allocs"]
    assert low <= 1000 <= high and profile.warnings("no block was picked")


def test_a_leak_of_one_percent_is_the_top_row():
    profile, output = profile_command([patterns(), "leak", 5.3], "--sample", "512K",
                                      "-m", "live-bytes")
    ledger = ledgers(output)[0]
    assert ledger["leaks"]["bytes"] * 100 == ledger["total"]["bytes"]
    assert profile["rows"][0]["region"] == "patterns:leaks"
    assert profile["rows"][0]["live_bytes"] == pytest.approx(ledger["leaks"]["bytes"], rel=0.5)


def test_forked_children_pick_different_blocks():
    profile, _ = profile_command([patterns(), "forks", 0], "--sample", "64K",
                                 "--by", "region,process")
    # Each of 200 children is picked from with a chance of 63%.
    assert 90 < len(profile.rows("tiny")) < 160


def mean_in(pid):
    """The semaphores, as the library sees them."""
    symbols = output_of(["nm", "-D", SAMPLER])
    address, = (int(line[:16], 16) for line in symbols.splitlines() if line.endswith("1_mean"))
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if SAMPLER.name in line)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(base + address)
        return sum(1 << bit for bit in range(32) if any(memory.read(2)))


@pytest.mark.parametrize("env", [{}, {"ALLOCPROF_NO_MULTI_LINKS": "1"}], ids=["multi", "perf"])
def test_a_preloaded_service_is_sampled_only_while_attached(env):
    target = start_gated([fixture("pairs.c"), 1000000], env=PRELOADED)
    for mean in (4096, 5000):
        assert mean_in(target.pid) == inspection.patched_bytes(target.pid) == 0
        profiler = Profiler("--sample", mean, "-p", target.pid, env=env)
        assert mean_in(target.pid) == mean
        open_gate(target)
        read_line(target.stdout)
        assert profiler.stop().row("pairs")["allocs"] == pytest.approx(1000000, rel=0.05)
    Profiler("--sample", "1K", "-p", target.pid, env=env).process.kill()
    wait_until(lambda: mean_in(target.pid) == inspection.patched_bytes(target.pid) == 0)


@pytest.mark.parametrize("options", [[], ["--no-frees"]])
def test_an_exact_profile_sees_through_the_library(options):
    program, _ = fixture_on("glibc", "new.cc")
    profile, output = profile_attached([program], *options, env=PRELOADED)
    for name, truth in cases(ledgers(output)[0]).items():
        row = profile.row(name)
        assert_matches(row, truth, but=set(truth) - set(row) | {"peak_bytes"})


def test_without_frees():
    profile, output = profile_command([fixture("heap.c")], "--sample", "1", "--no-frees")
    assert set(profile["totals"]) == {"allocs", "bytes"}
    assert profile.row("callocs")["bytes"] == ledgers(output)[0]["callocs"]["bytes"]


def test_more_picks_than_the_library_has_slots_for():
    profile, _ = profile_command([fixture("crowd.c"), 400000], "--sample", "1")
    assert_matches(profile.row("crowds"), {"allocs": 400000, "frees": 399990, "live": 10})


def test_a_full_block_map_is_reported():
    profile, output = profile_command([fixture("heap.c")], "--sample", "1", "--max-blocks", "30")
    assert profile.warnings("raise --max-blocks") and profile["quality"]["lost"] > 0
    assert profile["totals"]["bytes"] >= ledgers(output)[0]["total"]["bytes"]


@pytest.mark.parametrize("env", [[], [f"LD_PRELOAD={SAMPLER}"]], ids=["hooked", "preloaded"])
def test_early_calls_and_a_cxx_library_loaded_later(env):
    command = [fixture("late_cxx.c"), fixture("late_cxx_plugin.cc", "-shared", "-fPIC")]
    profile, output = profile_command(["env", *env, *command], "--sample", "1")
    assert output == output_of(command) == "bad_alloc\n"
    assert_matches(profile.row("run", region="late_cxx_plugin:run"), {"bytes": 1000, "live": 0})
    assert profile.row("allocate_early")["live"] == 0


def test_the_whole_system(box):
    box.root.copy(SAMPLER, f"/bin/{SAMPLER.name}")
    box.root.copy_libraries_of(SAMPLER)
    box.root.install(patterns())
    _, go, _ = box.start_gated(f"LD_PRELOAD=/bin/{SAMPLER.name} /bin/patterns periodic 0.5")
    box.start_gated("/bin/patterns tiny 0")
    profiler = box.start_profiler("-a --sample 32K --by process")
    go()
    box.sh("wait %1")
    profile = profiler.stop()
    assert profile.row(process="patterns")["bytes"] == pytest.approx(5e8, rel=0.05)
    assert profile.warnings("without the sampling library")


def refusal(*arguments, program=ALLOCPROF):
    result = run([program, "--sample", "512K", *arguments])
    assert result.returncode == 1, result
    return result.stderr.splitlines()[-1]


def test_what_cannot_be_sampled_says_what_to_do(tmp_path):
    target = start_gated([fixture("load.c")])
    assert f"start it with LD_PRELOAD={SAMPLER}" in refusal("-p", target.pid)
    assert finish(target) == "intact\n"
    assert "--pages" in refusal("--", fixture("heap.c", "-static", "-s"))
    assert "make install" in refusal("--", "true", program=shutil.copy(ALLOCPROF, tmp_path))


def test_a_command_gets_the_environment_that_it_was_given(tmp_path):
    """So allocprof may also be where LD_PRELOAD could not name it."""
    spaced = tmp_path / "a b"
    spaced.mkdir()
    shutil.copy(INJECTED_SAMPLER, spaced)
    profile, output = profile_command(["env"], "--sample", "1",
                                      program=shutil.copy(ALLOCPROF, spaced))
    assert profile["totals"]["allocs"] > 0 and "LD_PRELOAD" not in output
