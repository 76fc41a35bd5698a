"""What is a leak and what is not, and when a leak check may pass."""
import json
import re
import shutil

import pytest

from support.build import ALLOCPROF, SAMPLER, fixture, fixture_on
from support.forms import short_form
from support.processes import read_line, run, wait_until
from support.profiling import Profiler, finish, open_gate, start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, embedding, home, python
from support.runtimes import runtime
from support.snapshots import holders_of, is_at_gate, snapshot, summed

ORDINARY = """if True:
    import asyncio, json, re, sqlite3, xml.dom.minidom
    from xml.etree import ElementTree
    text = "<all>" + "<item id='1'>salt &amp; pepper</item>\\n" * 50 + "</all>"
    tree, document = ElementTree.fromstring(text), xml.dom.minidom.parseString(text)
    settings = json.loads(json.dumps({"a": [1.5, None]}))
    rows = sqlite3.connect(":memory:").execute("select ?", ("x",)).fetchall()
    found = re.findall(r"(\\w+)='(\\d)'", text)
    asyncio.run(asyncio.sleep(0))"""


def gate(*command, **options):
    return run([ALLOCPROF, "--limit", "leaked-bytes=0", "--", *command], **options)


def assert_cannot_check(result, cause):
    assert result.returncode == 1, result.stderr
    assert re.search(f"cannot check the limit .*{cause}", result.stderr), result.stderr


@pytest.mark.parametrize("how", ["injected", "preloaded under another name"])
def test_the_sampler_holds_nothing(how):
    env = {} if how == "injected" else {"LD_PRELOAD": shutil.copy(SAMPLER, "./libcopy.so")}
    target = start_gated([fixture("odd_memory.c"), "later"], env=env)
    profiler = Profiler("-p", target.pid, "--sample", "16K", "--by", "region,holder",
                        *([] if env else ["--inject"]))
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    wait_until(lambda: is_at_gate(target.pid))
    leaked = summed(profiler.stop()["rows"], "region", "leaked_bytes")
    assert leaked == {"odd_memory:lose": pytest.approx(10_000_000, rel=0.2)}
    later = snapshot(target.pid, "--by", "holder")
    assert 9995 <= later["totals"]["leaked"] <= 10_000
    assert not [row for row in later["rows"] if re.search("allocprof|libcopy", row["holder"])]


def test_a_tagged_pointer_keeps_its_block():
    assert gate(fixture("odd_memory.c"), "tagged").returncode == 0


@short_form("3.13")
@pytest.mark.parametrize("version", VERSIONS)
def test_ordinary_scripts_pass(version):
    result = gate(python(version), "-c", ORDINARY, env=STEADY)
    assert result.returncode == 0 and "Nothing leaked." in result.stdout, result.stdout


@short_form("3.11", "3.15")
@pytest.mark.parametrize("version", VERSIONS)
def test_a_lost_reference_is_leaked_and_what_garbage_holds_is_not(version):
    result = run([ALLOCPROF, "-m", "leaked", "--by", "type", "-f", "json", "--", python(version),
                  "-c", """if True:
        import ctypes, gc, io, sqlite3
        gc.disable()
        def drop(held):
            cycle = [held]
            cycle.append(cycle)
        text = io.StringIO()
        text.write("x" * len(dir()) * 100)
        for held in (memoryview(bytes(9000)), sqlite3.connect(":memory:"), text,
                     type(str(text), (), {})):
            drop(held)
        del held, text
        class Lost:
            pass
        def lose():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Lost()))
        lose()"""], env=STEADY)
    assert summed(json.loads(result.stdout)["rows"], "type", "leaked").keys() - {"[buffer]"} == {
        "__main__.Lost"}


@pytest.mark.parametrize("numpy", [1, 2])
def test_a_cycle_is_leaked_if_the_collector_leaves_it(numpy):
    interpreter = python("3.11") if numpy == 1 else runtime("pandas") / "bin/python"
    target = start_gated([interpreter, SCRIPTS / "cycles_unseen.py"], env=STEADY)
    wait_until(lambda: is_at_gate(target.pid))
    profile = snapshot(target.pid, "--by", "holder,type")
    left = json.loads(finish(target))
    assert set(left.values()) == {0, 200}
    assert {name: holders_of(profile, name)["[unreachable]"] for name in left} == left
    assert all(holders_of(profile, name)["[garbage]"] >= 190 for name in left if not left[name])
    assert holders_of(profile, "InArray") == {"[garbage]": 200}
    assert profile.row(holder="[unreachable]", type="bytes")["leaked_bytes"] == \
        pytest.approx(200 * 10_000, rel=0.03)


def test_dead_frames_of_threads_that_the_exit_kills_hide_no_leak():
    result = gate(fixture("odd_memory.c"), "idle-threads")
    assert result.returncode == 3 and "leaked_bytes = 20,000, over 0" in result.stderr


def test_a_block_that_realloc_is_moving_at_the_exit_is_no_leak():
    results = [gate(fixture("odd_memory.c"), "resizing-threads") for _ in range(5)]
    assert [result.returncode for result in results] == [0] * 5, results


def test_memory_beside_a_stack_holds_its_blocks():
    assert gate(fixture("odd_memory.c"), "own-stack").returncode == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_a_frozen_cycle_is_leaked_and_a_dead_method_is_not(version):
    target = start_gated([python(version), "-c", """if True:
        import gc, os
        gc.disable()
        class Frozen:
            def __init__(self):
                self.link = self
        class Later(Frozen):
            @classmethod
            def make(cls):
                cls()
        gc.collect()
        for _ in range(100):
            Frozen()
        gc.freeze()
        for _ in range(100):
            (Later.make,)[0]()
        os.write(1, b"ready\\n"), os.read(0, 1)"""], env=STEADY)
    wait_until(lambda: is_at_gate(target.pid))
    profile = snapshot(target.pid, "--by", "holder,type")
    assert summed(profile["rows"], "type", "leaked").keys() <= {"__main__.Frozen", "[table]"}
    assert holders_of(profile, "Frozen") == {"[unreachable]": 100}
    assert holders_of(profile, "Later") == {"[garbage]": 100}


def test_reserved_address_space_hides_no_leak():
    result = gate(fixture("odd_memory.c"), "reserved", 4096)
    assert result.returncode == 3 and "leaked_bytes = 100,000, over 0" in result.stderr


def test_a_child_that_cannot_be_seen_fails_the_check():
    program = fixture("lost.c", "-static", "-s")
    assert_cannot_check(gate("sh", "-c", f"{program}; true"), r"lost \(\d+\) is a static program")


def test_a_damaged_heap_fails_the_check():
    assert_cannot_check(gate(fixture("odd_memory.c"), "overflow"), r"odd_memory \(\d+\) is damaged")


def test_blocks_that_only_an_unknown_heap_may_hold_fail_the_check():
    program, _ = fixture_on("musl", "lost.c")
    result = run([ALLOCPROF, "--limit", "leaked-bytes=0", "--excuse", "lose_*", "--", program])
    assert_cannot_check(result, r"lost \(\d+\) uses musl")
    assert gate(program).returncode == 3


def test_a_program_on_jemalloc_is_checked_whole():
    program, _ = fixture_on("jemalloc", "lost.c")
    result = run([ALLOCPROF, "--limit", "leaked-bytes=0", "--excuse", "lose_*", "--", program])
    assert result.returncode == 0 and gate(program).returncode == 3
    assert gate(fixture_on("jemalloc", "odd_memory.c")[0], "tagged").returncode == 0


def test_blocks_made_after_python_has_shut_down_get_a_verdict():
    assert gate(runtime("pandas") / "bin/python", "-c", "import numpy", env=STEADY).returncode == 0
    assert gate(embedding("3.13", "embeds.c"), "-c", "pass", env=home("3.13")).returncode == 0
    result = gate(embedding("3.13", "embeds.c"), "-c", "pass", env={**home("3.13"), "LOSE": "1"})
    assert result.returncode == 3 and "leaked_bytes = 4,321, over 0" in result.stderr
