import pytest

from support.julias import VERSIONS, home, start_julia, unreadable_types
from support.processes import read_line
from support.profiling import Profiler, open_gate


def one_round(target, midway=lambda: None):
    open_gate(target)
    midway()
    lines = []
    while (line := read_line(target.stdout)) != "ready\n":
        assert line, target.communicate()
        lines.append(line)
    return "".join(lines)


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
