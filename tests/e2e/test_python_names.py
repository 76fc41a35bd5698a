"""Whom Python's objects are charged to: functions, lines, stacks and tasks."""
from collections import Counter
from pathlib import Path

import pytest

from support.build import fixture
from support.forms import short_form
from support.profiling import profile_command
from support.pythons import (SCRIPTS, VERSIONS, embedding, home, profile_script, python,
                             stacks_of)

THING = "__main__.Thing"


def line_with(text):
    lines = (SCRIPTS / "names.py").read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if text in line]


def profile_names(version, keys):
    Path("reloaded.py").write_text("class Own: pass\ndef make(): return Own()\n")
    return profile_script(python(version), "names.py", options=["--by", keys])[0]


@short_form("3.11", "3.12", "3.14")
@pytest.mark.parametrize("version", VERSIONS)
def test_each_function_is_one_row(version):
    profile = profile_names(version, "region,type")
    for count, name in enumerate(["Foo.bar", "bar", "outer.<locals>.bar"], 1):
        assert profile.row(region=f"__main__:{name}", type=THING)["allocs"] == count
    assert {row["line"]: row["allocs"] for row in profile.rows("twice", type=THING)} == \
        dict(zip(line_with("def twice"), (4, 5)))

    assert profile.row("größe", type="__main__.Größe")["allocs"] == 6
    assert profile.row("作る", type="__main__.Größe.箱")["allocs"] == 7
    assert profile.row("𠮷", type=THING)["allocs"] == 8

    for number in range(200):
        for type in (THING, f"made.Type{number}"):
            assert profile.row(region=f"made:made_{number}", type=type)["allocs"] == 1
    assert profile.row(region="reloaded:make", type="reloaded.Own")["allocs"] == 3

    floats = profile.row("float_temporaries", type="float")
    assert floats["allocs"] >= 5000 and floats["live"] == floats["live_bytes"] == 0
    assert not profile.rows(type="[unknown]") and not profile.rows(region="[unknown]")
    assert not profile["quality"]["estimated"]


@short_form("3.11", "3.13", "3.15")
@pytest.mark.parametrize("version", VERSIONS)
def test_lines(version):
    profile = profile_names(version, "region,line,type")
    assert {row["line"]: row["allocs"] for row in profile.rows("two_lines", type=THING)} == \
        {line_with("# the first line")[0]: 1, line_with("# the second line")[0]: 2}
    assert profile.row("long", type=THING)["line"] == 3002


@short_form("3.11", "3.12", "3.14")
@pytest.mark.parametrize("version", VERSIONS)
def test_python_and_native_frames_interleave(version):
    library = fixture("python/callbacks.c", "-shared", "-fPIC")
    profile, _ = profile_script(python(version), "native.py", library)
    ours = {"<module>", "outermost", "middle", "innermost", "calls_back", "allocates"}

    def seen(stacks):
        return Counter(tuple(name for name in names if name in ours)
                       for names in stacks.elements())

    outer = ("calls_back", "outermost", "<module>")
    inner = ("calls_back", "middle", *outer)
    assert seen(stacks_of(profile, THING)) == {("innermost", *inner): 5}
    mallocs = Counter({names: count for names, count in stacks_of(profile, None).items()
                       if names[0] == "allocates"})
    assert seen(mallocs) == {("allocates", *outer): 5, ("allocates", *inner): 5}
    for name in ("outermost", "middle"):
        assert profile.row(name, type="[native]")["live_bytes"] == 5 * 12345
    for stack in profile["stacks"]:
        frames = [profile["frames"][index] for index in stack["frames"]]
        functions = [profile["functions"][frame["function"]] for frame in frames]
        if any(function.get("interpreted") for function in functions):
            assert f"python{version}" not in [function.get("module") for function in functions]
    assert profile["quality"]["truncated_stacks"] == 0


def test_a_host_that_calls_python_from_two_places():
    profile, _ = profile_command([embedding("3.13", "handlers.c")], env=home("3.13"))
    assert {names[:3]: count for names, count in stacks_of(profile, THING).items()} == \
        {("handle", "on_request", "main"): 60, ("handle", "on_timer", "main"): 30}


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.15"])
def test_deep_stacks_are_whole_or_marked(version):
    profile, _ = profile_script(python(version), "recursion.py")
    stacks = [(names[0], names.count(names[0]), "<module>" in names, cut)
              for sample, names, cut in profile.stacks() if sample.get("type") == THING]
    assert sorted(stack[:2] for stack in stacks if stack[2:] == (True, False)) == \
        [("plain", 1), ("plain", 2), ("plain", 150),
         ("through_c", 1), ("through_c", 2), ("through_c", 20)]
    assert [stack[2] for stack in stacks if stack[3]] == [False]


def test_numpy_data_is_charged_to_the_function():
    profile, _ = profile_script(python("3.11"), "arrays.py", options=["--skip", "numpy.*"])
    live = sum(row["live_bytes"] for row in profile["rows"] if ":makes_arrays" in row["region"])
    assert 7 * 800000 <= live < 7 * 801000


@short_form("3.11", "3.12", "3.14")
@pytest.mark.parametrize("version", VERSIONS)
def test_tasks_are_charged_to_the_caller_of_asyncio(version):
    profile, _ = profile_script(python(version), "tasks.py", options=[])
    tasks = {row["region"].replace(".<locals>.<listcomp>", ""): row["tasks"]
             for row in profile["rows"] if row.get("tasks")}
    assert tasks == {"__main__:spawns": 789, "__main__:subclasses": 1, "__main__:gathers": 3}
    assert profile["totals"]["tasks"] == 793
