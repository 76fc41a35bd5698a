"""Taking snapshots, and what the fixtures for holders keep."""
import ctypes
import itertools
import json
from collections import Counter
from pathlib import Path

from support.build import ALLOCPROF, LIBRARIES
from support.processes import output_of, read_line, start, wait_until
from support.profiling import Profile
from support.pythons import SCRIPTS, STEADY, is_asleep
from support.runtimes import runtime

MIB = 1 << 20
COUNT = 2000
PR_SET_THP_DISABLE = 41
_numbers = itertools.count()

# The classes of holders.py that have COUNT instances, and what keeps those.
HOLDERS = {
    **{f"In{name}": f"__main__.IN_{name.upper()}" for name in (
        "List", "Tuple", "Set", "Dict", "Keys", "Deque", "Ordered", "Subclass", "Nested",
        "Iterator")},
    "InPartial": "__main__.IN_PARTIAL.args", "AlsoWeakly": "__main__.Z_STRONG",
    "Shared": "__main__.FIRST", "InAttribute": "__main__.service.sessions",
    "InSlot": "__main__.slots.rows", "InClass": "__main__.Service.instances",
    "InCache": "__main__.Service.total", "InClosure": "__main__.remember (closure seen)",
    "InGenerator": "__main__:generator (local waiting)", "InTask": "__main__:job (local batch)",
    "InLocal": "__main__:main (local pending)", "InTraceback": "__main__.ERRORS",
    "InMiddleware": "__main__.Tracker (instance).seen",
    "Link": "__main__.chain", "Cycle": "[garbage]"}

# The functions of lost.c that lose blocks, and how many bytes each.
LOST = {"lose_blocks": 100_000, "lose_list": 40_000, "lose_ring": 32_000, "lose_large": 300_000,
        "lose_elements": 200_000}


def snapshot(pid, *arguments, program=ALLOCPROF):
    path = Path(f"snapshot-{next(_numbers)}.json").resolve()
    output_of([program, "snapshot", "-p", pid, "-o", path, *arguments])
    profile = Profile.read(path)
    profile.path = path
    return profile


def areas(profile):
    memory, = profile["memory"]
    return {area["kind"]: area["resident_bytes"] for area in memory["areas"]}


def kinds(profile):
    return {each["kind"] for each in profile.diagnostics}


def summed(rows, key, counter):
    sums = Counter()
    for row in rows:
        sums[row[key]] += row[counter]
    return +sums


def is_at_gate(pid):
    return Path(f"/proc/{pid}/syscall").read_text().startswith("0 0x0 ") and is_asleep(pid)


def without_huge_pages():
    """3.15 asks for them, and the kernel then fills its arenas up at any moment."""
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)


def start_holders(interpreter, *arguments, env=None, count=COUNT):
    """Returns the process, and its own count of its blocks."""
    target = start([interpreter, SCRIPTS / "holders.py", count, *arguments],
                   env={**STEADY, **(env or {})}, preexec_fn=without_huge_pages)
    blocks = json.loads(read_line(target.stdout))["blocks"]
    assert read_line(target.stdout) == "ready\n"
    wait_until(lambda: "busy" in arguments or is_at_gate(target.pid))
    return target, blocks


def holders_of(profile, name):
    return summed(profile.rows(type=f"__main__.{name}"), "holder", "live")


def check_holders(profile, count=COUNT):
    assert {name: holders_of(profile, name) for name in HOLDERS} == {
        name: {holder: count} for name, holder in HOLDERS.items()}
    assert not holders_of(profile, "Weakly")


def check_lost(profile):
    """Takes a profile of lost.c with --skip chain."""
    assert summed(profile["rows"], "region", "leaked_bytes") == {
        f"lost:{name}": size for name, size in LOST.items()}


def check_tuned_heap(profile):
    """Takes a snapshot of tuned_heap.c with --by holder,size."""
    kept, lost = (summed(profile.rows(holder=holder), "size", "live")
                  for holder in ("tuned_heap:kept", "[unreachable]"))
    assert kept == {2048: 12_000}
    # A stale address, in a register or a frame, may keep the last few.
    assert 11_995 <= lost.pop(512) <= 12_000
    assert summed(profile["rows"], "holder", "live")["tuned_heap:large"] == 2
    assert summed(profile["rows"], "holder", "live_bytes")["tuned_heap:large"] >= 6 * MIB
    assert kinds(profile) == {"leaked"} and profile["memory"][0]["unsettled_bytes"] == 0
    return lost


def loader_of(glibc):
    """The start of a command that runs a program on the C library of that test runtime."""
    system = glibc != "host" and runtime(glibc) / LIBRARIES.relative_to("/")
    return [system / "ld-linux-x86-64.so.2", "--library-path", system] if system else []
