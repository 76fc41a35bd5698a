"""Names and stacks of Go programs, however they were linked. The truth is the runtime's own."""
from collections import Counter

import pytest

from support.build import ALLOCPROF, go_program
from support.forms import short_form
from support.pages import MIB, about
from support.processes import output_of
from support.profiling import profile_attached

RELEASES = ["go-debian", "go-1.25", "go-newest"]
IN_C = ["c_inner", "c_outer", "runtime.asmcgocall"]


def build(release, mode, linker_flags, cgo, **options):
    # External linking needs cgo to be enabled, also for a program without C.
    return go_program("callers", ["callers.go", *["callers_cgo.go"] * cgo], f"-buildmode={mode}",
                      f"-ldflags={linker_flags}", cgo=True, release=release, **options)


def stack_of(profile, size):
    """The functions that touched so much, and whether they are all."""
    sizes = Counter()
    for sample, names, is_cut in profile.stacks():
        sizes[tuple(names), is_cut] += sample["resident_bytes"]
    found = [stack for stack in sizes if sizes[stack] == about(size)]
    assert len(found) == 1, sizes
    return [name.removesuffix(".abi0") for name in found[0][0]], not found[0][1]


def check(program, cgo, has_c_symbols):
    profile, output = profile_attached([program], "--pages")
    assert "main.outer" in output
    assert stack_of(profile, 8 * MIB) == (["runtime.memmove", *output.split()], True)
    if cgo:
        (_memset, *callers), _ = stack_of(profile, 4 * MIB)
        assert len(callers) == len(IN_C) and callers[-1] == IN_C[-1]
        for name, truth in zip(callers, IN_C):
            assert name == truth or (name.startswith("0x") and not has_c_symbols)


@short_form("go-debian-internal-exe-pure", "go-debian-external-pie-cgo", "go-1.25-internal-pie-cgo",
            "go-newest-external-exe-pure")
@pytest.mark.parametrize("cgo", [False, True], ids=["pure", "cgo"])
@pytest.mark.parametrize("mode", ["exe", "pie"])
@pytest.mark.parametrize("linking", ["internal", "external"])
@pytest.mark.parametrize("release", RELEASES)
def test_with_and_without_symbols(release, linking, mode, cgo):
    for stripping in ("", "-s -w"):
        program = build(release, mode, f"-linkmode={linking} {stripping}", cgo)
        check(program, cgo, has_c_symbols=not stripping)


@short_form("go-newest")
@pytest.mark.parametrize("release", RELEASES)
def test_lld_leaves_pointers_to_the_loader(release):
    check(build(release, "pie", "-linkmode=external -s -w -extldflags=-fuse-ld=lld", cgo=True),
          cgo=True, has_c_symbols=False)


def test_static_with_musl_which_has_no_unwind_data():
    check(build("go-newest", "exe", "-linkmode=external -extldflags=-static", cgo=True,
                compiler="musl-gcc"), cgo=True, has_c_symbols=True)


def test_a_symbol_table_with_only_the_c_code():
    program = build("go-newest", "exe", "-linkmode=external -w", cgo=True)
    output_of(["strip", "--keep-symbol=c_inner", "--keep-symbol=c_outer", program])
    check(program, cgo=True, has_c_symbols=True)


def test_it_is_known_as_go_without_a_section_of_that_name():
    """As a plugin is, which would take much longer to build."""
    program = build("go-debian", "pie", "-linkmode=external -s -w", cgo=False)
    output_of(["objcopy", "--rename-section", ".go.buildinfo=.other", program])
    assert "a Go program" in output_of([ALLOCPROF, "--", program])
