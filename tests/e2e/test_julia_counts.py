"""Julia's allocations, types and collections, against what Julia itself counts."""
import re
from collections import Counter

import pytest

from support.build import SANITIZED
from support.forms import short_form
from support.julias import (ENV, VERSIONS, command, home, profile_window, start_julia,
                            unreadable_types)
from support.processes import read_line
from support.profiling import Profiler, finish, open_gate, profile_command

pytestmark = pytest.mark.parametrize("version", VERSIONS)
N = 300  # as in paths.jl


@short_form("1-1.10", "4-1.12")
@pytest.mark.parametrize("threads", [1, 4])
def test_every_path_equals_gc_num(version, threads):
    target = start_julia(home(version), "paths.jl", threads=threads)
    profile, truth = profile_window(target, "--by", "region,type,thread")
    allocs, sizes, types, native, tids = Counter(), Counter(), Counter(), Counter(), set()
    for sample, names, _ in profile.stacks():
        case = next((name for name in names if name in truth["cases"]), None)
        if "type" not in sample:
            native[case] += sample["bytes"]
        elif "allocs" in sample:
            assert not {"frees", "live", "live_bytes", "peak_bytes"} & set(sample)
            allocs[case] += sample["allocs"]
            sizes[case] += sample["bytes"]
            types[case, sample["type"]] += sample["allocs"]
            tids |= {sample["tid"]} if case == "case_pool" else set()

    assert {case: (allocs[case], sizes[case]) for case in truth["cases"]} == \
        {case: (seen["allocs"], seen["bytes"]) for case, seen in truth["cases"].items()}
    assert (allocs.total(), sizes.total()) == (truth["total"]["allocs"], truth["total"]["bytes"])
    assert len(tids) == threads
    expected = {("pool", "Main.Point"): N, ("big", "Main.Huge"): N, ("strings", "String"): 2200,
                ("arrays", "Array{Float64,1}"): N, ("arrays", "Array{Int32,2}"): N,
                ("buffers", "[buffer]"): N, ("weak", "WeakRef"): N, ("malloc", "[malloc]"): 3 * N,
                ("collected", "Main.Point"): N,
                ("collected", "Base.RefValue{Tuple{Int64,Int64}}"): N}
    assert {(case, name): types[f"case_{case}", name] / threads
            for case, name in expected} == expected
    buffers = profile.rows("case_buffers", type="[buffer]")
    assert sum(row["allocs"] for row in buffers) == N * threads
    assert not unreadable_types(profile)
    # The blocks behind Julia's objects are not counted again; the collector has some of its own.
    assert native["case_adopted"] >= threads * 10 * N * (N + 1) // 2
    for name, seen in truth["cases"].items():
        if not seen["collections"] and name != "case_adopted":
            assert native[name] < seen["bytes"] / 4, name
    assert profile["quality"] == {"lost": 0, "truncated_stacks": 0, "estimated": False,
                                  "warnings": profile.warnings("native rows of julia")}
    [gc] = profile["gc"]
    assert (gc["collections"], gc["pause_ns"]) == \
        (truth["total"]["collections"], truth["total"]["pause_ns"])


@short_form("1.10")
def test_types_agree_with_julias_profiler_while_it_compiles(version):
    target = start_julia(home(version), "types.jl")
    profile, theirs = profile_window(target, "--runtime", "julia", "--by", "type",
                                     program=SANITIZED)
    ours = Counter({row["type"]: row["allocs"] for row in profile["rows"]})
    unknown = sum(theirs.pop(f"Profile.Allocs.{name}Type", 0) for name in ("Unknown", "Corrupt"))
    theirs["[buffer]"] = theirs.pop("Profile.Allocs.BufferType", 0)
    theirs = Counter(theirs)

    assert ours.total() > 10000 and ours["CodeInstance"] > 0
    assert not unreadable_types(profile)
    assert theirs - ours == {}
    assert (ours - theirs).total() == unknown, ours - theirs
    for parameters in ("Union{Nothing,Int64},3", "Any,:name", "Any,(1,2)", "Any,true",
                       "Any,NamedTuple{(:a,:b),Tuple{Int64,String}}"):
        assert ours[f"Main.Outer.Inner.Cell{{{parameters}}}"] == 1


@short_form("1.12")
def test_a_type_at_the_address_of_a_freed_one_has_its_own_name(version):
    target = start_julia(home(version), "reuse.jl")
    profiler = Profiler("-p", target.pid, "--runtime", "julia", "--by", "type")
    assert int(finish(target)) > 30
    found = {row["type"]: row["allocs"] for row in profiler.wait()["rows"]
             if re.fullmatch(r".*\.T\d+", row["type"])}
    assert found == {f"Main.M{i}.T{i}": i for i in range(1, 121)}


@short_form("1.12")
def test_a_command_equals_gc_num_from_its_start(version):
    profile, output = profile_command(command(home(version), "whole.jl"), "--runtime", "julia",
                                      env=ENV)
    assert profile["totals"]["allocs"] == int(output)
    # No row has what loading the system image takes.
    assert profile.warnings_but("unexplained-growth") == []
    assert min(frame.get("line", 0) for frame in profile["frames"]) == 0


@short_form("1.12")
def test_bursts_name_types_and_code_that_came_between_them(version, priority):
    target = start_julia(home(version), "bursts.jl")
    profile, truth = profile_window(target, "--max-overhead", 20, "--by", "region,type")
    made = {row["region"]: row for row in profile["rows"] if row["type"].startswith("Main.Made")}

    assert {region: row["type"] for region, row in made.items()} == \
        {f"Main:make{i}": f"Main.Made{i}" for i in (1, 2, 3)}
    assert profile["quality"]["estimated"] and not unreadable_types(profile)
    assert profile["run"]["probe_hits"] < truth["allocs"] / 2
    [gc] = profile["gc"]
    assert (gc["collections"], gc["pause_ns"]) == (truth["collections"], truth["pause_ns"])


@short_form("1.10")
def test_gc_only(version):
    target = start_julia(home(version), "collector.jl")
    profile, truth = profile_window(target, "--gc-only")
    [gc] = profile["gc"]

    assert truth["total"]["collections"] > 3
    assert (gc["collections"], gc["pause_ns"]) == \
        (truth["total"]["collections"], truth["total"]["pause_ns"])
    assert len(gc["heap_bytes"]) == gc["collections"]
    # Of those that were not asked for, the fixture knows only the sum.
    longest, unasked = max(truth["pauses"]), truth["total"]["pause_ns"] - sum(truth["pauses"])
    assert longest <= gc["longest_pause_ns"] <= max(longest, unasked)
    assert gc["heap_bytes"][-3:] == truth["sizes"]
    assert profile["totals"] == {} and profile["rows"] == []


@short_form("1.10")
def test_the_last_object_of_a_killed_process_is_counted(version):
    target = start_julia(home(version), "loop.jl")
    profiler = Profiler("-p", target.pid, "--runtime", "julia", "-i", "100ms")
    open_gate(target)
    read_line(target.stdout)
    target.kill()
    assert profiler.wait().row("nested")["allocs"] == 20000
