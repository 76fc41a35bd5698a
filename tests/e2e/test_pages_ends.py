"""--pages: shared memory, lazy frees and vast ranges, also as a process ends without being held."""
import json
import re

import pytest

from support import inspection
from support.build import ALLOCPROF, SANITIZED, fixture
from support.pages import MIB, about, check_account, check_ends
from support.processes import TIMEOUT, output_of, read_line, wait_until
from support.profiling import Profiler, ledgers, open_gate, profile_command, start_gated
from support.pythons import python
from support.serving import Server, series


def ends(mode):
    return [fixture("page_ends.c"), mode]


def work(target):
    """Returns its account and its figure from smaps, with the target at its second gate."""
    open_gate(target)
    output = read_line(target.stdout) + read_line(target.stdout)
    assert read_line(target.stdout) == "ready\n"
    return ledgers(output)


@pytest.mark.parametrize("ending", ["exit", "threads", "killed", "exec"])
def test_each_way_to_end(ending):
    target = start_gated(ends(ending))
    profiler = Profiler("--pages", "-p", target.pid)
    output, _ = target.communicate(b"\n", timeout=TIMEOUT)
    check_ends(profiler.wait(), output.decode())


@pytest.mark.parametrize("options", [[], ["--no-follow"]])
def test_a_command(options):
    check_ends(*profile_command(ends("exit"), "--pages", *options, program=SANITIZED))


def test_the_whole_system(box):
    box.root.install(ends("exit")[0])
    profiler = box.start_profiler("-a --pages --comm page_ends")
    _, open_the_gate, log = box.start_gated("/bin/page_ends exit")
    open_the_gate()
    box.sh("until ! pidof page_ends; do sleep 0.05; done")
    profile = profiler.stop()
    check_account(profile, ledgers(box.sh(f"cat {log}"))[0])


@pytest.mark.parametrize("mode", [[], ["--sample", "512K"]])
def test_python_as_it_shuts_down(mode):
    script = f"""if True:
        import mmap, os
        def fill(area):
            for at in range(0, len(area), 4096):
                area[at] = 1
        file = os.memfd_create("shared")
        os.ftruncate(file, {16 * MIB})
        area = mmap.mmap(file, {16 * MIB})
        fill(area)
        os.ftruncate(file, {4 * MIB})"""
    profile, _ = profile_command([python("3.11"), "-c", script], "--pages", "--no-follow", *mode)
    assert profile.row("fill")["resident_bytes"] == about(4 * MIB)


def test_lazily_freed_pages_leave_their_row_until_they_are_written():
    target = start_gated(ends("lazy"))
    server = Server("--pages", "-p", target.pid)
    profiler = Profiler("--pages", "-p", target.pid, "--by", "region,type")
    account, smaps = work(target)
    assert smaps["lazy"] == about(48 * MIB)
    wait_until(lambda: series(server.metrics())[
        'allocprof_top_resident_bytes{region="page_ends:freed_lazily"}'] == about(16 * MIB))
    server.stop()
    profile = profiler.stop()
    check_account(profile, account)
    assert profile.row(region="[lazy-free]", type="[lazy-free]")["resident_bytes"] == \
        about(smaps["lazy"])
    assert not profile.diagnostics
    assert re.search(r"4[78]\.\d MiB of that was given back",
                     output_of([ALLOCPROF, "report", profiler.path]))


def test_allocated_shared_memory_counts_once_for_two_processes():
    profile, _ = profile_command(ends("handed-on"), "--pages", "--by", "region,type")
    assert profile.row("maps_first", type="[shared]")["resident_bytes"] == about(8 * MIB)
    assert not profile.rows("maps_later", type="[shared]")


def search_steps(pid):
    for number in inspection.maps(pid):
        if "name page_totals" in output_of(["bpftool", "map", "show", "id", number]):
            dump = json.loads(output_of(["bpftool", "map", "dump", "id", number]))
            return dump[0]["value"]["search_steps"]


def test_a_release_or_move_costs_by_its_pages_and_is_in_the_reported_cost():
    calls, pages, spans_in_range = 200, 150, (8 << 30) // (48 * 4096)
    target = start_gated(ends("sparse"))
    profiler = Profiler("--pages", "-p", target.pid)
    work(target)
    steps = search_steps(profiler.process.pid)
    profile = profiler.stop()
    assert calls <= steps < calls * spans_in_range / 100
    assert profile["run"]["probe_hits"] >= pages + calls
    assert profile.row("sparse")["resident_bytes"] == 0
