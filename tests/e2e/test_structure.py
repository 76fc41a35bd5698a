"""The rules of docs/architecture.md that the build can show."""
import functools
import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

from support.build import BUILD, REPOSITORY
from support.processes import output_of

# One worker reads the symbols, once.
pytestmark = pytest.mark.xdist_group("structure")

# Each may use those after it.
LAYERS = ["main.c", "cli", "why", "collect", "plan", "snapshot", "budget", "runtime", "source",
          "allocator", "graph", "probe", "target", "binary", "report", "profile", "own_files.c",
          "out_of_memory.c", "error.c"]
# In these folders each file is a part; each of the others is one part.
COLLECTOR = {"collect", "budget", "probe", "target"}


def unmirrored(path):
    """A processor's folder mirrors user/, and each of its files belongs where it is mirrored."""
    return Path(re.sub(r"^(user/)?arch/\w+/", r"\1", str(path)))


@functools.cache
def calls():
    """Pairs of paths below user/, of which the first uses a symbol of the second."""
    sources = [path.relative_to(REPOSITORY / "user") for path in REPOSITORY.glob("user/**/*.c")]
    objects = {str(BUILD / "user" / path.with_suffix(".o")): unmirrored(path) for path in sources
               if unmirrored(path).parts[0] not in ("lib", "package")}
    defined, used = {}, []
    for built, name, kind in re.findall(r"(.*): (\S+) (\S)", output_of(["nm", "-gPA", *objects])):
        if kind == "U":
            used.append((objects[built], name))
        else:
            defined[name] = objects[built]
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


def files_with(pattern):
    """The C files that match, by what the first group matched."""
    found = defaultdict(set)
    for path in [*REPOSITORY.glob("user/**/*.[ch]"), *REPOSITORY.glob("bpf/**/*.[ch]")]:
        for match in re.findall(pattern, path.read_text()):
            found[match].add(path.relative_to(REPOSITORY))
    return found


def trespasses(pairs):
    """Of (file, header), those where the header is a state.h and the file is not of its part."""
    return [(path, name) for path, name in pairs if Path(name).name == "state.h"
            and not unmirrored(path).is_relative_to(Path("user", name).parent)]


def test_no_part_includes_the_private_state_of_another():
    real = includes("user/**/*.[ch]")
    stranger = ("user/collect/holders.c", "budget/state.h")
    assert ("user/budget/policy.c", "budget/state.h") in real
    assert trespasses([*real, stranger]) == [stranger]


def test_what_a_source_keeps_for_an_image_or_a_file_is_its_own():
    users = files_with(r"source_data\[(ORIGIN_(?!COUNT)\w+)\]")
    assert "ORIGIN_PYTHON" in users
    for origin, paths in users.items():
        assert len({path.parts[:3] for path in paths}) == 1, (origin, paths)


def test_only_the_plan_and_the_options_know_what_was_asked_for():
    paths, = files_with(r"(wishes)(?:->|\.)\w").values()
    assert {path.parts[1] for path in paths} == {"cli", "plan"}


def test_only_its_own_folders_and_the_markers_name_a_processor():
    paths = set().union(*files_with(r"(?i)x86.64|Zydis|user_regs_struct").values())
    assert {str(path) for path in paths if path.parts[1] != "arch"} == {
        "user/lib/markers/allocprof.h"}


def test_the_bpf_core_includes_no_source_or_language():
    assert {name for _, name in includes("bpf/core/*") if not name.startswith("core/")} == {
        "vmlinux.h", "arch.h", "arch_rules.h", "arch_unwind.h", "processor.h", "parts.h", "hooks.h"}
