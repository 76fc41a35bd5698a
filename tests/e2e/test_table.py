"""The table, in a pipe and on terminals."""
import pytest

from support.build import ALLOCPROF
from support.saved import FORMAT_1, estimated, large, made_up, report, save
from support.terminal import PROMPT, terminal

LONG = "Cache<std::basic_string<char>, std::vector<Entry, std::allocator<Entry>>>::insert_entry"


def on_terminal(columns, *command):
    """Returns the lines, with those that the terminal had to wrap joined again, and the styles."""
    with terminal(columns, 60) as term:
        term.enter("clear", then="; " + " ".join(map(str, command)))
        term.wait_for(rf"Total in(.|\n)*{PROMPT}$")
        return term.screen("-J").splitlines(), term.screen("-e")


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_it_fits_the_terminal(columns):
    lines, _ = on_terminal(columns, ALLOCPROF, "report", FORMAT_1, "--by", "process,region")
    assert [line for line in lines if len(line.rstrip()) > columns] == []
    assert lines[0].split()[:2] == ["BYTES", "SHARE"] and "Cart.add" in lines[4]


def test_a_name_is_cut_only_on_a_terminal():
    name = "deeply_nested::" * 8 + "insert_entry"
    path = save(made_up({name: {"allocs": 1, "bytes": 8}}))
    assert name in report(path) and "\033" not in report(path)
    lines, styled = on_terminal(80, ALLOCPROF, "report", path)
    assert ".." in lines[1] and lines[1].endswith("::insert_entry") and "\033[1m" in styled
    assert "\033" not in on_terminal(80, "NO_COLOR=1", ALLOCPROF, "report", path)[1]


def test_top_is_for_stdout_and_a_file_has_every_row():
    profile = large(500)
    rows = len({stack["frames"][0] for stack in profile["stacks"]})
    shown = report(save(profile), "-n", 3, "-o", "-", "-o", "all.txt")
    assert shown.count("app:") == 3 and f"({rows - 3:,} more rows" in shown
    with open("all.txt") as file:
        assert file.read().count("app:") == rows


def test_a_high_cost_points_to_the_cheaper_modes():
    profile = made_up({"f": {"bytes": 8, "frees": 1}})
    profile["processes"][0]["traits"] = ["dynamic"]
    advice = "'allocprof --max-overhead 5 -p 1' or 'allocprof --sample 512K --inject -p 1'"
    assert advice not in report(save(profile))
    profile["run"]["probe_cost_ns"] = profile["run"]["duration_ns"] // 4
    assert advice in report(save(profile)) and "25.0% of a core" in report(save(profile))
    assert advice not in report(save(estimated(profile, "bursts")))
