"""Regions that Python and Julia programs mark."""
import sys

import pytest

from support import julias, pythons
from support.build import BUILD, FIXTURES
from support.calls import assert_samples, calls_of, gaps, values_of
from support.forms import short_form
from support.processes import output_of, run
from support.profiling import profile_attached

PYTHON = {**pythons.STEADY, "PYTHONPATH": str(BUILD / "python")}
SCRIPTS = FIXTURES / "markers"


@short_form("3.11", "3.15")
@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_python(version):
    profile, output = profile_attached([pythons.python(version), SCRIPTS / "regions.py"],
                                       env=PYTHON)
    assert assert_samples(profile, output) == {"spread", "decorated", "recurse"}
    assert gaps(profile) == {"stray": (0, 1), "forgotten": (1, 0)}
    assert calls_of(profile, "coroutine")["samples"] == 3
    assert calls_of(profile, "stacked")["samples"] == 1

    allocs = {name: values_of(calls_of(profile, name), "allocs")
              for name in ("raises", "wide", "narrow")}
    # An exception makes objects of its own, the same each time.
    own = allocs["raises"][0]
    assert own < 9 and allocs["raises"] == list(range(own, own + 10))
    assert allocs["narrow"][0] < 50 and 200 <= allocs["wide"][0] - allocs["narrow"][0] < 250


def test_python_without_a_profiler():
    assert output_of([sys.executable, SCRIPTS / "regions.py"], env=PYTHON).count("\n") == 411


@pytest.mark.parametrize("mistake, message", [
    ("@region\ndef f(): pass", "a region needs a name"),
    ("@region('f')\ndef f(): yield", "a generator runs after its call has returned")])
def test_python_refuses_what_it_cannot_measure(mistake, message):
    result = run([sys.executable, "-c", f"from allocprof import region\n{mistake}"], env=PYTHON)
    assert f"TypeError: {message}" in result.stderr


@short_form("1.12")
@pytest.mark.parametrize("version", julias.VERSIONS)
def test_julia(version):
    profile, output = profile_attached(julias.command(julias.home(version), SCRIPTS / "regions.jl"),
                                       env={**julias.ENV, "LD_LIBRARY_PATH": str(BUILD / "lib")})
    assert assert_samples(profile, output) == {"points"}
    assert values_of(calls_of(profile, "points"), "allocs") == list(range(100))
