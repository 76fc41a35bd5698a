"""-f jsonl: a line for each interval, wherever it goes."""
import gzip
import json
import os
import resource
import signal
import time
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SANITIZED, fixture
from support.processes import TIMEOUT, output_of, read_line, run, start, wait_until
from support.profiling import Profiler, assert_matches
from support.saved import FORMAT_1, report
from support.shop import one_round, start_shop


def lines_in(path):
    """Those that are whole so far."""
    text = Path(path).read_text() if Path(path).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]


def check_line(line, shop, ledger):
    assert_matches(line["totals"], ledger["total"])
    [row] = line["rows"]
    assert row["region"] == "shop:churn"
    assert_matches(row, ledger["churn"])
    [memory] = line["memory"]
    assert (memory["pid"], memory["process"]) == (shop.pid, "shop") and memory["rss_end"] > 0
    assert line["gc"] == [] and line["quality"]["lost"] == 0


def test_a_file_grows_while_the_run_goes_on():
    shop, began = start_shop(), time.time()
    Path("out.jsonl").write_text("of an earlier run\n")
    profiler = Profiler("-p", shop.pid, "-i", "50ms", "-n", 1, "-o", "out.jsonl", "-o",
                        "out.jsonl.gz", program=SANITIZED)
    for _ in range(2):
        ledger = one_round(shop)
        wait_until(lambda: any(line["totals"]["frees"] == ledger["total"]["frees"]
                               for line in lines_in("out.jsonl")))
    one_round(shop)
    ledger = one_round(shop)
    saved = profiler.stop()
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    check_line(lines[-1], shop, ledger)
    assert lines[-1]["totals"] == saved["totals"] and "shop:churn" in profiler.stdout
    times = [line["time_ms"] for line in lines]
    assert len(times) > 2 and times == sorted(times) and began < times[0] / 1000 < time.time()
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()) == Path("out.jsonl").read_bytes()


@pytest.mark.parametrize("place", ["-", "/dev/stdout", "fifo"])
def test_a_reader_gets_each_line_at_once_and_nothing_else(place):
    shop = start_shop()
    os.mkfifo("fifo")
    profiler = start([SANITIZED, "-p", shop.pid, "-i", "50ms", "-n", 1, "-f", "jsonl", "-o", place])
    assert read_line(profiler.stderr).startswith("allocprof: profiling")
    ledger = one_round(shop)
    reader = start(["cat", "fifo"]) if place == "fifo" else profiler
    wait_until(lambda: json.loads(read_line(reader.stdout))["totals"]["frees"] == 100)
    ledger = one_round(shop)
    profiler.send_signal(signal.SIGINT)
    rest = [json.loads(line) for line in reader.communicate(timeout=TIMEOUT)[0].splitlines()]
    check_line(rest[-1], shop, ledger)
    assert profiler.wait(TIMEOUT) == 0


def test_a_log_that_is_rotated_away_is_begun_again():
    shop = start_shop()
    profiler = Profiler("-p", shop.pid, "-o", "out.jsonl")
    for count in (1, 2):
        profiler.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: len(lines_in("out.jsonl")) == count)
    os.rename("out.jsonl", "old.jsonl")
    profiler.stop()
    assert (len(lines_in("old.jsonl")), len(lines_in("out.jsonl"))) == (2, 1)


def test_a_line_that_does_not_fit_leaves_no_part_behind():
    shop = start_shop()
    profiler = start([ALLOCPROF, "-p", shop.pid, "-i", "50ms", "-o", "out.jsonl"],
                     preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN))
    wait_until(lambda: lines_in("out.jsonl"))
    limit = Path("out.jsonl").stat().st_size + 2000
    resource.prlimit(profiler.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    wait_until(lambda: "cannot write out.jsonl: File too large" in read_line(profiler.stderr))
    resource.prlimit(profiler.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    profiler.send_signal(signal.SIGINT)
    assert profiler.wait(TIMEOUT) == 0
    assert all(json.loads(line)["version"] == 1 for line in open("out.jsonl"))


def test_without_intervals_there_is_one_line():
    output_of([ALLOCPROF, "-o", "out.jsonl", "--", fixture("many.c"), 2, 5])
    [line] = lines_in("out.jsonl")
    assert line["totals"]["allocs"] == 20 and line["memory"][0]["ended"]
    assert json.loads(report(FORMAT_1, "-f", "jsonl"))["totals"] == (
        json.loads(FORMAT_1.read_text())["totals"])
    refusal = run([ALLOCPROF, "report", "out.jsonl"])
    assert refusal.returncode == 1 and "JSON Lines, which hold no stacks" in refusal.stderr
