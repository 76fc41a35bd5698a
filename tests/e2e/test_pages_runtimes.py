"""--pages on the programs that other modes do not cover, and the names of their code."""
import os
from pathlib import Path

import pytest

from support import julias
from support.build import FIXTURES, SANITIZED, fixture, go_program
from support.forms import short_form
from support.pages import MIB, about
from support.processes import output_of, read_line
from support.profiling import (Profiler, finish, open_gate, profile_attached, profile_command,
                               start_gated)
from support.pythons import SCRIPTS, VERSIONS, python
from support.runtimes import runtime


@pytest.fixture
def map_of():
    """The path of a target's perf map, which is deleted afterwards."""
    paths = []
    yield lambda target: paths.append(Path(f"/tmp/perf-{target.pid}.map")) or paths[-1]
    for path in paths:
        path.unlink(missing_ok=True)


def run_to_gate(target):
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"


def assert_top(profile, region, size, counter="resident_bytes"):
    top = profile["rows"][0]
    assert (top["region"], top[counter]) == (region, about(size, 0.05)), profile["rows"][:5]


def assert_explained(profile):
    growth = sum(each["anon_end"] - each["anon_start"] for each in profile["memory"])
    named = sum(row["resident_bytes"] for row in profile["rows"] if "[" != row["region"][0])
    assert growth > 32 * MIB and named > 0.9 * growth


@short_form("3.11", "3.12", "3.15")
@pytest.mark.parametrize("version", VERSIONS)
def test_python_with_and_without_the_gil_and_before_it_shuts_down(version):
    profile, _ = profile_attached([python(version), SCRIPTS / "touching.py"], "--pages")
    assert_top(profile, "__main__:with_gil", 24 * MIB)
    assert profile.row("without_gil")["resident_bytes"] == about(16 * MIB)
    assert_explained(profile)


def test_python_as_a_command():
    profile, _ = profile_command([python("3.13"), SCRIPTS / "touching.py"], "--pages", "--own-code")
    assert_top(profile, "__main__:with_gil", 24 * MIB)
    assert_explained(profile)


@short_form("1.10")
@pytest.mark.parametrize("version", julias.VERSIONS)
def test_julia(version):
    target = julias.start_julia(julias.home(version), "touching.jl")
    profile, _ = julias.profile_window(target, "--pages", "--own-code")
    assert_top(profile, "Main:hoard", 64 * MIB)


@pytest.mark.parametrize("flags", [["-ldflags=-s -w"], []])
def test_go(flags):
    profile, _ = profile_attached([go_program("slices", ["slices.go"], *flags)], "--pages",
                                  program=SANITIZED)
    # Its runtime may ask for huge pages, which the two functions' slices then share.
    copied, filled = (profile.row(name)["resident_bytes"]
                      for name in ("main.keepCopy", "main.keepFilled"))
    assert copied + filled == about(48 * MIB, 0.1) and copied > 16 * MIB
    assert (["runtime.memmove", "runtime.makeslicecopy", "main.keepCopy", "main.main"], False) in [
        (names[:4], is_cut) for _, names, is_cut in profile.stacks()]
    assert_explained(profile)


def test_a_compiler_and_its_children():
    profile, _ = profile_command(["g++", "-c", FIXTURES / "containers.cc"], "--pages")
    assert profile["rows"][0]["region"].startswith("cc1plus:")
    assert_explained(profile)


def start_node(*flags):
    return start_gated([runtime("node") / "bin/node", *flags, FIXTURES / "jit/buffers.js"])


def test_node_says_how_to_get_names():
    target = start_node()
    profiler = Profiler("--pages", "-p", target.pid)
    run_to_gate(target)
    profile = profiler.stop()
    assert profile.warnings("start node with --perf-basic-prof")
    assert profile["totals"]["resident_bytes"] == about(48 * MIB, 0.05)


@pytest.mark.parametrize("mode, counter", [(["--pages"], "resident_bytes"), ([], "bytes")])
def test_node(map_of, mode, counter):
    target = start_node("--perf-basic-prof", "--interpreted-frames-native-stack")
    map_of(target)
    profiler = Profiler(*mode, "-p", target.pid)
    run_to_gate(target)
    profile = profiler.stop()
    assert_top(profile, "buffers.js:keepBuffer", 48 * MIB, counter)
    assert not profile.warnings("--perf-basic-prof")


def start_java(*flags):
    tools = runtime("java") / "bin"
    output_of([tools / "javac", "-d", ".", FIXTURES / "jit/Direct.java"])
    return start_gated([tools / "java", "-XX:+PreserveFramePointer", "-XX:+UseSerialGC", *flags,
                        "-cp", ".", "Direct"])


@pytest.mark.parametrize("mode, counter", [(["--pages"], "resident_bytes"), ([], "bytes")])
def test_javas_interpreted_methods_need_no_map(mode, counter):
    target = start_java()
    profiler = Profiler(*mode, "-p", target.pid, program=SANITIZED)
    run_to_gate(target)
    assert_top(profiler.stop(), "Direct:keepBuffer", 48 * MIB, counter)


def test_javas_compiled_methods_from_a_map_that_comes_late(map_of):
    target = start_java("-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileOnly=Direct::*",
                        "-XX:-Inline", "-XX:TieredStopAtLevel=1")
    map_of(target)
    profiler = Profiler("--pages", "-p", target.pid)
    run_to_gate(target)
    assert f"jcmd {target.pid} Compiler.perfmap" in read_line(profiler.process.stderr)
    output_of([runtime("java") / "bin/jcmd", target.pid, "Compiler.perfmap"])
    profile = profiler.stop()
    assert_top(profile, "Direct:keepBuffer", 48 * MIB)
    assert not profile.warnings("jcmd")


@pytest.mark.parametrize("flaw", [None, "another's", "stale", "a link"])
def test_a_perf_map_must_be_the_targets_own(map_of, flaw):
    target = start_gated([fixture("jitted.c")])
    profiler = Profiler("--pages", "-p", target.pid, program=SANITIZED)
    open_gate(target)
    address = read_line(target.stdout).strip()
    draft = Path(f"{map_of(target)}.draft")
    draft.write_bytes(f"nonsense\n{address} 100 earlier\nffffffffffffffff 9 a\n0 1 {'b' * 9000}\n"
                      f"0x{address} b fill \x1b[2J it\n{address} 100 unfinished".encode())
    if flaw == "stale":
        os.utime(draft, (0, 0))
    elif flaw == "a link":
        draft.rename(f"{draft}.real")
        draft.symlink_to(f"{draft}.real")
    elif flaw:
        os.chown(draft, 65534, 65534)
    draft.rename(map_of(target))
    top = profiler.stop()["rows"][0]
    finish(target)
    Path(f"{draft}.real").unlink(missing_ok=True)
    assert top["resident_bytes"] == about(8 * MIB)
    assert top["region"] == "[jit]" if flaw else top["region"].startswith("[jit]:fill ")
    assert "\x1b" not in top["region"]
