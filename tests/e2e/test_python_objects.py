"""Counts and bytes of Python objects, against what the interpreter itself can tell."""
import json
import subprocess

import pytest

from support.forms import short_form
from support.processes import output_of
from support.profiling import profile_attached, profile_command
from support.pythons import (BY_TYPE, COUNT, KINDS, SCRIPTS, STEADY, THREADS, VERSIONS, check_kinds,
                             compiled_for, object_rows, profile_script, python)
from support.runtimes import unavailable

N = COUNT * THREADS
FREE_LIST_VERSIONS = ("3.11", "3.12")


def check_large_bytes_count_once(profile):
    row = profile.row("large_bytes")
    assert (row["allocs"], row["bytes"]) == (N, N * bytes(900).__sizeof__())


@short_form("3.11-drop", "3.12-drop", "3.13-keep", "3.14-keep", "3.15-drop")
@pytest.mark.parametrize("fate", ["keep", "drop"])
@pytest.mark.parametrize("version", VERSIONS)
def test_each_kind_when_attached(version, fate):
    profile, _ = profile_script(python(version), "kinds.py", COUNT, THREADS, fate)
    check_kinds(profile, live=fate == "keep")
    check_large_bytes_count_once(profile)
    size = output_of([python(version), "-S", "-c", "print(repr(10 ** 30).__sizeof__())"])
    assert profile.row("digits", type="str")["bytes"] == N * int(size)
    assert not profile["quality"]["estimated"]
    assert profile["quality"]["truncated_stacks"] == 0
    assert len(profile["quality"]["warnings"]) == (version in FREE_LIST_VERSIONS)
    assert bool(profile.warnings("temporary and peak_bytes")) == (version in FREE_LIST_VERSIONS)


@short_form("3.11-keep", "3.12-drop", "3.15-keep")
@pytest.mark.parametrize("version, fate", [(version, "keep") for version in VERSIONS]
                         + [(version, "drop") for version in FREE_LIST_VERSIONS])
def test_live_is_taken_as_shutdown_begins(version, fate):
    profile, _ = profile_command([python(version), SCRIPTS / "kinds.py", COUNT, THREADS, fate],
                                 *BY_TYPE, stdin=subprocess.DEVNULL, env=STEADY)
    check_kinds(profile, live=fate == "keep")
    assert not profile["quality"]["estimated"]


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_an_exit_that_we_cannot_hold(version):
    profile, _ = profile_attached([python(version), SCRIPTS / "kinds.py", COUNT, THREADS, "keep"],
                                  *BY_TYPE, env=STEADY)
    check_kinds(profile, live=True)
    needs_sweep = version in FREE_LIST_VERSIONS
    assert profile["quality"]["estimated"] == needs_sweep
    assert bool(profile.warnings("live and live_bytes are approximate")) == needs_sweep


@pytest.mark.parametrize("version, allocator", [("3.11", "malloc"), ("3.12", "debug"),
                                                ("3.13", "debug"), ("3.14", "mimalloc")])
def test_other_allocators(version, allocator):
    profile, _ = profile_script(python(version), "kinds.py", COUNT, THREADS, "drop",
                                env={"PYTHONMALLOC": allocator})
    for name, type in KINDS.items():
        row = profile.row(name, type=type)
        assert (row["allocs"], row["live"]) == (N, 0), row
    assert profile.row("large_bytes")["allocs"] == N
    # In a block that no probe saw, a new tuple's length is not set yet.
    assert all(0 <= row["bytes"] <= row["allocs"] << 20 for row in profile["rows"])
    assert bool(profile.warnings("mimalloc")) == (allocator == "mimalloc")


@short_form("3.11-options0-None", "3.14-options1-True")
@pytest.mark.parametrize("options, live", [(["--no-frees"], None), (["--runtime", "python"], True)])
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_with_fewer_probes(version, options, live):
    profile, _ = profile_script(python(version), "kinds.py", COUNT, THREADS, "keep",
                                options=[*BY_TYPE, *options])
    check_kinds(profile, live)
    check_large_bytes_count_once(profile)
    assert profile.row("a_string")["allocs"] == N


@short_form("3.12")
@pytest.mark.parametrize("version", VERSIONS)
def test_creations_of_a_real_workload(version):
    counter = compiled_for(version, "counter.c", "-shared", "-fPIC")
    told = output_of([python(version), SCRIPTS / "workload.py", "count", counter], env=STEADY)
    if not told:
        unavailable("this machine has no hardware watchpoints")
    truth = json.loads(told)
    assert truth > 30000
    for env in ({}, {"PYTHONTRACEMALLOC": "1"}):
        profile, _ = profile_script(python(version), "workload.py", "gates", env=env)
        counted = sum(row["allocs"] for row in object_rows(profile))
        assert counted == pytest.approx(truth, rel=0.001)
        assert not profile.rows(type="[unknown]") and not profile.warnings("JIT")
        assert not profile["quality"]["estimated"]


@short_form("3.11", "3.13", "3.15")
@pytest.mark.parametrize("version", VERSIONS)
def test_what_keeps_nothing_shows_no_leak(version):
    rounds = 30
    profile, _ = profile_script(python(version), "varied.py", rounds, options=["--by", "type"])
    assert len(profile["rows"]) > 50 and profile["totals"]["allocs"] > 1000 * rounds
    assert not [row for row in profile["rows"] if row["live"] >= rounds]
    assert not profile["quality"]["estimated"] and not profile.rows(type="[unknown]")


@short_form("3.11", "3.13")
@pytest.mark.parametrize("version", VERSIONS)
def test_leaked_bytes_are_those_of_tracemalloc(version):
    told = output_of([python(version), "-X", "tracemalloc", SCRIPTS / "leaks.py"],
                     stdin=subprocess.DEVNULL, env=STEADY)
    truth = json.loads(told.splitlines()[1])
    profile, _ = profile_script(python(version), "leaks.py", options=[])
    live = {name: profile.row(name)["live_bytes"] for name in truth}
    assert live.pop("leaks_nothing") <= truth.pop("leaks_nothing")
    assert live == pytest.approx(truth, rel=0.05)
    # The first block of each new arena is followed to its free, like any other.
    assert profile.row("leaks_over_many_arenas")["live"] >= 2 * 8000


@short_form("3.11---max-stacks", "3.14---max-blocks")
@pytest.mark.parametrize("option", ["--max-stacks", "--max-blocks"])
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_what_finds_no_room_is_lost_but_counted_once(version, option):
    # 3.11 may collect between a block and its object, which only the ledger can then match.
    script = ["leaks.py", *["no-gc"] * (version == "3.11")]
    whole, _ = profile_script(python(version), *script)
    cramped, _ = profile_script(python(version), *script, options=[option, 20])
    assert cramped["quality"]["lost"] > 0 and cramped.warnings(f"raise {option}")
    for counter in ("allocs", "bytes"):
        assert cramped["totals"][counter] == whole["totals"][counter]
