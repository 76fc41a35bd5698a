"""Whatever a message suggests works on that very process, and leads to an end."""
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import julias
from support.build import ALLOCPROF, FIXTURES, fixture, fixture_on, go_program
from support.forms import short_form
from support.processes import TIMEOUT, output_of, read_line, run, start
from support.profiling import Profile, open_gate, profile_command, start_gated
from support.runtimes import runtime
from support.saved import report
from support.suggestions import messages_of, suggestions_in

GROWING = FIXTURES / "growing"
# --sample comes before --inject, which leaves the sampler in the process.
MODES = ["--sample 512K", "--gc-only", "--pages", "snapshot", "--max-overhead 5", "-m live-bytes",
         "--by holder", "--sample 512K --inject -m live-bytes"]
CHEAP = {"snapshot", "--sample", "--max-overhead", "--pages"}
HEAPS = {"go": "Go's heap", "julia": "Julia's heap", "java": "the JVM's heap", "node": "V8's heap"}


def java():
    tools = runtime("java") / "bin"
    output_of([tools / "javac", "-d", ".", GROWING / "Growing.java"])
    return [tools / "java", "-XX:+UseSerialGC", "-Xmx1g", "-cp", ".", "Growing"]


# Most of a native target's growth is from mmap and much is not, so each mode has cause to send
# the user on to another.
TARGETS = {
    "dynamic": lambda: [fixture(GROWING / "growing.c"), 14],
    "static-stripped": lambda: [fixture(GROWING / "growing.c", "-static", "-s"), 14],
    "jemalloc": lambda: [fixture_on("jemalloc", "growing/growing.c")[0], 14],
    "jemalloc-linked": lambda: [fixture_on("jemalloc-static", "growing/growing.c")[0], 14],
    "python": lambda: ["/usr/bin/python3", GROWING / "growing.py"],
    "go": lambda: [go_program("growing", ["growing.go"])],
    "julia": lambda: julias.command(julias.home("1.12"), GROWING / "growing.jl"),
    "java": java,
    "node": lambda: [runtime("node") / "bin/node", GROWING / "growing.js"],
}


def profile_a_step(target, words):
    """Runs allocprof while the target grows once. Returns the result, and any profile."""
    path = Path("step.json")
    path.unlink(missing_ok=True)
    profiler = start([ALLOCPROF, *words, "-o", path, "-o", "-"])
    said = ""
    while "snapshot" not in words and (line := read_line(profiler.stderr)):
        said += line
        if line.startswith("allocprof: profiling"):
            open_gate(target)
            assert read_line(target.stdout) == "ready\n"
            profiler.send_signal(signal.SIGINT)
            break
    out, err = profiler.communicate(timeout=TIMEOUT)
    result = subprocess.CompletedProcess(words, profiler.returncode, out.decode(),
                                         said + err.decode())
    return result, Profile.read(path) if result.returncode == 0 else None


def question_of(words):
    """A command without what only limits its length."""
    return re.sub(r" -d \S+", "", " ".join(words))


class Follower:
    """A user who tries everything that is suggested, and what that suggests in turn."""

    def __init__(self, command):
        self.command = command
        self.target = start_gated(command, env=julias.ENV)
        self.outcomes = {}
        self.tried = set()
        self.map = Path(f"/tmp/perf-{self.target.pid}.map")

    def follow(self, words, path=()):
        question = question_of(words)
        assert question not in path, f"advice goes in a circle: {[*path, question]}"
        is_new = question not in self.outcomes
        if is_new:
            self.outcomes[question] = profile_a_step(self.target, words)
        result, profile = self.outcomes[question]
        assert not path or (profile and any(row.get(profile["view"]["metric"])
                                            for row in profile["rows"])), (path, result)
        for message in messages_of(result) * is_new:
            for suggestion in suggestions_in(message):
                self.take(suggestion, words, (*path, question))

    def take(self, suggestion, words, path):
        form, text, message = suggestion
        new = text.replace("DIR", ".").split()
        if form == "command" and new[0] == "allocprof":
            assert new[-2:] == ["-p", str(self.target.pid)], message
            assert CHEAP & set(new) or f"'{text}', which slows" in message
            self.follow(new[1:], path)
        elif form == "add":
            assert text not in " ".join(words), message
            self.amend(words, new, path)
        elif (form, text) not in self.tried:
            self.tried.add((form, text))
            getattr(self, f"take_{form}")(new, words)

    def amend(self, words, options, path):
        """A new metric may bring new advice, so it is followed; other options are tried once."""
        if options[0] == "-m":
            kept = re.sub(r"-m \S+ ", "", " ".join(words)).split()
            self.follow([*kept[:-2], *options, *kept[-2:]], path)
        elif tuple(options) not in self.tried:
            self.tried.add(tuple(options))
            self.assert_rows(self.target, [*words, *options])

    @staticmethod
    def assert_rows(target, words):
        result, profile = profile_a_step(target, words)
        assert profile and profile["rows"], result

    def take_command(self, jcmd, _):
        assert jcmd[1] == str(self.target.pid)
        out = output_of([runtime("java") / "bin/jcmd", *jcmd[1:]])
        assert self.map.read_text() if "Compiler.perfmap" in jcmd else " java.lang.String" in out

    def take_rows(self, options, words):
        result, _ = profile_a_step(self.target, [*words, *options])
        assert result.returncode == 0 and "more row" not in result.stdout

    def take_raise(self, option, words):
        self.assert_rows(self.target, [*words, *option, "50"])

    def take_lower(self, option, words):
        self.assert_rows(self.target, [*words, *option, "1K"])

    def take_launch(self, _, words):
        assert profile_command(self.command, *words[:-2], env=julias.ENV,
                               stdin=subprocess.DEVNULL)[0]["rows"]

    def restart(self, words, command, env):
        again = start_gated(command, env=env)
        self.assert_rows(again, [*words[:-1], again.pid])
        Path(f"/tmp/perf-{again.pid}.map").unlink(missing_ok=True)
        again.kill()

    def take_flags(self, flags, words):
        self.restart(words, [self.command[0], *flags, *self.command[1:]], {})

    def take_preload(self, library, words):
        self.restart(words, self.command, {"LD_PRELOAD": library[0]})


@short_form("dynamic", "static-stripped", "jemalloc-linked", "go", "node")
@pytest.mark.parametrize("name", TARGETS)
def test_every_suggestion_works_on_its_target(name):
    user = Follower(TARGETS[name]())
    pid = str(user.target.pid)
    try:
        for mode in MODES:
            user.follow([*mode.split(), "-p", pid])
    finally:
        user.map.unlink(missing_ok=True)
    said = {question.removesuffix(f" -p {pid}"): "\n".join(messages_of(result))
            for question, (result, _) in user.outcomes.items()}
    assert f"-p {pid}'" in said["--sample 512K"]
    if name in HEAPS:
        for mode in ("-m live-bytes", "--sample 512K --inject -m live-bytes"):
            assert f"list {HEAPS[name]} with" in said[mode]
        assert "--sample" not in said["--pages"]
    else:
        assert f"--pages -p {pid}'" in said["-m live-bytes"]
    if name.startswith("jemalloc"):
        assert f"snapshot --by holder -p {pid}'" in said["-m live-bytes"]


@pytest.mark.parametrize("message", [
    "use --sample", "see it with -m live-bytes", "make an exact profile",
    "try 'allocprof -p 1' or --pages", "run allocprof snapshot"])
def test_advice_that_cannot_be_run_is_noticed(message):
    with pytest.raises(AssertionError, match="cannot be run"):
        suggestions_in(message)


def test_the_first_touch_of_a_collected_heap_names_its_lister():
    target = start_gated(TARGETS["node"]())
    warning, = profile_a_step(target, ["--pages", "-p", target.pid])[1].warnings("first touch")
    assert "V8's heap" in warning and "writeHeapSnapshot" in warning


def test_no_advice_to_rank_by_the_metric():
    target = start_gated([fixture(GROWING / "growing.c")])
    both = ["--pages", "--sample", "64K", "--inject", "-p", target.pid]
    assert profile_a_step(target, both)[1].warnings("rank by -m live-bytes")
    table = report("step.json", "-m", "live-bytes")
    assert "first touch" in table and "rank by" not in table
    assert not profile_a_step(target, [*both, "-m", "live-bytes"])[1].warnings("rank by")


@pytest.mark.parametrize("source, scene", [("resizing.c", "caches"), ("growth.c", "fragments")])
def test_a_change_of_view_is_suggested_only_where_it_applies(source, scene):
    target = start_gated([fixture(source), scene])
    result, _ = profile_a_step(target, ["-m", "live-bytes", "-p", target.pid])
    change, = [each.text for message in messages_of(result) for each in suggestions_in(message)
               if each.form == "add"]
    changed = report("step.json", *change.split())
    assert f"{Path(source).stem}:" in changed and "Warning:" in changed and change not in changed


@pytest.mark.parametrize("name, mode", [
    ("dynamic", "--pages"), ("static-stripped", "-m bytes"), ("static-stripped", "--sample 512K")])
def test_a_process_that_has_ended_is_started_again(name, mode):
    command = TARGETS[name]()
    Path("input").write_text("\n")

    def launch(words):
        with open("input") as lines:
            return run([ALLOCPROF, *words, "-o", "again.json", "-o", "-", "--", *command],
                       stdin=lines)

    result = launch(mode.split())
    if result.returncode == 0:
        result.stderr = ""  # said while the process ran
    commands = [each.text.split() for message in messages_of(result)
                for each in suggestions_in(message) if each.form == "command"]
    assert commands
    for words in commands:
        assert words[-2:] == ["--", "COMMAND"] and launch(words[1:-2]).returncode == 0
        assert Profile.read("again.json")["rows"]
