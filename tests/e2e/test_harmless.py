"""The target does what it would have done without us, whatever happens to us."""
import os
import signal
import time
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, SAMPLER, fixture, fixture_on
from support.forms import sized
from support.processes import TIMEOUT, output_of, read_line, run, start, wait_until
from support.profiling import (Profiler, assert_matches, finish, ledgers, profile_attached,
                               profile_command, start_gated)

SMALL = ["--max-blocks", "4096"]
# Low enough that the fixtures here run into it, and often enough that they are picked from.
MODES = {"exact": [], "bursts": ["--max-overhead", "1"], "sampling": ["--sample", "4K"]}
# When allocprof is killed, in twentieths of a span that covers its start-up.
STEPS = range(0, 25, sized(4, 1))


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


def start_in(mode, *command):
    return start_gated(command, env={"LD_PRELOAD": str(SAMPLER)} if "--sample" in mode else None)


def without_ledger(output):
    return [line for line in output.splitlines() if not line.startswith("{")]


@pytest.mark.parametrize("allocator", ["glibc", "glibc-static", "jemalloc", "jemalloc-static",
                                       "tcmalloc", "tcmalloc-static"])
def test_throw_longjmp_and_swapcontext_out_of_new(allocator):
    program, _ = fixture_on(allocator, "unusual_exits.cc")
    alone = run([program])
    assert "bad_alloc" in alone.stdout and "switched" in alone.stdout
    profile, output = profile_command([program], status=7)
    assert without_ledger(output) == without_ledger(alone.stdout)
    assert_matches(profile.row("afterwards"), ledgers(output)[0]["afterwards"], but=["peak_bytes"])


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_leaving_new_in_bursts(allocator):
    program, _ = fixture_on(allocator, "unusual_exits.cc")
    profile, output = profile_command([program], "--max-overhead", 50, status=7)
    assert without_ledger(output) == without_ledger(run([program]).stdout)
    assert profile.row("afterwards")["bytes"] == ledgers(output)[0]["afterwards"]["bytes"]


def test_a_failed_new_that_aborts_by_itself(mode):
    """Debian builds mimalloc as C, so that it cannot throw."""
    program, _ = fixture_on("mimalloc", "unusual_exits.cc")
    alone = run([program])
    assert alone.returncode == -signal.SIGABRT
    _, output = profile_command([program], *mode, status=128 + signal.SIGABRT)
    assert output == alone.stdout


def test_many_attaches_under_load(mode):
    target = start_in(mode, fixture("load.c"))
    for _ in range(sized(5, 100)):
        assert " allocs" in output_of([ALLOCPROF, "-p", target.pid, "-d", "20ms", *SMALL, *mode])
    assert inspection.patched_bytes(target.pid) == 0
    assert finish(target) == "intact\n"


def start_up_time(*arguments):
    began = time.monotonic()
    profiler = Profiler(*arguments, *SMALL)
    elapsed = time.monotonic() - began
    profiler.stop()
    return elapsed


def test_sigkill_at_any_stage_of_attaching(mode):
    target = start_in(mode, fixture("load.c"))
    span = 1.5 * start_up_time("-p", target.pid, *mode)
    for step in STEPS:
        profiler = start([ALLOCPROF, "-p", target.pid, "-d", "50ms", *SMALL, *mode])
        time.sleep(span * step / 20)
        profiler.kill()
        profiler.wait()
    wait_until(lambda: inspection.patched_bytes(target.pid) == 0)
    assert finish(target) == "intact\n"


def test_sigkill_at_any_stage_of_a_started_command(mode):
    script = f"for i in 1 2 3; do /bin/true; done; {fixture('load.c')}; echo status $?"
    target = start_in(mode, fixture("load.c"))
    span = 2 * start_up_time("-p", target.pid, *mode)
    finish(target)
    outputs = set()
    for step in STEPS:
        profiler = start([ALLOCPROF, *SMALL, *mode, "--", "sh", "-c", script])
        time.sleep(span * step / 20)
        if step == STEPS[-1]:
            wait_until(lambda: "profiling" in read_line(profiler.stderr))
        profiler.kill()
        outputs.add(profiler.communicate(b"\n", timeout=TIMEOUT)[0].decode())
    # Either it never started, or it ran to its end.
    assert outputs == {"", "ready\nintact\nstatus 0\n"}


@pytest.mark.parametrize("options", [[], ["--sample", "4K"]], ids=["exact", "sampling"])
def test_a_command_does_not_wait_for_a_killed_profilers_probes_to_go(options):
    """The heir is kept from closing the links, as if that took long."""
    script = "echo $$; read line; /bin/echo forked; read line"
    profiler = start([ALLOCPROF, *SMALL, *options, "--", "sh", "-c", script])
    command = int(read_line(profiler.stdout))
    heir, = wait_until(lambda: inspection.heirs(profiler.pid))
    os.kill(heir, signal.SIGSTOP)
    try:
        profiler.kill()
        profiler.wait(TIMEOUT)
        profiler.stdin.write(b"\n")
        profiler.stdin.flush()
        assert read_line(profiler.stdout) == "forked\n"
        assert inspection.patched_bytes(command) > 0
    finally:
        os.kill(heir, signal.SIGCONT)
    # An idle process keeps its hooks until it next allocates.
    if not options:
        wait_until(lambda: inspection.patched_bytes(command) == 0)
    assert profiler.communicate(b"\n", timeout=TIMEOUT)[0] == b""


def test_a_bystander_on_the_same_libc_has_no_probes(mode):
    command = [fixture("lifecycle.c"), "waits", 10000]
    target, bystander = start_in(mode, *command), start_in(mode, *command)
    profiler = Profiler("-p", target.pid, "--by", "process", *mode)
    newcomer = start_in(mode, *command)
    assert inspection.patched_bytes(target.pid) > 0
    assert inspection.patched_bytes(bystander.pid) == inspection.patched_bytes(newcomer.pid) == 0
    for process in (bystander, newcomer, target):
        finish(process)
    row, = profiler.wait()["rows"]
    assert row["pid"] == target.pid and row["allocs"] > 0
    assert mode or row["allocs"] == 10000


def test_a_command_inherits_what_it_would_have(mode):
    script = ("grep -E '^Sig(Blk|Ign|Pnd)' /proc/self/status; ulimit -n; ls /proc/self/fd; "
              "env | grep -v ^LD_PRELOAD= | sort")
    limited = ["sh", "-c", 'ulimit -Sn 500; trap "" CHLD; exec "$@"', "sh"]
    command = ["bash", "-c", script]
    profiled = output_of([*limited, ALLOCPROF, "-o", "p.json", *mode, "--", *command])
    assert profiled == output_of([*limited, *command])


@pytest.mark.parametrize("script, status",
                         [("exit 42", 42), ("kill -SEGV $$", 128 + signal.SIGSEGV)])
def test_a_failed_command_passes_its_status_on_after_the_report(mode, script, status):
    profile, _ = profile_command(["sh", "-c", f"text=$(seq 50000); {script}"], *mode, status=status)
    assert profile["totals"]["allocs"] > 0


def test_job_control_and_signals_reach_a_started_command(mode):
    script = 'trap "echo urgent" URG; echo $$; kill -STOP $$; /bin/true; kill -URG $$; echo done'
    profiler = Profiler(*mode, "--", "sh", "-c", script)
    pid = int(read_line(profiler.process.stdout))
    wait_until(lambda: "stop" in Path(f"/proc/{pid}/status").read_text())
    time.sleep(0.3)
    assert Path(f"/proc/{pid}").exists(), "it did not stay stopped"
    os.kill(pid, signal.SIGCONT)
    profiler.wait()
    assert profiler.stdout == "urgent\ndone\n"


def test_a_command_outlives_the_duration_untraced(mode):
    profiler = Profiler("-d", "300ms", *mode, "--", fixture("load.c"))
    profiler.process.wait(TIMEOUT)
    pid = int(read_line(profiler.process.stderr).split("(")[1].split(")")[0])
    assert "TracerPid:\t0" in Path(f"/proc/{pid}/status").read_text()
    profiler.wait()
    assert profiler.stdout == "ready\nintact\n"


@pytest.mark.parametrize("options", [[], ["--max-overhead", "50"]])
def test_a_target_under_a_seccomp_allow_list_survives(options):
    profile, output = profile_attached([fixture("lifecycle.c"), "sandboxed"], *options)
    assert profile.row("briefly")["allocs"] == ledgers(output)[0]["briefly"]["allocs"]


def test_the_sampler_makes_no_system_call():
    profile, output = profile_command([fixture("lifecycle.c"), "sandboxed"], "--sample", "1")
    assert profile.row("briefly")["allocs"] == ledgers(output)[0]["briefly"]["allocs"]


@pytest.mark.parametrize("forced", [False, True])
def test_no_return_probe_where_the_kernel_would_kill(forced):
    # Static, or another profiler's return probe on the same malloc would be ours too.
    target = start_gated([fixture("pairs.c", "-static"), 100])
    profiler = Profiler("-p", target.pid, *["--force-frees"] * forced,
                        env={"ALLOCPROF_FORCE_SECCOMP_FAULT": "1", "ALLOCPROF_RETURN_PROBES": "1"})
    target.stdin.write(b"\n")
    read_line(target.stdout)
    # The kernel maps this page for the first return probe or single step.
    assert ("[uprobes]" in Path(f"/proc/{target.pid}/maps").read_text()) == forced
    profile = profiler.stop()
    assert profile["totals"]["allocs"] == 100 * forced
    assert bool(profile.warnings("seccomp")) == ("seccomp" in profiler.stderr) == (not forced)
