"""The ways in which a run begins and ends, and what doctor says."""
import re
import signal

import pytest

from support.build import ALLOCPROF, fixture, fixture_on
from support.processes import output_of, read_line, run
from support.profiling import Profiler, open_gate, start_gated


def pairs(count):
    return start_gated([fixture("pairs.c"), count])


def one_round(target):
    open_gate(target)
    read_line(target.stdout)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_in_a_full_report(how):
    target = pairs(321)
    profiler = Profiler("-p", target.pid)
    one_round(target)
    assert profiler.stop(how).row("pairs")["allocs"] == 321
    assert target.poll() is None


def test_the_duration_ends_it():
    target = pairs(1)
    result = run([ALLOCPROF, "-p", target.pid, "-d", "100ms"])
    assert result.returncode == 0 and "0 allocs" in result.stdout
    assert result.stderr == f"allocprof: profiling pairs ({target.pid})\n"


def test_each_interval_prints_the_totals_so_far():
    target = pairs(50)
    profiler = Profiler("-p", target.pid, "-i", "50ms")
    for total in (50, 100):
        one_round(target)
        while f" {total} allocs" not in (line := read_line(profiler.process.stdout)):
            assert line
    assert profiler.stop()["totals"]["allocs"] == 100


def test_doctor_on_this_machine():
    report = output_of([ALLOCPROF, "doctor"])
    assert "FAIL" not in report and "ok    the heap programs load" in report


@pytest.mark.parametrize("allocator, library",
                         [("glibc", "libc.so.6"), ("jemalloc", "libjemalloc")])
def test_doctor_names_the_allocator(allocator, library):
    target = start_gated([fixture_on(allocator, "pairs.c")[0]])
    report = output_of([ALLOCPROF, "doctor", "-p", target.pid])
    probes, stepped = re.search(rf"{library}\S*: (\d+) probes, (\d+) of them", report).groups()
    assert int(stepped) < int(probes)


def test_a_duration_shorter_than_a_commands_start_up():
    profiler = Profiler("-d", "1ms", "--", fixture("load.c"))
    assert "allocs" in profiler.wait()["totals"]
