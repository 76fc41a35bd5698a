"""What --inject cannot show to be safe is refused with its cause, before anything is touched."""
import signal
from pathlib import Path

import pytest

from support.build import ALLOCPROF, fixture
from support.debuggers import Debugger
from support.injecting import INJECT, guarded
from support.inspection import patched_bytes
from support.processes import run, wait_until
from support.profiling import finish, start_gated

NEEDED_CALLS = {"memfd_create": 319, "mmap": 9, "close": 3, "madvise": 28, "rt_sigprocmask": 14}


def refusal(target, instead="--max-overhead 5"):
    maps = Path(f"/proc/{target.pid}/maps")
    before = maps.read_text(), patched_bytes(target.pid)
    result = run([ALLOCPROF, *INJECT, "-d", "1", "-p", target.pid])
    assert result.returncode == 1 and "allocprof: profiling" not in result.stderr, result
    assert f"'allocprof {instead} -p {target.pid}'" in result.stderr
    assert (maps.read_text(), patched_bytes(target.pid)) == before
    return result.stderr


@pytest.mark.parametrize("call", NEEDED_CALLS)
def test_a_seccomp_filter_that_forbids_a_call_of_the_entry(call):
    target = start_gated(guarded("filtered", NEEDED_CALLS[call]))
    assert f"its seccomp filter forbids {call}" in refusal(target)
    finish(target)


@pytest.mark.parametrize("command, env, cause", [
    (lambda: guarded("strict"), {}, "seccomp's strict mode"),
    (lambda: guarded("plain"), {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"}, "a shadow stack"),
    (lambda: [fixture("guarded.c", "-fsanitize=address"), "plain"],
     {"ASAN_OPTIONS": "detect_leaks=0"}, "under a sanitizer"),
], ids=["strict", "shadow-stack", "sanitizer"])
def test_what_could_kill_the_process(command, env, cause):
    target = start_gated(command(), env=env)
    assert cause in refusal(target)
    finish(target)


def test_a_process_with_no_room_for_the_stubs():
    target = start_gated(guarded("crowded"))
    assert "no free page near libc" in refusal(target)
    finish(target)


def test_a_static_program_without_symbols():
    target = start_gated([fixture("guarded.c", "-static", "-s"), "plain"])
    assert "without a malloc symbol" in refusal(target, instead="--pages")
    finish(target)


def test_a_stopped_process_stays_stopped():
    target = start_gated(guarded("plain"))
    status = Path(f"/proc/{target.pid}/status")
    target.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in status.read_text())
    assert "it is stopped" in refusal(target) and "(stopped)" in status.read_text()
    target.send_signal(signal.SIGCONT)
    finish(target)


def test_a_traced_process():
    target = start_gated(guarded("plain"))
    debugger = Debugger(target.pid, breaks=False)
    wait_until(lambda: "(sleeping)" in Path(f"/proc/{target.pid}/status").read_text())
    assert f"process {debugger.process.pid} traces it" in refusal(target)
    debugger.leave()
    finish(target)
