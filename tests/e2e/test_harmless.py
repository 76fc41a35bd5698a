"""The target does what it would have done without us, whatever happens to us."""
import os
import signal
import time
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, fixture, fixture_on
from support.processes import TIMEOUT, output_of, read_line, run, start, wait_until
from support.profiling import (Profiler, assert_matches, finish, ledgers, profile_attached,
                               profile_command, start_gated)

SMALL = ["--max-blocks", "4096"]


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


def test_a_failed_new_that_aborts_by_itself():
    """Debian builds mimalloc as C, so that it cannot throw."""
    program, _ = fixture_on("mimalloc", "unusual_exits.cc")
    alone = run([program])
    assert alone.returncode == -signal.SIGABRT
    _, output = profile_command([program], status=128 + signal.SIGABRT)
    assert output == alone.stdout


def test_a_hundred_attaches_under_load():
    target = start_gated([fixture("load.c")])
    for _ in range(100):
        assert " allocs" in output_of([ALLOCPROF, "-p", target.pid, "-d", "20ms", *SMALL])
    assert inspection.patched_bytes(target.pid) == 0
    assert finish(target) == "intact\n"


def start_up_time(*arguments):
    began = time.monotonic()
    profiler = Profiler(*arguments, *SMALL)
    elapsed = time.monotonic() - began
    profiler.stop()
    return elapsed


def test_sigkill_at_any_stage_of_attaching():
    target = start_gated([fixture("load.c")])
    span = 1.5 * start_up_time("-p", target.pid)
    for step in range(25):
        profiler = start([ALLOCPROF, "-p", target.pid, "-d", "50ms", *SMALL])
        time.sleep(span * step / 20)
        profiler.kill()
        profiler.wait()
    wait_until(lambda: inspection.patched_bytes(target.pid) == 0)
    assert finish(target) == "intact\n"


def test_sigkill_at_any_stage_of_a_started_command():
    script = f"for i in 1 2 3; do /bin/true; done; {fixture('load.c')}; echo status $?"
    span = 2 * start_up_time("-p", start_gated([fixture("load.c")]).pid)
    outputs = set()
    for step in range(25):
        profiler = start([ALLOCPROF, *SMALL, "--", "sh", "-c", script])
        time.sleep(span * step / 20)
        if step == 24:
            wait_until(lambda: "profiling" in read_line(profiler.stderr))
        profiler.kill()
        outputs.add(profiler.communicate(b"\n", timeout=TIMEOUT)[0].decode())
    # Either it never started, or it ran to its end.
    assert outputs == {"", "ready\nintact\nstatus 0\n"}


def test_a_bystander_on_the_same_libc_has_no_probes():
    target, bystander = (start_gated([fixture("lifecycle.c"), "waits"]) for _ in range(2))
    profiler = Profiler("-p", target.pid, "--by", "process")
    newcomer = start_gated([fixture("lifecycle.c"), "waits"])
    assert inspection.patched_bytes(target.pid) > 0
    assert inspection.patched_bytes(bystander.pid) == inspection.patched_bytes(newcomer.pid) == 0
    for process in (bystander, newcomer, target):
        finish(process)
    assert [(row["pid"], row["allocs"]) for row in profiler.wait()["rows"]] == [(target.pid, 100)]


def test_a_command_inherits_what_it_would_have():
    script = "grep -E '^Sig(Blk|Ign|Pnd)' /proc/self/status; ulimit -n; ls /proc/self/fd; env | sort"
    limited = ["sh", "-c", 'ulimit -Sn 500; trap "" CHLD; exec "$@"', "sh"]
    command = ["bash", "-c", script]
    assert output_of([*limited, ALLOCPROF, "-o", "p.json", "--", *command]) == output_of([*limited, *command])


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -SEGV $$", 128 + signal.SIGSEGV)])
def test_a_failed_command_passes_its_status_on_after_the_report(script, status):
    profile, _ = profile_command(["sh", "-c", script], status=status)
    assert profile["totals"]["allocs"] > 0


def test_job_control_and_signals_reach_a_started_command():
    script = 'trap "echo urgent" URG; echo $$; kill -STOP $$; /bin/true; kill -URG $$; echo done'
    profiler = Profiler("--", "sh", "-c", script)
    pid = int(read_line(profiler.process.stdout))
    wait_until(lambda: "stop" in Path(f"/proc/{pid}/status").read_text())
    time.sleep(0.3)
    assert Path(f"/proc/{pid}").exists(), "it did not stay stopped"
    os.kill(pid, signal.SIGCONT)
    profiler.wait()
    assert profiler.stdout == "urgent\ndone\n"


def test_a_command_outlives_the_duration_untraced():
    profiler = Profiler("-d", "300ms", "--", fixture("load.c"))
    profiler.process.wait(TIMEOUT)
    pid = int(read_line(profiler.process.stderr).split("(")[1].split(")")[0])
    assert "TracerPid:\t0" in Path(f"/proc/{pid}/status").read_text()
    profiler.wait()
    assert profiler.stdout == "ready\nintact\n"


def test_a_target_under_a_seccomp_allow_list_survives():
    profile, output = profile_attached([fixture("lifecycle.c"), "sandboxed"])
    assert profile.row("briefly")["allocs"] == ledgers(output)[0]["briefly"]["allocs"]


@pytest.mark.parametrize("forced", [False, True])
def test_no_return_probe_where_the_kernel_would_kill(forced):
    target = start_gated([fixture("pairs.c"), 100])
    profiler = Profiler("-p", target.pid, *["--force-frees"] * forced,
                        env={"ALLOCPROF_FORCE_SECCOMP_FAULT": "1"})
    target.stdin.write(b"\n")
    read_line(target.stdout)
    # The kernel maps this page for the first return probe or single step.
    assert ("[uprobes]" in Path(f"/proc/{target.pid}/maps").read_text()) == forced
    profile = profiler.stop()
    assert profile.row("pairs")["allocs"] == 100
    assert ("frees" in profile["totals"]) == forced
    assert bool(profile.warnings("seccomp")) == ("seccomp" in profiler.stderr) == (not forced)
