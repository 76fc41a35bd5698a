"""Each warning has a kind, and is there as soon as it is true."""
import json
import re

from support.build import ALLOCPROF, REPOSITORY, fixture
from support.processes import read_line, run
from support.profiling import Profile, Profiler, open_gate, start_gated
from support.saved import FORMAT_1, report
from support.serving import Server, series


def overflow(profiler_class, *arguments):
    """Returns the profiler once its target, which stays, has made more stacks than fit."""
    target = start_gated([fixture("many.c"), 8, 10])
    profiler = profiler_class("-p", target.pid, "--max-stacks", 30, *arguments)
    open_gate(target)
    read_line(target.stdout)
    return profiler, target


def test_a_scrape_has_the_warning_for_what_was_lost():
    server, _ = overflow(Server)
    for _ in range(2):
        metrics = series(server.metrics())
        assert metrics["allocprof_lost_events_total"] > 0 and metrics["allocprof_warnings"] == 2
    assert [each["kind"] for each in server.stop().diagnostics] == ["lost-stacks", "short-stacks"]


def test_the_lost_row_and_the_count_agree_while_events_are_being_lost():
    target = start_gated([fixture("many.c"), 12, 100])
    server = Server("-p", target.pid, "--max-stacks", 1)
    open_gate(target)
    seen = set()
    while len(seen) < 20 and max(seen, default=0) < 4096 * 100 // 2:
        metrics = series(server.metrics())
        row = [value for name, value in metrics.items()
               if name.startswith("allocprof_top_allocations_total") and "[lost]" in name]
        assert sum(row) == metrics["allocprof_lost_events_total"]
        seen.add(sum(row))
    server.stop()


def test_each_interval_has_it_with_the_count_so_far():
    profiler, _ = overflow(Profiler, "-i", "50ms")
    while not (line := read_line(profiler.process.stdout)).startswith("Warning:"):
        assert line
    assert line.endswith("raise --max-stacks\n")
    profile = profiler.stop()
    warning = profile["quality"]["warnings"][0]
    assert warning.startswith(f"{profile['quality']['lost']} events")


def test_it_names_its_process_and_reaches_stderr_once():
    static = fixture("heap.c", "-static", "-s")
    result = run([ALLOCPROF, "-o", "p.json", "--", "sh", "-c", f"{static} </dev/null; exit"])
    profile = Profile.read("p.json")
    pid, = [process["pid"] for process in profile["processes"] if "not_covered" in process]
    diagnostic, = [each for each in profile.diagnostics if each["kind"] != "missing-symbols"]
    assert (diagnostic["kind"], diagnostic["pid"]) == ("not-covered", pid)
    assert result.stderr.count(diagnostic["message"]) == 1


def test_a_profile_from_before_kinds_keeps_its_warnings():
    saved = json.loads(FORMAT_1.read_text())["quality"]["warnings"]
    assert saved and json.loads(report(FORMAT_1, "-f", "json"))["quality"]["diagnostics"] == [
        {"kind": "unknown", "pid": 0, "message": message} for message in saved]


def test_the_manual_has_every_kind():
    kinds = re.findall(r'\[DIAG_\w+\] =\s*\{"([a-z-]+)"',
                       (REPOSITORY / "user/profile/quality.c").read_text())
    manual = (REPOSITORY / "docs/formats.md").read_text()
    assert "lost-stacks" in kinds and not [kind for kind in kinds if f"`{kind}`" not in manual]
