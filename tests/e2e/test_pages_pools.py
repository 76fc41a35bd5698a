"""--pages: which pages an allocator or collector reuses, and which are our own."""
import pytest

from support import julias
from support.build import FIXTURES, fixture, fixture_on, go_program
from support.pages import MIB, about
from support.processes import output_of, read_line
from support.profiling import Profiler, ledgers, open_gate, profile_command, start_gated
from support.pythons import python
from support.runtimes import runtime


def is_cautioned(profile):
    assert profile["totals"]["resident_bytes"] > 24 * MIB
    return "first-touch" in {each["kind"] for each in profile.diagnostics}


def profile_between_gates(target, *arguments):
    """Also returns what the target printed meanwhile."""
    profiler = Profiler("--pages", "-p", target.pid, *arguments)
    open_gate(target)
    output = ""
    while (line := read_line(target.stdout)) != "ready\n":
        assert line, target.communicate()
        output += line
    return profiler.stop(), output


@pytest.mark.parametrize("allocator, way, is_pooled", [
    ("glibc", "block-from-brk", False), ("glibc", "medium-blocks", True),
    ("jemalloc", "block", False), ("jemalloc", "own-mappings", False),
    ("jemalloc", "medium-blocks", True)])
def test_native_allocators(allocator, way, is_pooled):
    program, env = fixture_on(allocator, "page_pools.c")
    profile, _ = profile_between_gates(start_gated([program, way], env=env))
    assert is_cautioned(profile) == is_pooled


@pytest.mark.parametrize("kept, is_pooled", [
    ("b'x' * 2**26", False), ("[str(i) for i in range(10**6)]", True)])
def test_python(kept, is_pooled):
    profile, _ = profile_command([python("3.11"), "-c", f"kept = {kept}"], "--pages")
    assert is_cautioned(profile) == is_pooled


def heap_command(language):
    """Keeps small objects between two gates."""
    if language == "go":
        return [go_program("objects", ["objects.go"])]
    if language == "node":
        return [runtime("node") / "bin/node", FIXTURES / "jit/objects.js"]
    tools = runtime("java") / "bin"
    output_of([tools / "javac", "-d", ".", FIXTURES / "jit/Objects.java"])
    return [tools / "java", f"-XX:+Use{language.partition('-')[2]}GC", "-cp", ".", "Objects"]


@pytest.mark.parametrize("language", ["go", "node", "java-G1", "java-Z"])
def test_a_collectors_heap(language):
    profile, _ = profile_between_gates(start_gated(heap_command(language)))
    assert is_cautioned(profile)


def test_julias_heap():
    target = julias.start_julia(julias.home(julias.VERSIONS[-1]), "objects.jl")
    assert is_cautioned(profile_between_gates(target)[0])


def assert_only_ours_grew(profile, output):
    assert ledgers(output)[0]["total"] > MIB / 2
    assert profile["totals"]["resident_bytes"] < MIB / 16, profile["rows"]


def test_the_samplers_tables_are_in_no_row():
    target = start_gated([fixture("page_pools.c"), "sampled"])
    assert_only_ours_grew(*profile_between_gates(target, "--sample", "1K", "--inject"))


def test_nor_in_another_profile_of_pages_alone():
    target = start_gated([fixture("page_pools.c"), "sampled"])
    sampling = Profiler("-p", target.pid, "--sample", "1K", "--inject")
    assert_only_ours_grew(*profile_between_gates(target))
    sampling.stop()


def test_nor_are_those_of_a_sampled_command():
    command = [fixture("page_pools.c"), "sampled"]
    alone, _ = profile_command(command, "--pages")
    beside, _ = profile_command(command, "--pages", "--sample", "1K")
    assert beside.row("renew_blocks")["resident_bytes"] == \
        about(alone.row("renew_blocks")["resident_bytes"])
    assert not beside.rows(region="[unattributed]")
