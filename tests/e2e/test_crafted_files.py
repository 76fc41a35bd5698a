"""A small file that a target maps must not hang allocprof or take its memory."""
import contextlib
import lzma
import os
import shutil
import struct
import zlib
from pathlib import Path

import pytest

from support import inspection
from support.build import FIXTURES, fixture
from support.processes import output_of, read_line
from support.profiling import open_gate, profile_command, start_gated
from support.serving import Server

BOMB = 200 << 20


@pytest.mark.parametrize("link", [None, ".gnu_debugaltlink", ".zgnu_debugaltlink"])
def test_dwarf_that_leads_in_circles_or_to_a_pipe(link):
    os.mkfifo("pipe")
    flags = [f"-DLINK={link}", f'-DPIPE="{Path.cwd()}/pipe"'] if link else []
    output_of(["gcc", *flags, FIXTURES / "crafted_dwarf.S", "-o", "app"])
    assert profile_command(["./app"])[0].row("main")["bytes"] == 100


def add_section(name, content):
    Path("content").write_bytes(content)
    output_of(["objcopy", "-S", "--add-section", f"{name}=content", "app"])


def packed_twice():
    def pack(data):
        return b"ZLIB" + struct.pack(">Q", len(data)) + zlib.compress(data)
    # objcopy would unpack a section of the real name.
    add_section(".Zdebug_info", pack(pack(bytes(BOMB))))
    Path("app").write_bytes(Path("app").read_bytes().replace(b".Zdebug", b".zdebug"))


def swollen_mini_debug_info():
    add_section(".gnu_debugdata", lzma.compress(Path("app").read_bytes() + bytes(BOMB), preset=0))


def sparse_link():
    add_section(".gnu_debugaltlink", b"x" * 4321)
    content = Path("app").read_bytes()
    at = content.rindex(struct.pack("<Q", 4321))
    Path("app").write_bytes(content[:at] + struct.pack("<Q", BOMB) + content[at + 8:])
    os.truncate("app", 2 * BOMB)


def bytes_in_memory_files(pid):
    total = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        # The scrape's connection may be closed meanwhile.
        with contextlib.suppress(FileNotFoundError):
            total += link.stat().st_size if "memfd:" in os.readlink(link) else 0
    return total


@pytest.mark.parametrize("craft", [packed_twice, swollen_mini_debug_info, sparse_link])
def test_a_section_that_swells(craft):
    shutil.copy(fixture("inlined.c"), "app")
    craft()
    target = start_gated(["./app", "gate"])
    server = Server("-p", target.pid)
    open_gate(target)
    read_line(target.stdout)
    assert "allocprof_allocations_total 500\n" in server.metrics()
    pid = server.process.pid
    assert inspection.status_bytes(pid, "VmHWM") + bytes_in_memory_files(pid) < BOMB
