"""Forks, execs, threads and libraries that come and go: each image has its own exact ledger."""
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import inspection
from support.build import FIXTURES, LIBRARIES, fixture
from support.forms import long_form_only
from support.lifecycles import BY_PROCESS, check_forks, lifecycle, plugin
from support.processes import output_of, read_line, start, wait_until
from support.profiling import (Profiler, assert_matches, finish, ledgers, open_gate,
                               profile_attached, profile_command, start_gated)
from support.valgrind import valgrind_allocs

LINKS = pytest.mark.parametrize("env", [{}, {"ALLOCPROF_NO_MULTI_LINKS": "1"}],
                                ids=["multi-links", "perf-links"])


def wait_for_probes(pid):
    """malloc's probes go in with the others of its file, within a moment of the first."""
    counts = [0]

    def settled():
        counts.append(inspection.patched_bytes(pid))
        return counts[-1] and counts[-10:] == [counts[-1]] * 10
    wait_until(settled)


@LINKS
def test_fork_and_exec_give_separate_ledgers(env):
    check_forks(*profile_command([lifecycle(), "forks"], *BY_PROCESS, env=env))


@long_form_only
def test_a_parallel_build_agrees_with_valgrind():
    def build():
        shutil.rmtree("project", ignore_errors=True)
        return ["make", "-s", "-j2", "-C", shutil.copytree(FIXTURES / "project", "project")]

    clean = {"MAKEFLAGS": "", "MAKELEVEL": ""}
    truth = valgrind_allocs(build(), env=clean)
    profile, _ = profile_command(build(), "--by", "process", env=clean)
    assert output_of(["project/program"]) == "5\n"
    assert profile["totals"]["allocs"] == pytest.approx(sum(truth), rel=0.01)
    assert Counter(row["process"] for row in profile["rows"])["cc1"] == 3
    assert profile["quality"]["warnings"] == []


def test_attached_children_are_followed_and_called_late():
    target = start_gated([lifecycle(), "forks", "gated"])
    profiler = Profiler("-p", target.pid, *BY_PROCESS)
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    child = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    profiler.catch_up()
    wait_for_probes(child)
    output = finish(target)
    profile = profiler.wait()
    ledger = ledgers(output)[0]
    assert ledger["pid"] == child
    assert_matches(profile.row("after_fork", pid=child), ledger["after_fork"])
    assert f"({child})" in profile.warnings("before their probes were in")[0]


def test_no_follow_leaves_children_alone():
    profile, output = profile_command([lifecycle(), "forks"], "--no-follow", *BY_PROCESS)
    parent = ledgers(output)[-1]["pid"]
    assert {row["pid"] for row in profile["rows"]} == {parent}
    assert profile.row("after_fork")["allocs"] == 100


def test_several_pids():
    targets = {count: start_gated([lifecycle(), "waits", count]) for count in (10, 20, 30)}
    profiler = Profiler("-p", ",".join(str(target.pid) for target in targets.values()))
    for target in targets.values():
        finish(target)
    assert {row["pid"]: row["allocs"] for row in profiler.wait()["rows"]} == {
        target.pid: count for count, target in targets.items()}


@LINKS
def test_attaching_after_the_main_thread_has_exited(env):
    target = start_gated([lifecycle(), "main-exits"])
    profiler = Profiler("-p", target.pid, env=env)
    ledger, = ledgers(finish(target))
    assert_matches(profiler.wait().row("in_thread"), ledger["in_thread"])


@LINKS
def test_threads_hand_over_in_a_started_command(env):
    profile, output = profile_command([lifecycle(), "main-exits", "twice"], env=env)
    assert_matches(profile.row("in_thread"), ledgers(output)[0]["in_thread"])


def test_the_main_thread_exits_while_attached():
    target = start_gated([lifecycle(), "main-exits-later"])
    profiler = Profiler("-p", target.pid, "-i", "100ms")
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    thread, = (int(tid) for tid in os.listdir(f"/proc/{target.pid}/task") if int(tid) != target.pid)
    wait_until(lambda: any(info.get("link_type") == "perf"
                           for info in inspection.descriptors(profiler.process.pid)))
    wait_for_probes(thread)
    ledger, = ledgers(finish(target))
    assert_matches(profiler.wait().row("in_thread"), ledger["in_thread"])


@LINKS
def test_a_thread_execs(env):
    profile, output = profile_command([lifecycle(), "thread-execs"], env=env)
    assert_matches(profile.row("after_exec"), ledgers(output)[0]["after_exec"])


def test_a_reused_pid_is_another_process():
    profile, output = profile_command([lifecycle(), "reuses-pid"], *BY_PROCESS)
    first, second = ledgers(output)
    assert first["pid"] == second["pid"]
    rows = sorted(profile.rows("after_fork", pid=first["pid"]), key=lambda row: row["image"])
    assert len(rows) == 2
    for row, ledger in zip(rows, (first, second)):
        assert_matches(row, ledger["after_fork"])


@pytest.mark.parametrize("profile_it", [profile_command, profile_attached])
def test_another_library_at_the_same_address(profile_it):
    profile, output = profile_it([lifecycle(), "plugins", plugin("first", 111), "first",
                                  plugin("other", 222), "other"])
    places = [line for line in output.splitlines() if line.startswith("at ")]
    assert places[0] == places[1]
    assert profile.row(region="first.so:first")["bytes"] == 25 * 111
    assert profile.row(region="other.so:other")["bytes"] == 25 * 222


def test_a_load_that_cannot_be_held_is_reported():
    profiler = Profiler("--", lifecycle(), "loads-unheld", LIBRARIES / "libmimalloc.so.2")
    assert read_line(profiler.process.stdout) == "ready\n"
    pid = inspection.command_of(profiler.process.pid)
    wait_until(lambda: inspection.patched_bytes(pid, "mimalloc"))
    assert profiler.wait().warnings("ran for a moment")


def test_an_allocator_that_is_loaded_later():
    command = [lifecycle(), "loads-allocator", LIBRARIES / "libmimalloc.so.2"]
    profile, output = profile_command(command)
    truth = ledgers(output)[0]["loads_allocator"]
    assert_matches(profile.row("loads_allocator"), truth)

    target = start_gated(command)
    profiler = Profiler("-p", target.pid)
    before = inspection.patched_bytes(target.pid)
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    wait_until(lambda: inspection.patched_bytes(target.pid) > before)
    wait_for_probes(target.pid)
    finish(target)
    assert_matches(profiler.wait().row("loads_allocator"), truth)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_libc_that_is_gone_from_the_disk(replaced):
    folder = Path("a folder/" + "long" * 50)
    folder.mkdir(parents=True)
    libc = Path(shutil.copy(LIBRARIES / "libc.so.6", folder))
    target = start_gated([lifecycle(), "waits"], env={"LD_LIBRARY_PATH": str(folder.resolve())})
    libc.unlink()
    if replaced:
        shutil.copy(LIBRARIES / "libm.so.6", libc)
    profiler = Profiler("-p", target.pid)
    ledger, = ledgers(finish(target))
    profile = profiler.wait()
    assert_matches(profile.row("briefly"), ledger["briefly"])
    assert all("__libc_start_main" in " ".join(names) for _, names, _ in profile.stacks())


def test_a_target_in_other_namespaces_with_another_libc_at_the_same_path():
    copy = shutil.copy(LIBRARIES / "libc.so.6", "libc.so.6")
    script = f"mount --bind {copy} {LIBRARIES}/libc.so.6 && exec {lifecycle()} waits"
    holder = start(["unshare", "--pid", "--fork", "--kill-child", "--mount", "sh", "-c", script])
    assert read_line(holder.stdout) == "ready\n"
    pid = inspection.outer_pid(holder.pid, 1)
    profiler = Profiler("-p", pid, *BY_PROCESS)
    ledger, = ledgers(finish(holder))
    assert ledger["pid"] == 1
    assert_matches(profiler.wait().row("briefly", pid=pid), ledger["briefly"])


def test_threads_that_start_later_are_told_apart():
    profile, _ = profile_attached([fixture("heap.c")], "--by", "thread,region")
    assert len({row["tid"] for row in profile.rows("churns")}) > 1
