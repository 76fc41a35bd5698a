"""Short seeded runs. FUZZ_RUNS=20 makes each 20 times as long, and FUZZ_SEED takes another path."""
import json
import os
import re
import struct
from pathlib import Path

import pytest

from support.build import BUILD, REPOSITORY, fixture
from support.forms import IS_LONG, long_form_only, short_form, sized
from support.heaps import ALLOCATORS, Service
from support.processes import TIMEOUT, run
from support.profiling import start_gated
from support.pythons import python
from support.saved import FORMAT_1, estimated
from support.snapshots import start_holders
from support.surveys import surveyed

LENGTH = int(os.environ.get("FUZZ_RUNS", sized(1, 2)))
COMMAND_LINES = [
    "-p 1,2 -d 1.5m -i 500ms --by region,type -m live-bytes -n 5 --cumulative --skip x*",
    "-a --comm a* --cgroup /a --max-overhead 0.5% --listen [::1]:80 --max-blocks 9 -f folded",
    "--sample 512KiB --runtime native,python -o a.json.gz -o - --listen a:1 -- ls -l",
    "--region f --limit a::b:allocs:p99.9=3 --no-frees --pid=7 --max-rows 0",
    "--by holder,type --excuse a* --limit leaked-bytes=0 -m retained-bytes -- ls",
    "-a --pages --oom-dir a --max-oom-files 3 --last 1s --limit resident-bytes=1M",
    "old.json --by size -f csv -- new.json"]


def saved():
    sample = json.loads(FORMAT_1.read_text())
    del sample["rows"]
    held = json.loads(json.dumps(sample))
    held["view"].update(by=["holder", "type"], metric="live_bytes", excuse=["a*"])
    for each in held["samples"]:
        each.update(holder="a", leaked=1, holders=[{"holder": "b", "live": 1, "leaked_bytes": 2}])
    snapshot = {**held, "run": {**held["run"], "snapshot": True},
                "memory": [{"process": 0, "areas": [{"kind": "file", "resident_bytes": 1}]}]}
    survey = surveyed({"a": [1, 2, 3, {"main;fill": 1}], "[unreachable]": [9, 9, 9],
                       "[copied] a": [30, 30, 30], "[anonymous]": [40, 50, 60]},
                      tasks={"holder": "wait", "sizes": [100, 200, 300]})
    survey["survey_rows"][0]["of_tasks"] = True
    return [json.dumps(profile).encode()
            for profile in (sample, estimated(sample, "bursts"), held, snapshot, survey)]


def options():
    return [line.replace(" ", "\n").encode() for line in COMMAND_LINES]


def cfi():
    small = ["-s", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro", "-w"]
    files = [fixture("stacks.c", *small, *flags)
             for flags in ([], ["-fno-asynchronous-unwind-tables"])]
    return [path.read_bytes() for path in (*files, fixture("go_table.c", *small))]


def hooks():
    small = ["-s", "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]
    return [fixture("small_allocator.c", *small, level).read_bytes() for level in ("-O0", "-O2")]


def swift():
    known = (REPOSITORY / "tests/unit/test_swift_demangle.c").read_bytes()
    return re.findall(rb'"(\$s[^"]+)"', known)


def heap():
    return [struct.pack("<HBBQ", kind, rarity, kind, 0x21 * rarity)
            for first, rarity in ((0, 9), (16, 2)) for kind in range(first, first + 8)]


@pytest.mark.parametrize("seeds, runs", [(saved, 10000), (options, 25000), (cfi, 4000),
                                         (hooks, 1000), (swift, 50000)])
def test_fuzz(seeds, runs):
    fuzz(seeds, runs)


@short_form("3.14-20", "None-20")
@pytest.mark.parametrize("version, runs", [("3.11", 20), ("3.14", 20), (None, 20)])
def test_fuzz_heap(version, runs):
    target = (start_holders(python(version), count=50)[0] if version
              else start_gated([fixture("heap_shapes.c"), "small"]))
    fuzz(heap, runs, FUZZ_TARGET=str(target.pid))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_fuzz_walker(allocator):
    service = Service(allocator, mib=1, workers=2)
    blocks = sum(part["blocks"] for part in service.ledger().values())
    output = fuzz(heap, sized(40, 500), FUZZ_TARGET=str(service.pid), FUZZ_WALKERS="1")
    walks = [[int(word) for word in line.split()] for line in output.splitlines()]
    # The first input is empty. Given time, some get past the checks of a layout and do harm.
    assert walks[0][0] >= blocks and walks[0][1] == 0
    assert any(walk != walks[0] for walk in walks)
    assert not IS_LONG or any(found > blocks / 10 and missing for found, missing in walks)


@long_form_only
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_fuzz_service(allocator):
    fuzz(heap, 25, FUZZ_TARGET=str(Service(allocator, mib=1, workers=2).pid))


def fuzz(seeds, runs, **env):
    os.mkdir("corpus")
    for number, seed in enumerate(seeds()):
        Path(f"corpus/{number}").write_bytes(seed)
    result = run([BUILD / f"fuzz/fuzz_{seeds.__name__}", f"-seed={os.environ.get('FUZZ_SEED', 1)}",
                  f"-runs={runs * LENGTH}", "-timeout=20", "corpus"], timeout=TIMEOUT * LENGTH,
                 env={"G_SLICE": "always-malloc", "G_DEBUG": "fatal-criticals", **env})
    assert result.returncode == 0, result.stderr[-6000:]
    # Seeds that the parser turns away at its door would test nothing.
    assert int(re.search(r"INITED cov: (\d+)", result.stderr)[1]) > 100
    return result.stdout
