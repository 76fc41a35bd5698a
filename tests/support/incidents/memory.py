"""What a process and its descendants use, by /proc."""
import array
import contextlib
import mmap
import re
from pathlib import Path

from support.inspection import status_bytes

PRESENT, FRAME = 1 << 63, (1 << 55) - 1


def descendants(pid):
    """With the process itself, which comes first."""
    found = [pid]
    for parent in found:
        for task in Path(f"/proc/{parent}/task").glob("*"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, (task / "children").read_text().split())
    return found


def anonymous_bytes(pid):
    """Cheap, but a shared page counts in each process: good only for changes."""
    return sum(status_bytes(each, "RssAnon") for each in descendants(pid))


def _frames(pid):
    mappings = re.findall(r"^(\w+)-(\w+) .*\n(?:.*\n)*?Rss: +(\d+)",
                          Path(f"/proc/{pid}/smaps").read_text(), re.M)
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for first, end, resident in mappings:
            if int(resident):
                first, end = (int(address, 16) // mmap.PAGESIZE for address in (first, end))
                pagemap.seek(8 * first)
                entries = array.array("Q", pagemap.read(8 * (end - first)))
                yield from (entry & FRAME for entry in entries if entry & PRESENT)


def resident_bytes(pid):
    """With each page once. A sum of Pss would leave out strangers' shares of the libraries."""
    pids = descendants(pid)
    if len(pids) == 1:
        return status_bytes(pid, "VmRSS")
    frames = {frame for each in pids for frame in _frames(each)}
    assert frames != {0}, "page frames are hidden without CAP_SYS_ADMIN"
    return len(frames) * mmap.PAGESIZE
