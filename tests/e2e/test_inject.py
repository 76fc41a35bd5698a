"""--inject: what it covers, what it refuses, and that the target notices nothing."""
import os
import signal
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, INJECTED_SAMPLER, SAMPLER, fixture, fixture_on
from support.forms import long_form_only, sized
from support.injecting import INJECT, ROLES, has_sampler, is_traced, trial
from support.processes import read_line, run, start, wait_until
from support.profiling import (Profiler, assert_matches, cases, finish, ledgers, open_gate,
                               profile_attached, profile_command, start_gated)
from support.pythons import is_asleep
from support.services import load_redis, start_redis

EVERY_BLOCK = ("--sample", "1", "--inject")
COUNT = 2000  # of guarded.c
MEMFD_CREATE, MPROTECT, POLL, REBOOT, RESTART_SYSCALL = 319, 10, 7, 169, 219


def guarded(*arguments, allocator="glibc"):
    return [fixture_on(allocator, "guarded.c")[0], *arguments]


def plugin():
    return fixture("plugin.c", "-shared", "-fPIC", "-DNAME=make", "-DSIZE=3000")


@pytest.mark.parametrize("allocator", ["glibc", "musl", "jemalloc", "tcmalloc-preloaded",
                                       "mimalloc"])
def test_a_mean_of_one_byte_gives_the_ledger(allocator):
    program, env = fixture_on(allocator, "heap.c")
    profile, output = profile_attached([program], *EVERY_BLOCK, env=env)
    for name, truth in cases(ledgers(output)[0]).items():
        if name not in ("zero_bytes", "realloc_to_zero"):
            assert_matches(profile.row(name), truth, but=["temporary", "peak_bytes"])
    assert not [f for f in profile["functions"] if "allocprof" in f["module"]]
    assert not profile.warnings("sampler")


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_each_form_of_new_counts_once(allocator):
    profile, output = profile_attached([fixture_on(allocator, "new.cc")[0]], *EVERY_BLOCK)
    for name, truth in cases(ledgers(output)[0]).items():
        assert profile.row(name)["bytes"] == pytest.approx(truth["bytes"], abs=100)
        assert profile.row(name)["live"] == truth["live"]


@pytest.mark.parametrize("command", [lambda: [fixture("patterns.c", "-lm"), "leak", 5.3],
                                     lambda: [fixture("slow_leak.cc"), 53000]], ids=["c", "c++"])
def test_a_leak_of_one_percent_is_the_top_row(command):
    profile, output = profile_attached(command(), "--sample", "512K", "--inject",
                                       "-m", "live-bytes")
    truth = ledgers(output)[0]["leaks"]["live_bytes"]
    low, high = profile["quality"]["intervals"]["live_bytes"]
    assert profile["rows"][0]["region"].endswith(":leaks")
    # Twice the interval of 95% misses once in 10,000 runs.
    assert abs(profile["rows"][0]["live_bytes"] - truth) < high - low < truth / 2


@pytest.mark.parametrize("seed", range(sized(10, 20)))
def test_a_busy_target_notices_nothing(seed):
    trial(seed)


@pytest.mark.parametrize("role", ROLES)
def test_a_thread_finds_its_way_back_if_the_helper_dies(role):
    """It is killed while the thread is in the loader."""
    target = start_gated([fixture("vigilant.c"), role, "only"],
                         env={"LD_AUDIT": str(fixture("slow_loader.c", "-shared", "-fPIC"))})
    profiler = start([ALLOCPROF, *INJECT, "-p", target.pid])
    assert read_line(target.stdout) == "loading\n"
    helper = int(Path(f"/proc/{profiler.pid}/task/{profiler.pid}/children").read_text())
    profiler.kill()
    os.kill(helper, signal.SIGKILL)
    wait_until(lambda: has_sampler(target.pid) and not is_traced(target.pid))
    assert finish(target) == "intact\n"


def system_call_of(pid):
    """The number of the call that the process sleeps in, once it does."""
    def asleep_in():
        text = Path(f"/proc/{pid}/syscall").read_text()
        return text[0].isdigit() and is_asleep(pid) and text
    return int(wait_until(asleep_in).split()[0])


@pytest.mark.parametrize("forbidden, call", [([], RESTART_SYSCALL), ([RESTART_SYSCALL], POLL)],
                         ids=["resumed", "begun again"])
def test_a_wait_keeps_the_time_that_it_has_left_if_it_may(forbidden, call):
    """Through restart_syscall, the kernel waits only until the first call's deadline."""
    target = start_gated(guarded("timed", *forbidden))
    wait_until(lambda: system_call_of(target.pid) == POLL)
    for _ in range(2):
        Profiler(*INJECT, "-p", target.pid).stop()
        assert has_sampler(target.pid) and system_call_of(target.pid) == call
    finish(target)


def test_a_program_that_execs_meanwhile_is_left_alone():
    target = start_gated(guarded("execs"))
    assert run([ALLOCPROF, *INJECT, "-d", "1", "-p", target.pid]).returncode == 1
    assert finish(target).startswith("ready\n")


def test_no_lookup_fails_under_musl():
    """Before 1.2.4, that thread's exit could then deadlock with a fork."""
    target = start_gated(guarded("same-record", allocator="musl"))
    Profiler(*INJECT, "-p", target.pid).stop()
    assert has_sampler(target.pid) and finish(target) == ""


def test_a_programs_own_new_is_left_alone():
    library = fixture("own_new.cc", "-shared", "-fPIC", "-DLIBRARY")
    program = fixture("own_new.cc", library, "-Wl,--no-as-needed", "-ljemalloc")
    profile, _ = profile_attached([program], *EVERY_BLOCK)
    assert profile["totals"]["bytes"] == 1016


def test_the_library_stays_idle_and_a_later_run_finds_it():
    target = start_gated([fixture("pairs.c"), 1000000])
    for options in (["--inject"], [], ["--inject"]):
        profiler = Profiler("--sample", "4K", *options, "-p", target.pid)
        open_gate(target)
        read_line(target.stdout)
        assert profiler.stop().row("pairs")["allocs"] == pytest.approx(1000000, rel=0.05)
        assert has_sampler(target.pid) and inspection.patched_bytes(target.pid) == 0


def test_an_exact_profile_sees_through_the_library():
    target = start_gated([fixture_on("jemalloc", "new.cc")[0]])
    Profiler(*INJECT, "-p", target.pid).stop()
    profiler = Profiler("-p", target.pid)
    output = finish(target)
    profile = profiler.wait()
    for name, truth in cases(ledgers(output)[0]).items():
        assert_matches(profile.row(name), truth, but=["peak_bytes"])


def test_a_preloaded_library_gets_no_second_one():
    target = start_gated(guarded("plain"), env={"LD_PRELOAD": str(SAMPLER)})
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    assert not has_sampler(target.pid)
    finish(target)
    assert profiler.wait().row("leaks")["live"] == pytest.approx(COUNT, abs=20)


def test_a_program_that_exports_its_own_stub_for_free():
    program = fixture("guarded.c", "-no-pie", "-fno-pie")
    profile, _ = profile_attached([program, "saved-free"], *EVERY_BLOCK)
    assert_matches(profile.row("frees_unseen"), {"allocs": COUNT, "live": 0})


def test_blocks_freed_through_a_saved_pointer_do_not_pile_up():
    profile, _ = profile_attached(guarded("saved-free"), "--sample", "8K", "--inject")
    row = profile.row("frees_unseen")
    assert row["allocs"] > COUNT / 2 and row["live"] == 0


def slot_is_hooked(pid, library):
    maps = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    relocations = run(["readelf", "-rW", library]).stdout.splitlines()
    slot = next(int(line.split()[0], 16) for line in relocations if " malloc" in line)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(next(int(m[0].split("-")[0], 16) for m in maps if m[-1] == str(library)) + slot)
        called = int.from_bytes(memory.read(8), "little")
    return any(int(m[0].split("-")[0], 16) <= called < int(m[0].split("-")[1], 16)
               for m in maps if INJECTED_SAMPLER.name in m[-1])


def test_a_library_that_is_loaded_later():
    target = start_gated(guarded("loads-later", plugin()))
    profiler = Profiler(*EVERY_BLOCK, "-p", target.pid)
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    wait_until(lambda: slot_is_hooked(target.pid, plugin()))
    finish(target)
    profile = profiler.wait()
    assert profile.row("make")["live"] == COUNT and not profile.warnings("past the sampler")


def test_a_deeply_bound_library_is_covered():
    profile, _ = profile_attached(guarded("binds-deeply", plugin()), *EVERY_BLOCK)
    assert profile.row("make")["live"] == COUNT


@pytest.mark.parametrize("scene", ["binds-deeply", "new-namespace"])
def test_what_goes_around_a_preloaded_sampler_is_named(scene):
    profile, _ = profile_command(guarded(scene, plugin()), "--sample", "1")
    assert not profile.rows("make") and profile.warnings("plugin calls an allocator past")


@pytest.mark.parametrize("scene, allocator", [("new-namespace", "glibc"),
                                              ("binds-deeply", "jemalloc")])
def test_a_library_with_another_allocator_is_left_alone_and_named(scene, allocator):
    target = start_gated(guarded(scene, plugin(), allocator=allocator))
    profile = Profiler(*INJECT, "-p", target.pid).stop()
    assert not slot_is_hooked(target.pid, plugin())
    assert profile.warnings("plugin calls an allocator past")
    finish(target)


def test_children_old_new_and_with_a_new_program():
    target = start_gated(guarded("family"))
    children = Path(f"/proc/{target.pid}/task/{target.pid}/children")
    profiler = Profiler(*EVERY_BLOCK, "--children", "--by", "process,region", "-p", target.pid)
    for _ in range(2):
        open_gate(target)
        assert read_line(target.stdout) == "ready\n"
        newest = int(children.read_text().split()[-1])
        # A forked child inherits the traps, so they do not show that its own probes are in.
        profiler.catch_up()
        wait_until(lambda: has_sampler(newest) and
                   inspection.patched_bytes(newest) == inspection.patched_bytes(target.pid))
    finish(target)
    # A thread notices allocprof within 16 KiB.
    counts = [row["live"] for row in profiler.wait().rows("leaks")]
    assert counts == pytest.approx([COUNT] * 3, abs=20)


@pytest.mark.parametrize("allocator", ["glibc", "musl"])
def test_a_container_with_a_read_only_root_and_another_user(box, allocator):
    box.root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    inner = box.root.below("inner")
    inner.install(guarded(allocator=allocator)[0])
    box.sh("mount -o bind /inner /inner && mount -o remount,bind,ro /inner")
    pid, go, _ = box.start_gated("chroot /inner /bin/guarded as-nobody")
    assert "a memfd needs /proc" in box.sh(f"allocprof --sample 1 --inject -p {pid}", 1)
    box.sh("mount -t proc proc /inner/proc")
    limited, _, _ = box.start_gated("sh -c 'ulimit -f 1; exec chroot /inner /bin/guarded plain'")
    assert "file size limit" in box.sh(f"allocprof --sample 1 --inject -p {limited}", 1)
    box.sh(f"kill -0 {limited}")
    descriptors = box.sh(f"ls /proc/{pid}/fd")
    profiler = box.start_profiler(f"--sample 1 --inject -p {pid}")
    assert "memfd:" in box.sh(f"cat /proc/{pid}/maps")
    assert box.sh(f"ls /proc/{pid}/fd") == descriptors
    go()
    assert profiler.wait().row("leaks")["live"] == COUNT


@long_form_only
def test_redis():
    server, port = start_redis()
    profiler = Profiler(*INJECT, "-m", "live-bytes", "-p", server.pid)

    def used():
        info = run(["redis-cli", "-h", "127.0.0.1", "-p", port, "info", "memory"]).stdout
        return int(info.split("used_memory:")[1].split()[0])
    before = used()
    load_redis(port, 100000)
    # Redis counts what jemalloc rounds a request up to.
    assert 0.6 < profiler.stop()["totals"]["live_bytes"] / (used() - before) < 1.2


@pytest.mark.parametrize("call", [MEMFD_CREATE, REBOOT])
def test_a_filter_that_allows_enough(call):
    profile, _ = profile_attached(guarded("filtered", call), *EVERY_BLOCK)
    assert profile.row("leaks")["live"] == COUNT


def refusal(target):
    maps = Path(f"/proc/{target.pid}/maps")
    before = maps.read_text()
    result = run([ALLOCPROF, *INJECT, "-d", "1", "-p", target.pid])
    assert result.returncode == 1, result
    assert f"'allocprof --max-overhead 5 -p {target.pid}'" in result.stderr
    assert maps.read_text() == before
    return result.stderr


@pytest.mark.parametrize("command, env, cause", [
    (lambda: guarded("filtered", MPROTECT), {}, "its seccomp filter forbids mprotect"),
    (lambda: guarded("strict"), {}, "seccomp's strict mode"),
    (lambda: guarded("plain"), {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"}, "a shadow stack"),
    (lambda: guarded("in-handler"), {}, "no thread came to a safe point"),
    (lambda: guarded("plain", allocator="musl-static"), {}, "a static program"),
    (lambda: guarded("plain", allocator="jemalloc-static"), {}, "allocator is linked into guarded"),
    (lambda: [fixture("guarded.c", "-fsanitize=address"), "timed"], {}, "under a sanitizer"),
], ids=["filter", "strict", "shadow-stack", "handler", "static", "linked-in", "sanitizer"])
def test_what_is_not_safe_is_refused(command, env, cause):
    target = start_gated(command(), env=env)
    assert cause in refusal(target)
    finish(target)


def test_a_stopped_process_is_refused_and_stays_stopped():
    target = start_gated(guarded("plain"))
    status = Path(f"/proc/{target.pid}/status")
    target.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in status.read_text())
    assert "it is stopped" in refusal(target) and "(stopped)" in status.read_text()
    target.send_signal(signal.SIGCONT)
    finish(target)


def test_a_traced_process_is_refused():
    target = start_gated(guarded("plain"))
    debugger = start(["gdb", "-q", "-nx", "-p", target.pid, "-ex", "echo attached\\n"])
    while "attached" not in read_line(debugger.stdout):
        assert debugger.poll() is None
    assert f"process {debugger.pid} traces it" in refusal(target)
    debugger.communicate(b"detach\n")
    finish(target)


def test_without_the_flag_nothing_is_loaded():
    target = start_gated(guarded("plain"))
    result = run([ALLOCPROF, "--sample", "64K", "-p", target.pid])
    assert result.returncode == 1 and "--inject" in result.stderr and not has_sampler(target.pid)
    for arguments in (["--inject", "-p", target.pid], [*INJECT, "--", "true"]):
        result = run([ALLOCPROF, *arguments])
        assert result.returncode == 2 and "--sample 512K --inject -p PID" in result.stderr
