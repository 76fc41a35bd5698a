"""allocprof snapshot on native programs: areas, glibc's blocks, and leaving the target as it is."""
import os
import re
import shutil
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SANITIZED, fixture, fixture_on
from support.processes import output_of, run, start, wait_until
from support.profiling import finish, start_gated
from support.pythons import is_asleep
from support.services import load_redis, start_redis
from support.snapshots import MIB, areas, kinds, loader_of, snapshot, summed

THREADS = 4


def shaped(shape, *flags, loader=(), **options):
    target = start_gated([*loader, fixture("heap_shapes.c", *flags), shape], **options)
    wait_until(lambda: is_asleep(target.pid))
    return target


def rollup(pid):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return {name: 1024 * int(size) for name, size in re.findall(r"(\w+): +(\d+) kB", text)}


def test_fragmentation_shows_as_free_memory():
    target = shaped("fragmented")
    profile = snapshot(target.pid)
    kept, freed = 100_000 // 16, 100_000 - 100_000 // 16
    assert profile.row(size=2048)["live"] == kept
    assert areas(profile)["malloc"] == pytest.approx(kept * 2016, rel=0.01)
    assert areas(profile)["malloc-free"] == pytest.approx(freed * 2016, rel=0.01)
    assert kinds(profile) == {"fragmentation"}
    assert re.search(r"Resident: 19\d\.\d MiB = 180\.\d MiB malloc-free \+ 12\.0 MiB malloc",
                     output_of([ALLOCPROF, "snapshot", "-p", target.pid]))


@pytest.mark.parametrize("build", ["host", "static", "stripped", "debian-13", "glibc-newest"])
def test_arenas_caches_and_mappings(build):
    flags = {"static": ["-static"], "stripped": ["-static", "-s"]}.get(build, [])
    target = shaped("mixed", *flags, loader=loader_of("host" if flags else build))
    profile = snapshot(target.pid, "--by", "size,holder", program=SANITIZED)
    held = [row for row in profile["rows"] if row["holder"].startswith("heap_shapes:")
            and (build == "stripped" or row["holder"].endswith(":kept"))]
    blocks, everything = (summed(rows, "size", "live") for rows in (held, profile["rows"]))
    truth = {32768: THREADS * 2000, 256: THREADS * 500, 128: THREADS * 500, 4 * MIB: 1, 8 * MIB: 1,
             128 * MIB: 1}
    for size, count in truth.items():
        # The C library has a few small blocks, and at low addresses its numbers look like pointers.
        assert 0 <= everything[size] - count <= (3 if size <= 256 else 0)
        assert blocks[size] >= count - (count // 100 if flags else 0)
    assert len(profile["rows"]) < 200
    assert profile["totals"]["leaked"] == 0 and not kinds(profile) - {"fragmentation"}

    parts, whole = areas(profile), rollup(target.pid)["Rss"]
    assert sum(parts.values()) == profile["memory"][0]["rss_end"] == whole
    assert parts["malloc"] == pytest.approx(THREADS * 2000 * 20016 + 8 * MIB, rel=0.01)
    assert parts["malloc-free"] == pytest.approx(THREADS * 2000 * 20016, rel=0.01)
    assert 20 * MIB <= parts["anonymous"] < 21 * MIB and parts["shared"] == 10 * MIB
    assert 0 < parts["stack"] < MIB and parts["file"] > 0
    assert parts["python"] == parts["python-free"] == 0


def test_the_target_is_not_woken_and_does_not_grow():
    parent = shaped("forked")
    child = int(Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text())
    wait_until(lambda: is_asleep(child))

    def state():
        status = Path(f"/proc/{child}/status").read_text()
        return (re.findall(r".*ctxt_switches.*|VmPTE.*", status),
                [rollup(child)[name] for name in ("Rss", "Private_Dirty", "Shared_Dirty")])

    before = state()
    assert before[1][2] > 19 * MIB
    assert snapshot(child, "--by", "holder").row(holder="heap_shapes:kept")["live"] == 10_000
    assert state() == before
    finish(parent)


def test_children_are_named_or_included():
    parent = shaped("forked")
    assert kinds(snapshot(parent.pid)) == {"existing-children"}
    profile = snapshot(parent.pid, "--children")
    assert [row["live"] for row in profile.rows(size=2048)] == [10_000] * 2
    assert len(profile["memory"]) == 2 and not kinds(profile)
    finish(parent)


@pytest.mark.parametrize("how", ["shuffle", "replace"])
def test_pointers_that_move_do_not_make_leaks(how):
    target = start_gated([fixture("restless.cc"), how])
    profile = snapshot(target.pid, "--by", "holder,size")
    verdict = "[unsettled]" if "not-scanned" in kinds(profile) else "[unreachable]"
    assert 98 <= profile.row(holder=verdict, size=4096)["live"] <= 100
    assert summed(profile["rows"], "size", "live")[128] > 15_000, "the table's strings"
    leaked = summed(profile["rows"], "size", "leaked")
    lost = leaked.pop(4096, 0)
    assert lost >= 98 if verdict == "[unreachable]" else lost == 0
    # Two looks alone would leave thousands. Chance may still leave one.
    assert sum(leaked.values()) <= 2


def test_a_damaged_heap_gives_a_partial_answer():
    profile = snapshot(shaped("damaged").pid, program=SANITIZED)
    assert 9990 <= profile.row(size=2048)["live"] < 10_000
    assert kinds(profile) == {"damaged-heap"} and profile["quality"]["estimated"]


def test_an_allocator_without_a_walker_is_named():
    program, env = fixture_on("musl", "heap_shapes.c")
    target = start_gated([program, "plain"], env=env)
    profile = snapshot(target.pid)
    assert profile.warnings("musl") and kinds(profile) == {"unwalked-allocator"}
    assert areas(profile)["anonymous"] > 10_000 * 2000
    result = run([ALLOCPROF, "snapshot", "-p", target.pid, "--limit", "leaked-bytes=0"])
    assert result.returncode == 1 and f"({target.pid}) uses" in result.stderr
    assert run([ALLOCPROF, "snapshot", "-p", target.pid, "--limit", "live=5000"]).returncode == 1


def test_redis():
    server, port = start_redis()
    load_redis(port, 20000)
    profile = snapshot(server.pid)
    assert not kinds(profile)
    assert sum(areas(profile).values()) == pytest.approx(rollup(server.pid)["Rss"], rel=0.02)


def test_it_needs_no_root_for_a_process_of_ones_own():
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    folder = Path(output_of(["mktemp", "-d", "-p", "/tmp"]).strip())
    try:
        folder.chmod(0o755)
        program = shutil.copy(fixture("heap_shapes.c"), folder)
        tool = shutil.copy(ALLOCPROF, folder)
        own = start_gated([program, "plain"], cwd="/", **nobody)
        table = output_of([tool, "snapshot", "-p", own.pid, "--by", "holder"], cwd="/", **nobody)
        assert re.search(r"10,000 .* heap_shapes:kept", table) and "Warning" not in table
        leaky = shutil.copy(fixture("tuned_heap.c"), folder)
        own = start_gated([leaky, "stacks"], cwd="/", **nobody)
        wait_until(lambda: is_asleep(own.pid))
        table = output_of([tool, "snapshot", "-p", own.pid, "-m", "leaked"], cwd="/", **nobody)
        assert re.search(r"^ *300 .* 16.0 KiB", table, re.M) and "registers" in table, table
        refused = run([tool, "snapshot", "-p", shaped("plain").pid], cwd="/", **nobody)
        assert refused.returncode == 1 and "with sudo" in refused.stderr
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("arguments, message", [
    ([], "snapshot -p PID"), (["1234"], "snapshot -p PID"),
    (["-p", os.getpid(), "-d", 1], "'-d' is for profiling"),
    (["-p", os.getpid(), "-m", "allocs"], "a snapshot has no allocs"),
    (["-p", os.getpid(), "--by", "line"], "does not know who made")])
def test_wrong_usage(arguments, message):
    result = run([ALLOCPROF, "snapshot", *arguments])
    assert result.returncode == 2 and message in result.stderr


def test_a_process_that_has_ended():
    target = start(["true"])
    target.wait()
    result = run([ALLOCPROF, "snapshot", "-p", target.pid])
    assert result.returncode == 1 and "no process has PID" in result.stderr
