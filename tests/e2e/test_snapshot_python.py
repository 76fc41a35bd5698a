"""Snapshots of CPython: objects by type and by holder."""
import gzip
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.build import ALLOCPROF, LIBRARIES, SANITIZED
from support.forms import long_form_only, short_form
from support.inspection import status_bytes
from support.processes import output_of, run, wait_until
from support.profiling import Profile, start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, python
from support.runtimes import runtime
from support.services import Django
from support.snapshots import (COUNT, HOLDERS, MIB, areas, check_holders, holders_of, is_at_gate,
                               kinds, snapshot, start_holders, summed)

BOTH = ("--by", "holder,type")
JEMALLOC = {"LD_PRELOAD": str(LIBRARIES / "libjemalloc.so.2")}


def in_class(size):
    """jemalloc and mimalloc have four sizes of block for each power of two."""
    return size + -size % (1 << (size - 1).bit_length() - 3)


def in_mimalloc(size):
    """A large block has whole slices of 64 KiB, or above 512 KiB, whole medium pages."""
    unit = 1 << 16 if size <= 1 << 19 else 1 << 19
    return in_class(size) if size <= 1 << 17 else size + -size % unit


def check_large_objects(profile, block_size=int):
    text = sum(block_size(sys.getsizeof("é€" * (50_000 + n))) for n in range(20))
    for type, size in (("bytes", 20 * block_size(100_000)), ("str", text)):
        row = profile.row(holder="__main__.LARGE", type=type)
        assert (row["live"], row["live_bytes"]) == (20, pytest.approx(size, rel=0.02))
    assert summed(profile["rows"], "holder", "live_bytes")["__main__.BUFFER"] == \
        pytest.approx(block_size(3 * MIB + 1), rel=0.01)
    table = profile.row(holder="__main__.IN_LIST", type="list")
    assert table["live"] == 1 and 8 * COUNT < table["live_bytes"] < 10 * COUNT


@pytest.mark.parametrize("version", [*VERSIONS, "3.13.0"])
def test_an_idle_process(version):
    target, blocks = start_holders(
        python(version) if version in VERSIONS else runtime("python-3.13.0") / "bin/python")
    resident = status_bytes(target.pid, "VmRSS")
    profile = snapshot(target.pid, *BOTH, program=SANITIZED)
    check_holders(profile)
    check_large_objects(profile)
    by_type = summed(profile["rows"], "type", "live")
    assert sum(by_type.values()) - by_type["[native]"] == pytest.approx(blocks, rel=0.01)
    assert not kinds(profile) and profile["memory"][0]["unsettled_bytes"] == 0
    assert "s3cr3t" not in profile.path.read_text()
    assert status_bytes(target.pid, "VmRSS") == resident
    assert areas(profile)["python"] > 5 * MIB and areas(profile)["malloc"] > 8 * MIB

    own, shared = (profile.row(type=f"__main__.{name}") for name in ("InList", "Shared"))
    assert (own["retained_bytes"], shared["retained_bytes"]) == (own["live_bytes"], 0)
    assert profile.row(type="__main__.AlsoWeakly")["retained_bytes"] > 0

    rows = output_of([ALLOCPROF, "snapshot", "-p", target.pid, "-f", "csv"]).splitlines()
    sizes = summed(profile["rows"], "type", "live_bytes")
    for type in ("dict", "list", "str", *(f"__main__.{name}" for name in HOLDERS)):
        assert any(row.startswith(f'"{type}",{by_type[type]},{sizes[type]},') for row in rows)


@short_form("3.14")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_busy_process(version):
    target, _ = start_holders(python(version), "busy")
    for _ in range(3):
        profile = snapshot(target.pid, *BOTH)
        assert {sum(holders_of(profile, name).values()) for name in HOLDERS} == {COUNT}
        # What is freed meanwhile may seem to refer to one of them.
        assert all(holders_of(profile, name)[holder] > 0.99 * COUNT
                   for name, holder in HOLDERS.items())
        assert profile["totals"]["leaked_bytes"] < profile["totals"]["live_bytes"] / 1000
        assert not kinds(profile)


@pytest.mark.parametrize("env", [{"PYTHONMALLOC": "malloc"}, {"PYTHONMALLOC": "debug"}, JEMALLOC,
                                 {"PYTHONMALLOC": "mimalloc"}], ids=str)
def test_other_allocators(env):
    target, _ = start_holders(python("3.13"), env=env)
    profile = snapshot(target.pid, *BOTH)
    check_holders(profile)
    check_large_objects(profile, in_class if env == JEMALLOC else
                        in_mimalloc if env["PYTHONMALLOC"] == "mimalloc" else int)
    assert not kinds(profile)


@pytest.mark.parametrize("build", ["python-3.10", "python-free-threaded"])
def test_a_build_that_cannot_be_read_still_gives_its_areas(build):
    target = start_gated([runtime(build) / "bin/python", "-c", "input('ready\\n')"])
    profile = snapshot(target.pid)
    # A free-threaded build has changed mimalloc's pages.
    assert kinds(profile) == {"unsupported-runtime", *["unwalked-allocator"] * ("free" in build)}
    assert areas(profile)["anonymous"] > MIB


@pytest.mark.parametrize("env", [{}, JEMALLOC], ids=["glibc", "jemalloc"])
@pytest.mark.parametrize("numpy", [1, 2])
def test_buffers_count_for_their_arrays_and_lost_references_are_leaks(numpy, env):
    interpreter = python("3.11") if numpy == 1 else runtime("pandas") / "bin/python"
    target = start_gated([interpreter, SCRIPTS / "extensions.py"], env={**STEADY, **env})
    wait_until(lambda: is_at_gate(target.pid))
    profile = snapshot(target.pid, *BOTH)
    frame = (in_class if env else int)(500 * 250 * 8)
    for holder, count, size in (("FRAMES", 10, 10 * frame), ("VIEW", 2, 8 * MIB)):
        row = profile.row(holder=f"__main__.{holder}", type="numpy.ndarray")
        assert (row["live"], row["live_bytes"]) == (count, pytest.approx(size, rel=0.01))
    assert holders_of(profile, "Cell") == {"__main__.CELLS": 1000}
    assert profile.row(holder="[unreachable]", type="__main__.Lost")["leaked"] >= 990
    assert holders_of(profile, "Field") == {"__main__.RECORDS": 1000}
    # NumPy keeps its documentation by the addresses of the characters.
    assert summed(profile["rows"], "type", "leaked_bytes")["str"] < 20_000


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_a_library_has_its_heap_under_its_handle(version):
    """OpenSSL gets blocks that still have pointers into the database."""
    target = start_gated([python(version), "-c", """if True:
        import sqlite3, ssl
        db = sqlite3.connect(":memory:")
        db.execute("create table t(a)")
        db.executemany("insert into t values(?)", [("x" * 1000,)] * 10000)
        context = ssl.create_default_context()
        input("ready\\n")"""])
    wait_until(lambda: is_at_gate(target.pid))
    top = snapshot(target.pid, "--by", "holder")["rows"][0]
    assert top["holder"] == "__main__.db" and top["live_bytes"] > 10_000 * 1000


def test_a_snapshot_is_a_profile_like_any():
    target, _ = start_holders(python("3.13"))
    saved = snapshot(target.pid, "-o", "direct.txt", "-o", "direct.folded")
    assert saved["view"]["by"] == ["type"] and saved["view"]["metric"] == "live_bytes"
    output_of([ALLOCPROF, "report", saved.path, *(word for ending in (
        "txt", "folded", "json", "html", "pb.gz") for word in ("-o", f"again.{ending}"))])
    for ending in ("txt", "folded"):
        assert Path(f"again.{ending}").read_text() == Path(f"direct.{ending}").read_text()
    assert Profile.read("again.json") == saved
    assert b"IN_NESTED" in gzip.decompress(Path("again.pb.gz").read_bytes())
    assert "IN_NESTED" in Path("again.html").read_text()

    lines = dict(line.rsplit(" ", 1) for line in Path("again.folded").read_text().splitlines())
    assert sum(map(int, lines.values())) == saved["totals"]["live_bytes"]
    assert [stack.split(";", 1)[1] for stack in lines if "IN_NESTED" in stack][-1] == \
        "__main__;IN_NESTED;dict;list;__main__.InNested"
    assert len([stack for stack in lines if ";chain" in stack]) <= 2

    def status(*options):
        return run([ALLOCPROF, "report", saved.path, *options]).returncode

    assert status("--by", "holder", "--limit", "__main__.BUFFER:live-bytes=1M") == 3
    assert status("--limit", f"__main__.InSet:live={COUNT}") == 0
    assert status("--limit", f"__main__.InSet:live={COUNT - 1}") == 3


@long_form_only
def test_the_leaks_of_a_django_service_top_the_diff():
    with Django(workers=2) as shop, ThreadPoolExecutor() as clients:
        def snapshot_under_load():
            load = clients.submit(shop.visit, 100)
            taken = snapshot(shop.master.pid, "--children")
            load.result()
            return taken

        shop.visit(50)
        old = snapshot_under_load()
        shop.visit(400)
        new = snapshot_under_load()
    rows = json.loads(output_of([ALLOCPROF, "diff", old.path, new.path, "--by", "holder",
                                 "-f", "json"]))["rows"]
    assert {row["holder"] for row in rows[:3]} == {
        "shop.views._RECENT", "shop.views.Pricer.total", "shop.views.price_changed.receivers"}
