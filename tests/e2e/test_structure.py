"""The rules of docs/architecture.md that the build can show."""
import graphlib
import re
from collections import defaultdict
from pathlib import Path

from support.build import BUILD, REPOSITORY
from support.processes import output_of

# Each may use those after it.
LAYERS = ["main.c", "cli", "collect", "plan", "snapshot", "budget", "runtime", "source",
          "allocator", "graph", "probe", "target", "binary", "report", "profile", "own_files.c",
          "out_of_memory.c", "error.c"]
# In these folders each file is a part; each of the others is one part.
COLLECTOR = {"collect", "budget", "probe", "target"}


def calls():
    """Pairs of paths below user/, of which the first uses a symbol of the second."""
    defined, used = {}, []
    for source in REPOSITORY.glob("user/**/*.c"):
        path = source.relative_to(REPOSITORY / "user")
        built = BUILD / "user" / path.with_suffix(".o")
        # A processor's folder mirrors user/, and each file belongs to the layer that it mirrors.
        if path.parts[0] == "arch":
            path = Path(*path.parts[2:])
        if path.parts[0] in ("lib", "package"):
            continue
        for line in output_of(["nm", "-gP", built]).splitlines():
            name, kind = line.split()[:2]
            if kind == "U":
                used.append((path, name))
            else:
                defined[name] = path
    return {(path, defined[name], name) for path, name in used if name in defined}


def test_no_two_parts_call_each_other_in_a_circle():
    def part(path):
        return path if path.parts[0] in COLLECTOR else path.parts[0]

    graph = defaultdict(set)
    for caller, callee, _ in calls():
        if part(caller) != part(callee):
            graph[str(part(caller))].add(str(part(callee)))
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("probe/kernel.c") < order.index("collect/loop/run.c")


def test_folders_point_one_way():
    assert not {(str(caller), name) for caller, callee, name in calls()
                if LAYERS.index(caller.parts[0]) > LAYERS.index(callee.parts[0])}


def test_only_the_loop_drains_events():
    assert {str(caller.parent) for caller, _, name in calls() if name == "events_drain"} == {
        "collect/loop"}


def includes(pattern):
    return [(str(path.relative_to(REPOSITORY)), name) for path in REPOSITORY.glob(pattern)
            for name in re.findall(r'#include "(.*)"', path.read_text())]


def test_generic_code_includes_no_file_named_for_a_processor():
    found = [(path, name) for path, name in includes("user/**/*.[ch]") + includes("bpf/**/*.[ch]")
             if "x86_64" in name]
    assert found and all("x86_64" in path for path, _ in found)


def test_the_bpf_core_includes_no_source_or_language():
    assert {name for _, name in includes("bpf/core/*") if not name.startswith("core/")} == {
        "vmlinux.h", "arch.h", "arch_unwind.h", "processor.h", "parts.h", "hooks.h"}
