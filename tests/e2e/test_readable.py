"""Rows name the code that its reader can change."""
import json

import pytest

from support.build import ALLOCPROF, FIXTURES, fixture
from support.forms import short_form
from support.processes import output_of
from support.profiling import Profile, profile_command
from support.saved import made_up, report, save
from support.terminal import terminal

REMEMBER = "remember_this_customers_order_history"


@short_form("-O2", "-O2 -g0")
@pytest.mark.parametrize("flags", [["-O2"], ["-O0"], ["-O2", "-g0"]], ids=" ".join)
def test_the_standard_library_of_cxx_is_charged_to_its_callers(flags):
    profile, _ = profile_command([fixture("containers.cc", *flags)], "-m", "live-bytes")
    assert profile["rows"][0]["region"].endswith(f"> >::{REMEMBER}")
    assert not [row for row in profile["rows"] if row["region"].split(":", 1)[1].startswith(
        ("std::", "__gnu_cxx::", "_M_"))]


def test_that_of_rust_too():
    output_of(["rustc", "-O", "-g", FIXTURES / "containers.rs"])
    profile, _ = profile_command(["./containers"], "-m", "live-bytes")
    assert profile["rows"][0]["region"] == "containers:containers::remember"
    assert profile["rows"][0]["live_bytes"] > 0.99 * profile["totals"]["live_bytes"]


def test_tables_shorten_templates_and_files_do_not():
    output_of([ALLOCPROF, "-o", "p.json", "-o", "p.txt", "--", fixture("containers.cc")])
    assert f"containers:shop::Cache<>::{REMEMBER}\n" in report("p.json")
    assert "shop::Cache<int, std::vector<" in open("p.txt").read()
    with terminal() as term:
        term.enter(ALLOCPROF, "report", "p.json")
        assert REMEMBER in term.wait_for("probe hits")


@pytest.mark.parametrize("name, shown", [
    ("ns::operator<", "ns::operator<"), ("Set<int>::operator<<", "Set<>::operator<<"),
    ("<a::B<T> as c::D<fn() -> U>>::run", "<a::B<> as c::D<>>::run"), ("open<", "open<")])
def test_brackets_that_are_no_template(name, shown):
    table = report(save(made_up({name: {"allocs": 1, "bytes": 8}})))
    assert table.splitlines()[1].endswith(f" app:{shown}")


def test_own_code_passes_over_system_libraries():
    program = fixture("loader.c")
    output_of([ALLOCPROF, "-o", "p.json", "--", program, "tracer"])

    def regions(*options):
        return {row["region"] for row in
                Profile(json.loads(report("p.json", "-f", "json", *options)))["rows"]}

    assert all(region.startswith("libc.so.6:") for region in regions())
    assert regions("--own-code") == {"loader:tracer"}


def test_own_code_leaves_python_that_has_none_where_it_is():
    profile, _ = profile_command(
        ["/usr/bin/python3", "-m", "json.tool", "--help"], "--own-code", "-m", "allocs")
    assert len({row["region"] for row in profile["rows"][:10]} - {"[interpreter]"}) >= 9
    assert not profile.rows("_start")


def test_cumulative_opens_with_one_ancestor():
    chain = ";".join(f"level_{number}" for number in range(10))
    saved = save(made_up({f"{chain};parse;grow": {"allocs": 1, "bytes": 400},
                          f"{chain};render": {"allocs": 1, "bytes": 350},
                          f"{chain};log": {"allocs": 1, "bytes": 250}}))
    names = [line.split(":")[-1] for line in report(saved, "--cumulative").splitlines()[1:6]]
    assert names == ["level_9", "grow", "parse", "render", "log"]
    assert report(saved, "--cumulative", "-n", 0).count("100.0%") == 10
