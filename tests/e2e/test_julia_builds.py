"""Other versions, missing symbols and other layouts, on altered copies of Julia's libraries."""
import re
import struct

import pytest

from support.build import SANITIZED
from support.forms import short_form
from support.julias import VERSIONS, altered, profile_window, start_julia, unreadable_types
from support.processes import output_of

pytestmark = pytest.mark.parametrize("version", VERSIONS)
RUNTIME, COMPILER = "libjulia-internal", "libjulia-codegen"
REGISTRY = "_ZL13DebugRegistry"


def survey(prefix):
    return profile_window(start_julia(prefix, "survey.jl"), "--runtime", "julia", "--by",
                          "region,type", program=SANITIZED)


def assert_gc(profile, truth):
    [gc] = profile["gc"]
    assert (gc["collections"], gc["pause_ns"]) == (truth["collections"], truth["pause_ns"])


def renumbered(version):
    """The same Julia, whose runtime says that it is 1.99."""
    prefix, library = altered(version, "julia", RUNTIME)
    code = output_of(["objdump", "-F", "--disassemble=ijl_ver_minor", library])
    start = int(re.search(r"<ijl_ver_minor> \(File Offset: (\w+)\):", code)[1], 16)
    data = bytearray(library.read_bytes())
    data[data.index(bytes([0xb8, int(version[2:])]), start, start + 16) + 1] = 99
    library.write_bytes(data)
    return prefix, library


@short_form("1.12")
def test_an_unknown_version_gets_tasks_frames_and_collections(version):
    profile, truth = survey(renumbered(version)[0])
    assert profile.warnings("the allocators of Julia 1.99 are not known")
    assert profile["totals"] == {"tasks": 7}
    assert profile.row(region="Main:spawner")["tasks"] == 7
    assert_gc(profile, truth)


@short_form("1.10")
def test_an_unknown_version_with_counters_of_another_size_gets_no_gc_figures(version):
    prefix, library = renumbered(version)
    symbol = re.search(r"^(\w+) (\w+) . gc_num$", output_of(["nm", "-S", library]), re.M)
    address, size = int(symbol[1], 16), int(symbol[2], 16)
    library.write_bytes(library.read_bytes().replace(struct.pack("<QQ", address, size),
                                                     struct.pack("<QQ", address, size - 8)))
    profile, _ = survey(prefix)
    assert profile.warnings("GC counters in an unknown layout") and not profile["gc"]


@short_form("1.12")
def test_a_stripped_build_names_what_it_lacks(version):
    prefix, *libraries = altered(version, "julia", RUNTIME, COMPILER)
    output_of(["strip", *libraries])

    profile, truth = survey(prefix)
    for symbol in ("gc_num", "DebugRegistry",
                   "jl_gc_alloc_" if version == "1.12" else "jl_gc_pool_alloc_noinline"):
        assert profile.warnings(symbol), symbol
    assert profile["quality"]["estimated"] and not profile["gc"]
    assert profile["totals"]["tasks"] == 7
    assert sum(row["allocs"] for row in profile.rows(type="Main.Item")) == 1000
    assert profile["totals"]["allocs"] <= truth["allocs"]


@short_form("1.10")
def test_other_layouts_are_not_trusted(version):
    prefix, runtime, compiler = altered(version, "julia", RUNTIME, COMPILER)
    # Each name now stands for other data, as if its layout had changed.
    for library, name, other in ((runtime, "gc_num", "opts"),
                                 (compiler, REGISTRY, "jl_ExecutionEngine")):
        output_of(["objcopy", "--redefine-sym", f"{name}=moved", "--redefine-sym",
                   f"{other}={name}", library])

    profile, truth = survey(prefix)
    assert profile.warnings("GC counters in an unknown layout") and not profile["gc"]
    assert profile.warnings("no method could be read from Julia's DebugRegistry")
    assert profile.warnings("the methods of sys.so could not be read")
    assert profile.row(region="[jit]", type="Main.Item")["allocs"] == 1000
    assert (profile["totals"]["allocs"], profile["totals"]["bytes"]) == \
        (truth["allocs"], truth["bytes"])
    assert not unreadable_types(profile)
