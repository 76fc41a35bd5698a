"""allocprof why on growth that is easily taken for something else."""
import json
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SANITIZED
from support.forms import long_form_only
from support.incidents.stage import SOURCES
from support.processes import output_of
from support.profiling import Profile, start_gated
from support.pythons import python
from support.runtimes import runtime
from support.snapshots import kinds

pytestmark = pytest.mark.usefixtures("priority")


def shape(name):
    return start_gated([python("3.13"), "-B", SOURCES / "shapes.py", name])


def why(target, seconds=6, program=ALLOCPROF):
    output_of([program, "why", target.pid, "-d", seconds, "-o", "why.json"])
    return Profile.read("why.json")


def accusations(answer):
    return [each for each in answer["verdicts"] if each["kind"] in ("growing", "leaked", "tasks")]


def makers(answer, holder):
    return [maker["region"] for maker in answer.row(holder=holder)["makers"]]


def test_a_buffer_that_is_replaced_as_it_grows():
    answer = why(shape("appended"))
    assert [each["holder"] for each in accusations(answer)] == ["__main__.TEXT"]
    assert makers(answer, "__main__.TEXT")[0] == "__main__:appended"
    assert answer.row(holder="[files]")["growth_bytes"] >= 0


def test_threads_that_pile_up():
    verdict, = accusations(why(shape("threads"), program=SANITIZED))
    assert verdict["message"].startswith("Threads pile up")
    assert "started by __main__:threads" in verdict["message"]


def test_workers_that_pile_up():
    verdict, = why(shape("workers"))["verdicts"]
    assert verdict["kind"] == "tasks" and verdict["message"].startswith("Processes pile up")


def test_workers_that_are_replaced_do_not_end_the_watch():
    answer = why(shape("recycled"), 4)
    assert answer["survey"]["times_ns"][-1] > 3.9e9 and "cut-short" not in kinds(answer)


def test_a_leak_among_blocks_that_replace_older_ones_is_named():
    verdict, = accusations(why(shape("slow_turnover")))
    assert "__main__:pin " in verdict["message"] and "replace older ones" in verdict["message"]


def test_a_maker_whose_blocks_are_seen_to_go_is_not_blamed():
    assert makers(why(shape("quick_turnover"), 8), "__main__.TABLE")[0] == "__main__:pin"


def test_a_maker_of_blocks_in_sizes_that_do_not_grow_is_not_blamed():
    verdict, = accusations(why(shape("unseen")))
    assert verdict["holder"] == "__main__.TABLE" and "refresh" not in verdict["message"]


@long_form_only
def test_a_quiet_process_whose_main_thread_has_ended_has_makers():
    assert makers(why(shape("main_ended"), 15), "__main__.TABLE")[0] == "__main__:pin"


def test_a_script_that_cannot_be_seen_into_is_opaque():
    target = start_gated(["perl", "-e", """
        $| = 1; @all = map { "x" x 1000 . $_ } 1..30000; print "ready\\n"; <STDIN>"""])
    verdict, = why(target, 0)["verdicts"]
    assert verdict["kind"] == "opaque" and "Devel::MAT" in verdict["message"]


def test_one_of_several_processes_that_ends_is_reported():
    lasting = [shape("quick_turnover") for _ in range(2)]
    brief = start_gated(["sh", "-c", "echo ready; exec sleep 2"])
    pids = ",".join(str(each.pid) for each in (*lasting, brief))
    table = output_of([ALLOCPROF, "why", pids, "-d", 3])
    assert "and 1 other use" in table and f"process {brief.pid} ended" in table


@pytest.mark.parametrize("heaps_gain, blamed", [(20 << 20, []), (0, ["[anonymous]"])])
def test_memory_beside_a_collected_heap_is_blamed_only_for_most_of_the_growth(heaps_gain, blamed):
    why(start_gated([runtime("node") / "bin/node", "-e", """
        all = Array.from({length: 500000}, (_, i) => ({i})); console.log("ready");
        process.stdin.resume()"""]), 0)
    saved = json.loads(Path("why.json").read_text())
    saved["survey"]["times_ns"] = [look * 10 ** 10 for look in range(4)]
    gains = {"[anonymous]": [(20 + look) << 20 for look in range(4)],
             "[v8 heap]": [0, 0, 0, heaps_gain]}
    for row in saved["survey_rows"]:
        row["sizes"] = [row["sizes"][0] + gain for gain in gains.get(row["holder"], [0] * 4)]
    Path("edited.json").write_text(json.dumps(saved))
    output_of([ALLOCPROF, "report", "edited.json", "-o", "again.json"])
    assert [each["holder"] for each in accusations(Profile.read("again.json"))] == blamed
