"""The collectors' figures in /metrics, CSV and JSON Lines, against the runtimes' own."""
import csv
import io
import json
import re
from pathlib import Path

import pytest

from support import inspection
from support.build import SANITIZED
from support.julias import home, start_julia
from support.processes import read_line
from support.profiling import finish, open_gate, start_gated
from support.pythons import SCRIPTS, STEADY, python, run_to_gate
from support.saved import report
from support.serving import Server, assert_promtool_accepts, series

COUNTS = {"collections": "collections", "collected": "collected_objects",
          "uncollectable": "uncollectable_objects"}


def test_python():
    target = start_gated([python("3.11"), SCRIPTS / "cycles.py"], env=STEADY)
    server = Server("-p", target.pid, "--gc-only", "-o", "out.csv", "-o", "out.jsonl",
                    program=SANITIZED)
    assert series(server.metrics())['allocprof_gc_collections_total{generation="2"}'] == 0
    told = run_to_gate(target)
    values = series(text := server.metrics())
    assert_promtool_accepts(text)
    for generation in range(3):
        label = f'{{generation="{generation}"}}'
        for name, metric in COUNTS.items():
            assert values[f"allocprof_gc_{metric}_total{label}"] == sum(
                each["change"][generation][name] for each in told)
    full = [each["change"][2] for each in told]
    assert values['allocprof_gc_pause_seconds_total{generation="2"}'] * 1e9 == pytest.approx(
        sum(each["pause_ns"] for each in full), rel=0.2)
    assert values["allocprof_resident_bytes"] == pytest.approx(
        inspection.status_bytes(target.pid, "VmRSS"), rel=0.05)

    saved = server.stop()
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text())))
    entries = json.loads(Path("out.jsonl").read_text())["gc"]
    assert report(server.path, "-f", "csv") == Path("out.csv").read_text()
    for table in (rows, entries):
        assert {(row["process"], int(row["pid"])) for row in table} == {("python3.11", target.pid)}
        assert {(int(row["interpreter"]), int(row["generation"])):
                [int(row[name]) for name in COUNTS] for row in table} == {
            (each["interpreter"], generation): [change[name] for name in COUNTS]
            for each in told for generation, change in enumerate(each["change"])}
    longest = {entry["interpreter"]: entry["longest_pause_ns"] for entry in saved["gc"]
               if entry["generation"] == 2}
    assert round(values['allocprof_gc_longest_pause_seconds{generation="2"}'] * 1e9) == max(
        longest.values())
    assert {int(row["interpreter"]): int(row["longest_pause_ns"]) for row in rows
            if row["generation"] == "2"} == longest
    table = report(server.path)
    assert re.search(r"PAUSE +LONGEST\n", table)
    assert f"{max(longest.values()) / 1e6:.1f} ms\n" in table


def test_julia():
    target = start_julia(home("1.12"), "collector.jl")
    server = Server("-p", target.pid, "--gc-only", "-o", "out.csv")
    open_gate(target)
    assert read_line(target.stdout) == "done\n"
    values = series(server.metrics())
    server.stop()
    truth = json.loads(finish(target))
    assert values['allocprof_gc_collections_total{generation="0"}'] == truth["total"]["collections"]
    assert values['allocprof_gc_pause_seconds_total{generation="0"}'] == (
        truth["total"]["pause_ns"] / 1e9)
    assert values["allocprof_gc_heap_bytes"] == truth["sizes"][-1]
    assert not any("collected" in name for name in values)
    [row] = csv.DictReader(io.StringIO(Path("out.csv").read_text()))
    assert (row["heap_bytes"], row["collected"]) == (str(truth["sizes"][-1]), "")
