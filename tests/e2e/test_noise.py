"""Reports say what matters, and leave out the rest."""
import re

import pytest

from support.build import ALLOCPROF, REPOSITORY, fixture
from support.processes import TIMEOUT, output_of, read_line, run, start
from support.profiling import profile_command, start_gated
from support.pythons import python
from support.saved import made_up, report, save

GC = {"pid": 1, "generation": 0, "collections": 3, "uncollectable": 0, "pause_ns": 3 * 10**7}


@pytest.mark.parametrize("entries, is_shown", [
    ([GC], False), ([GC, {**GC, "pid": 2}], False), ([GC, {**GC, "generation": 1}], True),
    ([{**GC, "uncollectable": 1}], True), ([{**GC, "heap_bytes": [8]}], True)])
def test_the_gc_table_comes_where_it_matters(entries, is_shown):
    path = save({**made_up({"f": {"bytes": 8}}), "gc": entries})
    assert ("COLLECTIONS" in report(path)) == is_shown
    assert '"collections": 3' in report(path, "-f", "json")


def test_calls_that_are_alike_get_no_percentiles():
    def heading(*buckets):
        calls = {"region": "r", "samples": len(buckets), "histograms": {"allocs": buckets}}
        table = report(save({**made_up({"f": {"bytes": 8}}), "calls": [calls]}))
        return re.search(r"PER CALL(.*)", table)[1].split()

    assert heading([5, 1]) == ["AMOUNT"] and len(heading([5, 1], [6, 1])) == 7


def leaky(**leaked_bytes):
    return made_up({name: {"bytes": 99, "leaked": size // 8, "leaked_bytes": size}
                    for name, size in leaked_bytes.items()})


@pytest.mark.parametrize("metric", ["leaked", "leaked-bytes"])
def test_a_table_of_leaks_has_only_leaks(metric):
    table = report(save(leaky(loses=8, frees_all=0)), "-m", metric)
    assert "app:loses" in table and "frees_all" not in table and "more row" not in table


@pytest.mark.parametrize("quality, line", [
    ({}, "Nothing leaked but what --excuse leaves out."),
    ({"lost": 1}, "No leak was found, but not all memory could be checked."),
    ({"method": "sampling"}, "No sampled block leaked.")])
def test_no_leak_is_claimed_beyond_what_was_checked(quality, line):
    path = save({**leaky(loses=8), "quality": quality})
    assert report(path, "-m", "leaked", "--excuse", "loses").splitlines()[0] == line


def test_a_gate_that_passes_says_so_only_at_its_end():
    profiler = start([ALLOCPROF, "--limit", "leaked-bytes=0", "-i", "100ms", "--", "cat"])
    while not (line := read_line(profiler.stdout)).startswith("Total in"):
        assert line and "Nothing leaked" not in line
    lines = profiler.communicate(timeout=TIMEOUT)[0].decode().splitlines()
    totals = [index for index, line in enumerate(lines) if line.startswith("Total in")]
    assert profiler.returncode == 0 and lines[totals[-1] - 2] == "Nothing leaked."


@pytest.mark.parametrize("limit, words, call", [
    ("allocs=1", "of the allocs came from regions:split", "strndup("),
    ("handle:bytes=1", "100% of the bytes came from regions:handle", "calloc(field_count"),
    ("split:live-bytes:p50=1", "under the function regions:split", "calloc(MAX_FIELDS"),
    ("request:allocs:p99=1", "of the whole run came from regions:split", "strndup(")])
def test_an_exceeded_limit_names_a_line(limit, words, call):
    source = REPOSITORY / "examples/regions.c"
    program = fixture(source, f"-I{REPOSITORY}/user/lib/markers")
    result = run([ALLOCPROF, "--region", "split", "--limit", limit, "--", program])
    said = result.stderr.splitlines()[-1]
    assert result.returncode == 3 and words in said
    assert call in source.read_text().splitlines()[int(re.search(r":(\d+)\)$", said)[1]) - 1]


@pytest.mark.parametrize("marker, words", [
    ("parse", "100% of the allocs under the function parse came from app:copy"),
    ("other", "name that marker after its function")])
def test_a_small_marked_region_is_not_blamed_on_the_rest_of_the_run(marker, words):
    calls = {"region": marker, "marked": True, "samples": 1, "histograms": {"allocs": [[5, 1]]}}
    path = save({**made_up({"main;parse;copy": {"allocs": 5}, "main;load": {"allocs": 99}}),
                 "calls": [calls]})
    said = run([ALLOCPROF, "report", path, "--limit", f"{marker}:allocs:p50=1"]).stderr
    assert words in said and "load" not in said


def test_one_large_block_has_close_bytes_and_no_interval_of_counts():
    profile, _ = profile_command([fixture("one_block.c")], "--sample", "512K")
    intervals = profile["quality"]["intervals"]
    assert set(intervals) == {"bytes", "live_bytes"}
    assert all(99 << 20 < low <= 100 << 20 <= high < 103 << 20 for low, high in intervals.values())


def test_the_doctor_asks_only_for_the_programs_symbols():
    target = start_gated([fixture("pairs.c", "-s", "-Wl,--no-as-needed", "-lz", "-llzma")])
    lines = output_of([ALLOCPROF, "doctor", "-p", target.pid]).splitlines()
    assert [line.split()[1] for line in lines if "debug symbols" in line] == ["pairs"]


def test_an_interpreter_is_named_once():
    profile, _ = profile_command([python("3.10"), "-S", "-c", ""])
    warning, = profile.warnings("native profiling only")
    assert warning.startswith("python3.10 gets")
