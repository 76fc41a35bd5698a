"""--pages: each way for a page to come and go, and the reports on them."""
import re
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, SANITIZED, fixture, fixture_on
from support.pages import MIB, about, check_account, check_forks, check_rows
from support.processes import output_of, read_line, run, wait_until
from support.profiling import (Profile, Profiler, finish, ledgers, open_gate, profile_attached,
                               profile_command, start_gated)
from support.pythons import python
from support.saved import pprof, pprof_totals
from support.serving import Server, assert_promtool_accepts, get, series
from support.terminal import terminal


def touches(*arguments):
    return [fixture("touches.c"), *arguments]


def work(target):
    """Returns its account, with the target at its second gate."""
    open_gate(target)
    account, = ledgers(read_line(target.stdout))
    assert read_line(target.stdout) == "ready\n"
    return account


def profile_work(command, *arguments, **options):
    target = start_gated(command)
    profiler = Profiler("--pages", "-p", target.pid, *arguments, **options)
    account = work(target)
    return profiler.stop(), account


def kinds(profile):
    return {each["kind"] for each in profile.diagnostics}


def test_every_way_in_a_running_process_and_no_uprobe():
    target = start_gated(touches())
    profiler = Profiler("--pages", "-p", target.pid, program=SANITIZED)
    account = work(target)
    assert inspection.patched_bytes(target.pid) == 0
    profile = profiler.stop()
    check_account(profile, account)
    assert not profile["quality"]["estimated"] and not profile.diagnostics
    assert set(profile["totals"]) == {"resident_bytes", "peak_bytes", "at_peak_bytes"}


@pytest.mark.parametrize("allocator", ["glibc", "glibc-static", "musl"])
def test_every_way_in_a_command(allocator):
    # musl's brk() only fails.
    profile, output = profile_command(
        [fixture_on(allocator, "touches.c")[0], "spike" if allocator == "musl" else ""], "--pages")
    check_account(profile, *ledgers(output))
    assert {"main" in names for _, names, _ in profile.stacks() if "by_memset" in names} == {True}


def test_a_process_that_exits_unheld_has_its_unmapped_pages_off():
    profile, output = profile_attached(touches(), "--pages")
    check_account(profile, *ledgers(output))


def test_pages_that_go_unseen_are_taken_off_while_it_runs():
    target = start_gated(touches())
    server = Server("--pages", "-p", target.pid)
    truth = work(target)["truncated"]
    wait_until(lambda: series(server.metrics())[
        'allocprof_top_resident_bytes{region="touches:truncated"}'] == about(truth))
    server.stop()


def test_a_stripped_static_program():
    output_of(["strip", "-o", "stripped", fixture("touches.c", "-static")])
    profile, account = profile_work([Path("stripped").resolve()])
    assert profile["totals"]["resident_bytes"] == about(account["total"], 0.05)
    assert kinds(profile) == {"missing-symbols"}


def test_copy_on_write():
    profile, output = profile_command(touches("forks"), "--pages", "--by", "process,region,type")
    check_forks(profile, ledgers(output))
    assert profile.row("child_writes")["type"] == "[copied]"
    table = output_of([ALLOCPROF, "report", *Path().glob("profile-*.json")])
    assert re.search(r"of which 4\.\d MiB is shared pages that were copied", table)


def test_a_files_pages_are_left_out():
    if output_of(["stat", "-f", "-c", "%T", "."]) == "tmpfs\n":
        pytest.skip("files are shared memory here")
    profile, account = profile_work(touches("file"))
    check_account(profile, account)


def test_pages_with_no_fault_get_a_row_and_a_warning():
    profile, account = profile_work(touches("locked"))
    assert profile.row(region="[unattributed]")["resident_bytes"] == about(account["locked"])
    assert profile["totals"]["resident_bytes"] == about(account["total"])
    assert kinds(profile) == {"unexplained-growth"}


def test_the_peak_between_two_polls():
    profile, _ = profile_attached(touches("spike"), "--pages", "-m", "peak-bytes")
    assert [row["region"] for row in profile["rows"][:2]] == ["touches:spike", "touches:written"]
    assert profile.row("spike")["at_peak_bytes"] == about(32 * MIB)
    assert (profile.row("spike")["resident_bytes"], profile.row("by_memset")["at_peak_bytes"]) \
        == (about(0), 0)
    assert profile["totals"]["peak_bytes"] == about(40 * MIB)


def test_a_large_process_is_sampled_and_says_so():
    # Room for 64 MiB. One standard deviation of the estimate is about 3%.
    profile, account = profile_work(touches("large", 512), "--max-blocks", 32768)
    assert profile.row("large")["resident_bytes"] == about(account["large"], 0.15)
    assert profile["quality"]["estimated"] and kinds(profile) == {"sampled-pages"}
    assert profile["run"]["probe_hits"] < 512 * MIB / 4096 / 2


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_an_allocators_pages_come_with_a_caution(allocator):
    profile, _ = profile_work([fixture_on(allocator, "touches.c")[0], "small-blocks"])
    assert profile["rows"][0]["region"] == "touches:small_blocks"
    assert profile.warnings("--sample 512K") and kinds(profile) == {"first-touch"}


@pytest.mark.parametrize("mode", [("--sample", "64K"), ("--max-overhead", "1")])
def test_beside_another_mode(mode):
    profile, _ = profile_command(touches("small-blocks"), "--pages", *mode)
    row = profile.row("small_blocks")
    # From a run of its own, as the sampler's pages would be in the account and are in no row.
    alone, = ledgers(output_of(touches("small-blocks")))
    assert row["resident_bytes"] == about(alone["total"])
    assert row["allocs"] > 0
    if mode[0] == "--sample":
        assert row["live_bytes"] == pytest.approx(6 * MIB, rel=0.5)
        assert profile["totals"]["peak_bytes"] == about(profile["totals"]["live_bytes"])


@pytest.mark.parametrize("mode", [("--sample", "64K"), ("--max-overhead", "1")])
def test_pythons_shutdown_takes_no_pages_from_its_rows(mode):
    script = f"def fill(): return b'x' * {32 * MIB}\nkept = fill()"
    profile, _ = profile_command([python("3.11"), "-c", script], "--pages", *mode)
    assert profile.row("fill")["resident_bytes"] == about(32 * MIB)


@pytest.mark.parametrize("metric, is_said", [("resident-bytes", False), ("bytes", True)])
def test_growth_that_the_pages_show_is_not_unexplained(metric, is_said):
    profile, _ = profile_attached(touches("large", 32), "--pages", "--max-overhead", 1,
                                  "-m", metric)
    assert ("unexplained-growth" in kinds(profile)) == is_said


def test_unexplained_growth_points_here():
    profile, _ = profile_attached(touches("large", 32))
    assert profile.warnings("--pages")
    assert not profile.warnings("snapshot"), "the process has ended"


def test_last_in_the_run_and_in_report():
    target = start_gated(touches("runaway"))
    profiler = Profiler("--pages", "-p", target.pid, "--last", "500ms")
    open_gate(target)
    wait_until(lambda: inspection.status_bytes(target.pid, "RssAnon") > 56 * MIB)
    profile = profiler.stop()
    target.kill()
    assert profile["rows"][0]["region"] == "touches:runaway"
    assert not any(row["resident_bytes"] for row in profile.rows("warm_cache"))
    assert re.search(r"MiB .* touches:runaway\n", output_of([ALLOCPROF, "report", profiler.path]))
    output_of([ALLOCPROF, "report", "--last", "1h", "-o", "all.json", profiler.path])
    assert Profile.read("all.json").row("warm_cache")["resident_bytes"] == about(48 * MIB)


@pytest.mark.parametrize("limit, status", [("resident-bytes=17M", 0), ("resident-bytes=15M", 3),
                                           ("written:resident-bytes=7M", 3), ("peak-bytes=39M", 3)])
def test_limits(limit, status):
    profile_command(touches("spike"), "--pages", "--limit", limit, status=status)


def test_every_format_and_diff():
    names = ("a.json", "a.folded", "a.csv", "a.pb.gz", "a.html")
    profile, _ = profile_command(touches("spike"), "--pages", *(f"-o{name}" for name in names))
    written = profile.row("written")["resident_bytes"]
    assert f";main;written {written}\n" in Path("a.folded").read_text()
    assert "resident_bytes" in Path("a.csv").read_text().partition("\n")[0]
    assert pprof_totals("a.pb.gz") == {"resident_bytes": profile["totals"]["resident_bytes"]}
    profile_command(touches("large", 32), "--pages", "-ob.json")
    assert "touches:large" in output_of([ALLOCPROF, "diff", "a.json", "b.json"]).splitlines()[1]


def test_http():
    target = start_gated(touches("spike"))
    server = Server("--pages", "-p", target.pid)
    account = work(target)
    url = f"{server.url}/debug/pprof"
    assert pprof_totals(f"{url}/resident") == {"resident_bytes": about(account["total"])}
    assert "written" in pprof("-top", f"{url}/resident")
    assert [get(f"{url}/{path}")[0] for path in ("heap", "allocs")] == [409, 409]
    assert_promtool_accepts(server.metrics())
    metrics = series(server.metrics())
    assert metrics['allocprof_top_resident_bytes{region="touches:written"}'] == about(8 * MIB)
    assert metrics["allocprof_attributed_resident_bytes"] == about(account["total"])
    server.stop()


def test_the_live_view():
    target = start_gated(touches("large", 32))
    with terminal() as term:
        term.enter(ALLOCPROF, "--pages", "-p", target.pid)
        term.wait_for("q quit")
        work(target)
        term.wait_for(r"32\.0 MiB .*touches:large")
    finish(target)


@pytest.mark.parametrize("arguments, complaint", [
    ("-m resident-bytes", "measured by --pages"), ("--pages -m bytes", "only pages"),
    ("--pages --by holder", "only pages"), ("--pages --limit live-bytes=1", "only pages"),
    ("--pages --gc-only", "choose one"), ("--pages --region f", "leave out --pages"),
    ("--pages --by size", "one size"), ("--pages --max-overhead 1 -m live-bytes", "needs frees")])
def test_what_cannot_be_had_is_refused(arguments, complaint):
    result = run([ALLOCPROF, *arguments.split(), "--", "true"])
    assert result.returncode == 2 and complaint in result.stderr


def test_the_whole_system_and_the_spans_of_ended_processes(box):
    box.root.install(touches()[0])
    pid, open_the_gate, log = box.start_gated("/bin/touches spike")
    profiler = box.start_profiler("-a --pages")
    box.sh("/bin/touches large 64")
    open_the_gate()
    box.sh(f"until [ $(grep -c ready {log}) = 2 ]; do sleep 0.05; done")
    outer = inspection.outer_pid(box.process.pid, profiler.pid)
    wait_until(lambda: inspection.map_entries(outer, "spans")["spans"] < 32 * MIB / (48 * 4096))
    profile = profiler.stop()
    check_rows(profile, *ledgers(box.sh(f"cat {log}")), pid=pid)
    assert profile["totals"]["resident_bytes"] > 80 * MIB


def test_the_spans_of_processes_that_are_left_out(box):
    box.root.install(touches()[0])
    profiler = box.start_profiler("-a --pages --cgroup /no-such-group --max-blocks 24576")
    box.sh("for i in $(seq 100); do /bin/touches large 1; done >/dev/null")
    outer = inspection.outer_pid(box.process.pid, profiler.pid)
    wait_until(lambda: inspection.map_entries(outer, "spans")["spans"] <= 24576 / 24 / 16)
    profiler.stop()


def test_oom_dir_must_be_ours_alone():
    Path("open").mkdir()
    Path("open").chmod(0o777)
    for folder, complaint in (("open", "others can write"), ("/dev/null/a", "Not a directory")):
        result = run([ALLOCPROF, "--pages", "--oom-dir", folder, "--", "true"])
        assert result.returncode == 1 and complaint in result.stderr
