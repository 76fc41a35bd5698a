"""allocprof report."""
import gzip
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SANITIZED, fixture
from support.processes import output_of, run
from support.profiling import profile_command
from support.saved import ENDINGS, FORMAT_1, estimated, large, outputs, report, save

SAMPLE = FORMAT_1.read_bytes()
NOBODY = 65534


def contents(stem):
    return {ending: Path(f"{stem}.{ending}").read_bytes() for ending in ENDINGS}


def rows(*arguments):
    return json.loads(report(*arguments, "-f", "json"))["rows"]


def holds(now, then):
    """Whether `now` has every key and figure of `then`."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("options", [
    "", "--by process,thread,size,line -m live", "--cumulative --skip mal* --no-frees",
    "--max-stacks 4 --max-blocks 2", "--max-rows 3 --by container,module,type"])
def test_it_gives_what_the_run_gave(options):
    script = f"{fixture('many.c')} 3 2 </dev/null; ls -l /usr; sort /etc/passwd"
    profile, _ = profile_command(["sh", "-c", script], *options.split(), *outputs("run"))
    assert profile["totals"]["allocs"] > 100
    output_of([SANITIZED, "report", "run.json", *outputs("again")])
    assert contents("again") == contents("run")


def test_regrouping_gives_what_a_run_would_have():
    view = ["--by", "line", "-m", "allocs", "--cumulative"]
    command = [fixture("many.c"), 3, 2]
    direct, _ = profile_command(command, *view)
    assert rows(save(profile_command(command)[0]), *view) == direct["rows"]


def test_format_1_opens_for_ever():
    """Never change this file: it is what users have saved."""
    assert [(row["region"], row.get("file"), row["bytes"]) for row in rows(FORMAT_1)] == [
        ("shop:parse", "/src/json.c", 6400), ("shop:parse", "/src/xml.c", 5120),
        ("libz.so.1:0x4a10", None, 4096), ("shop.cart:Cart.add", "/src/shop/cart.py", 960),
        ("[lost]", None, 16)]
    assert [row["thread"] for row in rows(FORMAT_1, "--by", "thread")][:2] == ["worker", "shop"]
    assert "shop;main;parse;strdup 6400\n" in report(FORMAT_1, "-f", "folded")
    assert holds(json.loads(report(FORMAT_1, "-f", "json")), json.loads(SAMPLE))


# Never change these files either. Their program keeps 64 KiB in `prices`, loses 30 blocks, and
# touches 3 MiB in fill_shelf(); glibc adds 8 bytes to a block's size in a snapshot.
RELEASED = {
    "e0d337f-snapshot.json": ("shop:prices", "live_bytes", 65536 + 8),
    "e0d337f-holders.json": ("load_prices", "live_bytes", 65536),
    "e0d337f-pages.json": ("fill_shelf", "resident_bytes", 3 << 20),
}


def with_areas_by_kind(path):
    """A later release may list more kinds, as it may have more keys."""
    profile = json.loads(path.read_text())
    for memory in profile["memory"]:
        memory["areas"] = {area["kind"]: area for area in memory.get("areas", [])}
    return profile


@pytest.mark.parametrize("name", RELEASED)
def test_a_profile_of_a_release_opens_whole(name):
    path, (leader, counter, size) = FORMAT_1.with_name(name), RELEASED[name]
    output_of([SANITIZED, "report", path, *outputs("again"), "-o", "again.jsonl"])
    again = with_areas_by_kind(Path("again.json"))
    assert holds(again, with_areas_by_kind(path))
    assert again["rows"][0][counter] == size
    shown = contents("again") | {"jsonl": Path("again.jsonl").read_bytes()}
    shown["pb.gz"] = gzip.decompress(shown["pb.gz"])
    assert [ending for ending, text in shown.items() if leader.encode() not in text] == []


def test_advice_in_an_earlier_wording_goes_where_the_view_follows_it():
    def warnings(metric):
        return json.loads(report("saved.json", "-m", metric, "-f", "json"))["quality"]["warnings"]

    live, peak = "a; rank by live-bytes", "b; see what made the peak with -m peak-bytes"
    profile = json.loads(FORMAT_1.with_name("e0d337f-holders.json").read_text())
    save({**profile, "view": {}, "quality": {"warnings": [live, peak]}})
    assert warnings("live-bytes") == ["a", peak] and warnings("peak-bytes") == [live, "b"]


def test_a_method_of_a_later_release_is_an_estimate_by_that_name():
    save(estimated(json.loads(SAMPLE), "guessing"))
    assert "Every figure is estimated from guessing" in report("saved.json")
    assert json.loads(report("saved.json", "-f", "json"))["quality"]["method"] == "guessing"


def test_it_needs_no_root_and_none_of_the_profiled_files():
    with tempfile.TemporaryDirectory() as directory, FORMAT_1.open() as stdin:
        os.chmod(directory, 0o755)
        program = shutil.copy(ALLOCPROF, directory)
        shown = output_of([program, "report", "-"], stdin=stdin, user=NOBODY, cwd=directory)
    assert shown == report(FORMAT_1)


@pytest.mark.parametrize("limit, status", [
    ("request:allocs:p90=2", 0), ("request:allocs:p91=2", 3), ("request:bytes:p100=447", 3),
    ("request:tasks:p50=1", 1), ("absent:allocs:p50=1", 1)])
def test_limits(limit, status):
    assert run([ALLOCPROF, "report", FORMAT_1, "--limit", limit]).returncode == status


RESAVED = {
    "gzip": gzip.compress(SAMPLE),
    "CRLF": SAMPLE.replace(b"\n", b"\r\n"),
    "byte-order mark": b"\xef\xbb\xbf" + SAMPLE,
    "UTF-16": SAMPLE.decode().encode("utf-16"),
    "tabs, sorted": json.dumps(json.loads(SAMPLE), indent="\t", sort_keys=True).encode(),
    "compact": json.dumps(json.loads(SAMPLE), separators=",:").encode(),
    "real numbers": json.dumps(json.loads(SAMPLE, parse_int=float)).encode(),
    "later keys": SAMPLE.replace(b'{"', b'{"later": [{}], "'),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_file_reads_the_same(name):
    Path("resaved").write_bytes(RESAVED[name])
    assert report("resaved", "-f", "json") == report(FORMAT_1, "-f", "json")


REFUSED = {
    "is empty": b"\n",
    "is cut off: its JSON": SAMPLE[:len(SAMPLE) // 2],
    "is cut off: its gzip": gzip.compress(SAMPLE)[:-20],
    "gzip data is not valid": gzip.compress(SAMPLE)[:-8] + b"\0" * 8,
    "not an allocprof profile: it is no JSON": b"app;main 3\n",
    "not an allocprof profile: it has no": b'{"name": "a-package", "version": 3}',
    "version 2, newer": SAMPLE.replace(b'"version": 1', b'"version": 2'),
    "more text follows": SAMPLE * 2,
    "damaged at line 2": SAMPLE.replace(b'"allocs": 127', b'"allocs": 1,27'),
    "unable to decode": SAMPLE.replace(b"python3", b"\xff"),
    "limit of 32 levels": b'{"a":' + b"[" * 10**6,
    "limit of 16 MiB": SAMPLE.replace(b"strdup", b"x" * (16 << 20), 1),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_the_cause_of_a_refusal_is_named(cause):
    Path("bad.json").write_bytes(REFUSED[cause])
    result = run([SANITIZED, "report", "bad.json"])
    line, = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "") and "bad.json" in line and cause in line


@pytest.mark.parametrize("compressed", [False, True])
def test_a_file_over_the_limit_is_not_read_to_its_end(compressed):
    with open("huge", "wb") as file:
        if compressed:
            file.write(gzip.compress(b" " * (1 << 24)) * 1024)
        else:
            file.truncate(1 << 34)
    result = run(["prlimit", f"--as={3 << 30}", ALLOCPROF, "report", "huge"])
    assert result.returncode == 1 and "over the limit of 512 MiB" in result.stderr


@pytest.mark.parametrize("arguments, status, cause", [
    ("saved.json --by thread", 2, "thread was not recorded"), ("saved.json --by size", 2, "size"),
    ("saved.json -m live", 2, "live was not measured"), ("saved.json -d 1", 2, "for profiling"),
    ("", 2, "one FILE"), ("absent.json", 1, "No such file"), (".", 1, "Is a directory")])
def test_what_cannot_be_shown(arguments, status, cause):
    save(large(50))
    result = run([ALLOCPROF, "report", *arguments.split()])
    assert result.returncode == status and cause in result.stderr
