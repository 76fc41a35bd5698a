"""allocprof why on running processes."""
import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, SANITIZED, fixture
from support.capabilities import OTHER, as_user
from support.forms import short_form
from support.incidents import INCIDENTS, investigate
from support.processes import TIMEOUT, output_of, read_line, run, start, wait_until
from support.profiling import Profile, start_gated
from support.pythons import is_asleep, python
from support.saved import report
from support.snapshots import MIB, kinds
from support.terminal import terminal

pytestmark = pytest.mark.usefixtures("priority")

SECONDS = 5
KEPT = "reused_addresses:kept"
LIGHT = [name for name, incident in INCIDENTS.items() if incident.light]


def grower():
    return start_gated([fixture("reused_addresses.c")])


def why(pid, *arguments, program=ALLOCPROF):
    output_of([program, "why", pid, "-o", "why.json", *arguments])
    return Profile.read("why.json")


def start_why(pid, *arguments):
    watcher = start([ALLOCPROF, "why", pid, "-o", "why.json", "-o", "-", *arguments])
    assert read_line(watcher.stderr).startswith("allocprof: watching")
    return watcher


def answer_of(watcher):
    out, err = watcher.communicate(timeout=TIMEOUT)
    assert watcher.returncode == 0, err
    return Profile.read("why.json"), out.decode()


def makers(row):
    return {maker["region"].partition(":")[2] for maker in row["makers"]}


@short_form("c-extension", "asyncio-tasks", "mmap-pool", "arena-bloat", "healthy-lru")
@pytest.mark.parametrize("name", LIGHT)
def test_an_incident(name):
    outcome = investigate(INCIDENTS[name], SECONDS)
    assert outcome.judgement.faults() == [], outcome.text


def test_a_whole_watch_and_its_saved_profile():
    """The maker of a block that is gone must not be blamed for the next at its address."""
    target = grower()
    mappings = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
    table = output_of([SANITIZED, "why", "-p", target.pid, "-d", SECONDS, "-o", "-",
                       "-o", "why.json", "-o", "why.html"])
    answer = Profile.read("why.json")
    verdict, = answer["verdicts"]
    assert (verdict["kind"], verdict["holder"]) == ("growing", KEPT)
    maker, = answer.row(holder=KEPT)["makers"]
    source = Path(maker["file"]).read_text().splitlines()
    assert maker["region"] == "reused_addresses:keep" and "malloc" in source[maker["line"] - 1]
    assert re.search(rf"^ *[\d.]+ MiB +\+[\d.]+ .iB  {KEPT} .*:keep \(reused_addresses.c:\d+\)$",
                     table, re.M)
    assert verdict["message"] in table

    assert not inspection.patched_bytes(target.pid)
    later = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
    assert [line for line in later if "/" in line] == [line for line in mappings if "/" in line]
    assert "SECRET" not in Path("why.json").read_text() + Path("why.html").read_text()

    assert report("why.json", "-n", 10) == table
    again = json.loads(report("why.json", "-f", "json"))
    assert (again["rows"], again["verdicts"]) == (answer["rows"], answer["verdicts"])
    assert makers(Profile(json.loads(report("why.json", "-f", "json", "--skip", "keep"))).row(
        holder=KEPT)) == {"main"}


def test_one_look_adds_up_to_the_resident_size():
    target = start_gated([python("3.11"), "-c", """
import mmap
POOL = mmap.mmap(-1, 8 << 20, mmap.MAP_PRIVATE); POOL.write(b"x" * (8 << 20))
TABLE = [bytes([n % 256]) * 1000 for n in range(40_000)]
print("ready", flush=True); input()"""])
    wait_until(lambda: is_asleep(target.pid))
    answer = why(target.pid, "-d", 0, program=SANITIZED)
    resident = int(re.search(r"^Rss: +(\d+)", Path(f"/proc/{target.pid}/smaps_rollup").read_text(),
                             re.M)[1]) * 1024
    assert sum(row["resident_bytes"] for row in answer["rows"]) == resident
    assert answer["totals"]["resident_bytes"] == resident
    assert answer.row(holder="[anonymous]")["resident_bytes"] >= 8 * MIB
    assert answer.row(holder="__main__.TABLE")["type"] == "bytes"
    assert [(each["kind"], each["holder"]) for each in answer["verdicts"]] == [
        ("large", "__main__.TABLE")]
    assert "GROWTH" not in report("why.json")

    limit = ["why", target.pid, "-d", 0, "--limit"]
    assert run([ALLOCPROF, *limit, "__main__.TABLE:resident-bytes=30M"]).returncode == 3
    assert run([ALLOCPROF, *limit, "__main__.TABLE:resident-bytes=50M"]).returncode == 0


def test_a_look_yields_its_core_and_does_not_starve():
    """At the idle policy throughout, the look would take minutes beside the busy loop."""
    target = start_gated([python("3.11"), "-c", """
TABLE = [[str(n)] for n in range(1_000_000)]
print("ready", flush=True); input()"""])
    on_one_core = ["taskset", "-c", min(os.sched_getaffinity(0)), "nice"]
    loop = start([*on_one_core, "sh", "-c", "while :; do :; done"])
    watcher = start([*on_one_core, ALLOCPROF, "why", target.pid, "-d", 0, "-o", "why.json"])
    wait_until(lambda: os.sched_getscheduler(watcher.pid) == os.SCHED_IDLE)
    answer, _ = answer_of(watcher)
    loop.kill()
    assert answer["verdicts"][0]["holder"] == "__main__.TABLE"


def test_workers_are_covered_unless_told_not_to():
    target = start_gated(["sh", "-c", f"{fixture('reused_addresses.c')}; true"])
    try:
        assert why(target.pid, "-d", 0).rows(holder=KEPT)
        assert not why(target.pid, "-d", 0, "--no-follow").rows(holder=KEPT)
    finally:
        output_of(["pkill", "-P", target.pid])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_a_signal_ends_the_watch_with_an_answer(number):
    target = grower()
    watcher = start_why(target.pid, "-d", "1h")
    began = inspection.status_bytes(target.pid, "RssAnon")
    wait_until(lambda: inspection.status_bytes(target.pid, "RssAnon") > began + 2 * MIB and
               inspection.patched_bytes(target.pid) > 1)
    watcher.send_signal(number)
    answer, table = answer_of(watcher)
    assert answer.row(holder=KEPT)["growth_bytes"] > MIB
    assert "growing" not in [each["kind"] for each in answer["verdicts"]]
    assert "thin-evidence" in kinds(answer) and "watch with -d" in table
    assert not inspection.patched_bytes(target.pid)


def test_a_target_that_is_killed_gets_the_answer_so_far():
    target = grower()
    watcher = start_why(target.pid, "-d", "1h")
    target.kill()
    answer, table = answer_of(watcher)
    assert answer.row(holder=KEPT)["resident_bytes"] > 1.9 * MIB
    assert kinds(answer) == {"cut-short"} and "the process ended" in table


def test_without_the_right_to_use_bpf():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        ours, program = (shutil.copy(path, folder)
                         for path in (ALLOCPROF, fixture("reused_addresses.c")))
        target = start_gated([*as_user(OTHER).split(), program], cwd=folder)
        answer = Profile(json.loads(output_of(
            [*as_user(OTHER).split(), ours, "why", target.pid, "-d", 3, "-f", "json"], cwd=folder)))
    assert (answer["verdicts"][0]["kind"], answer["verdicts"][0]["holder"]) == ("growing", KEPT)
    assert not any(row["makers"] for row in answer["rows"])
    assert "no-makers" in kinds(answer) and answer.warnings("sudo")


def test_a_terminal_shows_progress_and_then_only_the_answer():
    target = grower()
    with terminal(columns=100, lines=40) as shell:
        shell.enter(ALLOCPROF, "why", target.pid, "-d", 600)
        wait_until(lambda: re.search(r"allocprof: \d+ of 600 s: watching", shell.screen()))
        shell.press("C-c")
        screen = shell.wait_for(r"smaller rows?\)|\[files\][^>]*ready>")
    assert re.search(rf"reused_addresse \({target.pid}\) uses", screen)
    assert "of 600 s" not in screen


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "why takes running processes"),
    (["redis"], 2, "'redis' is no PID"),
    (["4194305", "--by", "type"], 2, "use report"),
    (["4194305", "--pages"], 2, "chooses its instruments itself"),
    (["4194305", "-d", "-3"], 2, "is no time"),
    (["4194305"], 1, "no process has PID")])
def test_bad_arguments(words, status, message):
    result = run([ALLOCPROF, "why", *words])
    assert result.returncode == status and message in result.stderr
