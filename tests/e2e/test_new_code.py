"""Libraries, threads and children that come in numbers; files that change, move or go."""
import os
import shutil
from pathlib import Path

import pytest

from support.build import ALLOCPROF, LIBRARIES, fixture
from support.lifecycles import allocator_plugin, copy_libraries
from support.processes import output_of, read_line, run, wait_until
from support.profiling import (Profile, Profiler, assert_matches, finish, ledgers,
                               profile_attached, profile_command, start_gated)


@pytest.fixture
def loader():
    return fixture("loader.c")


@pytest.mark.parametrize("profile_it, most_cut", [(profile_command, 0), (profile_attached, 50)])
def test_five_hundred_libraries(loader, priority, profile_it, most_cut):
    """A process that we did not start waits for us only so long, and this machine may be busy."""
    copy_libraries(500)
    profile, _ = profile_it([loader, "libraries", 500])
    whole = ["main" in names for _, names, _ in profile.stacks() if names[0] == "make"]
    assert len(whole) == 500 and whole.count(False) <= most_cut


def test_an_allocator_that_is_overwritten_and_loaded_again(loader):
    profile, _ = profile_command([loader, "overwrite", allocator_plugin(1), allocator_plugin(40)])
    rows = profile.rows("make")
    assert sum(row["allocs"] for row in rows) == 1001
    # The old code's lines are gone, unless a poll came in time. The new code's would be wrong.
    source = Path(rows[0]["file"]).read_text().splitlines()
    assert {source[row["line"] - 1] for row in rows if "line" in row} == {"void make(void)"}
    assert profile["quality"]["warnings"] == []


def test_an_allocator_after_many_other_libraries(loader):
    copy_libraries(100)
    shutil.copy(allocator_plugin(1), "100.so")
    profile, _ = profile_command([loader, "libraries", 101])
    assert sum(row["allocs"] for row in profile.rows("make")) == 101


def test_a_new_thread_is_not_traced(loader):
    assert profile_command([loader, "thread", "tracer"])[1].split()[-2:] == ["TracerPid:", "0"]


@pytest.mark.parametrize("scene", [["forks", 1], ["spawn"]])
def test_the_child_of_such_a_thread_is_counted_from_its_start(loader, scene):
    profile, _ = profile_command([loader, "thread", *scene])
    assert profile.row("in_child")["allocs"] == 10 and profile["quality"]["warnings"] == []


def test_an_allocator_that_such_a_thread_loads(loader):
    profile, _ = profile_command([loader, "thread", "call", allocator_plugin(1), "make"])
    assert profile.row("make")["allocs"] == 10 and profile["quality"]["warnings"] == []


def with_descriptors(limit, *arguments):
    return run(["prlimit", f"--nofile={limit}", ALLOCPROF, "-o", "p.json", *arguments])


def test_many_children_with_few_descriptors(loader):
    assert with_descriptors(1024, "--", loader, "forks", 1500).returncode == 0
    assert Profile.read("p.json").row("in_child")["allocs"] == 15000


def test_running_out_of_descriptors_is_reported(loader):
    copy_libraries(300)
    assert with_descriptors(300, "--", loader, "libraries", 300).returncode == 0
    assert Profile.read("p.json").warnings("ulimit -n")


@pytest.mark.parametrize("limit", [12, 20, 30, 50])
def test_too_few_descriptors_to_start(loader, limit):
    result = with_descriptors(limit, "-p", start_gated([loader, "tracer"]).pid)
    assert result.returncode == 1 and "ulimit -n" in result.stderr and "6.1" not in result.stderr


def test_a_process_that_execs_quickly_is_not_called_foreign():
    target = start_gated(["sh", "-c", "echo ready; read line; exec " + "env " * 300 + "true"])
    profiler = Profiler("-p", target.pid)
    finish(target)
    assert not profiler.wait().warnings("x86-64")


@pytest.fixture
def inside():
    """The words that run a command in a mount namespace of this test's own."""
    holder = start_gated(["unshare", "-m", "sh", "-c", "echo ready; read line"])
    return ["nsenter", "-t", holder.pid, "-m", f"-w{Path.cwd()}"]


def profiler_inside(inside, *arguments):
    Path("allocprof").write_text(f"#!/bin/sh\nexec {' '.join(map(str, inside))} {ALLOCPROF} \"$@\"")
    os.chmod("allocprof", 0o755)
    return Profiler(*arguments, program="./allocprof")


@pytest.mark.parametrize("has_lower", [True, False])
def test_a_libc_that_was_copied_up_in_an_overlay(inside, has_lower):
    here = Path.cwd()
    output_of([*inside, "sh", "-ec", f"""
        mkdir layers merged; mount -t tmpfs none {here}/layers; cd {here}/layers
        mkdir lower upper work; cp {LIBRARIES}/libc.so.6 lower
        mount -t overlay none {here}/merged \\
            -o lowerdir=$PWD/lower,upperdir=$PWD/upper,workdir=$PWD/work
        """])
    target = start_gated([*inside, "env", f"LD_LIBRARY_PATH={here}/merged", fixture("heap.c")])
    output_of([*inside, "chmod", "700", here / "merged/libc.so.6"])
    if has_lower:
        profiler = profiler_inside(inside, "-p", target.pid)
        ledger, = ledgers(finish(target))
        profile = profiler.wait()
        assert_matches(profile["totals"], ledger["total"])
        assert profile["quality"]["truncated_stacks"] == 0
    else:
        result = run([ALLOCPROF, "-d", "0.1", "-p", target.pid])
        assert "libc.so.6" in result.stderr and "leads to a copy" in result.stderr


def test_a_file_system_can_be_unmounted_after_its_last_program(inside, loader):
    disk = Path("disk").resolve()
    disk.mkdir()
    output_of([*inside, "sh", "-ec", f"mount -t tmpfs none {disk}; cp {loader} {disk}"])
    profiler = profiler_inside(inside, "--", "sh", "-c", f"{disk}/loader child; echo over; read a")
    assert read_line(profiler.process.stdout) == "over\n"
    wait_until(lambda: run([*inside, "umount", disk]).returncode == 0, timeout=30)
    profiler.process.stdin.write(b"\n")
    assert profiler.wait().row("in_child")["allocs"] == 10
