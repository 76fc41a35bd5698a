"""--inject, and a trial of it that ends in allocprof's death every other time."""
import random
import time
from pathlib import Path

from support.build import ALLOCPROF, INJECTED_SAMPLER, fixture_on
from support.processes import start, wait_until
from support.profiling import Profiler, finish, start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, python

INJECT = ("--sample", "64K", "--inject")
KINDS = ["glibc", "jemalloc", "tcmalloc", "musl", "python"]
ROLES = ["allocates", "computes", "epolls", "sleeps", "waits", "writes", "forks", "signals"]


def has_sampler(pid):
    return INJECTED_SAMPLER.name in Path(f"/proc/{pid}/maps").read_text()


def is_traced(pid):
    return any("TracerPid:\t0" not in status.read_text()
               for status in Path(f"/proc/{pid}/task").glob("*/status"))


def start_vigilant(kind, chance):
    # Its many busy threads would starve the test that runs beside it.
    nice = ["nice", "-n", 10]
    if kind == "python":
        return start_gated([*nice, python(chance.choice(VERSIONS)), SCRIPTS / "vigilant.py",
                            chance.choice(["allocates", "sleeps"])], env=STEADY)
    return start_gated([*nice, fixture_on(kind, "vigilant.c")[0], chance.choice(ROLES)])


def kill_while_injecting(target, chance):
    """Nothing is done to the target before there is a helper, so the time counts from then."""
    profiler = start([ALLOCPROF, *INJECT, "-p", target.pid])
    children = Path(f"/proc/{profiler.pid}/task/{profiler.pid}/children")
    while not (has_sampler(target.pid) or is_traced(target.pid) and children.read_text()):
        assert profiler.poll() is None, profiler.communicate()
    time.sleep(chance.expovariate(1 / 0.01))
    profiler.kill()
    profiler.communicate()
    wait_until(lambda: not is_traced(target.pid))


def trial(seed):
    chance = random.Random(seed)
    target = start_vigilant(KINDS[seed // 2 % len(KINDS)], chance)
    if seed % 2:
        kill_while_injecting(target, chance)
    else:
        profiler = Profiler(*INJECT, "-p", target.pid)
        time.sleep(0.2)
        assert profiler.stop()["totals"]["allocs"] > 0
    assert finish(target) == "intact\n"
