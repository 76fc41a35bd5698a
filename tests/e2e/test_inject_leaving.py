"""However allocprof ends, the allocator runs its own code again."""
import itertools
import os
import signal
from pathlib import Path

import pytest

from support.build import ALLOCPROF
from support.forms import short_form, sized
from support.injecting import (COUNT, EVERY_BLOCK, INJECT, LIBCS, calling_plugin, fragile_program,
                               guarded, has_sampler, serve, tampering, unused_files)
from support.inspection import command_of, patched_bytes, patches
from support.lifecycles import allocator_plugin
from support.processes import TIMEOUT, read_line, start, wait_until
from support.profiling import Profiler, finish, start_gated

ALLOCATORS = [*LIBCS, "glibc-static", "jemalloc", "jemalloc-static", "tcmalloc", "mimalloc"]
TRAP = 0xcc


def entered(allocator="glibc", scene="serves", *arguments):
    target = start_gated(guarded(scene, *arguments, allocator=allocator))
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    serve(target)
    assert has_sampler(target.pid) and patched_bytes(target.pid, but=["liballocprof", "ld-linux"])
    return target, profiler


@short_form("glibc", "jemalloc-static")
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_code_is_put_back_in_a_process_that_sleeps_by_then(allocator):
    target, profiler = entered(allocator)
    assert profiler.stop().row("leaks")["live"] == COUNT
    assert patched_bytes(target.pid) == 0
    finish(target)


@short_form("glibc", "musl", "jemalloc")
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_hooks_remove_themselves_after_our_death(allocator):
    target, profiler = entered(allocator)
    profiler.process.kill()
    profiler.process.wait()
    # The kernel may take a moment over the probes of a process that has died.
    wait_until(lambda: serve(target) or not patched_bytes(target.pid, but=unused_files(allocator)),
               timeout=20)
    again = Profiler(*EVERY_BLOCK, "-p", target.pid)
    serve(target)
    assert again.stop().row("leaks")["live"] > 0
    assert patched_bytes(target.pid) == 0
    finish(target)


def test_a_trap_on_one_page_at_our_death_strands_no_hook():
    """Were malloc's page dropped alone, no hook would run again to drop the other."""
    target, profiler = entered()
    profiler.catch_up()
    hooks = [at for at, byte in patches(target.pid, "libc.so").items() if byte != TRAP]
    unused = max(hooks) + 8
    assert unused // 4096 > min(hooks) // 4096
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        original = os.pread(memory.fileno(), 1, unused)
        os.pwrite(memory.fileno(), bytes([TRAP]), unused)
        profiler.process.kill()
        profiler.process.wait()
        for _ in range(100):
            serve(target)
        assert patches(target.pid)[unused] == TRAP
        os.pwrite(memory.fileno(), original, unused)
    wait_until(lambda: serve(target) or not patched_bytes(target.pid), timeout=20)
    finish(target)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ends", "killed"])
def test_a_process_that_was_never_entered_is_as_it_was(how):
    target = start_gated(guarded("serves"))
    profiler = Profiler(*INJECT, "-p", target.pid).process
    profiler.send_signal(how)
    profiler.wait()
    wait_until(lambda: patched_bytes(target.pid) == 0, timeout=20)
    serve(target)
    assert not has_sampler(target.pid)


def test_later_runs_need_no_flag_and_map_nothing_more():
    target, profiler = entered()
    profiler.stop()

    def code():
        return [line for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines()
                if " r-xp " in line]
    before = code()
    for options in (EVERY_BLOCK[:2], EVERY_BLOCK):
        profiler = Profiler(*options, "-p", target.pid)
        serve(target)
        # A thread notices allocprof within 16 KiB.
        assert profiler.stop().row("leaks")["live"] == pytest.approx(COUNT, abs=20)
        assert patched_bytes(target.pid) == 0 and code() == before


@pytest.mark.parametrize("options", [[], ["--no-follow"]], ids=["followed", "not followed"])
def test_a_child_does_not_keep_the_hooks_that_it_inherited(options):
    target = start_gated(guarded("hands-over"))
    profiler = Profiler(*EVERY_BLOCK, *options, "-p", target.pid)
    serve(target)
    child = int(Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text())
    assert has_sampler(child)
    profiler.stop()
    serve(target)
    assert patched_bytes(child) == patched_bytes(target.pid) == 0
    finish(target)


def test_nothing_is_written_into_a_plugin_that_took_the_place_of_a_hooked_one():
    target, profiler = entered("glibc", "reloads", allocator_plugin(1), allocator_plugin(40))
    profiler.catch_up()
    serve(target)
    assert profiler.stop().below("make", "allocs") == pytest.approx(COUNT, abs=2)
    assert patched_bytes(target.pid) == 0
    serve(target)
    finish(target)


def test_a_command_that_outlives_us():
    profiler = Profiler("--sample", "1", "--", *guarded("serves"))
    command = profiler.process
    assert read_line(command.stdout) == "ready\n"
    pid = command_of(command.pid)
    serve(command)
    assert patched_bytes(pid, but=["liballocprof", "ld-linux"])
    command.kill()
    command.wait()
    wait_until(lambda: serve(command) or patched_bytes(pid) == 0, timeout=20)


@short_form("ptrace-glibc", "pwrite64-glibc")
@pytest.mark.parametrize("libc", LIBCS)
@pytest.mark.parametrize("call", ["ptrace", "pwrite64"])
def test_death_at_each_step_of_entering_and_leaving(call, libc):
    """strace kills allocprof at its first such call, then at its second, until there is none."""
    for count in itertools.count(1, sized(13, 1)):
        target = start_gated([fragile_program(libc, "vigilant.c"), "allocates", calling_plugin()])
        profiler = start([*tampering(call, f"signal=KILL:when={count}"), ALLOCPROF, *INJECT,
                          "--no-follow", "--max-blocks", 4096, "-p", target.pid])

        def changes():
            return set(patches(target.pid, but=[calling_plugin().name]).values())
        wait_until(lambda: profiler.poll() is not None or changes() - {TRAP})
        profiler.send_signal(signal.SIGINT)
        output = profiler.communicate(timeout=TIMEOUT)
        wait_until(lambda: not changes(), timeout=20)
        assert finish(target) == "intact\n", count
        if profiler.returncode != -signal.SIGKILL:
            break
    assert profiler.returncode == 0 and count > 1, output
