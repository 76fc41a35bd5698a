"""One injection into a busy target that checks itself. In a third of them allocprof is killed."""
import contextlib
import os
import random
import signal
import time
from typing import NamedTuple

from support import inspection
from support.build import ALLOCPROF
from support.injecting import (INJECT, calling_plugin, fragile_program, has_sampler, is_traced,
                               serve, timer_switches, unused_files)
from support.processes import TIMEOUT, start, wait_until
from support.profiling import Profiler, finish, start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, python

KINDS = ["glibc", "glibc-2.41", "musl", "jemalloc", "tcmalloc", "jemalloc-static", "python"]
ROLES = ["allocates", "forks", "signals", "loads", "fibers", "compares"]
OPTIONS = (*INJECT, "--max-blocks", 65536, "--max-stacks", 4096, "--no-follow")


class Death(NamedTuple):
    """What allocprof was about, and whether it had a thread in hand or code to put back."""
    during: str
    was_inside: bool


def start_vigilant(kind, chance, is_late):
    if kind == "python":
        command = [python(chance.choice(VERSIONS)), SCRIPTS / "vigilant.py",
                   chance.choice(["allocates", "sleeps"])]
    else:
        command = [fragile_program(kind, "vigilant.c"), chance.choice(ROLES), calling_plugin()]
    return start_gated([*command, *["late"] * is_late], env=STEADY)


def patched_bytes(target, but=()):
    return inspection.patched_bytes(target.pid, but=[calling_plugin().name, *but])


def pause(chance, shortest, longest):
    """Each order of magnitude is as likely as the next."""
    time.sleep(shortest * (longest / shortest) ** chance.random())


def kill_all(profiler):
    """The heir has a group of its own, and goes first."""
    for heir in inspection.heirs(profiler.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(heir, signal.SIGKILL)
    os.killpg(profiler.pid, signal.SIGKILL)
    profiler.communicate(timeout=TIMEOUT)


def sample_for_a_while(target, is_late):
    profiler = Profiler(*OPTIONS, "-p", target.pid, start_new_session=True)
    if is_late:
        serve(target)
    wait_until(lambda: has_sampler(target.pid) and profiler.so_far()["totals"]["allocs"])
    return profiler


def die_starting(target, chance):
    """At any time from its start, with the target allocating."""
    serve(target)
    profiler = start([ALLOCPROF, *OPTIONS, "-p", target.pid], start_new_session=True)
    time.sleep(chance.uniform(0, 0.5))
    was_inside = is_traced(target.pid)
    assert profiler.poll() is None, profiler.communicate()
    kill_all(profiler)
    return Death("entry", was_inside)


def die_entering(target, chance):
    profiler = Profiler(*OPTIONS, "-p", target.pid, start_new_session=True)
    serve(target)
    while not (is_traced(target.pid) or has_sampler(target.pid)) and chance.random() > 0.02:
        time.sleep(0.0001)
    pause(chance, 0.00005, 0.02)
    was_inside = is_traced(target.pid)
    kill_all(profiler.process)
    return Death("entry", was_inside)


def die_leaving(target, chance):
    profiler = sample_for_a_while(target, is_late=True)
    profiler.process.send_signal(signal.SIGINT)
    pause(chance, 0.0001, 0.1)
    kill_all(profiler.process)
    return Death("leaving", profiler.process.returncode == -signal.SIGKILL)


def trial(seed):
    """Returns a Death, or None if allocprof ended in peace."""
    chance = random.Random(seed)
    kind, dies = KINDS[seed % len(KINDS)], seed % 3 == 2
    is_late = dies or chance.random() < 0.5
    target = start_vigilant(kind, chance, is_late)
    timer, death = timer_switches(target.pid), None
    if dies:
        death = chance.choice([die_starting, die_leaving, *[die_entering] * 3])(target, chance)
        wait_until(lambda: not patched_bytes(target, but=unused_files(kind)), timeout=20)
    else:
        sample_for_a_while(target, is_late).stop()
        assert patched_bytes(target) == 0
    assert not is_traced(target.pid) and timer_switches(target.pid) == timer
    assert finish(target) == "intact\n"
    return death
