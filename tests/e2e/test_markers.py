"""Regions that C and C++ programs mark, against each program's own account of them."""
import sys
from pathlib import Path

import pytest

from support.build import ALLOCPROF, BUILD, REPOSITORY, SANITIZED, fixture
from support.calls import (THROWING, assert_distribution, assert_samples, calls_of, gaps,
                           marked_fixture, values_of)
from support.processes import output_of, run
from support.profiling import ledgers, profile_attached, profile_command

DISTRIBUTION = {"overlap", "outer", "spread", "recurse"}


def scene(name):
    return [marked_fixture("markers.c"), name]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-O0"]), ("clang", []), ("gcc", ["-static", "-no-pie"]),
    ("gcc", ["-s", "-flto", "-ffunction-sections", "-Wl,--gc-sections"])])
def test_a_known_distribution(compiler, flags):
    program = marked_fixture("markers.c", *flags, compiler=compiler)
    profile, output = profile_command([program, "distribution"])
    assert assert_samples(profile, output) == DISTRIBUTION
    assert not gaps(profile) and not profile.warnings_but("missing-symbols")


def test_a_running_process():
    assert assert_samples(*profile_attached(scene("distribution"))) == DISTRIBUTION


def test_the_whole_system(box):
    box.root.install(scene("distribution")[0])
    pid, open_gate, log = box.start_gated("markers distribution")
    profiler = box.start_profiler("-a")
    open_gate()
    output = box.sh(f"wait {pid} && cat {log}")
    assert assert_samples(profiler.stop(), output) == DISTRIBUTION


def test_unattached_markers_do_nothing():
    assert {line["region"] for line in ledgers(output_of(scene("distribution")))} == DISTRIBUTION
    assert output_of(scene("names")) == "ready\n"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_guards_end_when_exceptions_pass(compiler):
    profile, output = profile_command([marked_fixture("regions_throw.cc", compiler=compiler)])
    assert assert_samples(profile, output) == set(THROWING)
    assert not gaps(profile)


def test_marked_names_are_apart_from_functions():
    profile, _ = profile_command([marked_fixture("regions_throw.cc")], "--region", "shop::parse")
    both = {calls["marked"]: calls for calls in profile["calls"] if "parse" in calls["region"]}
    assert both[True]["samples"] == both[False]["samples"] == 100
    assert both[True]["histograms"] == both[False]["histograms"]


def test_unbalanced_markers_spoil_nothing():
    profile, output = profile_command(scene("unbalanced"))
    assert assert_samples(profile, output) == {"good"}
    assert gaps(profile) == {"good": (5, 2), "stray": (0, 2), "forgotten": (1, 0)}
    assert profile.warnings("region good: 5 left open and 2 ended without a begin")
    table = output_of([ALLOCPROF, "--", *scene("unbalanced")])
    assert "good: 4 calls, 5 left open, 2 ended without a begin\n" in table


def test_a_region_that_covers_the_process_and_ends_on_another_thread():
    profile, _ = profile_command(scene("hopping"))
    assert_distribution(calls_of(profile, "wide"), "allocs", range(11, 111, 11))
    assert_distribution(calls_of(profile, "narrow"), "allocs", range(1, 11))


def test_threads_that_race_on_one_id_spoil_no_other_region():
    assert assert_samples(*profile_command(scene("races"))) == {"after"}


def test_a_child_does_not_inherit_open_regions():
    profile, output = profile_command(scene("forks"))
    assert assert_samples(profile, output) == {"both"}
    assert gaps(profile) == {"both": (0, 1)}


def test_names_are_read_with_care():
    profile, table = profile_command(scene("names"), "-o", "table.txt", program=SANITIZED)
    samples = {calls["region"]: calls["samples"] for calls in profile["calls"]}
    hostile, = (name for name in samples if name.startswith("a:b"))
    assert hostile.isprintable() and "\033" not in Path("table.txt").read_text()
    assert samples == {"edge": 1, "far": 1, "first": 2, "second": 1, "x" * 127: 1, hostile: 1,
                       "[unnamed]": 3}


def test_too_many_names_are_reported():
    profile, _ = profile_command(scene("many-names"))
    assert len(profile["calls"]) == 4096
    assert profile.warnings("8 begins and ends were left out")


def test_too_many_open_regions_are_reported():
    profile, _ = profile_command(scene("too-many-open"), "--limit", "deep:allocs:p50=0", status=1)
    deep = calls_of(profile, "deep")
    assert deep["lost"] > 0 and deep["samples"] + deep["lost"] == 40000 and not gaps(profile)
    assert profile.warnings(f"region deep: {deep['lost']} calls found no room")
    assert values_of(calls_of(profile, "early"), "allocs") == [3]
    saved, = Path().glob("profile-*.json")
    assert f"calls, {deep['lost']} lost\n" in output_of([ALLOCPROF, "report", saved])


@pytest.mark.parametrize("compiler, language", [
    ("gcc", "-std=c99"), ("clang", "-std=c99"), ("g++", "-std=c++11"), ("clang++", "-std=c++20"),
    ("clang", "--target=aarch64-linux-gnu")])
def test_the_header_compiles_cleanly(compiler, language):
    Path("user.c").write_text('#include <allocprof.h>\nvoid f(void) { allocprof_begin("a"); }\n')
    output_of([compiler, language, "-x", "c++" if "++" in compiler else "c", "-ffreestanding", "-c",
               "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{BUILD}/include", "user.c"])


def test_what_make_install_installs_works(tmp_path):
    prefix = tmp_path / "prefix"
    output_of(["make", "-C", REPOSITORY, f"BUILD={BUILD}", f"PREFIX={prefix}", "-o", "all",
               "install"], env={"MAKEFLAGS": ""})
    assert (prefix / "share/allocprof/Allocprof.swift").exists()
    output_of(["gcc", "-pthread", f"-I{prefix}/include", REPOSITORY / "examples/regions.c"])
    assert calls_of(profile_command(["./a.out"])[0], "request")["samples"] == 1000

    package, = prefix.glob("lib/**/allocprof/__init__.py")
    script = (f"import allocprof, ctypes\nlibrary = ctypes.CDLL('{prefix}/lib/liballocprof.so')\n"
              "with allocprof.region('module'):\n"
              "    library.allocprof_begin(b'library'); library.allocprof_end(b'library')")
    profile, _ = profile_command([sys.executable, "-c", script], "--runtime", "native",
                                 env={"PYTHONPATH": str(package.parents[1])})
    assert {calls["region"]: calls["samples"] for calls in profile["calls"]} == {
        "module": 1, "library": 1}


def test_the_example():
    example = fixture(REPOSITORY / "examples/regions.c", f"-I{BUILD}/include")
    result = run([ALLOCPROF, "--region=split", "--limit=request:allocs:p99=12", "--", example])
    assert result.returncode == 3
    assert "limit exceeded: request has allocs p99 = 42, over 12" in result.stderr
    assert "regions:split: 1,000 calls" in result.stdout
