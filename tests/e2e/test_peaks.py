"""What each row held when the total was at its peak, and how things stood at other times."""
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from support.build import ALLOCPROF, fixture
from support.calls import calls_of, marked_fixture, region_options
from support.processes import output_of, run
from support.profiling import Profile, cases, ledgers, profile_command
from support.saved import FORMAT_1, pprof_totals, report
from support.services import SQL

MIB = 1 << 20


@pytest.mark.parametrize("scene", ["phases", "threads", "forks"])
def test_rows_at_the_peak_equal_the_ledger(scene):
    profile, output = profile_command([fixture("growth.c"), scene], "-m", "peak-bytes")
    truth = Counter()
    for ledger in ledgers(output):
        truth.update({name: case["live_bytes"] for name, case in cases(ledger).items()})
    held = {row["region"].partition(":")[2]: row["at_peak_bytes"] for row in profile["rows"]
            if row["region"].startswith("growth:") and row["at_peak_bytes"] > 0}
    assert held == +truth and len(held) == 2
    assert profile["rows"][0]["at_peak_bytes"] == max(truth.values())
    peak = profile["totals"]["peak_bytes"]
    assert sum(row["at_peak_bytes"] for row in profile["rows"]) == peak
    assert 0 <= peak - sum(truth.values()) < 4096, "but for what pthread_create takes"
    times, levels = zip(*profile["timeline"])
    assert max(levels) == peak and list(times) == sorted(set(times))
    assert profile["view"]["metric"] == "peak_bytes"


@pytest.mark.parametrize("switch", ["ALLOCPROF_EMPTY_PROBES", "ALLOCPROF_ONLY_COUNTS"])
def test_the_ordinary_build_ignores_the_switches_of_the_benchmarks(switch):
    profile, _ = profile_command([fixture("growth.c"), "phases"], env={switch: "1"})
    assert [profile.row(name)["at_peak_bytes"] for name in ("at_the_peak", "kept")] == [
        20 * MIB, 10 * MIB]


def test_every_format_weighs_by_it():
    output_of([ALLOCPROF, "-m", "peak-bytes", "-o", "p.folded", "-o", "p.pb.gz", "-o", "p.txt",
               "-o", "p.csv", "--", fixture("growth.c"), "phases"])
    stacks = dict(line.rsplit(";", 1)[1].split() for line in open("p.folded"))
    assert stacks == {"at_the_peak": str(20 * MIB), "kept": str(10 * MIB)}
    assert pprof_totals("p.pb.gz")["at_peak_bytes"] == 30 * MIB
    assert re.findall(r"[\d.]+%(?= )", Path("p.txt").read_text())[:3] == ["66.7%", "33.3%", "0.0%"]
    heading, first, *_ = Path("p.csv").read_text().splitlines()
    assert heading.endswith(",temporary,at_peak_bytes") and first.endswith(f",{20 * MIB}")


def test_python_objects_at_the_peak():
    Path("job.py").write_text("def early(): return len(bytes(40 << 20))\n"
                              "def kept(): return bytes(5 << 20)\n"
                              "def big(): return len(bytes(50 << 20))\n"
                              "early(); early(); x = kept(); big()\n")
    profile, _ = profile_command(["/usr/bin/python3", "job.py"], "--by", "region,type")
    held = [profile.row(name, type="bytes")["at_peak_bytes"] >> 20
            for name in ("early", "kept", "big")]
    assert held == [0, 5, 50]


def massif_peak(command):
    """The total, and what each function held with its callees."""
    output_of(["valgrind", "--tool=massif", "--peak-inaccuracy=0", "--threshold=0", "--depth=100",
               "--heap-admin=0", "--massif-out-file=massif", *command], timeout=600)
    tree = Path("massif").read_text().partition("heap_tree=peak\n")[2].partition("#---")[0]
    held, path = Counter(), []
    for indent, size, name in re.findall(r"^( +)n\d+: (\d+) 0x\w+: (\S+)", tree, re.M):
        del path[len(indent) - 1:]
        held[name] += int(size) * (name not in path)
        path.append(name)
    return int(tree.split()[1]), held


@pytest.mark.parametrize("command, prefix", [
    (["/usr/bin/sqlite3", ":memory:", SQL], "sqlite3"),
    (["/usr/bin/jq", "-n", "[range(3000) | {id: ., name: tostring}] | map(.name) | length"], "jv_"),
], ids=["sqlite3", "jq"])
def test_real_programs_agree_with_massif(command, prefix):
    total, truth = massif_peak(command)
    profile, _ = profile_command(command)
    held = Counter()
    for sample, names, _ in profile.stacks():
        held.update(dict.fromkeys(names, sample["at_peak_bytes"]))
    large = [name for name in truth if name.startswith(prefix) and truth[name] > total / 20]
    assert profile["totals"]["peak_bytes"] == pytest.approx(total, rel=0.01) and len(large) >= 3
    assert {name: held[name] for name in large} == pytest.approx(
        {name: truth[name] for name in large}, abs=total / 100)


def test_a_bound_is_marked_and_has_no_share():
    table = report(FORMAT_1, "-m", "peak-bytes", "--by", "module")
    assert table.split()[:3] == ["PEAK", "BYTES", "ALLOCS"] and "<= " in table


def test_regions_have_peaks():
    profile, _ = profile_command([marked_fixture("region_peaks.c")],
                                 *region_options(["outer", "inner"]))
    assert {name: calls_of(profile, name)["peak_bytes"]["p100"]
            for name in ("outer", "inner", "first", "second")} == {
        "outer": 507, "inner": 100, "first": 800, "second": 400}


def test_what_grew_just_before_the_end():
    Path("job.sh").write_text(f"exec {fixture('growth.c')} dies")
    whole, _ = profile_command(["sh", "job.sh"], "-m", "live-bytes", "-o", "p.json", status=137)
    assert whole["rows"][0]["region"] == "growth:leak"
    last = Profile(json.loads(report("p.json", "--last", "1s", "-f", "json")))
    assert [(row["region"], row["live_bytes"]) for row in last["rows"] if row["live_bytes"]] == [
        ("growth:runaway", 10 * MIB)]
    assert last["samples"] == whole["samples"], "the file can be looked at again in full"
    assert report("p.json", "--last", "1s", "-f", "folded").endswith(f";runaway {10 * MIB}\n")
    assert Profile(json.loads(report("p.json", "--last", "1h", "-f", "json")))["rows"] == \
        whole["rows"]


def test_changes_of_very_many_stacks_add_up():
    profile, _ = profile_command(["sh", "-c", f"{fixture('many.c')} 11 1; sleep 2"], "--last", "1")
    assert profile["totals"]["live"] > 2048 and abs(profile["totals"]["live_bytes"]) < 1000
    assert max(len(snapshot["live_bytes"]) for snapshot in profile["history"]) == 500


def test_an_older_profile_has_no_history():
    for option in (["--last", "1"], ["--running"]):
        result = run([ALLOCPROF, "report", FORMAT_1, *option])
        assert result.returncode == 2 and "profile again" in result.stderr
