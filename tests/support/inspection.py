"""What a process holds, as /proc and bpftool tell it."""
import contextlib
import ctypes
import json
import os
import re
from pathlib import Path

from support.processes import output_of


def status_bytes(pid, field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def descriptors(pid):
    """The fdinfo of each, as a dict."""
    found = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found.append(dict(re.findall(r"^(\w+):\s*(.*)$", path.read_text(), re.M)))
        except OSError:
            pass
    return found


def maps(pid):
    """Its BPF maps by id."""
    return {int(info["map_id"]): info for info in descriptors(pid) if "map_id" in info}


def map_bytes(pid):
    return sum(int(info["memlock"]) for info in maps(pid).values())


def _count_keys(number, key_size):
    libbpf = ctypes.CDLL("libbpf.so.1")
    fd, key = libbpf.bpf_map_get_fd_by_id(number), ctypes.create_string_buffer(key_size)
    seen = set()
    # When a key has gone meanwhile, the kernel begins again.
    while libbpf.bpf_map_get_next_key(fd, key if seen else None, key) == 0:
        seen.add(key.raw)
    os.close(fd)
    return len(seen)


def map_entries(pid, *names):
    """Of those maps, or else of all its hash maps."""
    counts = {}
    for number in maps(pid):
        shown = json.loads(output_of(["bpftool", "-j", "map", "show", "id", number]))
        if shown.get("name") in names if names else "hash" in shown["type"]:
            counts[shown["name"]] = _count_keys(number, shown["bytes_key"])
    assert not names or set(counts) == set(names)
    return counts


def _differences(low, loaded, on_disk):
    pages = (page for page in range(0, len(on_disk), 4096)
             if loaded[page:page + 4096] != on_disk[page:page + 4096])
    return {low + at: loaded[at] for page in pages
            for at in range(page, min(page + 4096, len(on_disk), len(loaded)))
            if loaded[at] != on_disk[at]}


def patches(pid, in_file="/", but=()):
    """The bytes of its code that differ from the files, by address: each is a probe or a hook."""
    found = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset, *_ = line.split()
            if permissions != "r-xp" or in_file not in line or any(name in line for name in but):
                continue
            low, high = (int(address, 16) for address in span.split("-"))
            with open(f"/proc/{pid}/map_files/{low:x}-{high:x}", "rb") as file:
                on_disk = os.pread(file.fileno(), high - low, int(offset, 16))
            found |= _differences(low, os.pread(memory.fileno(), len(on_disk), low), on_disk)
    return found


def patched_bytes(pid, in_file="/", but=()):
    return len(patches(pid, in_file, but))


def _children(profiler, is_wanted):
    found = []
    for child in Path(f"/proc/{profiler}/task/{profiler}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += [int(child)] * is_wanted(Path(f"/proc/{child}/comm").read_text())
    return found


def heirs(profiler):
    return _children(profiler, lambda name: name == "allocprof-heir\n")


def command_of(profiler):
    command, = _children(profiler, lambda name: not name.startswith("allocprof"))
    return command


def outer_pid(ancestor, inner_pid):
    """Our PID for a descendant of `ancestor` that is `inner_pid` one namespace down."""
    pending = [ancestor]
    while pending:
        pid = pending.pop()
        levels = re.search(r"NSpid:(.*)", Path(f"/proc/{pid}/status").read_text())[1].split()
        if levels[1:2] == [str(inner_pid)]:
            return pid
        pending += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    raise LookupError(inner_pid)
