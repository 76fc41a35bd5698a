"""The variables and frames that hold native blocks, and classes from vtables."""
import random
import re
import shutil
from pathlib import Path

import pytest

from support.build import ALLOCPROF, FIXTURES, SANITIZED, fixture
from support.debuginfod import Debuginfod
from support.forms import long_form_only, short_form, sized
from support.processes import output_of, read_line, wait_until
from support.profiling import Profile, open_gate, start_gated
from support.pythons import is_asleep
from support.runtimes import runtime
from support.snapshots import MIB, loader_of, snapshot, summed

LINK_SIZE = 256
# How many of roots.cc's links each root keeps.
GLOBALS = {"roots:shop::orders": 400, "roots:shop::Stock::items": 410,
           "roots:shop::prices()::table": 420, "roots:scratch": 3 * 100,
           "roots:heap": 450, "libroots.so:buffers": 2 * 110}
BY_SYMBOLS = {**GLOBALS, "roots:store": 430 + 440, "roots:main (local)": 500,
              "roots:take (local)": 310 + 320, "roots:nest (local)": 330,
              "roots:interrupt (local)": 340}
BY_DEBUG_DATA = {**GLOBALS, "roots:store.shelf.rows": 430, "roots:store.queue": 440,
                 "roots:main (local server.cache)": 500, "roots:inlined (local inner)": 310,
                 "roots:take (local given)": 320, "roots:nest (local pieces.rows)": 330,
                 "roots:interrupt (local before)": 340}
BUILDS = {"gcc": ("g++", []), "clang": ("clang++", []), "unoptimised": ("g++", ["-O0"]),
          "dwarf-4": ("g++", ["-gdwarf-4", "-gz"]), "fixed": ("g++", ["-fno-pie", "-no-pie"]),
          "lto": ("g++", ["-flto"]), "split": ("g++", ["-gsplit-dwarf"])}


def started(program, *arguments, loader=(), tls="global-dynamic"):
    library = fixture("roots_library.c", "-shared", "-fPIC", f"-ftls-model={tls}",
                      name="libroots.so")
    target = start_gated([*loader, program, library, *arguments])
    wait_until(lambda: arguments or is_asleep(target.pid))
    return target


def stripped(*options):
    """Leaves the original in the folder "debug"."""
    Path("debug").mkdir()
    shutil.copy(fixture("roots.cc"), "debug")
    output_of(["strip", *options, "-o", "roots", "debug/roots"])
    return "./roots"


def links(profile):
    return summed(profile.rows(size=LINK_SIZE), "holder", "live")


def links_of(target, *options, **how):
    return links(snapshot(target.pid, "--by", "holder,size", *options, **how))


def of_roots(found):
    return {holder: count for holder, count in found.items() if count >= 100}


@short_form("gcc")
@pytest.mark.parametrize("build", BUILDS)
def test_variables_by_debug_data(build):
    compiler, flags = BUILDS[build]
    target = started(fixture("roots.cc", *flags, compiler=compiler))
    assert of_roots(links_of(target, program=SANITIZED)) == BY_DEBUG_DATA


@short_form("host-initial-exec")
@pytest.mark.parametrize("tls", ["global-dynamic", "initial-exec"])
@pytest.mark.parametrize("glibc", ["host", "glibc-newest"])
def test_functions_and_variables_by_symbols(glibc, tls):
    target = started(stripped("--strip-debug"), loader=loader_of(glibc), tls=tls)
    assert of_roots(links_of(target)) == BY_SYMBOLS


def test_a_stripped_program_is_named_later_or_at_once():
    target = started(stripped())
    profile = snapshot(target.pid, "--by", "holder,size")
    unnamed = of_roots(links(profile))
    assert sorted(unnamed.values()) == sorted(BY_SYMBOLS.values())
    assert all(re.fullmatch(r"roots:(tls\+)?0x\w+( \(local\))?|libroots.so:buffers", holder)
               for holder in unnamed)
    assert "--debug-dir" in output_of([ALLOCPROF, "report", profile.path])
    assert "--debug-dir" not in output_of([ALLOCPROF, "report", profile.path, "--debug-dir",
                                           "debug"])

    output_of([SANITIZED, "report", profile.path, "--debug-dir", "debug", "-o", "named.json",
               "-o", "named.folded"])
    assert of_roots(links(Profile.read("named.json"))) == BY_SYMBOLS
    # Two arrays got one holder, which must not be named after just one of them.
    assert re.search(r"roots:\S+\.\.\S*objects", Path("named.folded").read_text())
    assert "roots:main (local)" in Path("named.folded").read_text()
    assert of_roots(links_of(target, "--debug-dir", "debug")) == BY_DEBUG_DATA

    with Debuginfod("debug/roots") as debuginfod:
        debuginfod.may_answer.set()
        output_of([SANITIZED, "snapshot", "-p", target.pid, "--by", "holder,size", "-o",
                   "downloaded.json"], env=debuginfod.env)
    assert of_roots(links(Profile.read("downloaded.json"))) == BY_DEBUG_DATA


def test_a_profile_names_a_stripped_program_s_holders_too():
    library = fixture("roots_library.c", "-shared", "-fPIC", name="libroots.so")
    command = ["--by", "holder", "--", stripped(), library]
    output_of([ALLOCPROF, "-o", "saved.json", *command])
    output_of([ALLOCPROF, "report", "saved.json", "--debug-dir", "debug", "-o", "named.json"])
    with Debuginfod("debug/roots") as debuginfod:
        debuginfod.may_answer.set()
        output_of([ALLOCPROF, "-o", "downloaded.json", *command], env=debuginfod.env)
    assert not Profile.read("saved.json").rows(holder="roots:shop::orders")
    for name in ("named.json", "downloaded.json"):
        assert Profile.read(name).row(holder="roots:shop::orders")["live"] == 400


def test_a_thread_that_never_rests_gets_no_wrong_name():
    target = started(fixture("roots.cc"), "spin")
    for _ in range(sized(2, 50)):
        found = links_of(target)
        assert found["roots:main (local server.cache)"] == 500
        assert found["roots:spin<0> (local held)"] in (0, 600)
        assert found["roots:spin<1> (local held)"] in (0, 610)


def test_classes_of_a_stripped_program():
    profile = snapshot(started(stripped()).pid, "--by", "type,holder")
    blocks = summed(profile["rows"], "type", "live")
    assert blocks["Login"] == blocks["Local<long>"] == blocks["Peer"] == 50
    # A stale word may keep the last.
    assert profile.row(type="Peer", holder="[unreachable]")["live"] >= 49
    assert "Secret" not in profile.path.read_text()


def test_the_buffers_of_node_belong_to_its_heap():
    target = start_gated([runtime("node") / "bin/node", FIXTURES / "jit/buffers.js"])
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    profile = snapshot(target.pid, "--by", "holder")
    assert profile.row(holder="[v8 heap]")["live_bytes"] >= 48 * MIB


@long_form_only
def test_damaged_debug_data():
    target = started(stripped())
    sound, chance = Path("debug/roots").read_bytes(), random.Random(1)
    sections = re.findall(r"\.debug_(?:info|abbrev|loclists|rnglists) +\w+ +\w+ (\w+) (\w+)",
                          output_of(["readelf", "-SW", "debug/roots"]))
    assert len(sections) == 4
    for start, size in sections * 25:
        damaged = bytearray(sound)
        for _ in range(chance.choice((3, 30))):
            damaged[int(start, 16) + chance.randrange(int(size, 16))] = chance.randrange(256)
        Path("debug/roots").write_bytes(damaged)
        found = links_of(target, "--debug-dir", "debug", program=SANITIZED)
        assert sum(found.values()) >= sum(BY_SYMBOLS.values())
