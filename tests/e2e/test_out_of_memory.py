"""allocprof's own memory runs out."""
import json
import signal
from pathlib import Path

import pytest

from support.build import ALLOCPROF, LIBRARIES, fixture
from support.forms import short_form
from support.processes import output_of, read_line, run, start
from support.profiling import Profile, finish, start_gated
from support.saved import FORMAT_1, large, made_up, report, save
from support.terminal import terminal

ERROR = "allocprof: out of memory; free some, or raise allocprof's memory limit"


def scarce(blocks):
    """The environment in which no allocation succeeds after so many."""
    return {"LD_PRELOAD": str(fixture("scarce_memory.c", "-shared", "-fPIC")),
            "BLOCKS_LEFT": str(blocks)}


@pytest.mark.parametrize("arguments, name", [
    (["report", FORMAT_1], "out.json.gz"), (["report", FORMAT_1], "out.html"),
    (["report", FORMAT_1], "out.pb.gz"), (["diff", FORMAT_1, FORMAT_1], "out.json")])
def test_wherever_it_runs_out_the_file_is_whole_or_as_it_was(arguments, name):
    command, path = [ALLOCPROF, *arguments, "-o", name], Path(name)
    output_of(command)
    whole, blocks = path.read_bytes(), 1
    path.write_text("old")
    while (result := run(command, env=scarce(blocks))).returncode:
        assert (result.returncode, result.stderr.splitlines()[-1]) == (1, ERROR), blocks
        assert list(Path().iterdir()) == [path] and path.read_bytes() in (b"old", whole)
        blocks += 1 + blocks // 8
    assert blocks > 1000 and path.read_bytes() == whole


@short_form("long")
@pytest.mark.parametrize("profile", [
    lambda: large(60000), lambda: made_up({"x" * (15 << 20): {"bytes": 1}})], ids=["many", "long"])
def test_under_a_limit_on_address_space(profile):
    command, mebibytes = [ALLOCPROF, "report", save(profile()), "-o", "out.json"], 32
    while (result := run(["prlimit", f"--as={mebibytes << 20}", *command])).returncode:
        assert (result.returncode, result.stderr) == (1, ERROR + "\n")
        assert [path.name for path in Path().iterdir()] == ["saved.json"]
        mebibytes += mebibytes // 4
    assert mebibytes > 32
    assert Profile.read("out.json")["functions"][0]["name"][0] in "fx"


@pytest.mark.parametrize("arguments", [["-d", "0.1", "-o", "out.json"], ["snapshot"], ["doctor"]])
def test_with_a_target(arguments):
    target = start_gated([fixture("lifecycle.c"), "waits"])
    result = run([ALLOCPROF, *arguments, "-p", target.pid], env=scarce(300))
    assert (result.returncode, result.stderr) == (1, ERROR + "\n") and not list(Path().iterdir())
    finish(target)


def test_no_room_for_a_thread():
    result = run(["prlimit", f"--stack={1 << 30}", f"--as={1 << 29}", ALLOCPROF, "--", "true"])
    line, = result.stderr.splitlines()
    assert result.returncode == 1 and line.startswith("allocprof: out of memory or threads")


def test_a_log_ends_with_a_whole_line():
    target = start_gated([fixture("pairs.c")])
    profiler = start([ALLOCPROF, "-p", target.pid, "-o", "log.jsonl"],
                     env={**scarce(-1), "SCARCE_AFTER_DUMP": "2"})
    read_line(profiler.stderr)
    profiler.send_signal(signal.SIGUSR1)
    assert "saved" in read_line(profiler.stderr)
    profiler.send_signal(signal.SIGUSR1)
    assert read_line(profiler.stderr) == ERROR + "\n" and profiler.wait() == 1
    assert "totals" in json.loads(Path("log.jsonl").read_text())


def test_the_live_view_gives_the_terminal_back():
    target = start_gated([fixture("pairs.c")])
    with terminal(100) as term:
        term.enter("env", *(f"{name}={value}" for name, value in scarce(-1).items()),
                   "SCARCE_AFTER_DUMP=1", ALLOCPROF, "-p", target.pid, then="; echo status $?")
        term.wait_for("q quit")
        term.press("w")
        assert ERROR in term.wait_for("status 1") and term.state("alternate_on") == "0"
    assert not list(Path().iterdir())


def test_an_allocator_that_is_preloaded_for_the_command_serves_allocprof_too():
    env = {"LD_PRELOAD": str(LIBRARIES / "libjemalloc.so.2")}
    assert output_of([ALLOCPROF, "report", FORMAT_1], env=env) == report(FORMAT_1)
