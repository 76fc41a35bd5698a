"""A profiled Julia behaves as it does alone."""
import pytest

from support.build import fixture
from support.forms import short_form
from support.julias import ENV, VERSIONS, command, home, start_julia, unreadable_types
from support.processes import read_line
from support.profiling import Profiler, finish, open_gate, profile_command


def one_round(target, midway=lambda: None):
    open_gate(target)
    midway()
    lines = []
    while (line := read_line(target.stdout)) != "ready\n":
        assert line, target.communicate()
        lines.append(line)
    return "".join(lines)


@short_form("1.12")
@pytest.mark.parametrize("version", VERSIONS)
def test_output_and_backtraces_are_unchanged(version):
    target = start_julia(home(version), "busy.jl", threads=4)
    alone = one_round(target)
    assert "finalized 160800\n" in alone
    assert "ErrorException: " in alone and "OutOfMemoryError: " in alone
    assert "ijl_alloc_string" in alone.partition("finalizer: ")[2]

    profiler = Profiler("-p", target.pid, "--by", "type")
    assert one_round(target) == alone
    profile = profiler.stop()
    assert profile.row(type="Main.Resource")["allocs"] == 8 * 200 + 1
    assert not unreadable_types(profile)
    assert profile["totals"]["bytes"] < 1 << 40, "a request that failed was counted"

    profiler = Profiler("-p", target.pid)
    assert one_round(target, profiler.process.kill) == alone
    assert target.communicate() == (b"", b"") and target.returncode == 0


def witness():
    return fixture("julia/witness.c", "-shared", "-fPIC", name="libwitness.so")


@short_form("1.10-arguments0", "1.12-arguments3")
@pytest.mark.parametrize("version, arguments", [
    ("1.10", []), ("1.12", []), ("1.12", ["--runtime", "native"]), ("1.12", ["--force-frees"])])
def test_malloc_has_its_frees_and_no_return_probe(version, arguments):
    target = start_julia(home(version), "returns.jl", witness())
    profiler = Profiler("-p", target.pid, *arguments)
    assert finish(target) == "untouched\n"
    profile = profiler.wait()
    [row] = [sample for sample, names, _ in profile.stacks() if names[0] == "return_is_probed"]
    assert (row["allocs"], row["bytes"], row["frees"] + row["live"]) == (1, 77, 1)
    assert not profile.warnings("--force-frees")


@short_form("False")
@pytest.mark.parametrize("forced", [False, True])
def test_a_shell_that_becomes_julia_loses_its_return_probes(forced):
    julia = command(home("1.12"), "returns.jl", witness(), "ungated")
    profile, output = profile_command(["/bin/sh", "-c", 'exec "$@"', "sh", *julia], "--runtime",
                                      "native", *["--force-frees"] * forced,
                                      env={**ENV, "ALLOCPROF_RETURN_PROBES": "1"})
    assert output == ("probed\n" if forced else "untouched\n")
    assert bool(profile.warnings("--force-frees")) != forced


def test_a_child_of_julia_has_its_frees():
    code = f"run(pipeline(`echo`, `{fixture('pairs.c')} 100`))"
    profile, _ = profile_command([home("1.12") / "bin/julia", "--startup-file=no", "-e", code],
                                 "--runtime", "native", env=ENV)
    assert profile.row("pairs")["frees"] == 100
