"""The hooks see every way to an allocator, in a running process and in a command alike."""
import pytest

from support.build import ALLOCATORS, fixture, fixture_on, rust_keeper
from support.forms import long_form_only, short_form
from support.injecting import (COUNT, INJECT, LIBCS, NEWER_GLIBCS, WAYS, arrow_strings, built_for,
                               check_arrow_strings, guarded, sample)
from support.lifecycles import allocator_plugin
from support.processes import run
from support.profiling import Profiler, assert_matches, cases, ledgers
from support.pythons import STEADY
from support.services import load_redis, start_redis
from support.snapshots import loader_of

UNSAMPLED = ["temporary", "peak_bytes"]

each_way = pytest.mark.parametrize("way", WAYS)


@short_form("glibc-injected", "glibc-command", "musl-injected", "glibc-static-injected",
            "musl-static-command", "jemalloc-command", "jemalloc-static-injected",
            "tcmalloc-preloaded-injected", "tcmalloc-static-command", "mimalloc-injected")
@each_way
@pytest.mark.parametrize("allocator", [*ALLOCATORS, *NEWER_GLIBCS])
def test_a_mean_of_one_byte_gives_the_ledger(allocator, way):
    env = fixture_on(allocator, "heap.c")[1] if allocator in ALLOCATORS else None
    profile, output = sample(way, [built_for(allocator, "heap.c")], env=env)
    for name, truth in cases(*ledgers(output)).items():
        if name not in ("zero_bytes", "realloc_to_zero"):
            assert_matches(profile.row(name), truth, but=UNSAMPLED)
    assert "temporary" not in profile["totals"]
    assert profile["quality"]["estimated"] and profile["quality"]["method"] == "sampling"
    assert not [f for f in profile["functions"] if "allocprof" in f["module"]]
    assert not profile.warnings("sampler")


@short_form("glibc-injected", "jemalloc-command", "tcmalloc-injected", "mimalloc-command")
@each_way
@pytest.mark.parametrize("allocator", ["glibc", "glibc-static", "jemalloc", "jemalloc-static",
                                       "tcmalloc", "mimalloc"])
def test_each_form_of_new_counts_once(allocator, way):
    profile, output = sample(way, [built_for(allocator, "new.cc")])
    for name, truth in cases(*ledgers(output)).items():
        # Even at a mean of one byte, a block of a few bytes may be passed over.
        assert profile.row(name)["bytes"] == pytest.approx(truth["bytes"], abs=100)
        assert profile.row(name)["live"] == truth["live"]


@short_form("glibc-injected", "jemalloc-injected", "tcmalloc-static-command")
@each_way
@pytest.mark.parametrize("allocator", ["glibc", "glibc-static", "jemalloc", "jemalloc-static",
                                       "tcmalloc", "tcmalloc-static"])
def test_throw_longjmp_and_swapcontext_out_of_new(allocator, way):
    program = built_for(allocator, "unusual_exits.cc")
    profile, output = sample(way, [program], status=7)
    assert output.partition("{")[0] == run([program]).stdout.partition("{")[0]
    assert output.count("bad_alloc") == 4
    assert_matches(profile.row("afterwards"), ledgers(output)[0]["afterwards"], but=UNSAMPLED)


@each_way
def test_a_programs_own_new_keeps_its_header(way):
    library = fixture("own_new.cc", "-shared", "-fPIC", "-DLIBRARY")
    program = fixture("own_new.cc", library, "-Wl,--no-as-needed", "-ljemalloc")
    assert sample(way, [program])[0].below("main", "bytes") == 1016


@short_form("position-dependent-injected", "position-independent-command")
@each_way
@pytest.mark.parametrize("flags", [[], ["-no-pie", "-fno-pie"]],
                         ids=["position-independent", "position-dependent"])
def test_blocks_freed_through_a_saved_pointer(flags, way):
    profile, _ = sample(way, [fixture("guarded.c", *flags), "saved-free"])
    assert_matches(profile.row("through_pointer"), {"allocs": COUNT, "live": 0})


@short_form("glibc-2.41")
@pytest.mark.parametrize("libc", LIBCS)
def test_calls_from_inside_the_c_library_of_a_command(libc):
    profile, output = sample("command", [built_for(libc, "indirect_calls.c")])
    for name, truth in cases(*ledgers(output)).items():
        assert profile.below(name, "live") == truth["live"], name


@short_form("glibc-dlopen-loads-later-injected", "jemalloc-deepbind-loads-injected",
            "glibc-deepbind-loads-command", "glibc-dlmopen-loads-injected",
            "glibc-dlmopen-loads-later-injected", "glibc-dlmopen-loads-later-command")
@each_way
@pytest.mark.parametrize("scene", ["loads", "loads-later"])
@pytest.mark.parametrize("manner", ["dlopen", "deepbind", "dlmopen"])
@pytest.mark.parametrize("allocator", ["glibc", "glibc-2.41", "jemalloc"])
def test_a_plugin(allocator, manner, scene, way):
    """Under jemalloc the last two manners reach glibc's allocator; dlmopen brings a second one."""
    plugin = built_for(allocator.replace("jemalloc", "glibc"), "plugin.c", "-shared", "-fPIC",
                       "-DNAME=make", "-DSIZE=3000")
    profile, _ = sample(way, guarded(scene, plugin, manner, allocator=allocator))
    assert profile.row("make")["live"] == COUNT and not profile.warnings("sampler")


@each_way
def test_plugins_with_allocators_of_their_own_take_each_others_place(way):
    plugins = [allocator_plugin(padding) for padding in (1, 40, 1)]
    profile, _ = sample(way, guarded("reloads", *plugins))
    # One block of 16 bytes in nine million is passed over.
    assert profile.below("make", "allocs") == pytest.approx(4 * COUNT, abs=2)
    assert profile.row("leaks")["live"] == COUNT


@short_form("malloc-injected")
@each_way
@pytest.mark.parametrize("allocator", ["malloc", "mimalloc"])
def test_rust(allocator, way):
    profile, _ = sample(way, [rust_keeper(allocator)])
    assert [profile.below("keeps_every_other", name) for name in ("allocs", "live_bytes")] == \
        [2000, 1000 * 72]


@short_form("host-mimalloc-injected")
@each_way
@pytest.mark.parametrize("glibc, pool", [("host", "mimalloc"), ("host", "jemalloc"),
                                         ("host", "system"), ("debian-13", "mimalloc")])
def test_the_strings_that_pandas_keeps_in_arrow(glibc, pool, way):
    check_arrow_strings(*sample(way, [*loader_of(glibc), *arrow_strings(100)], mean="16K",
                                env={**STEADY, "ARROW_DEFAULT_MEMORY_POOL": pool}))


@pytest.mark.parametrize("command", [lambda: [fixture("patterns.c", "-lm"), "leak", 5.3],
                                     lambda: [fixture("slow_leak.cc"), 53000]], ids=["c", "c++"])
def test_a_leak_of_one_percent_is_the_top_row(command):
    profile, output = sample("injected", command(), "-m", "live-bytes", mean="512K")
    truth = ledgers(output)[0]["leaks"]["live_bytes"]
    low, high = profile["quality"]["intervals"]["live_bytes"]
    assert profile["rows"][0]["region"].endswith(":leaks")
    # Twice the interval of 95% misses once in 10,000 runs.
    assert abs(profile["rows"][0]["live_bytes"] - truth) < high - low < truth / 2


@long_form_only
def test_redis():
    server, port = start_redis()
    profiler = Profiler(*INJECT, "-m", "live-bytes", "-p", server.pid)

    def used():
        info = run(["redis-cli", "-h", "127.0.0.1", "-p", port, "info", "memory"]).stdout
        return int(info.split("used_memory:")[1].split()[0])
    before = used()
    load_redis(port, 100000)
    # Redis counts what jemalloc rounds a request up to.
    assert 0.6 < profiler.stop()["totals"]["live_bytes"] / (used() - before) < 1.2
