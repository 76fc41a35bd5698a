"""A target that still has the sampling library of an earlier allocprof."""
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SAMPLER, fixture
from support.processes import run
from support.profiling import finish, profile_attached, start_gated

ADVICE = "running an older sampling library; restart it with the current one"


def preloading_without(symbol):
    """The environment for a copy of the library in which `symbol` has another name."""
    library = Path(SAMPLER.name).resolve()
    code = SAMPLER.read_bytes()
    assert symbol in code
    library.write_bytes(code.replace(symbol, symbol.upper()))
    return {"LD_PRELOAD": str(library)}


@pytest.mark.parametrize("options", [[], ["--inject"]], ids=["preloaded", "inject"])
@pytest.mark.parametrize("symbol", [b"sample2_python_picked", b"sample2_python_hook"])
def test_it_is_refused_with_advice_and_left_alone(symbol, options):
    target = start_gated([fixture("load.c")], env=preloading_without(symbol))
    result = run([ALLOCPROF, "--sample", "512K", *options, "-d", "1", "-p", target.pid])
    assert result.returncode == 1 and ADVICE in result.stderr
    assert "--inject" not in result.stderr
    assert "liballocprof-inject" not in Path(f"/proc/{target.pid}/maps").read_text()
    assert finish(target) == "intact\n"


def test_an_exact_profile_still_sees_through_it():
    profile, _ = profile_attached([fixture("pairs.c"), 1000],
                                  env=preloading_without(b"sample2_python_picked"))
    assert profile.row("pairs")["allocs"] == 1000
