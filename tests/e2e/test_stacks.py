"""Whole stacks, right names, and the ways to group them."""
import os
import shutil
from pathlib import Path

import pytest

from support.build import FIXTURES, fixture
from support.mappings import MODES, check_stacks_under_lock
from support.processes import output_of
from support.profiling import (Profiler, finish, profile_attached, profile_command, start_gated)


def program(*flags):
    return fixture("stacks.c", FIXTURES / "namesake.c", *flags)


def line_of(mark):
    lines = (FIXTURES / "stacks.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"LINE: {mark} " in line)


def stack_of(profile, size):
    found = [(names, cut) for sample, names, cut in profile.stacks()
             if sample["bytes"] == size * sample["allocs"]]
    assert len(found) == 1, (size, found)
    return found[0]


@pytest.mark.parametrize("flags",
                         [[], ["-O0", "-fno-omit-frame-pointer"], ["-static"], ["-no-pie"]],
                         ids=str)
def test_stacks_reach_the_entry(flags):
    profile, _ = profile_attached([program(*flags)])
    expected = {
        150: ["recurses"] * 150 + ["main"],
        300: ["under_odd_frames", "realigned", "huge_frame", "main"],
        401: ["shared", "first_caller", "main"],
        402: ["shared", "second_caller", "main"],
        500: ["inlined", "two_lines", "main"],
    }
    for size, innermost in expected.items():
        names, cut = stack_of(profile, size)
        assert (names[:len(innermost)], names[-1], cut) == (innermost, "_start", False)
    names, cut = stack_of(profile, 10)
    assert names[0] == "in_handler" and not cut
    assert names[names.index("interrupted") + 1] == "main"
    assert stack_of(profile, 700)[0][0] == "in_coroutine"
    names, cut = stack_of(profile, 800)
    assert names[0] == "in_thread" and not cut
    names, cut = stack_of(profile, 1000)
    assert set(names) == {"recurses"} and len(names) >= 127 and cut


def test_regions_have_their_definitions_and_namesakes_stay_apart():
    profile, _ = profile_attached([program()])
    row = profile.row("two_lines")
    assert (row["bytes"], row["line"]) == (601 + 602, line_of("definition"))
    assert {(os.path.basename(row["file"]), row["bytes"]) for row in profile.rows("namesake")} == {
        ("stacks.c", 901), ("namesake.c", 902)}
    for counter in ("allocs", "bytes", "frees", "live", "live_bytes", "temporary"):
        assert sum(row[counter] for row in profile["rows"]) == profile["totals"][counter]


def test_namesakes_without_dwarf():
    profile, _ = profile_attached([program("-g0")])
    assert sorted(row["bytes"] for row in profile.rows("namesake")) == [901, 902]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_by_line(compiler):
    flags = ["-Dnoipa=noinline"] if compiler == "clang" else []
    target = fixture("stacks.c", FIXTURES / "namesake.c", *flags, compiler=compiler)
    profile, _ = profile_attached([target], "--by", "line")
    for mark, size in (("first", 601), ("second", 602), ("inlined", 500)):
        assert profile.row(line=line_of(mark), file=str(FIXTURES / "stacks.c"))["bytes"] == size


def test_by_thread_module_and_size():
    profile, output = profile_attached([program()], "--by", "thread,module,size")
    row = profile.row(thread="wo;rk?er")
    assert (row["module"], row["size"], row["bytes"]) == ("stacks", 1024, 800)
    assert row["tid"] != profile["processes"][0]["pid"]
    assert profile.row(module="stacks", size=16)["bytes"] == 10
    assert profile.row(module="stacks", size=256)["bytes"] == 150


def test_cumulative_counts_recursion_once_and_skip_charges_callers():
    profile, _ = profile_attached([program()], "--cumulative", "--skip", "stacks:sha*")
    assert profile.row("recurses")["bytes"] == 1150
    assert profile.row("huge_frame")["bytes"] == 300
    assert profile.row("first_caller")["bytes"] == 4010
    assert not profile.rows("shared")


def test_a_stripped_function_is_one_row_named_by_its_start():
    shutil.copy(program(), "stripped")
    start = next(int(line.split()[0], 16) for line in output_of(["nm", "stripped"]).splitlines()
                 if line.endswith(" two_lines"))
    output_of(["strip", "stripped"])
    profile, _ = profile_attached(["./stripped"])
    assert profile.row(region=f"stripped:{start:#x}")["bytes"] == 601 + 602 + 500


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build-id", "checksum"])
def test_debug_link(flags):
    shutil.copy(program(*flags), "linked")
    output_of(["objcopy", "--only-keep-debug", "--compress-debug-sections",
               "linked", "linked.debug"])
    output_of(["objcopy", "--strip-all", "--add-gnu-debuglink=linked.debug", "linked"])
    assert profile_attached(["./linked"])[0].row("two_lines")["line"] == line_of("definition")
    shutil.copy(program("-O0"), "linked.debug")
    assert not profile_attached(["./linked"])[0].rows("two_lines"), "named from another build"


def split_off_debug_file(name):
    output_of(["objcopy", "--only-keep-debug", name, f"{name}.debug"])
    output_of(["objcopy", "--strip-debug", f"--add-gnu-debuglink={name}.debug", name])


@pytest.mark.parametrize("is_inside", [True, False])
def test_debug_files_are_sought_in_the_targets_root_alone(is_inside):
    """The target's path, taken from our root, leads to the debug file too."""
    here = Path.cwd()
    inside = here / "root" / here.relative_to("/")
    inside.mkdir(parents=True)
    shutil.copy(program("-static"), "app")
    split_off_debug_file("app")
    for name in ["app"] + ["app.debug"] * is_inside:
        shutil.copy(name, inside)
    profile, _ = profile_attached(["unshare", "-m", "sh", "-ec", (
        f"mount --bind root root; cd root; mkdir old; pivot_root . old; exec {here}/app")])
    assert ("line" in profile.row("two_lines")) == is_inside


def test_dwarf_that_unpacks_to_far_more_is_left_out():
    shutil.copy(program(), "app")
    with open("zeros", "wb") as zeros:
        zeros.truncate(200 << 20)
    output_of(["objcopy", "--update-section=.debug_str=zeros", "app"])
    output_of(["objcopy", "--compress-debug-sections", "app"])
    profile, _ = profile_attached(["./app"])
    assert profile.rows("two_lines")
    assert [each["kind"] for each in profile.diagnostics] == ["unknown-names"]


def test_build_id_finds_the_names_of_libc():
    """Debian's valgrind brings libc6-dbg, which is found by build ID alone."""
    profile, _ = profile_attached([program()])
    assert "__libc_start_call_main" in stack_of(profile, 300)[0]


def test_awkward_path_and_a_file_replaced_on_disk(tmp_path):
    directory = tmp_path.joinpath("with space", *["long" * 50] * 8)
    directory.mkdir(parents=True)
    path = shutil.copy(program(), directory / "my app")
    target = start_gated([path])
    path.unlink()
    shutil.copy(fixture("heap.c"), path)
    profiler = Profiler("-p", target.pid)
    finish(target)
    assert profiler.wait().row(region="my app:two_lines")["bytes"] == 1203


@pytest.mark.parametrize("flags", [[], ["-g0"], ["-O0"]], ids=str)
def test_cxx_names(flags):
    profile, _ = profile_attached([fixture("names.cc", *flags)])
    assert profile.row("shop::Cart<int>::add")["bytes"] == 100
    assert sorted(row["bytes"] for row in profile.rows("shop::overloaded")) == [11, 22]
    assert profile.row("shop::through_allocator")["bytes"] == 800


@pytest.mark.parametrize("level", ["0", "2"])
def test_rust_names(level):
    output_of(["rustc", "-g", f"-Copt-level={level}", "-o", "names", FIXTURES / "names.rs"])
    profile, _ = profile_command(["./names"])
    assert profile.row(bytes=12345)["region"] == "names:names::shop::reserve"


@pytest.mark.parametrize("mode, counter, truth", MODES)
def test_jit_frames_while_the_mappings_are_locked(mode, counter, truth):
    profile, _ = profile_attached([fixture("locked_mappings.c")], mode)
    check_stacks_under_lock(profile, counter, truth)
