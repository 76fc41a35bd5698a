"""A snapshot's resident bytes: untouched capacity, and pages that are shared or copied."""
import csv
import json
import os
import re
import signal
from pathlib import Path

import pytest

from support.build import ALLOCPROF, REPOSITORY, fixture
from support.capabilities import SETPRIV
from support.forms import short_form
from support.pages import about
from support.processes import output_of, run, start, wait_until
from support.profiling import Profile, start_gated
from support.pythons import SCRIPTS, is_asleep
from support.runtimes import runtime
from support.saved import pprof_totals, report
from support.services import free_port
from support.serving import get
from support.shared_pages import (ONCE, TABLE, Forked, anonymous_pss, counted, family, large,
                                  rollup, settled_pss)
from support.snapshots import MIB, areas, snapshot, summed, without_huge_pages

RIGHTS = {"frames": [], "no-frames": [SETPRIV, "--bounding-set=-sys_admin"]}
RELEASED = REPOSITORY / "tests/profiles/e0d337f-snapshot.json"


def look(rights, pids, *arguments):
    output_of([*RIGHTS[rights], ALLOCPROF, "snapshot", "-p", ",".join(map(str, pids)),
               "--by", "holder", "-o", "look.json", *arguments])
    return Profile.read("look.json")


def headings(table):
    return re.split(r"  +", table.partition("\n")[0].strip())


def diff(*arguments):
    return output_of([ALLOCPROF, "diff", *arguments])


@short_form("frames-huge", "no-frames-small")
@pytest.mark.parametrize("pages", [[], ["huge"]], ids=["small", "huge"])
@pytest.mark.parametrize("rights", RIGHTS)
def test_untouched_pages_and_the_page_of_zeros_do_not_count(rights, pages):
    target = Forked(0, *pages)
    profile = look(rights, target.pids)
    assert large(profile) == about(ONCE)
    assert large(profile, "live_bytes")["spare"] == about(32 * MIB)
    assert areas(profile)["malloc"] == about(sum(ONCE.values()))
    assert counted(profile) == about(settled_pss(target.pids), 0.001)
    assert "copied_bytes" not in profile["totals"]


@short_form("frames-huge", "no-frames-small")
@pytest.mark.parametrize("pages", [[], ["huge"]], ids=["small", "huge"])
@pytest.mark.parametrize("rights", RIGHTS)
def test_shared_pages_count_once_and_copies_show_by_holder(rights, pages):
    target = Forked(3, *pages)
    for copies in (0, 3):
        before = settled_pss(target.pids), rollup(target.pids, "Anonymous")
        profile = look(rights, [target.pid], "--children")
        # Reading has neither copied a page nor brought one in.
        assert (settled_pss(target.pids), rollup(target.pids, "Anonymous")) == before
        assert counted(profile) == about(before[0], 0.01)
        assert large(profile) == about({**ONCE, "own": 6 * MIB, "table": (1 + copies) * TABLE})
        in_one = {name: size / 4 for name, size in large(profile, "live_bytes").items()}
        assert large(profile, "retained_bytes") == about(
            {**in_one, "own": 6 * MIB, "table": (1 + copies) * TABLE})
        assert counted(profile, "malloc") == about(profile["totals"]["resident_bytes"])
        assert large(profile, "copied_bytes").get("table", 0) == about(copies * TABLE)
        assert not {"own", "blank"} & set(large(profile, "copied_bytes"))
        target.order("table")
        target.order("model")
    for memory in profile["memory"]:
        assert sum(area["resident_bytes"] for area in memory["areas"]) == memory["rss_end"] == \
            about(rollup([memory["pid"]], "Rss"), 0.01)
    files = [area["resident_bytes"] for memory in profile["memory"] for area in memory["areas"]
             if area["kind"] == "file"]
    assert max(files) <= counted(profile, "file") < sum(files) - min(files)
    assert "copied on a write" in report("look.json")


@short_form("frames")
@pytest.mark.parametrize("rights", RIGHTS)
def test_workers_without_their_parent(rights):
    target = Forked(3)
    workers = target.pids[1:]
    profile = look(rights, workers)
    assert large(profile) == about({**ONCE, "own": 6 * MIB})
    assert large(profile, "retained_bytes")["model"] == about(16 * MIB)
    target.order("table")
    profile = look(rights, workers)
    assert large(profile) == about({**ONCE, "own": 6 * MIB, "table": 3 * TABLE})
    assert large(profile, "copied_bytes") == about({"table": 3 * TABLE})
    assert large(look(rights, workers[:1]), "copied_bytes") == about({"table": TABLE})


@short_form("no-frames")
@pytest.mark.parametrize("rights", RIGHTS)
def test_two_generations_share_different_pages_at_one_address(rights):
    target = Forked(2)
    target.order("refork")
    profile = look(rights, [target.pid], "--children")
    assert large(profile)["table"] == about(2 * TABLE)
    assert counted(profile) == about(settled_pss(target.pids), 0.01)


@short_form("frames")
@pytest.mark.parametrize("rights", RIGHTS)
def test_what_only_the_parent_has_freed_counts_for_its_workers(rights):
    target = Forked(2, env={"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0"})
    target.order("drop")
    profile = look(rights, [target.pid], "--children")
    assert large(profile)["model"] == about(16 * MIB)
    assert counted(profile, "malloc-free") < MIB
    assert counted(profile) == about(settled_pss(target.pids), 0.01)


@short_form("frames")
@pytest.mark.parametrize("rights", RIGHTS)
def test_a_worker_s_own_block_in_its_parent_s_free_pages_is_no_copy(rights):
    target = Forked(0, env={"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0"})
    for order in ("drop", "refork", "table"):
        target.order(order)
    profile = look(rights, [target.pid], "--children")
    assert large(profile, "copied_bytes") == about({"table": TABLE})
    assert profile["memory"][1]["copied_bytes"] > TABLE + 2 * MIB


@short_form("no-frames")
@pytest.mark.parametrize("rights", RIGHTS)
def test_strangers_share_no_anonymous_page(rights):
    profile = look(rights, [Forked(0).pid, Forked(0).pid])
    assert large(profile) == about({name: 2 * size for name, size in ONCE.items()})


def test_pages_of_zeros_after_untouched_ones_are_in_no_area():
    """jemalloc puts both in one mapping."""
    target = Forked(0, env={"LD_PRELOAD": "libjemalloc.so.2"})
    profile = snapshot(target.pid)
    assert areas(profile)["malloc"] == about(profile["totals"]["resident_bytes"], 0.001)


def test_a_heaps_lazily_freed_pages_are_in_one_area():
    target = Forked(0)
    target.order("lazy")
    parts = areas(snapshot(target.pid))
    assert parts["lazy-free"] == about(4 * MIB, 0.1)
    assert parts["lazy-free"] + parts["malloc-free"] == about(4 * MIB, 0.03)
    assert parts["anonymous"] >= 8 * MIB


def test_a_buffer_that_fills_shows_in_diff_and_limits():
    target = Forked(0)
    old = snapshot(target.pid).path
    target.order("fill")
    new = snapshot(target.pid).path
    table = diff(old, new)
    assert headings(table)[0] == "RESIDENT BYTES"
    assert re.match(r" *\+12.0 MiB .* forked_pages:spare$", table.splitlines()[1])
    assert diff(old, new, "-m", "live-bytes").startswith("No row differs in live_bytes")
    change = json.loads(diff(old, new, "-f", "json"))["totals"]["change"]
    assert (change["live_bytes"], change["resident_bytes"]) == (0, about(12 * MIB))
    for limit, status in (("11M", 3), ("13M", 0)):
        assert run([ALLOCPROF, "diff", old, new, "--by", "holder", "--limit",
                    f"*:spare:resident-bytes=+{limit}"]).returncode == status


def test_people_see_resident_bytes_first_and_scripts_what_they_saw():
    target = Forked(0)
    table = output_of([ALLOCPROF, "snapshot", "-p", target.pid, "-o", "-", *(
        word for ending in ("json", "csv", "folded", "pb.gz") for word in ("-o", f"a.{ending}"))])
    profile = Profile.read("a.json")
    totals = profile["totals"]
    assert headings(table)[0] == "RESIDENT BYTES" and table.splitlines()[1].endswith(":model")
    assert headings(table)[-3:] == ["TYPE", "SIZE", "HOLDER"]
    assert report("a.json").splitlines()[:3] == table.splitlines()[:3]
    assert report("a.json", "-m", "live-bytes").splitlines()[1].endswith(":spare")

    assert (profile["view"]["by"], profile["view"]["metric"]) == (["type", "size"], "live_bytes")
    columns, *rows = csv.reader(Path("a.csv").open())
    assert columns[:6] == ["type", "size", "live", "live_bytes", "leaked", "leaked_bytes"]
    assert columns[-1] == "resident_bytes"
    assert sum(int(row[-1]) for row in rows) == totals["resident_bytes"]
    assert list(pprof_totals("a.pb.gz")) == ["live", "live_bytes"]
    for metric, folded in (("live_bytes", Path("a.folded").read_text()),
                           ("resident_bytes", report("a.json", "-f", "folded", "-m",
                                                     "resident-bytes"))):
        assert sum(int(line.split()[-1]) for line in folded.splitlines()) == totals[metric]
    report("a.json", "-m", "resident-bytes", "-o", "b.pb.gz")
    assert pprof_totals("b.pb.gz")["resident_bytes"] == totals["resident_bytes"]


def test_a_python_whose_objects_are_unread_has_the_keys_of_a_native_process():
    target = start_gated([runtime("python-3.10") / "bin/python", "-c", "input('ready\\n')"])
    assert snapshot(target.pid)["view"]["by"] == ["type", "size"]


def test_a_released_snapshot_is_compared_by_live_bytes():
    target = Forked(0)
    for metric in ([], ["-m", "resident-bytes"]):
        new = snapshot(target.pid, *metric).path
        assert headings(diff(RELEASED, new))[0] == headings(diff(new, RELEASED))[0] == "LIVE BYTES"
    refused = run([ALLOCPROF, "diff", RELEASED, new, "-m", "resident-bytes"])
    assert refused.returncode == 2 and "resident_bytes was not measured in" in refused.stderr
    assert "counted_bytes" not in report(RELEASED, "-f", "json")


def test_no_heap_has_no_leaks_but_passes_no_limit():
    target = start_gated([fixture("forked_pages.c", "-static", compiler="musl-gcc"), 0])
    assert snapshot(target.pid)["totals"]["leaked_bytes"] == 0
    result = run([ALLOCPROF, "snapshot", "-p", target.pid, "--limit", "leaked-bytes=0"])
    assert result.returncode == 1 and "cannot check the limit" in result.stderr


@pytest.fixture
def gunicorn():
    port = free_port()
    master = start([runtime("servers") / "bin/gunicorn", "--preload", "-w", 4, "--timeout", 0,
                    "-b", f"127.0.0.1:{port}", "--chdir", SCRIPTS, "preloaded:app"],
                   env={"PYTHONDONTWRITEBYTECODE": "1"}, start_new_session=True,
                   preexec_fn=without_huge_pages)
    wait_until(lambda: len(pids := family(master.pid)) == 5 and all(map(is_polling, pids[1:])))
    yield family(master.pid), f"http://127.0.0.1:{port}/"
    os.killpg(master.pid, signal.SIGKILL)


def is_polling(pid):
    """In select() or pselect6()."""
    return is_asleep(pid) and Path(f"/proc/{pid}/syscall").read_text().split()[0] in ("23", "270")


@short_form("frames")
@pytest.mark.parametrize("rights", RIGHTS)
def test_the_preloaded_workers_of_gunicorn(gunicorn, rights):
    pids, url = gunicorn
    truths = []
    for name in ("old.json", "new.json"):
        profile = look(rights, pids[:1], "--children")
        truths.append(anonymous_pss(pids))
        assert counted(profile) == about(truths[-1], 0.03)
        resident = summed(profile["rows"], "holder", "resident_bytes")
        assert resident["preloaded.WEIGHTS"] == about(24 * MIB, 0.03)
        Path("look.json").rename(name)
        for worker in pids[1:] if name == "old.json" else []:
            request_from(worker, pids[1:], url)
    stock = profile.row(holder="preloaded.STOCK")
    assert stock["copied_bytes"] > 0.75 * (truths[1] - truths[0])
    assert stock["resident_bytes"] - stock["copied_bytes"] == about(stock["live_bytes"] / 5, 0.03)
    assert diff("old.json", "new.json").splitlines()[1].endswith(" preloaded.STOCK")


def request_from(worker, workers, url):
    others = [pid for pid in workers if pid != worker]
    for pid in others:
        os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(") T " in Path(f"/proc/{pid}/stat").read_text() for pid in others))
    assert get(url) == (200, b"%d" % worker)
    for pid in others:
        os.kill(pid, signal.SIGCONT)
    wait_until(lambda: all(map(is_polling, workers)))
