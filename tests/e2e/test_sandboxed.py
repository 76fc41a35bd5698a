"""A target's files are read also where openat2() is refused, and a refusal is never silent."""
import os
from pathlib import Path

import pytest

from support.build import ALLOCPROF, fixture
from support.processes import output_of, read_line, run
from support.profiling import Profile, Profiler, finish, open_gate, start_gated


@pytest.fixture
def jitted():
    """A target at its gate, and the path of its perf map."""
    target = start_gated([fixture("jitted.c")])
    path = Path(f"/tmp/perf-{target.pid}.map")
    yield target, path
    path.unlink(missing_ok=True)


@pytest.fixture
def refusing():
    """allocprof under a filter like systemd's."""
    script = Path("refusing").resolve()
    script.write_text(f'#!/bin/sh\nexec {fixture("refuses_openat2.c")} {ALLOCPROF} "$@"\n')
    script.chmod(0o755)
    return script


def profile_of(target, **options):
    profiler = Profiler("--pages", "-p", target.pid, **options)
    open_gate(target)
    read_line(target.stdout)
    profile = profiler.stop()
    finish(target)
    return profile


def test_a_perf_map(jitted, refusing):
    target, path = jitted
    path.write_text("1000 7fffffffffff everything\n")
    assert profile_of(target, program=refusing)["rows"][0]["region"] == "[jit]:everything"


def test_a_debug_link(refusing):
    output_of(["objcopy", "--only-keep-debug", fixture("inlined.c"), "app.debug"])
    output_of(["objcopy", "-S", "--add-gnu-debuglink=app.debug", fixture("inlined.c"), "app"])
    assert run([refusing, "-o", "app.json", "--", "./app"]).returncode == 0
    assert Profile.read("app.json").row("inner")["allocs"] == 1000


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("nowhere")],
                         ids=["pipe", "link"])
def test_a_perf_map_that_cannot_be_opened_is_named(jitted, make):
    target, path = jitted
    make(path)
    assert profile_of(target).warnings(f"its {path} cannot be opened: it must be a regular file")
