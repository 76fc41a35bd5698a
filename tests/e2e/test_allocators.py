"""Allocators under other names, and those that a changed stack would harm."""
from pathlib import Path

import pytest

from support.build import ALLOCPROF, FIXTURES, LIBRARIES, SAMPLER, fixture, fixture_on, rust_keeper
from support.forms import short_form
from support.lifecycles import plugin
from support.processes import output_of, read_line, run
from support.profiling import (Profiler, assert_matches, cases, ledgers, open_gate,
                               profile_attached, profile_command, start_gated)
from support.runtimes import runtime

RETURN_PROBES = {"ALLOCPROF_RETURN_PROBES": "1"}


def mimalloc_flags(version):
    if version == 2:
        return ["-lmimalloc"]
    prefix = runtime("mimalloc-3")
    header, = prefix.glob("include/**/mimalloc.h")
    return [f"-I{header.parent}", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmimalloc"]


@pytest.mark.parametrize("frees", [True, False])
@pytest.mark.parametrize("version", [2, 3])
def test_every_function_of_mimalloc(version, frees):
    profile, output = profile_command([fixture("allocator_apis.c", *mimalloc_flags(version))],
                                      *["--no-frees"] * (not frees))
    truths = cases(*ledgers(output))
    assert len(truths) == 21
    for name, truth in truths.items():
        assert_matches(profile.row(name), truth,
                       but=() if frees else set(truth) - {"allocs", "bytes"})


def test_rust_on_mimalloc_without_malloc():
    profile, _ = profile_command([rust_keeper("mimalloc")])
    totals = [profile.below("keeps_every_other", name) for name in ("allocs", "live_bytes")]
    assert totals == [2000, 1000 * 72]


@short_form("mimalloc")
@pytest.mark.parametrize("pool", ["mimalloc", "jemalloc"])
def test_the_pools_that_pyarrow_bundles(pool):
    Path("job.py").write_text(f"""
import os, sys
sys.modules["numpy"] = None
import pyarrow
pool = pyarrow.{pool}_memory_pool()
def hoard():
    return [pyarrow.allocate_buffer(1 << 20, pool) for _ in range(50)]
kept = hoard()[:30]
print(pool.bytes_allocated(), flush=True)
os._exit(0)
""")
    profile, output = profile_command([runtime("pandas") / "bin/python", "job.py"])
    held = sum(sample["live_bytes"] for sample, names, _ in profile.stacks()
               if "hoard" in names and sample["bytes"] >= 1 << 20)
    assert held == int(output) == 30 << 20


def test_a_malloc_that_switches_fibers_and_reads_its_return_address():
    profile, output = profile_command([fixture("fibers.c")])
    for name, truth in cases(*ledgers(output)).items():
        assert_matches(profile.row(name), truth)


def test_jemalloc_keeps_its_own_profile():
    def own_stacks(prefix, *wrapper):
        settings = f"MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:0,prof_prefix:{prefix}"
        program, _ = fixture_on("jemalloc", "loader.c")
        output_of([*wrapper, "env", settings, program, "call", plugin("make", 10), "make"])
        dump, = Path().glob(f"{prefix}.*.heap")
        # Pages move between runs, and places in them do not.
        return sorted([address[-3:] for address in line.split()[1:]]
                      for line in dump.read_text().splitlines() if line.startswith("@"))

    alone = own_stacks("alone")
    assert len(alone) > 2 and own_stacks("profiled", ALLOCPROF, "--") == alone


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_a_malloc_and_a_free_take_two_traps(allocator):
    program, _ = fixture_on(allocator, "pairs.c")
    target = start_gated([program, 10000])
    profiler = Profiler("-p", target.pid)
    open_gate(target)
    read_line(target.stdout)
    profile = profiler.stop()
    assert profile.row("pairs")["frees"] == 10000
    assert 20000 <= profile["run"]["probe_hits"] < 20100


def test_return_probes_count_the_same_and_doctor_names_them():
    target = start_gated([fixture("heap.c")])
    told = [run([ALLOCPROF, "doctor", "-p", target.pid], env=env).stdout
            for env in ({}, RETURN_PROBES)]
    assert ["return probe" in text.partition("libc.so.6")[2] for text in told] == [False, True]
    profiler = Profiler("-p", target.pid, env=RETURN_PROBES)
    output = target.communicate(b"\n")[0].decode()
    assert_matches(profiler.wait()["totals"], ledgers(output)[0]["total"])


@pytest.mark.parametrize("env, cause", [
    ({"GLIBC_TUNABLES": "glibc.cpu.hwcaps=SHSTK"}, "shadow stack"),
    ({"LD_PRELOAD": str(LIBRARIES / "libjemalloc.so.2")}, "backtraces")])
def test_no_return_probe_where_it_would_harm(env, cause):
    target = start_gated([fixture("fibers.c")], env=env)
    profiler = Profiler("-p", target.pid, env=RETURN_PROBES)
    target.communicate(b"\n")
    assert target.returncode == 0 and profiler.wait().warnings(cause)


def test_a_region_that_begins_with_a_thread_local():
    library = fixture("odd_sites.c", "-shared", "-fPIC")
    profile, _ = profile_command([fixture("loader.c"), "call", library, "with_tls"],
                                 "--region", "with_tls")
    region, = profile["calls"]
    assert region["samples"] == 10 and profile["quality"]["warnings"] == []


def test_a_site_that_the_kernel_refuses_costs_only_its_own_probes():
    program = fixture("heap.c", "-static", FIXTURES / "odd_sites.c")
    profile, output = profile_attached([program], "--region", "privileged")
    assert_matches(profile["totals"], ledgers(output)[0]["total"])
    assert profile.warnings("the kernel cannot probe one of the instructions")


@pytest.mark.parametrize("options", [[], ["--sample", "1"]])
def test_the_functions_that_redis_adds_to_jemalloc(options):
    profile, _ = profile_command([fixture("redis_allocator.c")], *options)
    assert_matches(profile.row("stores"), {"allocs": 100, "live": 75})
    assert not profile.warnings("inlined")
    profile, _ = profile_command([fixture("redis_allocator.c", "-DINLINED")], *options)
    assert profile.warnings("inlined into functions such as stores")


def test_a_preloaded_sampler_names_an_allocator_that_is_linked_in():
    profile, _ = profile_attached([fixture_on("jemalloc-static", "heap.c")[0]], "--sample", "1",
                                  env={"LD_PRELOAD": str(SAMPLER)})
    assert profile.warnings("allocator linked in")
