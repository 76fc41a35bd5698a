"""--max-overhead: what is estimated, and how well. What it costs is for `make bench` to say."""
import os
import re
import statistics

import pytest

from support import inspection
from support.build import ALLOCPROF, fixture, fixture_on
from support.forms import long_form_only
from support.processes import output_of, read_line, run, start, wait_until
from support.profiling import (Profiler, cases, finish, ledgers, open_gate, profile_attached,
                               profile_command, start_gated)
from support.pythons import SCRIPTS, python

# A budget is a share of the time that passes, so a target that waits for a core would stay exact.
pytestmark = pytest.mark.usefixtures("priority")

BUDGET = ("--max-overhead", "5")


def phases(*arguments):
    """Static, as another profiler's return probes on a shared malloc would add to its traps."""
    return [fixture("phases.c", "-static"), *arguments]


def test_a_quiet_target_stays_probed_and_exact():
    profile, output = profile_attached([fixture_on("glibc", "new.cc")[0]], "--max-overhead", "50")
    assert not profile["quality"]["estimated"] and "method" not in profile["quality"]
    assert set(profile["totals"]) == {"allocs", "bytes"}
    for name, truth in cases(ledgers(output)[0]).items():
        assert (profile.row(name)["allocs"], profile.row(name)["bytes"]) == (truth["allocs"],
                                                                             truth["bytes"])


def test_a_steady_trickle_never_runs_out_of_credit():
    # All told this costs several times the credit that there is at the start.
    profile, _ = profile_command(phases(8, 200, 40000), *BUDGET)
    assert profile.row("dense")["allocs"] == 16000 and not profile["quality"]["estimated"]


def profile_unequal_phases():
    profile, _ = profile_attached(phases(5, 12000, 1000), *BUDGET)
    assert profile["quality"]["estimated"] and profile["quality"]["method"] == "bursts"
    assert profile["run"]["probe_hits"] < 660000 / 3
    assert sum(row["allocs"] for row in profile["rows"]) == profile["totals"]["allocs"]
    return profile


def test_a_busy_target_is_estimated_from_a_part_of_its_events():
    profile = profile_unequal_phases()
    low, high = profile["quality"]["intervals"]["allocs"]
    assert profile["run"]["probe_hits"] < profile["totals"]["allocs"]
    assert low < profile["totals"]["allocs"] < high


@long_form_only
def test_phases_that_probes_slow_unequally():
    """Scaling by time would find under half of the dense phase. One run varies by a fifth."""
    profiles = [profile_unequal_phases() for _ in range(40)]
    for name, truth in (("dense", 600000), ("sparse", 60000)):
        estimates = [sum(row["allocs"] for row in profile.rows(name)) for profile in profiles]
        assert statistics.mean(estimates) == pytest.approx(truth, rel=0.25), estimates
    intervals = [profile["quality"]["intervals"]["allocs"] for profile in profiles]
    # At 95%, fewer than this come once in 50,000 tries.
    assert sum(low <= 660000 <= high for low, high in intervals) >= 31, intervals


@pytest.mark.parametrize("arguments, warned", [((2400, 20000, 0), True), ((6, 4000, 3000), False)])
def test_a_target_too_dense_to_time_gets_a_warning(arguments, warned):
    profile, _ = profile_attached(phases(*arguments), *BUDGET)
    assert "intervals" in profile["quality"]
    assert bool(profile.warnings("too fast for bursts")) == warned


@long_form_only
@pytest.mark.parametrize("shares_its_cpu", [False, True])
def test_work_just_after_a_wake_up_gets_its_share(shares_its_cpu):
    """Waiting for a CPU must not pass for the sleep before a busy period."""
    command = [python("3.11"), SCRIPTS / "waking.py"]
    if shares_its_cpu:
        pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
        start([*pinned, "sh", "-c", "while :; do :; done"])
        command = [*pinned, *command, "yield"]
    target = start_gated(command)

    def profile_of(units, *arguments):
        profiler = Profiler("-p", target.pid, *arguments)
        for _ in range(units):
            open_gate(target)
            assert read_line(target.stdout) == "done\n"
        return profiler.stop()
    exact, estimate = profile_of(1, "--no-frees"), profile_of(40, "--max-overhead", 20)
    assert estimate["quality"]["method"] == "bursts" and estimate["run"]["own_cpu_ns"] > 0
    for name in ("first", "second", "third", "fourth"):
        truth = 40 * exact.row(name)["allocs"]
        assert estimate.row(name)["allocs"] == pytest.approx(truth, rel=0.2)


def test_probes_go_out_and_come_back():
    target = start_gated(phases(1000000, 1000, 100))
    profiler = Profiler("-p", target.pid, "--max-overhead", "20")
    probes = inspection.patched_bytes(target.pid)
    open_gate(target)
    for is_out in (True, False, True):
        wait_until(lambda: (inspection.patched_bytes(target.pid) < probes) == is_out)
    # The sites that never run stay in.
    wait_until(lambda: inspection.patched_bytes(target.pid) == probes - 1)
    profiler.stop()
    assert inspection.patched_bytes(target.pid) == 0


@long_form_only
def test_short_processes_stand_for_those_that_no_burst_met(box):
    box.root.install(phases()[0])
    box.start_gated("/bin/phases 0 0 0")
    # Where traps are cheap, a budget of 10% pays for half of these events.
    profiler = box.start_profiler("-a --max-overhead 5 --by region")
    box.sh("for i in $(seq 600); do /bin/phases 1 100 2000 >/dev/null; done")
    profile = profiler.stop()
    assert profile["quality"]["method"] == "bursts"
    assert profile["run"]["probe_hits"] < 660000 / 2
    assert profile.row("dense")["allocs"] == pytest.approx(600000, rel=0.4)


def test_without_multi_links_it_says_what_it_can_reach():
    target = start_gated(phases(3, 50000, 100))
    profiler = Profiler("-p", target.pid, *BUDGET, env={"ALLOCPROF_NO_MULTI_LINKS": "1"})
    finish(target)
    profile = profiler.wait()
    assert "holds only on average, with one burst in about" in profiler.stderr
    assert profile.warnings("too few bursts") and "intervals" not in profile["quality"]
    assert profile["totals"]["allocs"] > profile["run"]["probe_hits"]


def test_totals_never_fall_between_intervals():
    table = output_of([ALLOCPROF, *BUDGET, "-i", "50ms", "-m", "allocs", "--",
                       *phases(4, 5000, 1000)])
    totals = [int(total.replace(",", ""))
              for total in re.findall(r"^Total in .*?: ~?([\d,]+) allocs", table, re.M)]
    assert len(totals) > 5 and totals[:-1] == sorted(totals[:-1])


@pytest.mark.parametrize("mode", [BUDGET, ("--sample", "512K")])
@pytest.mark.parametrize("option", [("--region", "main"), ("--limit", "main:allocs:p50=1")])
def test_what_needs_every_event_is_refused(mode, option):
    result = run([ALLOCPROF, *mode, *option, "--", "true"])
    assert result.returncode == 2 and "need every event" in result.stderr
