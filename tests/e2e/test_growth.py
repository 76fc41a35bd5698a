"""Growth that looks like a full cache, or that no row shows."""
import json
import re
import time

import pytest

from support import inspection
from support.build import fixture
from support.processes import read_line
from support.profiling import Profile, Profiler, open_gate, start_gated
from support.saved import report

MIB = 1 << 20
NO_LEAK = "no sign of a leak"


def step(target):
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"


def begin(scene, *options):
    target = start_gated([fixture("resizing.c"), scene])
    profiler = Profiler("-p", target.pid, "-m", "live-bytes", *options)
    step(target)
    return profiler, target


def verdicts(profile):
    return {each["kind"]: each["message"] for each in profile.diagnostics
            if each["kind"] != "missing-symbols"}


def mib_in(message, pattern):
    return float(re.search(pattern.replace("SIZE", r"([\d.]+) MiB"), message)[1])


@pytest.mark.parametrize("scene, added_mib, mode", [
    ("reallocates", 64 + 4, ""), ("adds_an_eighth", 8, ""), ("copies", 32, ""),
    ("reallocates", 64 + 4, "--sample 512K --inject")])
def test_a_resized_block_is_judged_by_its_change_in_size(scene, added_mib, mode):
    found = verdicts(begin(scene, *mode.split())[0].stop())
    assert list(found) == ["resized-blocks"]
    assert mib_in(found["resized-blocks"], "reserved SIZE more") == pytest.approx(added_mib, abs=1)


@pytest.mark.parametrize("scene", ["caches", "caches_large_blocks"])
def test_a_full_cache_is_no_leak(scene):
    found = verdicts(begin(scene)[0].stop())
    assert list(found) == ["replaced-older"] and NO_LEAK in found["replaced-older"]


def test_a_container_that_fills_beside_a_cache_is_not_level():
    message = verdicts(begin("caches_and_fills")[0].stop())["replaced-older"]
    assert NO_LEAK not in message and mib_in(message, "rose by SIZE") == pytest.approx(6, abs=2)


def test_a_leak_after_a_free_of_as_much_is_not_level():
    profiler, target = begin("frees_then_leaks")
    profiler.catch_up()
    step(target)
    message = verdicts(profiler.stop())["replaced-older"]
    assert NO_LEAK not in message and mib_in(message, "rose by SIZE") == pytest.approx(38.5, abs=2)


def test_a_leak_into_free_space_beside_a_cache_is_not_level():
    message = verdicts(begin("caches_and_leaks_into_holes")[0].stop())["replaced-older"]
    assert NO_LEAK not in message and "1,000 more blocks" in message


def test_a_leak_into_free_space_replaces_nothing():
    profile = begin("leaks_into_free_space")[0].stop()
    assert profile["totals"]["live"] == 40000 and verdicts(profile) == {}


def second_step_alone(scene):
    """The profile under a --last that covers the scene's second step, and not its first."""
    profiler, target = begin(scene)
    time.sleep(0.2)  # moments of the history are at least 0.1 s apart
    profiler.catch_up()
    first_ns = Profile.read(profiler.path)["run"]["duration_ns"]
    step(target)
    whole = profiler.stop()
    assert verdicts(whole) == {}
    window = f"{(whole['run']['duration_ns'] - first_ns) // 10**6}ms"
    return Profile(json.loads(report(profiler.path, "--last", window, "-f", "json")))


def test_last_says_that_reserved_capacity_is_being_filled():
    window = second_step_alone("reserves")
    message = verdicts(window)["unallocated-growth"]
    assert window["totals"]["live_bytes"] == 0 and "64.0 MiB from resizing:reserves" in message
    assert mib_in(message, "SIZE of the growth") == pytest.approx(12, abs=2)


def test_last_allows_for_the_overhead_of_tiny_blocks():
    window = second_step_alone("leaks_tiny_blocks")
    assert window["totals"]["live_bytes"] == 4 * 150000 and verdicts(window) == {}


def test_a_large_share_of_a_small_part_comes_with_the_size_of_that_part():
    profiler, target = begin("is_big_already")
    profiler.stop()
    percent = 100 * 2 * MIB / inspection.status_bytes(target.pid, "RssAnon")
    for form in ("table", "html"):
        said = re.search(r"Shares are of 2.0 MiB, which is ([\d.]+)%",
                         report(profiler.path, "-f", form))
        assert said and float(said[1]) == pytest.approx(percent, abs=0.1)
    profiler, _ = begin("caches")
    profiler.stop()
    assert "Shares are of" not in report(profiler.path)
