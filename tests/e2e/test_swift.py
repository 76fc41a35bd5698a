"""Swift's objects, tasks and reference counts, against programs whose numbers are known."""
import re
import shutil
from pathlib import Path

import pytest

from support.build import ALLOCPROF, REPOSITORY, SANITIZED
from support.calls import assert_distribution, calls_of, gaps, region_options, values_of
from support.forms import short_form
from support.processes import output_of, run
from support.profiling import assert_matches, profile_attached, profile_command
from support.swift import LEAKS, check_leaks, in_root, objects, swift_fixture, total

BUILDS = [["-O"], ["-Onone"], ["-O", "-static-stdlib"]]
each_build = pytest.mark.parametrize("flags", BUILDS, ids="".join)
# The tasks that each scene of references.swift makes.
SCENES = {"group 100": 100, "group 789": 789, "group 5000": 5000, "failing group": 20,
          "async let": 30, "detached": 22, "actors": 30, "streams": 1, "collections": 0, "boxes": 0,
          "weak": 0, "unowned": 0, "promoted": 0, "throwing initialisers": 0, "x": 0}


@short_form("-O")
@each_build
def test_code_that_leaks_nothing_balances(flags):
    profile, _ = profile_command([swift_fixture("references.swift", *flags)])
    figures = {calls["region"]: (values_of(calls, "tasks"), values_of(calls, "balance"))
               for calls in profile["calls"]}
    assert figures == {name: ([tasks] * 2, [0, 0]) for name, tasks in SCENES.items()}
    assert all(calls_of(profile, name)["releases"]["p0"] > 0 for name in SCENES if name != "x")
    assert profile["quality"] == {**profile["quality"], "lost": 0, "truncated_stacks": 0}
    assert profile.warnings_but("missing-symbols") == []


def test_every_type_balances_by_itself():
    profile, _ = profile_command([swift_fixture("references.swift", "-O")], "--by", "type")
    # A key path is made once and kept.
    own = [row for row in profile["rows"]
           if "Shop." in row["type"] and "KeyPath" not in row["type"]]
    assert len(own) > 8
    assert {(row["balance"], row["live"]) for row in own} == {(0, 0)}, own
    # The optimiser put these on the stack: they have references, but are no allocations.
    assert_matches(profile.row(type="Shop.Local"), {"allocs": 0, "frees": 0, "balance": 0})
    assert_matches(profile.row(type="Swift.Task"), {"balance": 1, "live": 1})  # main's own


@short_form("-O", "-O-static-stdlib")
@each_build
def test_leaks_have_their_type_and_their_maker(flags):
    profile, _ = profile_attached(objects(*flags), "--by", "region,type")
    check_leaks(profile)
    assert_matches(profile.row("Shop.makeItems(_:)", type="Shop.Item"),
                   {"allocs": 1000, "bytes": 40 * 1000, "frees": 1000, "peak_bytes": 40})
    assert total(profile.rows("Shop.makeItems(_:)", type="[native]"), "allocs") < 10
    assert_matches(profile.row("Shop.countReferences(_:times:)", type="Shop.Item"),
                   {"retains": 5050, "releases": 5050, "balance": 0})
    for counter in ("tasks", "allocs"):
        assert total(profile.rows(type="Swift.Task"), counter) == 7


def test_a_program_in_another_root():
    shutil.copy(objects("-O", outside=False)[0], "objects")
    profile, _ = profile_attached(in_root(Path.cwd(), "./objects", LEAKS), "--by", "region,type",
                                  program=SANITIZED)
    check_leaks(profile)


def test_types_are_named_as_the_runtime_names_them_even_without_symbols():
    output_of(["strip", "-o", "bare", objects()[0]])
    profile, output = profile_command(["./bare", LEAKS], "--by", "type")
    names = re.findall(r"^type (.*)", output, re.M)
    assert len(names) == 18
    for name in names:
        name = re.sub(r"\(unknown context at \S+?\)\.|\(extension in \w+\):", "", name)
        # The runtime works this argument out from the extension's constraint.
        assert profile.row(type=name.replace("<Swift.Int>.Fixed", ".Fixed"))["releases"] > 0
    assert profile.row(type="Shop.Pack<...>")["allocs"] == 1
    assert_matches(profile.row(type="[box of Swift.Error]"), {"allocs": 10, "balance": 0})
    assert profile.row(type="Swift._ContiguousArrayStorage<Shop.Wide>")["bytes"] == 32 + 2 * 32


@short_form("-O", "-Onone")
@pytest.mark.parametrize("flags", [["-O"], ["-Onone"], ["-O", "-gnone"]], ids="".join)
def test_functions_are_named_without_a_toolchain(flags):
    profile, _ = profile_command(objects(*flags), "--by", "region,type", env={"PATH": "/nowhere"})
    makers = {(row["region"].partition(":")[2], row["type"]): row["allocs"]
              for row in profile["rows"] if row["allocs"]}
    expected = {
        ("Shop.Cart.add(count:)", "Shop.Holder<Shop.Cart>"): 190,
        ("Shop.Cart.total.getter", "Shop.Holder<Swift.UInt8>"): 1,
        ("closure #1 in Shop.Objects.main()", "Shop.Holder<Swift.UInt16>"): 1,
        ("Shop.generic(_:)", "Shop.Holder<Swift.Int16>"): 2,
        ("Shop.inParts()", "Shop.Holder<Swift.Int32>"): 2,
        ("Swift.String.boxed()", "Shop.Holder<Swift.String>"): 1,
        ("Shop.makeTypes()", "Shop.Local"): 1,
    }
    assert {key: makers.get(key) for key in expected} == expected
    assert len({row.get("line") for row in profile.rows("Shop.Objects.main()")}) == 1
    assert not [row for row in profile["rows"] if re.search(r"\$s|objectdestroy", row["region"])]


@short_form("-O", "-Onone")
@each_build
def test_swift_functions_as_regions(flags):
    names = ["Cart.add", "Shop.countReferences(_:times:)", "objects:Shop.generic", "inParts"]
    profile, _ = profile_command(objects(*flags), "--runtime", "swift", *region_options(names))
    throwing = calls_of(profile, "Shop.Cart.add(count:)")
    assert_distribution(throwing, "allocs", [count + count % 2 for count in range(20)])
    assert_distribution(throwing, "balance", [count % 2 for count in range(20)])
    for counter in ("retains", "releases"):
        assert_distribution(calls_of(profile, "Shop.countReferences(_:times:)"), counter,
                            range(1, 101))
    assert_distribution(calls_of(profile, "Shop.generic(_:)"), "allocs", [1, 1])
    assert not gaps(profile)
    assert bool(profile.warnings("merged objects:Shop.generic(_:)")) == ("-O" in flags)
    assert profile.warnings("cannot follow objects:Shop.inParts(), which is async")


def test_without_frees_there_is_no_balance():
    profile, _ = profile_command(objects(), "--no-frees", "--by", "region,type")
    assert_matches(profile.row("Shop.makeItems(_:)", type="Shop.Item"),
                   {"allocs": 1000, "bytes": 40 * 1000, "live": None, "balance": None})
    assert total(profile.rows("Shop.makeItems(_:)", type="[native]"), "allocs") < 10
    assert profile.row("Shop.countReferences(_:times:)", type="Shop.Item")["retains"] == 5050


def test_an_object_counts_once_with_or_without_the_swift_runtime():
    both, native = (profile_attached(objects(), "--runtime", runtimes)[0]
                    for runtimes in ("auto", "native"))
    for function in ("Shop.makeItems(_:)", "Shop.leakCycles(_:)", "Shop.makeTypes()"):
        truth = {counter: native.row(function)[counter] for counter in ("allocs", "bytes", "live")}
        assert_matches(both.row(function), truth)
    assert "retains" not in native["totals"]


def test_the_example():
    example = swift_fixture(REPOSITORY / "examples/task-group.swift", "-O")
    assert output_of([example]) == ""
    result = run([ALLOCPROF, "--limit", "task group:balance:p50=0", "--", example])
    assert result.returncode == 0, result.stderr
    table = result.stdout.partition("task group: 20 calls\n")[2].partition("\n\n")[0]
    figures = {line.split()[0]: line.split()[1:] for line in table.splitlines()}
    assert figures["tasks"] == ["789"] * 7
    # On a busy machine a worker may be late even for the example's pause.
    assert figures["balance"][1:4] == ["0"] * 3
