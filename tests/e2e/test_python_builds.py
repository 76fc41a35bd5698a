"""Finding the interpreter wherever and however it is installed, or saying why not."""
import json
import subprocess
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, SANITIZED
from support.forms import short_form
from support.processes import output_of, run
from support.profiling import Profiler, finish, profile_command, start_gated
from support.pythons import (BY_TYPE, SCRIPTS, STEADY, check_kinds, compiled_for,
                             copy_python, embedding, home, kinds, object_rows, profile_script,
                             python, run_to_gate, stripped)
from support.runtimes import runtime


def test_stripped():
    profile, _ = profile_script(stripped("3.14"), *kinds("drop"), env=home("3.14"))
    check_kinds(profile, live=False)
    assert profile["quality"]["warnings"] == []


def test_virtual_environment():
    output_of([python("3.13"), "-m", "venv", "--copies", "--without-pip", "venv"])
    check_kinds(profile_script("venv/bin/python", *kinds("keep"))[0], live=True)


@short_form("3.12")
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.14"])
def test_shared_library(version):
    script, *arguments = kinds("keep")
    profile, _ = profile_command([embedding(version, "embeds.c"), SCRIPTS / script, *arguments],
                                 *BY_TYPE, stdin=subprocess.DEVNULL, env=home(version))
    check_kinds(profile, live=True)
    assert not profile["quality"]["estimated"]
    assert profile.row("after_python")["live_bytes"] == 4321
    assert not [row for row in profile["rows"] if row["region"].startswith("libpython")]
    starting = [names for _, names, _ in profile.stacks() if names[0] == "[interpreter]"]
    assert starting and all("main" in names or "start_thread" in names for names in starting)


def start_in_box(box):
    pid, open_gate, log = box.start_gated(copy_python(box.root, "3.13", *kinds("keep")))

    def work():
        open_gate()
        box.sh(f"until [ $(grep -c ready {log}) = 2 ]; do kill -0 {pid} || break; sleep 0.05; done")
    return pid, work


def test_in_a_container(box):
    pid, work = start_in_box(box)
    profiler = Profiler("-p", inspection.outer_pid(box.process.pid, pid), *BY_TYPE)
    work()
    check_kinds(profiler.stop(), live=True)


def test_among_all_processes(box):
    _, work = start_in_box(box)
    profiler = box.start_profiler("-a --exact --by region,type")
    work()
    check_kinds(profiler.stop(), live=True)


def test_detaching_leaves_no_probe():
    script, *arguments = kinds("keep")
    target = start_gated([python("3.11"), SCRIPTS / script, *arguments], env=STEADY)
    profiler = Profiler("-p", target.pid, *BY_TYPE, program=SANITIZED)
    assert inspection.patched_bytes(target.pid) > 100
    run_to_gate(target)
    check_kinds(profiler.stop(), live=True)
    assert inspection.patched_bytes(target.pid) == 0
    finish(target)


def test_frees_in_jit_code_are_found_afterwards():
    counter = compiled_for("3.15", "counter.c", "-shared", "-fPIC")
    env = {**STEADY, "PYTHON_JIT": "1"}
    truth = json.loads(output_of([python("3.15"), SCRIPTS / "hot.py", counter], env=env))
    profile, (has_jit,) = profile_script(python("3.15"), "hot.py", env=env)
    rows = [row for row in object_rows(profile) if row["region"] == "__main__:temporaries"]
    assert sum(row["allocs"] for row in rows) == pytest.approx(truth, rel=0.001)
    assert has_jit and profile.row("temporaries", type="float")["live"] == 0
    assert profile.warnings("JIT")


def test_a_build_that_inlines_tracemalloc_and_hides_frees():
    interpreter = runtime("python-3.13.0") / "bin/python"
    for env in ({}, {"PYTHONTRACEMALLOC": "1"}):
        profile, _ = profile_script(interpreter, *kinds("drop"), env=env)
        check_kinds(profile, live=False)
        assert profile.warnings("Python 3.13.0 does not show")
        assert not profile["quality"]["estimated"]


def altered(old, new):
    """A copy of an interpreter with other bytes."""
    copy = Path("python3").resolve()
    content = python("3.13").read_bytes()
    assert old in content
    copy.write_bytes(content.replace(old, new))
    copy.chmod(0o755)
    return copy, home("3.13")


def of_a_later_version():
    version = json.loads(output_of([python("3.13"), "-c", "import sys; print(sys.hexversion)"]))
    return altered(version.to_bytes(8, "little"), (version + (20 << 16)).to_bytes(8, "little"))


@pytest.mark.parametrize("cause, make", [
    ("3.10 or older", lambda: (python("3.10"), {})),
    ("free-threaded", lambda: (runtime("python-free-threaded") / "bin/python", {})),
    ("makes objects cannot be found",
     lambda: altered(b"_Py_NewReference\0", b"_Py_NewReferencX\0")),
    ("knows only 3.11 to 3.15", of_a_later_version),
], ids=["old", "free-threaded", "no-sites", "later"])
def test_falls_back_to_native_profiling(cause, make):
    interpreter, env = make()
    target = start_gated([interpreter, "-S", SCRIPTS / "leaks.py"], env={**STEADY, **env})
    profiler = Profiler("-p", target.pid, *BY_TYPE)
    run_to_gate(target)
    profile = profiler.stop()
    warning, = profile.warnings(cause)
    assert "native profiling only" in warning and warning in profiler.stderr
    assert profile["totals"]["allocs"] > 0 and not object_rows(profile)
    if "objects" not in cause:
        refusal = run([ALLOCPROF, "--gc-only", "-p", target.pid])
        assert refusal.returncode == 1 and cause in refusal.stderr
