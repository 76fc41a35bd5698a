"""The live view and the progress line, in tmux."""
import os
import re
import select
import signal
import time
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SANITIZED, fixture
from support.processes import output_of, read_line, wait_until
from support.profiling import open_gate, start_gated
from support.services import free_port
from support.serving import get
from support.shop import one_round, start_shop
from support.terminal import PROMPT, terminal


@pytest.fixture
def term():
    with terminal() as opened:
        yield opened


@pytest.fixture
def shop():
    return start_shop()


def watch(term, target, *arguments, program=SANITIZED):
    term.enter("stty", "-g", then=" >before")
    term.enter(program, "-p", target.pid, *arguments, then="; echo status $?; stty -g >after")
    term.wait_for("q quit")


def assert_given_back(term):
    term.wait_for(rf"status 0\n{PROMPT}")
    assert term.state("alternate_on") == "0" and term.state("cursor_flag") == "1"
    assert Path("after").read_text() == Path("before").read_text()


def names(screen):
    below_heading = re.split(r"^[A-Z/ ]+  [A-Z]+$", screen, 1, re.M)[-1]
    return [line.split()[-1] for line in below_heading.splitlines()[:-1] if line]


def profiler_in(term):
    return int(output_of(["pgrep", "-P", term.state("pane_pid")]))


def test_sort_regroup_filter_and_callers(term, shop):
    watch(term, shop)
    term.wait_for("Nothing yet")
    one_round(shop)
    screen = term.wait_for(r"^ +0 B +0 +4.0 KiB +4.0 KiB +shop:keep")
    assert names(screen) == ["shop:churn", "shop:keep"]
    assert "4.0 KiB live, 54.0 KiB allocated" in screen

    term.press("s", "s")
    assert names(term.wait_for("sorted by live bytes")) == ["shop:keep", "shop:churn"]
    term.press("Enter")
    screen = term.wait_for("Callers of shop:keep$")
    assert re.search(r"3.0 KiB +shop:login\n.* 1.0 KiB +shop:checkout\n\n", screen)
    term.press("Down", "Enter")
    assert names(term.wait_for("shop:keep < shop:checkout$")) == ["shop:main"]
    term.press("BSpace", "Escape")
    term.wait_for("2 rows by region")

    term.press("/", "CHUx", "BSpace", "Enter")
    assert names(term.wait_for('1 row with "CHU"')) == ["shop:churn"]
    term.press("Escape")
    term.wait_for("2 rows by region")
    term.press("c")
    term.wait_for(r"54.0 KiB +shop:main")
    term.press("c", "g")
    term.wait_for(r"shop:keep \(shop.c:7\)")
    term.press("g", "Enter")
    assert names(term.wait_for(r"Callers of \[native\]")) == ["shop:keep", "shop:churn"]
    term.press("?")
    term.wait_for("pause the screen")
    term.press("d")
    term.wait_for("104 allocs")

    term.press("q")
    assert_given_back(term)
    assert re.search(r"^LIVE BYTES .* TYPE\n +4.0 KiB +100.0% +104 ", term.screen(), re.M)


def test_a_rate_is_what_came_in_the_last_interval(term, shop):
    watch(term, shop)
    one_round(shop)
    term.wait_for("^0 B/s.* 54.0 KiB allocated")
    # A pause makes one interval of a length that can be known from outside.
    began = time.monotonic()
    term.press("p")
    frozen = term.wait_for("PAUSED")
    paused = time.monotonic()
    for _ in range(100):
        one_round(shop)
    time.sleep(2)
    assert term.screen() == frozen
    term.press("S")
    assert "54.0 KiB allocated" in term.wait_for("sorted by frees/s")
    least = time.monotonic() - paused
    term.press("p")
    term.press("p")
    rate = re.search(r"([\d,]+) allocs/s", term.wait_for(r"PAUSED.*\n.* 5.3 MiB allocated"))
    most = time.monotonic() - began + 3
    assert 10400 / most <= int(rate[1].replace(",", "")) <= 10400 / least + 1


def test_the_resident_line_is_whole_at_80_columns(term, shop):
    watch(term, shop)
    one_round(shop)
    words = " ".join(term.wait_for("shop:keep").split())
    assert re.search(r"Resident: .* and the rows hold [\d.]+ .?i?B", words)


def test_it_resizes_and_outlasts_a_suspension(term, shop):
    term.enter(SANITIZED, "-p", shop.pid)
    term.wait_for("q quit")
    one_round(shop)
    assert "PEAK BYTES" not in term.wait_for("shop:keep")
    term.do("resize-window", "-x", 200, "-y", 10)
    assert term.wait_for("PEAK BYTES").splitlines()[9].startswith("q quit")
    for columns, lines in [(1, 1), (9, 6), (45, 12)]:
        term.do("resize-window", "-x", columns, "-y", lines)
        term.press("End", "Home")
    term.wait_for(r"^ +BYTES/S +ALLOCS/S +REGION$")
    term.press("C-z")
    term.wait_for("Stopped")
    assert term.state("alternate_on") == "0"
    term.enter("fg")
    term.wait_for("q quit")
    term.press("q")
    term.wait_for("Total in")


@pytest.mark.parametrize("end", ["C-c", "C-\\", "SIGTERM", "the target's exit"])
def test_every_end_restores_the_terminal_and_leaves_the_table(term, shop, end):
    watch(term, shop, program=ALLOCPROF)
    one_round(shop)
    if end == "SIGTERM":
        os.kill(profiler_in(term), signal.SIGTERM)
    elif end.startswith("C-"):
        term.press(end)
    else:
        shop.communicate()
    assert_given_back(term)
    assert re.search(r"50.0 KiB .* shop:churn", term.screen())


def test_it_ends_when_the_terminal_goes_even_if_hangups_are_ignored(shop):
    with terminal() as term:
        term.enter("env", "--ignore-signal=HUP", ALLOCPROF, "-p", shop.pid)
        term.wait_for("q quit")
        profiler = os.pidfd_open(profiler_in(term))
    assert wait_until(lambda: select.select([profiler], [], [], 0)[0])
    os.close(profiler)


def test_estimates_are_marked(term):
    watch(term, start_gated([fixture("load.c")]), "--max-overhead", 20, program=ALLOCPROF)
    assert "Estimated from bursts" in term.wait_for(r"^ *~\d.* ~\d.* load:work")


def test_keys_come_from_the_terminal_and_the_server_runs_beside_it(term, shop):
    port = free_port()
    term.enter(ALLOCPROF, "-p", shop.pid, "--listen", port, "--no-frees", then=" </dev/null")
    assert "LIVE" not in term.wait_for("q quit")
    one_round(shop)
    assert b"\nallocprof_allocations_total 104\n" in get(f"http://127.0.0.1:{port}/metrics")[1]
    term.press("q")
    term.wait_for("Total in")


@pytest.mark.parametrize("before, after", [([], " -d 1h"), ([], " &"), ([], " | cat"),
                                           (["TERM=dumb"], ""), (["TERM=unheard-of"], "")])
def test_where_there_is_no_live_view(term, shop, before, after):
    term.enter("env", *before, ALLOCPROF, "-p", shop.pid, then=after)
    term.wait_for("allocprof: profiling")
    one_round(shop)
    time.sleep(0.3)
    assert term.state("alternate_on") == "0"
    shop.communicate()
    term.wait_for("104 allocs")


def test_progress_is_shown_and_then_wiped(term, shop):
    term.do("pipe-pane", f"cat >{Path('written').resolve()}")
    term.enter(ALLOCPROF, "-p", shop.pid, "-d", "1ms")
    screen = term.wait_for("Total in")
    wait_until(lambda: "reading the unwind table of libc" in Path("written").read_text())
    assert "reading" not in screen and f"\nallocprof: profiling shop ({shop.pid})\n" in screen


def test_65536_stacks(term):
    target = start_gated([fixture("many.c"), 16, 1])
    watch(term, target, program=ALLOCPROF)
    open_gate(target)
    read_line(target.stdout)
    term.wait_for(r"1.0 MiB +1.0 MiB +many:leaf")
    term.press("Enter", "Enter", "Enter")
    term.wait_for("many:leaf( < many:[a-z]+){2}$")
    term.press("q")
    assert_given_back(term)


def test_resident_memory_is_shown_and_a_key_saves(term, shop):
    watch(term, shop)
    one_round(shop)
    term.wait_for("Resident: ")
    term.press("w")
    name = re.search(r"saved (\S+)", term.wait_for("saved allocprof-"))[1]
    assert "Total in" in output_of([ALLOCPROF, "report", name])
