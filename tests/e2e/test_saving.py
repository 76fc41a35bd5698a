"""Reports that are written while a run goes on, or to unusual places."""
import os
import signal
import tempfile
from pathlib import Path

import pytest

from support.build import ALLOCPROF, fixture
from support.processes import output_of, read_line, start, wait_until
from support.profiling import Profile, Profiler, open_gate, start_gated


@pytest.fixture
def target():
    return start_gated([fixture("pairs.c"), 100])


def one_round(target):
    open_gate(target)
    read_line(target.stdout)


def test_sigusr1_writes_the_files_and_goes_on(target):
    profiler = Profiler("-p", target.pid)
    one_round(target)
    profiler.process.send_signal(signal.SIGUSR1)
    assert read_line(profiler.process.stderr) == f"allocprof: saved {profiler.path}\n"
    assert Profile.read(profiler.path)["totals"]["allocs"] == 100
    one_round(target)
    assert profiler.stop()["totals"]["allocs"] == 200


def test_without_a_file_it_makes_one(target):
    profiler = start([ALLOCPROF, "-p", target.pid])
    read_line(profiler.stderr)
    one_round(target)
    profiler.send_signal(signal.SIGUSR1)
    assert Profile.read(read_line(profiler.stderr).split()[-1])["totals"]["allocs"] == 100


def test_each_interval_writes_them(target):
    profiler = Profiler("-p", target.pid, "-i", "100ms")
    one_round(target)
    wait_until(lambda: profiler.path.exists() and Profile.read(profiler.path)["totals"]["allocs"])
    assert profiler.process.poll() is None


@pytest.mark.parametrize("ends_first", [True, False])
def test_a_fifo_without_a_reader_yields_to_sigterm(target, ends_first):
    os.mkfifo("fifo.json")
    profiler = start([ALLOCPROF, "-p", target.pid, "-o", "fifo.json", "-o", "file.json",
                      *["-d", "0.1"] * ends_first])
    read_line(profiler.stderr)
    wait_until(lambda: not ends_first or Path("file.json").exists())
    profiler.terminate()
    out, err = profiler.communicate(timeout=30)
    assert profiler.returncode == 1 and b"nothing reads from it" in err and b'"totals"' in out


def test_options_as_people_type_them(target):
    other = start_gated([fixture("pairs.c")])
    table = output_of([ALLOCPROF, "-p", target.pid, other.pid, "-d", "0m0.1s", "--last", "1d",
                       "--max-blocks", "1.5M", "-n", "1k", "-m", "LIVE-BYTES", "-o", "X.JSON",
                       "-o", "/dev/stdout"])
    assert "Resident in 2 processes" in table and len(Profile.read("X.JSON")["memory"]) == 2
    assert output_of([ALLOCPROF, "report", "X.JSON", "-f", "CSV"]).startswith("process,pid,")


@pytest.mark.parametrize("metric, advice", [
    ("bytes", "'allocprof --max-overhead 5 -p PID' or 'allocprof --sample 512K --inject -p PID'"),
    ("live-bytes", "'allocprof --sample 512K --inject -m live-bytes -p PID'"),
    ("temporary", None)])
def test_the_cheaper_mode_can_answer_the_question(metric, advice, priority):
    target = start_gated([fixture("pairs.c"), 10**9])
    open_gate(target)
    table = output_of([ALLOCPROF, "-p", target.pid, "-d", "0.5", "-m", metric])
    assert [line.partition("try ")[2].replace(f"-p {target.pid}", "-p PID")
            for line in table.splitlines()
            if line.startswith("Estimates cost")] == [advice] * bool(advice)


def test_only_plain_stdout_is_cut_to_the_top_rows():
    profiler = start([ALLOCPROF, "-o", "all.json", "--", "python3", "-S", "-c", ""])
    profiler.communicate(timeout=120)
    report = [ALLOCPROF, "report", "all.json", "-f", "table", "-o"]
    assert "more rows" in output_of([*report, "-"])
    output_of([*report, "all.txt"])
    whole = Path("all.txt").read_text()
    assert "more rows" not in whole and output_of([*report, "/dev/stdout"]) == whole
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        output_of([*report, f"{directory}/all.txt"])
        assert Path(directory, "all.txt").read_text() == whole
        refusal = start([ALLOCPROF, "report", "all.json", "-o", f"{directory}/all.jsn"])
        assert b"cannot tell the format" in refusal.communicate(timeout=30)[1]
