"""A snapshot agrees with the target's own accounts: glibc's, Python's, and those of /proc."""
import re
from pathlib import Path

import pytest

from support import julias
from support.build import ALLOCPROF, FIXTURES, LIBRARIES, SANITIZED, fixture, go_program
from support.inspection import status_bytes
from support.processes import output_of, read_line, run, start, wait_until
from support.profiling import open_gate, start_gated
from support.pythons import is_asleep, python
from support.runtimes import runtime
from support.snapshots import (MIB, areas, check_tuned_heap, is_at_gate, kinds, loader_of, snapshot,
                               summed)

GLIBCS = ["host", "debian-13", "glibc-newest"]
TUNINGS = {"blocked": "", "sbrk": "", "huge-pages": "hugetlb=2", "transparent": "hugetlb=1",
           "large-cache": "tcache_max=4194304:glibc.malloc.tcache_count=100",
           "perturb": "perturb=9", "no-mappings": "mmap_max=0",
           "one-arena": "arena_max=1:glibc.malloc.top_pad=0"}


def asleep(command, **options):
    target = start_gated(command, **options)
    wait_until(lambda: is_asleep(target.pid))
    return target


@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("tuning", TUNINGS)
def test_a_heap_under_tunables(glibc, tuning):
    env = {"GLIBC_TUNABLES": f"glibc.malloc.{TUNINGS[tuning]}"} if TUNINGS[tuning] else {}
    target = asleep([*loader_of(glibc), fixture("tuned_heap.c"), tuning], env=env)
    program = SANITIZED if glibc == "host" else ALLOCPROF
    assert not check_tuned_heap(snapshot(target.pid, "--by", "holder,size", program=program))


def test_the_heap_of_the_debugging_malloc():
    env = {"LD_PRELOAD": str(LIBRARIES / "libc_malloc_debug.so.0"), "MALLOC_CHECK_": "3"}
    profile = snapshot(asleep([fixture("tuned_heap.c"), "plain"], env=env).pid, "--by", "holder")
    assert profile.row(holder="tuned_heap:kept")["live"] == 12_000
    assert 11_995 <= profile["totals"]["leaked"] <= 12_000


@pytest.mark.parametrize("glibc", GLIBCS)
def test_dead_frames_and_ended_threads_hold_nothing(glibc):
    target = asleep([*loader_of(glibc), fixture("tuned_heap.c"), "stacks"])
    profile = snapshot(target.pid, "--by", "holder,size")
    lost = check_tuned_heap(profile)
    assert lost.keys() == {16384} and 297 <= lost[16384] <= 300
    assert 3 * 9600 < areas(profile)["stack"] < MIB


def test_a_growing_program_is_as_large_as_proc_says():
    target = start_gated([fixture("changing_heap.c"), "grow"])
    wait_until(lambda: status_bytes(target.pid, "VmRSS") > 17 * MIB)
    for _ in range(12):
        before = status_bytes(target.pid, "VmRSS")
        profile = snapshot(target.pid, "--by", "holder")
        after = status_bytes(target.pid, "VmRSS")
        assert 0.98 * before <= profile["memory"][0]["rss_end"] <= 1.02 * after
        assert profile["totals"]["leaked"] == 0 and not kinds(profile)
        assert profile.row(holder="changing_heap:lists")["live_bytes"] > 0.8 * before


def test_a_table_that_keeps_moving_keeps_its_blocks():
    target = start_gated([fixture("changing_heap.c"), "move"])
    for _ in range(3):
        profile = snapshot(target.pid, "--by", "holder")
        held = summed(profile["rows"], "holder", "live_bytes")
        # free() overwrites the first entries of an old copy.
        assert held["changing_heap:table"] >= 399_990 * 24 and not held["[anonymous]"]
        assert held["changing_heap:table"] + profile["memory"][0]["unsettled_bytes"] >= 400_000 * 32
        assert profile["totals"]["leaked"] == 0


@pytest.mark.parametrize("glibc", GLIBCS)
def test_a_mapped_block_that_glibc_counts_and_we_cannot_find_is_missed(glibc):
    profile = snapshot(asleep([*loader_of(glibc), fixture("odd_memory.c"), "bad-header"]).pid)
    assert kinds(profile) == {"damaged-heap"} and profile.warnings("8.0 MiB of the heap")


def test_a_pool_that_python_counts_and_we_cannot_read_is_missed():
    target = start_gated([python("3.13"), "-c", """if True:
        import ctypes, os
        kept = [bytes(400) + bytes([n % 256]) for n in range(1000)]
        ctypes.memset(id(kept[500]) // 16384 * 16384 + 36, 255, 4)
        os.write(1, b"ready\\n"), os.read(0, 1), os._exit(0)"""])
    wait_until(lambda: is_at_gate(target.pid))
    profile = snapshot(target.pid)
    assert kinds(profile) == {"damaged-heap"} and profile.warnings("16.0 KiB of the heap")


@pytest.mark.parametrize("shape", ["fragmented", "fragmented-beside-more"])
def test_what_malloc_trim_would_give_back(shape):
    target = asleep([fixture("heap_shapes.c"), shape])
    warning, = snapshot(target.pid).warnings("malloc_trim(0)")
    assert ("not why it is large" in warning) == (shape == "fragmented")
    before = status_bytes(target.pid, "RssAnon")
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    promised = float(re.search(r"give back ([\d.]+) MiB", warning)[1]) * MIB
    assert promised == pytest.approx(before - status_bytes(target.pid, "RssAnon"), rel=0.01)


def test_pages_that_were_given_back_lazily():
    profile = snapshot(asleep([fixture("odd_memory.c"), "lazy"]).pid)
    assert areas(profile)["lazy-free"] == pytest.approx(40 * MIB, rel=0.02)
    assert areas(profile)["anonymous"] == pytest.approx(20 * MIB, rel=0.05)
    assert kinds(profile) == {"lazy-free"}


def test_shared_mappings_of_files_and_of_memory():
    # In the build folder, as the folder for temporary files may be in memory.
    target = asleep([fixture("odd_memory.c"), "files", SANITIZED])
    parts = areas(snapshot(target.pid))
    assert parts["shared"] == 4 * MIB and parts["file"] > 8 * MIB


def hoarder(name):
    """Starts a program that prints the bytes in its collector's heap, and waits."""
    folder = FIXTURES / "hoarders"
    if name == "go":
        return start([go_program("hoarder", ["../hoarders/hoarder.go"])])
    if name == "julia":
        return start(julias.command(julias.home("1.12"), folder / "hoarder.jl"), env=julias.ENV)
    if name == "v8":
        return start([runtime("node") / "bin/node", folder / "hoarder.js"])
    return start([runtime("java") / "bin/java", "-Xmx256m", folder / "Hoarder.java"])


@pytest.mark.parametrize("name, tool", [("go", "pprof"), ("julia", "take_heap_snapshot"),
                                        ("v8", "writeHeapSnapshot"), ("java", "jcmd")])
def test_a_collected_heap_is_an_area(name, tool):
    target = hoarder(name)
    held = int(read_line(target.stdout))
    profile = snapshot(target.pid, "-o", "table.txt")
    parts = areas(profile)
    assert held > 100 * MIB and parts[name] > 0.95 * held and parts["anonymous"] < held / 4
    assert sum(parts.values()) == pytest.approx(status_bytes(target.pid, "VmRSS"), rel=0.05)
    assert kinds(profile) == {"collected-heap"} and profile.warnings(tool)
    assert "The rows and their shares cover" in Path("table.txt").read_text()
    assert output_of([ALLOCPROF, "report", profile.path, "-n", 0]) == Path("table.txt").read_text()


def test_a_leak_check_of_go_names_its_heap():
    target = hoarder("go")
    read_line(target.stdout)
    result = run([ALLOCPROF, "snapshot", "-p", target.pid, "--limit", "leaked-bytes=0"])
    assert result.returncode == 1 and f"({target.pid}) is Go's heap" in result.stderr


def test_a_table_by_type_says_what_is_leaked():
    target = asleep([fixture("tuned_heap.c"), "plain"])
    table = output_of([ALLOCPROF, "snapshot", "-p", target.pid])
    assert re.search(r"5\.8 MiB of tuned_heap \(\d+\), or 17% of its live bytes, is leaked", table)
