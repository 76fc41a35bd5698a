"""What targets suffer when allocprof's output is not read, or it is stopped."""
import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, fixture
from support.processes import output_of, read_line, start, wait_until
from support.profiling import Profiler, open_gate, start_gated


@pytest.mark.parametrize("stream, options", [("stdout", []), ("stderr", ["-f", "json"])])
def test_a_command_runs_on_while_nobody_reads_our_output(stream, options):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    script = "for i in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; done; touch over"
    profiler = start([ALLOCPROF, "-i", "100ms", *options, "--", "sh", "-c", script],
                     **{"stdout": subprocess.DEVNULL, stream: writer})
    os.close(writer)
    wait_until(Path("over").exists, timeout=30)
    with open(reader, "rb") as pipe:
        assert pipe.read().count(b"events lost") >= 3
    assert profiler.wait() == 0


def test_ctrl_z_takes_the_probes_of_a_burst_out_first():
    target = start_gated([fixture("pairs.c")])
    # The kernel stops no process of an orphaned group.
    profiler = Profiler("-p", target.pid, "--max-overhead", 5, process_group=0)
    attached = inspection.patched_bytes(target.pid)
    target.stdin.write(b"\n" * 60000)
    time.sleep(1)
    levels = set()
    for _ in range(10):
        profiler.process.send_signal(signal.SIGTSTP)
        wait_until(lambda: inspection.is_stopped(profiler.process.pid))
        levels.add(inspection.patched_bytes(target.pid))
        profiler.process.send_signal(signal.SIGCONT)
        time.sleep(0.1)
    assert max(levels) < attached and not profiler.stop().warnings("stopped")


def test_a_stop_with_the_probes_in_is_reported():
    target = start_gated([fixture("pairs.c")])
    profiler = Profiler("-p", target.pid, "--max-overhead", 5)
    profiler.process.send_signal(signal.SIGSTOP)
    open_gate(target)
    time.sleep(1)
    profiler.process.send_signal(signal.SIGCONT)
    assert "beyond --max-overhead" in read_line(profiler.process.stderr)
    assert [each["kind"] for each in profiler.stop().diagnostics][0] == "profiler-stopped"


def test_the_page_that_stops_criu_is_left_to_the_doctor():
    target = start_gated([fixture("pairs.c"), 10])
    profiler = Profiler("-p", target.pid, env={"ALLOCPROF_RETURN_PROBES": "1"})
    open_gate(target)
    read_line(target.stdout)
    profiler.stop()
    assert "[uprobes]" in Path(f"/proc/{target.pid}/maps").read_text()
    assert "CRIU" not in profiler.stderr
    assert "CRIU" in output_of([ALLOCPROF, "doctor", "-p", target.pid])
