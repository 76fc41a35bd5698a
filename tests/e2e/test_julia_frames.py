"""Names of Julia's functions, in each way of choosing the target."""
import re
from pathlib import Path

import pytest

from support.forms import short_form
from support.julias import (ENV, SCRIPTS, VERSIONS, command, copy_into, frames_of, home,
                            start_julia, unreadable_types)
from support.profiling import Profiler, finish, profile_command

pytestmark = pytest.mark.parametrize("version", VERSIONS)


def line_of(comment):
    lines = (SCRIPTS / "names.jl").read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"# {comment}"))


def named_share(profile):
    """Of the distinct frames, and of all by their allocations, whichever is less."""
    named, weight = {}, {True: 0, False: 0}
    for sample in profile["samples"]:
        for index, frame in zip(profile["stacks"][sample["stack"]]["frames"],
                                frames_of(profile, sample)):
            in_image = frame.get("module", "").endswith("sys.so")
            if frame.get("interpreted") or frame["name"] == "[jit]" or in_image:
                named[index] = bool(frame.get("interpreted") and not in_image
                                    and frame["name"] != "[stub]" and frame.get("file"))
                weight[named[index]] += sample.get("allocs", 0)
    assert len(named) > 500
    return min(sum(named.values()) / len(named), weight[True] / sum(weight.values()))


def stack_of(profile, function, type_name):
    return next(frames_of(profile, sample) for sample, names, _ in profile.stacks()
                if function in names and sample.get("type") == type_name)


def test_names_outlive_the_process(version):
    target = start_julia(home(version), "names.jl", threads=2)
    package_images = re.findall(r"compiled/.*/Shapes\S*\.so",
                                Path(f"/proc/{target.pid}/maps").read_text())
    profiler = Profiler("-p", target.pid, "--by", "region,type", "-o", "stacks.folded")
    finish(target)
    profile, script = profiler.wait(), str(SCRIPTS / "names.jl")

    methods = profile.rows(region="Main:make", type="Main.Item", file=script)
    assert {row["line"]: row["allocs"] for row in methods} == \
        {line_of("make-int"): 11, line_of("make-float"): 13}
    assert len({(row["file"], row["line"]) for row in profile.rows(region="Main:generic")}) == 1
    late = profile.row(region="Main:compiled_late", type="Main.Item")
    assert (late["allocs"], late["file"], late["line"]) == (19, script, line_of("late"))

    circle = profile.row(region="Shapes.Round:circle", type="Shapes.Round.Circle")
    assert package_images
    assert (circle["allocs"], Path(circle["file"]).name, circle["line"]) == (17, "Shapes.jl", 8)
    repeat = profile.row(region="Base:repeat", type="String")
    assert (repeat["allocs"], repeat["file"]) == (17, "strings/substring.jl")

    calls = {(frame["name"], frame["at"]) for sample in profile["samples"]
             if sample.get("type") == "Main.Item" for frame in frames_of(profile, sample)}
    assert {("make", line_of("make-int-call")), ("helper", line_of("helper")),
            ("inlines", line_of("inlines-call"))} <= calls
    assert profile.row(region="Main:inlines")["allocs"] == 2
    assert "Main:work;Main:inlines;Main:helper;Main:Item " in Path("stacks.folded").read_text()

    assert profile.row(region="Main:spawner", type="Task")["tasks"] == 789
    assert profile["totals"]["tasks"] == 789
    from_c = profile.row(region="Main:from_c")
    assert (from_c["allocs"], from_c["bytes"]) == (1, 12345)
    assert named_share(profile) >= 0.98


@short_form("1.10")
def test_a_command_from_its_first_object_to_its_last(version):
    code = "f(n) = [Ref(i) for i in 1:n]; f(23); run(`true`); exit(7)"
    profile, _ = profile_command([home(version) / "bin/julia", "--startup-file=no", "-e", code],
                                 "--runtime", "julia", "--by", "type", env=ENV, status=7)
    assert profile.row(type="Base.RefValue{Int64}")["allocs"] >= 23
    stack = stack_of(profile, "f", "Base.RefValue{Int64}")
    assert [frame["name"] for frame in stack].count("f") == 1
    assert not unreadable_types(profile)
    assert named_share(profile) >= 0.98
    assert (profile["quality"]["lost"], profile.warnings_but("unexplained-growth")) == (0, [])
    assert len(profile["gc"]) == 1


@short_form("1.12")
def test_every_process(version, box):
    copy_into(box.root, version)
    julia = " ".join(map(str, command(home(version), "loop.jl")))
    pid, open_gate, log = box.start_gated(f"env HOME=/tmp OPENBLAS_NUM_THREADS=1 {julia}")
    profiler = box.start_profiler("-a --exact --by process,region,type")
    open_gate()
    box.sh(f"until [ $(wc -l <{log}) = 2 ]; do sleep 0.05; done")
    profile = profiler.stop()
    row = profile.row(region="Main:nested")
    assert not profile.warnings("return probe")
    assert (row["pid"], row["type"], row["allocs"]) == (pid, "Main.Point", 20000)
