"""--inject: when a process is entered, and where that works."""
import os
import resource
import select
import signal
import time
from pathlib import Path

import pytest

from support import inspection
from support.box import PATIENT
from support.build import ALLOCPROF, INJECTED_SAMPLER, SAMPLER
from support.forms import short_form, sized
from support.injecting import (COUNT, EVERY_BLOCK, INJECT, fragile, guarded, has_sampler, is_traced,
                               serve, tampering)
from support.processes import TIMEOUT, read_line, run, wait_until
from support.profiling import Profiler, finish, open_gate, profile_attached, start_gated
from support.snapshots import kinds

GRACE_SECONDS = 1  # for which a new program is left alone
SYSTEM_CALLS = {"mprotect": 10, "rt_sigreturn": 15, "restart_syscall": 219, "openat": 257}


def test_an_idle_process_is_entered_only_when_it_allocates():
    target = start_gated(guarded("serves"))
    maps = Path(f"/proc/{target.pid}/maps").read_text()
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    profiler.catch_up()
    assert Path(f"/proc/{target.pid}/maps").read_text() == maps
    serve(target)
    assert has_sampler(target.pid)
    profile = profiler.stop()
    assert profile.row("leaks")["live"] == COUNT and "not-injected" not in kinds(profile)


def test_the_report_on_a_process_that_never_allocated_says_so():
    target = start_gated(guarded("plain"))
    profile = Profiler(*INJECT, "-p", target.pid).stop()
    message, = (each["message"] for each in profile.diagnostics if each["kind"] == "not-injected")
    assert "never allocated" in message and not profile["rows"]


def test_nothing_is_writable_and_executable_and_no_descriptor_is_left():
    target = start_gated(guarded("serves"))
    descriptors = sorted(Path(f"/proc/{target.pid}/fd").iterdir())
    Profiler(*INJECT, "-p", target.pid)
    serve(target)
    assert has_sampler(target.pid) and " rwx" not in Path(f"/proc/{target.pid}/maps").read_text()
    assert sorted(Path(f"/proc/{target.pid}/fd").iterdir()) == descriptors


def test_a_preloaded_library_gets_no_second_one():
    target = start_gated(guarded("serves"), env={"LD_PRELOAD": str(SAMPLER)})
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    serve(target)
    assert not has_sampler(target.pid)
    # A thread notices allocprof within 16 KiB.
    assert profiler.stop().row("leaks")["live"] == pytest.approx(COUNT, abs=20)


def test_children_old_new_and_with_a_new_program():
    target = start_gated(guarded("family"))
    children = Path(f"/proc/{target.pid}/task/{target.pid}/children")
    profiler = Profiler(*EVERY_BLOCK, "--children", "--by", "process,region", "-p", target.pid)
    for grace in (0, GRACE_SECONDS):
        serve(target)
        newest = int(children.read_text().split()[-1])
        # Until then, any traps in a new program are those of the old one's closing links.
        profiler.catch_up()
        time.sleep(grace)
        wait_until(lambda: inspection.patched_bytes(newest, "libc.so"))
        profiler.catch_up()
    finish(target)
    assert [row["live"] for row in profiler.wait().rows("leaks")] == [COUNT] * 3


def test_more_workers_than_may_wait_at_once():
    """Four may. Waiting threads spin, so many of them would starve the tests beside this one."""
    target = start_gated(guarded("workers", sized(12, 60)))
    workers = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().split()
    profiler = Profiler(*EVERY_BLOCK, "--children", "-p", target.pid)
    wait_until(lambda: all(map(has_sampler, workers)))
    profile = profiler.stop()
    assert profile["totals"]["allocs"] > 0 and not profile.warnings("processes never allocated")
    finish(target)


def test_no_thread_waits_for_an_allocprof_that_is_suspended():
    target = start_gated(guarded("serves"))
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid, preexec_fn=os.setpgrp)
    profiler.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: inspection.is_stopped(profiler.process.pid))
    serve(target)
    # A wait would spin in the kernel for a second, which is 100 of these ticks.
    assert int(Path(f"/proc/{target.pid}/stat").read_text().split()[14]) < 20
    profiler.process.send_signal(signal.SIGCONT)
    serve(target)
    assert profiler.stop().warnings("early events may be missing")


def test_a_thread_waits_only_a_second_for_an_allocprof_that_is_stopped(monkeypatch):
    monkeypatch.delenv(PATIENT)
    target = start_gated(guarded("serves"))
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    profiler.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: inspection.is_stopped(profiler.process.pid))
    serve(target)
    # The wait spins, so load can only lower this.
    assert 0 < inspection.cpu_seconds(target.pid) < 1.5
    profiler.process.send_signal(signal.SIGCONT)
    wait_until(lambda: serve(target) or profiler.so_far()["totals"]["allocs"])
    assert profiler.stop().warnings("early events may be missing")


def slow_profiler(target, *options):
    """
    strace draws each step of the entry out, so that whatever else goes on falls inside. Its filter
    spares the other calls, or a poll of thousands of children would outlast a thread's patience.
    """
    return Profiler(*EVERY_BLOCK, *options, "-p", target.pid,
                    wrapper=[*tampering("ptrace,pwrite64", "delay_exit=3ms"), "--seccomp-bpf"])


@pytest.mark.parametrize("options", [[], ["--no-follow"]], ids=["followed", "not followed"])
def test_forks_all_through_the_entry(options):
    """Each child allocates, and its parent checks how it ended."""
    target = start_gated(fragile("forks"))
    profiler = slow_profiler(target, *options)
    assert finish(target) == "intact\n"
    assert profiler.wait()["totals"]["allocs"] >= COUNT


def test_stops_and_continues_all_through_the_entry():
    target = start_gated(guarded("serves"))
    profiler = slow_profiler(target)
    open_gate(target)
    wait_until(lambda: is_traced(target.pid) or has_sampler(target.pid))
    while not select.select([target.stdout], [], [], 0.01)[0]:
        target.send_signal(signal.SIGSTOP)
        time.sleep(0.005)
        target.send_signal(signal.SIGCONT)
    assert read_line(target.stdout) == "ready\n"
    # A try that met a stop may have been put off, also between the mapping and the hooks.
    wait_until(lambda: serve(target) or profiler.so_far()["totals"]["allocs"])
    finish(target)
    assert profiler.wait().row("leaks")["live"] >= COUNT


def test_a_target_that_is_killed_during_the_entry():
    target = start_gated(guarded("serves"))
    profiler = slow_profiler(target)
    open_gate(target)
    wait_until(lambda: is_traced(target.pid) or has_sampler(target.pid))
    target.kill()
    assert target.wait(TIMEOUT) == -signal.SIGKILL
    profiler.process.communicate(timeout=TIMEOUT)
    assert profiler.process.returncode in (0, 1)


def test_a_process_that_has_no_descriptor_to_spare_goes_on_and_is_named():
    target = start_gated(guarded("serves"))
    resource.prlimit(target.pid, resource.RLIMIT_NOFILE, (3, 3))
    profiler = Profiler(*INJECT, "-p", target.pid).process
    serve(target)
    profiler.send_signal(signal.SIGINT)
    assert b"Too many open files" in profiler.communicate(timeout=TIMEOUT)[1]
    assert profiler.returncode == 1 and inspection.patched_bytes(target.pid) == 0
    finish(target)


@short_form("glibc")
@pytest.mark.parametrize("allocator", ["glibc", "musl"])
def test_a_container_that_allows_next_to_nothing(box, allocator):
    """Its root is read-only and has no /proc. The user is another, and may write 512 bytes."""
    box.root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    box.root.below("inner").install(guarded(allocator=allocator)[0])
    box.sh("mount -o bind /inner /inner && mount -o remount,bind,ro /inner")
    pid, go, _ = box.start_gated("sh -c 'ulimit -f 1; exec chroot /inner /bin/guarded as-nobody'")
    profiler = box.start_profiler(f"--sample 1 --inject -p {pid}")
    go()
    box.sh(f"wait {pid}")
    assert profiler.wait().row("leaks")["live"] == COUNT


@short_form("mprotect", "rt_sigreturn")
@pytest.mark.parametrize("call", SYSTEM_CALLS)
def test_a_filter_that_forbids_only_what_entry_does_not_need(call):
    profile, _ = profile_attached(guarded("filtered", SYSTEM_CALLS[call]), *EVERY_BLOCK)
    assert profile.row("leaks")["live"] == COUNT


def test_without_the_flag_nothing_is_entered():
    target = start_gated(guarded("serves"))
    result = run([ALLOCPROF, "--sample", "64K", "-p", target.pid])
    assert result.returncode == 1 and "--inject" in result.stderr
    for arguments in (["--inject", "-p", target.pid], [*INJECT, "--", "true"]):
        result = run([ALLOCPROF, *arguments])
        assert result.returncode == 2 and "--sample 512K --inject -p PID" in result.stderr
    serve(target)
    assert not has_sampler(target.pid)
