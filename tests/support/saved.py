"""Saved profiles written from the manual's description, and other programs' view of our files."""
import json
import random
import re
from pathlib import Path

from support.build import ALLOCPROF, BUILD, REPOSITORY
from support.processes import output_of

FORMAT_1 = REPOSITORY / "tests/profiles/format-1.json"
ENDINGS = ["txt", "folded", "json", "csv", "pb.gz", "html"]
PPROF_TYPES = {"alloc_objects": "allocs", "alloc_space": "bytes", "inuse_objects": "live",
               "inuse_space": "live_bytes", "frees": "frees", "temporary": "temporary"}


def made_up(stacks, comm="app", pid=1, module="app", **keys):
    """`stacks` is like {"main;parse": {"allocs": 1, "bytes": 8}}. `keys` go in each sample."""
    names, totals = {}, {}
    frames = [[names.setdefault(name, len(names))
               for name in reversed(stack.split(";") if isinstance(stack, str) else stack)]
              for stack in stacks]
    for counters in stacks.values():
        for name, value in counters.items():
            totals[name] = totals.get(name, 0) + value
    return {"version": 1, "totals": totals, "quality": {},
            "run": {"duration_ns": 10**9, "threads": "thread" in keys},
            "processes": [{"pid": pid, "comm": comm, "container": "host"}],
            "samples": [{"stack": i, "process": 0, **keys, **counters}
                        for i, counters in enumerate(stacks.values())],
            "stacks": [{"frames": positions} for positions in frames],
            "frames": [{"function": i} for i in range(len(names))],
            "functions": [{"module": module, "name": name} for name in names]}


def large(count):
    """So many stacks of 8 to 24 frames, which branch as a program's do; a few are heavy."""
    chance, stacks = random.Random(1), {}
    while len(stacks) < count:
        path = [0]
        for _ in range(chance.randrange(7, 24)):
            path.append((path[-1] * 7 + 1 + int(chance.expovariate(1.3))) % (count // 5))
        allocs = int(chance.paretovariate(1.2))
        stacks[";".join(f"function_{number}" for number in path)] = {
            "allocs": allocs, "bytes": allocs * chance.randrange(8, 512)}
    return made_up(stacks)


def estimated(profile, method):
    return {**profile, "quality": {"estimated": True, "method": method,
                                   "intervals": {"bytes": [1024, 3072]}}}


def save(profile, name="saved.json"):
    Path(name).write_text(json.dumps(profile))
    return name


def outputs(stem):
    """The options that write every format."""
    return [word for ending in ENDINGS for word in ("-o", f"{stem}.{ending}")]


def report(*arguments):
    return output_of([ALLOCPROF, "report", *arguments])


def pprof(*arguments):
    return output_of(["go", "tool", "pprof", *arguments],
                     env={"PPROF_TMPDIR": str(Path.cwd()), "no_proxy": "*",
                          "GOCACHE": str(BUILD / "fixtures/go-cache")})


def pprof_totals(source):
    """The sums of the samples that pprof reads in a file or at a URL, under our names."""
    text = pprof("-raw", source).partition("Samples:\n")[2].partition("\nLocations")[0]
    types = re.findall(r"(\w+)/\w+", text.partition("\n")[0])
    rows = [row.split() for row in re.findall(r"^((?: +-?\d+)+):", text, re.M)]
    return {PPROF_TYPES.get(name, name): sum(int(row[i]) for row in rows)
            for i, name in enumerate(types)}
