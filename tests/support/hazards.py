"""The ways in which entering a process could harm it, or miss its blocks: checks for any box."""
import signal

import pytest

from support.build import INJECTED_SAMPLER, fixture
from support.injecting import (COUNT, HOUR, LIBCS, built_for, calling_plugin, fragile_program,
                               newer_glibc, tampering)
from support.profiling import cases, ledgers

SAMPLING = "--max-blocks 65536 --max-stacks 4096 --sample 1 --inject"
SCENES = ["constructor", "fiber", "compares", "pending-dlerror", "held-dlerror", "busy-loader",
          "forks", "blocks-signals", "in-handler"]


def install_hazards(root):
    root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    root.copy(calling_plugin(), "/bin/plugin.so")
    root.install("/usr/bin/strace")
    root.install(fixture("code_differs.c"))
    for library in newer_glibc("glibc-2.41"):
        root.copy(library)
    for libc in LIBCS:
        for program in (fragile_program(libc), fragile_program(libc, "vigilant.c"),
                        built_for(libc, "indirect_calls.c")):
            (root.copy if libc == "glibc-2.41" else root.install)(
                program, f"/bin/{program.name}-{libc}")


def is_entered(box, pid):
    return INJECTED_SAMPLER.name in box.sh(f"cat /proc/{pid}/maps")


def is_patched(box, pid):
    return box.sh(f"code_differs {pid}") == "yes\n"


def wait_for(box, pid, condition):
    """Gives up before the box does, so that a guest's later tests can run."""
    box.sh(f"end=$(($(date +%s) + {box.timeout // 2})); until {condition}; do "
           f"kill -0 {pid} && [ $(date +%s) -lt $end ] || break; sleep 0.02; done; {condition}")


def finish(box, pid, open_gate, log):
    open_gate()
    return box.sh(f"wait {pid}; s=$?; cat {log}; [ $s = 0 ]")


def wait_for_a_pick(box, profiler, function):
    wait_for(box, profiler.pid, f"{{ kill -USR1 {profiler.pid}; sleep 0.05; "
                                f"grep -qs {function} {profiler.path}; }}")


def profile_to_end(box, command, busy_function=None):
    pid, open_gate, log = box.start_gated(command)
    profiler = box.start_profiler(f"{SAMPLING} --no-follow -p {pid}")
    if busy_function:
        wait_for_a_pick(box, profiler, busy_function)
    output = finish(box, pid, open_gate, log)
    return profiler.wait(), output


def check_scene(box, libc, scene):
    profile, output = profile_to_end(box, f"fragile-{libc} {scene} /bin/plugin.so",
                                     "keep_loading" if scene == "busy-loader" else None)
    assert output == "ready\nintact\n" and profile.row("leaks")["live"] == COUNT


def check_indirect_calls(box, libc):
    profile, output = profile_to_end(box, f"indirect_calls-{libc}")
    truths = cases(*ledgers(output))
    assert len(truths) == 6 + (libc != "musl")
    for name, truth in truths.items():
        assert profile.below(name, "live") == truth["live"], name
        # The ledger has the sizes that the allocator rounded up to.
        assert profile.below(name, "live_bytes") == pytest.approx(truth["live_bytes"], rel=0.002)


def switches(box, pid):
    """Of the main thread, once it is in its long wait."""
    wait_for(box, pid, f"grep -q ' {HOUR} ' /proc/{pid}/syscall")
    return box.sh(f"grep ctxt_switches /proc/{pid}/status")


def check_idle_timer(box, libc):
    pid, open_gate, log = box.start_gated(f"fragile-{libc} timer /bin/plugin.so")
    before = switches(box, pid), box.sh(f"cat /proc/{pid}/maps")
    for _ in range(4):
        profile = box.start_profiler(f"{SAMPLING} -p {pid}").stop()
        assert "not-injected" in [each["kind"] for each in profile.diagnostics]
    assert (switches(box, pid), box.sh(f"cat /proc/{pid}/maps")) == before
    assert not is_patched(box, pid)
    assert finish(box, pid, open_gate, log) == "ready\nintact\n"


def check_timer_beside_work(box, libc):
    """Also a process with threads that is entered, left and entered again."""
    pid, open_gate, log = box.start_gated(f"fragile-{libc} timer-beside-work /bin/plugin.so")
    before = switches(box, pid)
    for _ in range(2):
        profiler = box.start_profiler(f"{SAMPLING} -p {pid}")
        wait_for_a_pick(box, profiler, "keep_allocating")
        assert is_entered(box, pid) and is_patched(box, pid)
        assert profiler.stop().row("keep_allocating")["allocs"] > 0
        wait_for(box, pid, f"[ $(code_differs {pid}) = no ]")
    assert switches(box, pid) == before
    assert finish(box, pid, open_gate, log) == "ready\nintact\n"


def check_death_at_the_stop(box, libc):
    """strace kills allocprof as the thread stops, and as it makes its first system call."""
    for count in (3, 9):
        pid, open_gate, log = box.start_gated(f"vigilant-{libc} epolls /bin/plugin.so")
        strace = " ".join(tampering("ptrace", f"signal=KILL:when={count}"))
        box.sh(f"{strace} allocprof {SAMPLING} -p {pid}", status=128 + signal.SIGKILL)
        assert finish(box, pid, open_gate, log) == "ready\nintact\n"


CHECKS = {
    **{scene: lambda box, libc, scene=scene: check_scene(box, libc, scene) for scene in SCENES},
    "indirect-calls": check_indirect_calls, "idle-timer": check_idle_timer,
    "timer-beside-work": check_timer_beside_work, "death-at-the-stop": check_death_at_the_stop}
