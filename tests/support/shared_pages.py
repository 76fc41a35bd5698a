"""Processes that share pages, and what /proc says of them."""
import re
from pathlib import Path

from support.build import fixture
from support.processes import read_line, wait_until
from support.profiling import start_gated
from support.pythons import is_asleep
from support.snapshots import MIB

# The resident bytes of the variables of forked_pages.c, in one process.
TABLE = 16384 * 504
ONCE = {"model": 16 * MIB, "blank": 4 * MIB, "spare": MIB, "table": TABLE}


def family(parent):
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text()
    return [parent, *map(int, children.split())]


def rollup(pids, *fields):
    """The sum of those lines of smaps_rollup, in bytes."""
    texts = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    return 1024 * sum(int(re.search(rf"^{field}: +(\d+)", text, re.M)[1])
                      for text in texts for field in fields)


def anonymous_pss(pids):
    """Of the mappings that have no file: there, only the processes themselves share pages."""
    return 1024 * sum(
        int(size) for pid in pids for name, size in re.findall(
            r"^\w+-\w+ \S+ \S+ 00:00 0 *(.*)\n(?:.*\n)*?Pss: +(\d+)",
            Path(f"/proc/{pid}/smaps").read_text(), re.M) if not name.startswith("[v"))


def settled_pss(pids):
    """Of idle processes. A page that the kernel is moving counts whole for each that shares it."""
    readings = [anonymous_pss(pids)]
    wait_until(lambda: readings.append(anonymous_pss(pids)) or readings[-3:] == readings[-1:] * 3)
    return readings[-1]


def counted(profile, *kinds):
    """The areas of these kinds, or else all but `file`, with each page once."""
    return sum(area["counted_bytes"] for memory in profile["memory"] for area in memory["areas"]
               if (area["kind"] in kinds if kinds else area["kind"] != "file"))


def large(profile, counter="resident_bytes"):
    return {row["holder"].partition(":")[2]: row[counter] for row in profile["rows"]
            if row.get(counter, 0) > MIB / 16}


class Forked:
    """forked_pages.c. Its workers end with it."""

    def __init__(self, workers, *arguments, env=None):
        self.process = start_gated([fixture("forked_pages.c"), workers, *arguments], env=env)
        self.pid = self.process.pid
        self._settle()

    def _settle(self):
        self.pids = family(self.pid)
        wait_until(lambda: all(map(is_asleep, self.pids)))

    def order(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        assert read_line(self.process.stdout) == "ready\n"
        self._settle()
