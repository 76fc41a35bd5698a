"""CSV and pprof against a fixture's ledger, and the mark on estimates."""
import csv
import gzip
import io
import json
import os
import re
from pathlib import Path

import pytest

from support.build import ALLOCPROF, fixture
from support.processes import output_of, run
from support.profiling import cases, ledgers, profile_attached
from support.saved import (FORMAT_1, PPROF_TYPES, estimated, made_up, pprof, pprof_totals, report,
                           save)


def profile_shop(*arguments):
    return ledgers(profile_attached([fixture("shop.c")], *arguments)[1])[-1]


def test_csv():
    ledger = profile_shop("-o", "out.csv", "-o", "out.csv.gz")
    rows = {row["region"]: row for row in csv.DictReader(io.StringIO(Path("out.csv").read_text()))}
    assert len(rows) == len(cases(ledger))
    for function, truth in cases(ledger).items():
        assert {name: int(rows[f"shop:{function}"][name]) for name in truth} == truth
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == Path("out.csv").read_bytes()


def test_pprof():
    ledger = profile_shop("-o", "out.pb.gz")
    assert pprof_totals("out.pb.gz") == {name: ledger["total"][name]
                                         for name in PPROF_TYPES.values()}
    top = pprof("-top", "-lines", "-unit=B", "-sample_index=inuse_space", "out.pb.gz")
    assert re.search(rf"^ *{ledger['keep']['live_bytes']}B .* keep \S*shop.c:7$", top, re.M)
    assert re.search(r"^ +0 .* 3072B +75.00%  login ", top, re.M)
    build_id = re.search(r"Build ID: (\w+)", output_of(["readelf", "-n", fixture("shop.c")]))[1]
    assert f"{fixture('shop.c')} {build_id}" in pprof("-raw", "out.pb.gz")


def test_pprof_has_labels_and_our_other_counters():
    report(FORMAT_1, "-o", "out.pb.gz")
    totals = json.loads(FORMAT_1.read_text())["totals"]
    del totals["peak_bytes"]
    assert pprof_totals("out.pb.gz") == totals
    for label in ("type=shop.cart.Item", "process=python3"):
        assert "accounting for 960B," in pprof("-top", "-unit=B", "-tagfocus", label, "out.pb.gz")


def test_pprof_is_not_written_to_a_terminal():
    controller, terminal = os.openpty()
    result = run([ALLOCPROF, "report", FORMAT_1, "-f", "pprof"], stdout=terminal)
    os.close(terminal), os.close(controller)
    assert result.returncode == 2 and "is binary" in result.stderr


@pytest.mark.parametrize("method", ["bursts", "sampling"])
def test_estimates_are_marked(method):
    path = save(estimated(made_up({"main;f": {"allocs": 2, "bytes": 2048}}), method))
    note = f"estimated from {method}; 95% intervals of the totals: 1.0 KiB to 3.0 KiB allocated"
    assert re.search(r"~2.0 KiB .* ~2  app:f", report(path)) and note in report(path)
    assert report(path, "-f", "folded") == "app;[estimated];main;f 2048\n"
    assert next(csv.DictReader(io.StringIO(report(path, "-f", "csv"))))["estimated"] == method
    quality = json.loads(report(path, "-f", "json"))["quality"]
    assert (quality["estimated"], quality["method"]) == (True, method)
    assert quality["intervals"] == {"bytes": [1024, 3072]}
    assert note in run([ALLOCPROF, "report", path, "-o", "out.pb.gz"]).stderr
    raw = pprof("-raw", "out.pb.gz")
    assert note in raw and f"estimated:[{method}]" in raw


def test_a_containers_pod_is_in_every_format():
    uid = "1b4e28ba-2fa1-41d2-883f-0016d3cca427"
    profile = made_up({"main;f": {"allocs": 2, "bytes": 2048}})
    profile["processes"][0].update(container="crio:0123456789ab", pod_uid=uid)
    view = [save(profile), "--by", "container"]
    assert f"crio:0123456789ab (pod {uid})\n" in report(*view)
    assert report(*view, "-f", "csv") == (
        f'container,allocs,bytes,pod_uid\n"crio:0123456789ab",2,2048,"{uid}"\n')
    for name in ("json", "jsonl"):
        assert json.loads(report(*view, "-f", name))["rows"][0]["pod_uid"] == uid
    report(*view, "-o", "out.pb.gz")
    assert f"pod_uid:[{uid}]" in pprof("-raw", "out.pb.gz")
