"""--inject: its targets, and what shows that one was entered."""
import re
from pathlib import Path

import pytest

from support.build import INJECTED_SAMPLER, LIBRARIES, fixture, fixture_on
from support.processes import TIMEOUT, read_line, wait_until
from support.profiling import Profiler, ledgers, open_gate, profile_command, start_gated
from support.pythons import SCRIPTS
from support.runtimes import runtime

INJECT = ("--sample", "64K", "--inject")
EVERY_BLOCK = ("--sample", "1", "--inject")
COUNT = 2000  # the blocks of each call of leaks(), in guarded.c and fragile.c
LIBCS = ["glibc", "glibc-2.41", "musl"]
NEWER_GLIBCS = {"glibc-2.41": "debian-13", "glibc-newest": "glibc-newest"}
WAYS = ["injected", "command"]
HOUR = hex(3600 * 1000)  # as /proc/TID/syscall shows the limit of a fixture's long wait


def newer_glibc(name):
    """Its loader and its C library."""
    folder = runtime(NEWER_GLIBCS[name]) / LIBRARIES.relative_to("/")
    return folder / "ld-linux-x86-64.so.2", folder / "libc.so.6"


def built_for(allocator, source, *flags):
    if allocator not in NEWER_GLIBCS:
        return fixture_on(allocator, source, *flags)[0]
    loader, _ = newer_glibc(allocator)
    return fixture(source, f"-Wl,--dynamic-linker={loader},-rpath,{loader.parent}", *flags)


def guarded(*arguments, allocator="glibc"):
    return [built_for(allocator, "guarded.c"), *arguments]


def fragile_program(allocator, source="fragile.c"):
    """Binding a function lazily would overflow a fiber, as would other allocators' slow paths."""
    roomy = [] if allocator in LIBCS else ["-DFIBER_STACK=32768"]
    return built_for(allocator, source, "-rdynamic", "-Wl,-z,now", *roomy)


def calling_plugin():
    """It needs no library, so it suits every C library."""
    return fixture("calling_plugin.c", "-shared", "-fPIC", "-nostdlib")


def fragile(scene, allocator="glibc"):
    return [fragile_program(allocator), scene, calling_plugin()]


def arrow_strings(frames):
    return [runtime("pandas") / "bin/python", SCRIPTS / "arrow_strings.py", frames]


def check_arrow_strings(profile, output):
    """Under a mean of 16K. Nearly all is in blocks of 400 KB, which are always picked."""
    truth = ledgers(output)[0]["live_bytes"]
    assert truth > 40e6 and profile.below("load", "live_bytes") == pytest.approx(truth, rel=0.03)


def unused_files(allocator):
    """After allocprof's death, a file's code is put back when its own allocator next runs."""
    return ["libc.so"] * ("malloc" in allocator)


def has_sampler(pid):
    return INJECTED_SAMPLER.name in Path(f"/proc/{pid}/maps").read_text()


def of_threads(pid, name):
    """That file of each thread that has not ended meanwhile, by its folder."""
    texts = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        try:
            texts[thread] = (thread / name).read_text()
        except (FileNotFoundError, ProcessLookupError):
            pass
    return texts


def is_traced(pid):
    return any("TracerPid:\t0" not in status for status in of_threads(pid, "status").values())


def timer_switches(pid):
    """The context switches of the thread that waits for an hour, once it does."""
    thread, = wait_until(lambda: [thread for thread, call in of_threads(pid, "syscall").items()
                                  if call.split()[4:5] == [HOUR]])
    return re.findall(r"ctxt_switches:\s*(\d+)", (thread / "status").read_text())


def tampering(calls, how):
    """The words before allocprof that have strace delay it, or kill it, at those system calls."""
    return ["strace", "-D", "-f", "-o", "/dev/null", "-e", calls, "-e", f"inject={calls}:{how}"]


def serve(target):
    """Lets a target go from one gate to the next."""
    open_gate(target)
    assert read_line(target.stdout) == "ready\n", target.communicate(timeout=TIMEOUT)


def sample(way, command, *options, mean=1, env=None, status=0):
    """Samples a gated program to its end, one of the WAYS. Returns the profile and its output."""
    if way == "command":
        return profile_command(command, "--sample", mean, *options, env=env, status=status)
    target = start_gated(command, env=env)
    profiler = Profiler("--sample", mean, "--inject", *options, "-p", target.pid)
    open_gate(target)
    output = "ready\n"
    while line := read_line(target.stdout):
        output += line
        if line == "ready\n":
            profiler.catch_up()
            open_gate(target)
    assert target.wait(TIMEOUT) == status, (output, target.stderr.read())
    return profiler.wait(), output
