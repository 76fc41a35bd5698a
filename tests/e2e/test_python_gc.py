"""The collectors' figures, against gc.get_stats() and gc.callbacks."""
import json
import re
import subprocess

import pytest

from support.build import ALLOCPROF
from support.forms import short_form
from support.processes import read_line, start
from support.profiling import profile_attached, profile_command, start_gated
from support.pythons import (SCRIPTS, STEADY, VERSIONS, embedding, home, profile_script, python,
                             run_to_gate, stripped)
from support.runtimes import runtime

COUNTS = ("collections", "collected", "uncollectable")


def counts_of(profile):
    return {(entry["interpreter"], entry["generation"]): [entry[name] for name in COUNTS]
            for entry in profile["gc"]}


def check_counts(profile, told):
    assert len(told) == 2 and all(sum(g["collected"] for g in t["change"]) > 4900 for t in told)
    assert counts_of(profile) == {
        (truth["interpreter"], generation): [change[name] for name in COUNTS]
        for truth in told for generation, change in enumerate(truth["change"])}


def check_pauses(profile, told, knows_longest=True):
    for truth in told:
        pause = sum(entry["pause_ns"] for entry in profile["gc"]
                    if entry["interpreter"] == truth["interpreter"])
        # Any wait for a core may lie between the probes, or outside them.
        assert 0.8 * truth["cpu_ns"] <= pause <= 1.2 * truth["cpu_ns"] + truth["waited_ns"]
        [full] = [entry for entry in profile["gc"]
                  if (entry["interpreter"], entry["generation"]) == (truth["interpreter"], 2)]
        assert ("longest_pause_ns" in full) == knows_longest
        if knows_longest:
            assert (full["pause_ns"] // full["collections"] <= full["longest_pause_ns"]
                    <= truth["longest_full_call_ns"])


@pytest.mark.parametrize("version", VERSIONS)
def test_gc_only(version):
    profile, told = profile_script(python(version), "cycles.py", options=["--gc-only"])
    check_counts(profile, told)
    check_pauses(profile, told)
    assert profile["rows"] == [] and "allocs" not in profile["totals"]
    assert not profile["quality"]["estimated"] and not profile["quality"]["warnings"]


@short_form("3.14")
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_beside_objects_and_to_the_last_moment(version):
    profile, output = profile_attached([python(version), SCRIPTS / "cycles.py"], env=STEADY)
    told = [json.loads(line) for line in output.splitlines()[:2]]
    check_counts(profile, told)
    check_pauses(profile, told)
    assert sum(row["allocs"] for row in profile["rows"]) > 14000


@pytest.mark.parametrize("version", ["3.13", "3.15"])
def test_a_stripped_build_has_pauses_only_if_it_keeps_them_itself(version):
    profile, told = profile_script(stripped(version), "cycles.py", options=["--gc-only"],
                                   env=home(version))
    check_counts(profile, told)
    if version == "3.15":
        check_pauses(profile, told, knows_longest=False)
    else:
        assert not any("pause_ns" in entry for entry in profile["gc"])


def test_a_stripped_build_with_static_probes():
    system = runtime("debian-13") / "usr"
    libraries = system / "lib/x86_64-linux-gnu"
    profile, output = profile_attached(
        [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, system / "bin/python3",
         SCRIPTS / "cycles.py"], "--gc-only", env={**STEADY, "PYTHONHOME": str(system)})
    told = [json.loads(line) for line in output.splitlines()[:2]]
    check_counts(profile, told)
    check_pauses(profile, told)


def test_a_stripped_build_that_ends_unseen_says_so():
    profile, _ = profile_attached([stripped("3.13"), SCRIPTS / "cycles.py"], "--gc-only",
                                  env={**STEADY, **home("3.13")})
    assert profile["quality"]["estimated"] and profile.warnings("lack its last moments")


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_a_forked_child_has_figures_of_its_own(version):
    profile, _ = profile_command([python(version), "-S", SCRIPTS / "forks.py"],
                                 "--by", "process,type", stdin=subprocess.DEVNULL, env=STEADY)
    things = {row["live"]: row["pid"] for row in profile.rows(type="__main__.Thing")}
    assert {entry["pid"]: entry["collections"] for entry in profile["gc"]
            if entry["generation"] == 2} == {things[100]: 5, things[23]: 2}


def test_each_interval_has_the_figures():
    target = start_gated([python("3.13"), SCRIPTS / "cycles.py"], env=STEADY)
    profiler = start([ALLOCPROF, "-p", target.pid, "--gc-only", "-i", "100ms"])

    def wait_for_row(collections):
        for _ in range(2000):
            if re.match(rf"\s*{target.pid}\s+0\s+2\s+{collections}\s", read_line(profiler.stdout)):
                return
        pytest.fail(f"no interval showed {collections} collections")

    wait_for_row(0)
    wait_for_row(run_to_gate(target)[0]["change"][2]["collections"])


@short_form("3.11")
@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_every_life_of_a_restarted_interpreter_counts(version):
    profile, output = profile_command([embedding(version, "restarts.c")], "--gc-only",
                                      env=home(version))
    lives = [json.loads(line) for line in output.splitlines()]
    assert len(lives) == 3
    assert [entry["collections"] for entry in profile["gc"]] == [sum(g) for g in zip(*lives)]
