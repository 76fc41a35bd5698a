"""A full table of stacks costs detail, never the answer."""
import os
import subprocess
import time
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, fixture
from support.forms import short_form
from support.processes import output_of, start
from support.profiling import (Profile, assert_matches, ledgers, profile_attached,
                               profile_command)
from support.pythons import BY_TYPE, SCRIPTS, STEADY, python
from support.runtimes import runtime

CROWDED = SCRIPTS / "crowded.py"
A_TEST = """
import pytest
from crowded import work

@pytest.mark.parametrize("number", range(20))
def test_work(number):
    assert work(200) == 200
"""


def kinds_of(profile):
    return {each["kind"] for each in profile.diagnostics}


def results_made(profile):
    return sum(row["allocs"] for row in profile.rows("work") if row["type"].endswith(".Result"))


def profile_with_peak(command, env=None):
    """Also returns the most that allocprof held: its maps, and the peak of its own memory."""
    profiler = start([ALLOCPROF, "-o", "out.json", *BY_TYPE, "--", *command],
                     env={**STEADY, **(env or {})}, stdout=subprocess.DEVNULL)
    peak = 0
    while profiler.poll() is None:
        try:
            peak = max(peak, inspection.map_bytes(profiler.pid)
                       + inspection.status_bytes(profiler.pid, "VmHWM"))
        except (OSError, TypeError):
            break
        time.sleep(0.2)
    assert profiler.wait() == 0, profiler.stderr.read()
    return Profile.read("out.json"), peak


@short_form("imports")
@pytest.mark.parametrize("job", ["imports", "pandas", "spawn", "forkserver", "pytest"])
def test_ordinary_python_loses_nothing(job):
    command = [runtime("pandas") / "bin/python", CROWDED, job]
    if job == "pytest":
        Path("test_it.py").write_text(A_TEST)
        command[1:] = "-m", "pytest", "test_it.py"
    profile, peak = profile_with_peak(command, {"PYTHONPATH": str(SCRIPTS)})
    assert profile["quality"]["lost"] == 0 and not profile.rows(region="[other]")
    assert results_made(profile) == 4000
    assert 50e6 < peak < 250e6


def test_imports_give_way_first():
    profile, _ = profile_command([python("3.11"), CROWDED, "imports"], *BY_TYPE,
                                 "--max-stacks", 30000, env=STEADY)
    own = [names[:3] for sample, names, _ in profile.stacks()
           if sample.get("type") == "__main__.Result"]
    assert own == [["work", "main", "<module>"]]
    assert any(names[-1] == "[import]" for _, names, _ in profile.stacks())
    assert profile["quality"]["lost"] == 0


def test_a_module_that_hoards_while_it_is_imported_is_named():
    Path("hoarder.py").write_text("kept = [bytes(100 + i % 2) for i in range(100000)]\n")
    profile, _ = profile_command([python("3.11"), "-c", "import asyncio, hoarder"], *BY_TYPE,
                                 "--max-stacks", 12000, env=STEADY)
    assert profile.row(region="hoarder:<listcomp>", type="bytes")["allocs"] > 90000
    assert profile.rows(region="[import]") and "short-stacks" in kinds_of(profile)


def test_without_room_the_innermost_frames_stay():
    profile, output = profile_attached([fixture("many.c"), 12, 3, "free"], "--max-stacks", 200)
    assert_matches(profile.row("leaf"), ledgers(output)[0]["leaf"], but=["temporary"])
    depths = {(len(names) - names.count("branch"), cut) for _, names, cut in profile.stacks()}
    assert {depth for depth, cut in depths if cut} == {12, 5}
    assert min(depth for depth, cut in depths if not cut) > 13
    assert profile["quality"]["lost"] == 0 and kinds_of(profile) == {"short-stacks"}


def test_very_many_deep_stacks_are_kept_and_their_page_stays_small():
    # Stacks are shortened while allocprof is behind, so other tests must not keep it from a core.
    profile, _ = profile_attached(["nice", "-n", 19, fixture("many.c", "-DPADDING=100"), 17, 1],
                                  "-o", "page.html", "--max-rows", 1 << 17,
                                  preexec_fn=lambda: os.nice(-15))
    assert profile["quality"]["lost"] == profile["quality"]["truncated_stacks"] == 0
    assert len(profile["stacks"]) == profile.row("leaf")["allocs"] == 1 << 17
    page = Path("page.html").read_text()
    assert len(page) < 10e6 and "[omitted]" in page


def test_merged_rows_are_not_set_against_the_memory_of_their_process():
    def summary(*options):
        return output_of([ALLOCPROF, *options, "--", fixture("many.c"), 8, 1],
                         stdin=subprocess.DEVNULL)

    assert "and the rows hold" in summary()
    assert "Resident" in (merged := summary("--max-rows", 10)) and "the rows hold" not in merged


def test_ended_processes_keep_their_functions():
    script = f"for i in $(seq 6); do {python('3.11')} -S -c 'a = [(i,) for i in range(999)]'; done"
    profile, _ = profile_command(["sh", "-c", script], "--by", "region,type,process",
                                 "--max-rows", 4000, env=STEADY)
    rows = profile.rows(region="__main__:<listcomp>", type="tuple")
    assert sum(row["allocs"] for row in rows) == 6 * 999
    assert not profile.rows(region="[other]") and profile.rows(process="python3.11", pid=0)
    assert "folded-rows" in kinds_of(profile)
