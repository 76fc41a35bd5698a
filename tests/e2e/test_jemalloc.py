"""Snapshots of jemalloc's heaps: its releases, options, caches and copies, and Redis."""
import re
import subprocess
from pathlib import Path

import pytest

from support.build import ALLOCPROF, LIBRARIES, SANITIZED, fixture
from support.forms import long_form_only, short_form
from support.processes import output_of, read_line, start, wait_until
from support.profiling import open_gate, profile_command, start_gated
from support.pythons import is_asleep
from support.runtimes import runtime
from support.services import start_redis
from support.snapshots import MIB, areas, kinds, snapshot, summed

PRELOADED = {"LD_PRELOAD": str(LIBRARIES / "libjemalloc.so.2")}
LINKED = ["-DBUNDLED", "-l:libjemalloc_pic.a", "-lm"]
# The blocks of jemalloc_heap.c, by the powers of two that --by size rounds up to.
KEPT = {512: 1000 * 320, 1024: 1000 * 640, 65536: 20 * 40960}
LOST = {4096: 980 * 4096, 131072: 20 * 81920}
CACHED = {2048, 32768}
IN_PRELOADED = 1000 * 2560
OPTIONS = ["", "tcache:false", "cache_oblivious:false", "metadata_thp:always", "retain:false",
           "dss:primary", "narenas:1", "percpu_arena:percpu", "background_thread:true",
           "tcache_max:8388608", "slab_sizes:1-4096:17", "san_guard_large:1,san_guard_small:1",
           "dirty_decay_ms:0,muzzy_decay_ms:-1"]


class Heap:
    def __init__(self, *orders, bundled=False, env=None):
        # A bundled copy has no symbols, and does not replace malloc.
        flags = [*LINKED, "-Wl,--exclude-libs,ALL", "-s"] if bundled else ["-ljemalloc"]
        self.process = start_gated([fixture("jemalloc_heap.c", *flags), *orders], env=env)
        self.pid = self.process.pid

    def obey(self):
        open_gate(self.process)
        if (line := read_line(self.process.stdout)) != "ready\n":
            self.pid = int(line)
            assert read_line(self.process.stdout) == "ready\n"

    def snapshot(self, **options):
        wait_until(lambda: is_asleep(self.pid))
        return snapshot(self.pid, "--by", "holder,size", **options)


def kept_by_size(profile):
    """What the program's static variables hold."""
    rows = [row for row in profile["rows"] if re.fullmatch(r"jemalloc_heap:\S+", row["holder"])]
    return summed(rows, "size", "live_bytes")


def check_heap(profile, more_kept=()):
    assert kept_by_size(profile) == KEPT | dict(more_kept)
    leaked = summed(profile["rows"], "size", "leaked_bytes")
    assert leaked.keys() == LOST.keys()
    # A stale address, in a register or a frame, may keep a few.
    assert all(0.9 * lost <= leaked[size] <= lost for size, lost in LOST.items())
    assert not summed(profile["rows"], "size", "live").keys() & CACHED
    assert kinds(profile) == {"leaked"}


@short_form("", "cache_oblivious:false")
@pytest.mark.parametrize("options", OPTIONS)
def test_cached_blocks_are_free_and_hold_nothing(options):
    profile = Heap(env={"MALLOC_CONF": options}).snapshot(program=SANITIZED)
    check_heap(profile)
    assert areas(profile)["malloc"] == pytest.approx(sum((KEPT | LOST).values()), rel=0.01)
    assert areas(profile)["anonymous"] < MIB


def test_release_5_2():
    library = runtime("jemalloc-5.2") / "lib/libjemalloc.so.2"
    check_heap(Heap(env={"LD_PRELOAD": str(library)}).snapshot(program=SANITIZED))


def test_a_heap_that_is_mostly_full_slabs():
    heap = Heap("slabs")
    heap.obey()
    check_heap(heap.snapshot(), {16: 700_000 * 16})


def test_a_pointer_that_follows_a_full_vector_holds_its_block():
    heap = Heap("vector", bundled=True)
    heap.obey()
    check_heap(heap.snapshot(), {256: 3 * 224})


def test_the_keys_in_a_threads_record_hold_nothing():
    heap = Heap("leaf", bundled=True)
    heap.obey()
    assert heap.snapshot().row(size=262144)["leaked"] == 1


def test_a_bundled_copy_beside_glibc():
    check_heap(Heap(bundled=True).snapshot())


def test_of_two_copies_only_one_that_fails_the_checks_is_left_out():
    heap = Heap("preloaded", "disguise", bundled=True, env=PRELOADED)
    heap.obey()
    check_heap(heap.snapshot(), {4096: IN_PRELOADED})
    heap.obey()
    profile = heap.snapshot()
    assert kinds(profile) == {"unwalked-allocator"}
    assert profile.warnings("uses jemalloc of an unknown version or build")
    assert kept_by_size(profile) == {4096: IN_PRELOADED}
    assert areas(profile)["anonymous"] > sum((KEPT | LOST).values())


def test_damage_gives_a_partial_answer():
    heap = Heap("damage", bundled=True)
    heap.obey()
    profile = heap.snapshot(program=SANITIZED)
    assert kinds(profile) == {"damaged-heap"} and profile["totals"]["leaked"] == 0
    # A slab of that size has 32 blocks.
    assert kept_by_size(profile) == KEPT | {1024: 968 * 640, 65536: 18 * 40960}


def test_what_its_parents_threads_had_cached_is_free_in_a_child():
    heap = Heap("fork")
    heap.obey()
    check_heap(heap.snapshot())


def test_millions_of_cached_blocks_cost_us_little():
    options = "tcache_nslots_small_max:2048,lg_tcache_nslots_mul:4"
    heap = Heap("caches", env={"MALLOC_CONF": options})
    heap.obey()
    assert summed(heap.snapshot()["rows"], "size", "live").keys() <= {*KEPT, *LOST}
    output_of(["/usr/bin/time", "-f", "%M", "-o", "kib", ALLOCPROF, "snapshot", "-p", heap.pid])
    assert 1024 * int(Path("kib").read_text()) < 64e6


def test_a_block_whose_free_a_profile_missed_is_no_leak():
    profile, _ = profile_command([fixture("jemalloc_heap.c", *LINKED), "unseen"],
                                 "--by", "holder,size", stdin=subprocess.DEVNULL)
    assert profile.row(holder="[freed since]", size=128)["live"] == 1000
    assert summed(profile["rows"], "size", "leaked").keys() == LOST.keys()


def test_the_advised_call_gives_dirty_pages_back():
    heap = Heap("dirty", "arena.4096.purge", env={"MALLOC_CONF": "dirty_decay_ms:-1"})
    heap.obey()
    before = heap.snapshot()
    warning, = before.warnings('mallctl("arena.4096.purge"')
    promised = float(re.search(r"give back ([\d.]+) MiB", warning)[1]) * MIB
    heap.obey()
    after = heap.snapshot()
    check_heap(after)
    assert before["memory"][0]["rss_end"] - after["memory"][0]["rss_end"] == pytest.approx(
        promised, rel=0.01)
    assert areas(before)["malloc-free"] > promised >= 64 * MIB


class Redis:
    def __init__(self, keys):
        with_debug = ["sh", "-c", 'exec "$@" --enable-debug-command local', "sh"]
        self.process, self.port = start_redis(with_debug)
        self.ask("debug", "populate", keys, "key", 400)

    def client(self, program):
        return [program, "-h", "127.0.0.1", "-p", self.port]

    def ask(self, *words):
        return output_of([*self.client("redis-cli"), *words])

    def figure(self, name, *words):
        return int(re.search(rf"^{name}: *(\d+)", self.ask(*words), re.MULTILINE)[1])

    def in_use(self):
        """jemalloc's `allocated` has its caches and its own blocks in it."""
        allocated, *others = (self.figure(name, "memory", "malloc-stats")
                              for name in ("Allocated", "tcache_bytes", "internal"))
        return allocated - sum(others)


def test_redis_holds_what_it_says():
    keys = 100_000
    redis = Redis(keys)
    # It renews this figure from time to time.
    wait_until(lambda: redis.figure("allocator_allocated", "info") > keys * 400)
    profile = snapshot(redis.process.pid, "--by", "holder,size")
    live = profile["totals"]["live_bytes"]
    assert live == pytest.approx(redis.figure("allocator_allocated", "info"), rel=0.03)
    assert live == pytest.approx(redis.in_use(), rel=0.01)
    assert profile["totals"]["leaked"] == 0 and not kinds(profile)
    # With its header, a value takes a block of 448 bytes.
    values = profile["rows"][0]
    assert values["holder"].startswith("redis-server:server") and values["size"] == 512
    assert values["live_bytes"] == pytest.approx(keys * 448, rel=0.001)


@long_form_only
def test_a_busy_redis_has_no_leaks():
    redis = Redis(100_000)
    start([*redis.client("redis-benchmark"), "-l", "-q", "-r", 1000, "-c", 4,
           "-t", "set,get,hset,sadd,spop,zadd,lpush,lpop", "-n", 2000], stdout=subprocess.DEVNULL)
    for _ in range(20):
        totals = snapshot(redis.process.pid, "--by", "holder")["totals"]
        assert totals["leaked"] == 0
        assert totals["live_bytes"] == pytest.approx(redis.in_use(), rel=0.03)
