"""What cannot work gets one line with the cause and the fix, and a status that is not 0."""
import os
import random
import re
import shutil
import struct
import tempfile
from pathlib import Path

import pytest

from support.build import ALLOCPROF, SANITIZED, fixture, go_fixture
from support.processes import output_of, run
from support.profiling import Profiler, finish, profile_attached, start_gated

NOBODY = 65534


def assert_refused(result, status, *words):
    assert result.returncode == status, result
    assert result.stdout == ""
    line, = result.stderr.splitlines()
    assert line.startswith("allocprof: ") and all(word in line for word in words), line


@pytest.fixture
def target():
    return start_gated([fixture("lifecycle.c"), "waits"])


@pytest.fixture
def public():
    """A directory that any user can enter and write to."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o777)
        yield Path(path)


def test_not_root(target, public):
    program = shutil.copy(ALLOCPROF, public)
    assert_refused(run([program, "-p", target.pid], user=NOBODY, cwd=public), 1, "root", "sudo")


def test_root_without_capabilities(target):
    result = run(["setpriv", "--bounding-set=-all", ALLOCPROF, "-p", target.pid])
    assert_refused(result, 1, "CAP_SYS_ADMIN", "privileged")


def test_no_such_pid():
    unused = int(Path("/proc/sys/kernel/pid_max").read_text())
    assert_refused(run([ALLOCPROF, "-p", unused]), 1, f"no process has PID {unused}", "pgrep")


def test_a_thread_in_place_of_a_process():
    target = start_gated([fixture("load.c")])
    thread = max(int(name) for name in os.listdir(f"/proc/{target.pid}/task")
                 if int(name) != target.pid)
    assert_refused(run([ALLOCPROF, "-p", thread]), 1, "is a thread", f"-p {target.pid}")


@pytest.mark.parametrize("hidden, cause, fix", [
    ("/sys/kernel/btf", "no BTF", "CONFIG_DEBUG_INFO_BTF"),
    ("/sys/bus/event_source/devices", "no uprobes", "CONFIG_UPROBE_EVENTS")])
def test_a_kernel_without(target, hidden, cause, fix):
    hiding = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {hidden} && exec "$@"', "sh"]
    assert_refused(run([*hiding, ALLOCPROF, "-p", target.pid]), 1, cause, fix)
    doctor = run([*hiding, ALLOCPROF, "doctor"])
    assert doctor.returncode == 1 and f"FAIL  the kernel has {cause}" in doctor.stdout


def test_a_go_program():
    target = start_gated([go_fixture(cgo=False)])
    assert_refused(run([ALLOCPROF, "-p", target.pid]), 1, "no allocator found", "Go", "pprof")
    assert finish(target).startswith("sum ")


def test_a_stripped_static_program():
    program = fixture("lifecycle.c", "-static", "-s", "-w")
    target = start_gated([program, "waits"])
    assert_refused(run([ALLOCPROF, "-p", target.pid]), 1, "no allocator found", "not stripped")
    assert_refused(run([ALLOCPROF, "--", program, "brief"]), 1, "no allocator found")


def test_a_command_that_cannot_run():
    result = run([ALLOCPROF, "--", "./absent"])
    assert_refused(result, 1, "cannot run ./absent", "No such file")


@pytest.mark.parametrize("arguments, named", [
    ("-d 10x", "10x"), ("-d -1", "-1"), ("-d 0", "'0'"), ("-i nan", "nan"), ("-n many", "many"),
    ("--by region,colour", "colour"), ("-m weight", "weight"), ("-f xml", "xml"),
    ("-o out.xml", "out.xml"), ("-p 12ab", "12ab"), ("--runtime java", "java"),
    ("--max-blocks 0", "--max-blocks"), ("--frob", "--frob"), ("-d", "-d"), ("stray", "stray"),
    ("--no-frees -m live", "--no-frees"),
    ("-f folded -m balance", "balance"), ("--comm x", "--comm"), ("-- true", "one target")])
def test_a_bad_option(target, arguments, named):
    assert_refused(run([ALLOCPROF, "-p", target.pid, *arguments.split()]), 2, named)


@pytest.mark.parametrize("path", ["absent/out.json", "/proc/out.json", "folder.json"])
def test_an_unwritable_output_is_refused_before_the_command_runs(path):
    os.mkdir("folder.json")
    assert_refused(run([ALLOCPROF, "-o", path, "--", "touch", "ran"]), 1, f"cannot write {path}")
    assert os.listdir() == ["folder.json"]


def test_a_report_that_cannot_be_written_at_the_end_is_not_lost():
    os.mkdir("gone")
    result = run([ALLOCPROF, "-o", "gone/out.json", "--", "rmdir", "gone"])
    assert result.returncode == 1 and "went to stdout" in result.stderr
    assert result.stdout.startswith('{"version": 1')


def test_a_refused_setrlimit_is_no_error():
    wrapper = Path("refusing").resolve()
    wrapper.write_text(f'#!/bin/sh\nexec {fixture("refuses_limits.c")} {ALLOCPROF} "$@"\n')
    wrapper.chmod(0o755)
    assert run([fixture("refuses_limits.c"), "sh", "-c", "ulimit -n 100"]).returncode != 0
    profile, _ = profile_attached([fixture("lifecycle.c"), "waits"], program=wrapper)
    assert profile.row("briefly")["allocs"] == 100


def test_under_sudo_the_command_and_the_files_are_the_callers(public):
    sudo = {"env": {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}, "cwd": public}
    assert output_of([ALLOCPROF, "-o", "a.json", "--", "id", "-u"], **sudo) == f"{NOBODY}\n"
    assert output_of([ALLOCPROF, "-o", "b.txt", "--as-root", "--", "id", "-u"], **sudo) == "0\n"
    assert {path.name: path.stat().st_uid for path in public.iterdir()} == {
        "a.json": NOBODY, "b.txt": NOBODY}


def test_a_replaced_output_keeps_its_mode_and_owner(tmp_path):
    private = tmp_path / "private.json"
    private.touch(mode=0o600)
    os.chown(private, NOBODY, NOBODY)
    output_of([ALLOCPROF, "-o", private, "--", "true"])
    status = private.stat()
    assert status.st_size and (status.st_mode & 0o777, status.st_uid) == (0o600, NOBODY)


def damaged_copies(whole, count):
    """Cut short, or with noise in the headers, or in what the sections hold."""
    chance = random.Random(1)
    table, = struct.unpack_from("<Q", whole, 0x28)
    number, = struct.unpack_from("<H", whole, 0x3c)
    sections = [struct.unpack_from("<QQ", whole, table + 64 * i + 24) for i in range(1, number)]
    spans = [(16, 1024), (table, 64 * number)] * 4 + [span for span in sections if span[1]]
    for index in range(count):
        data = bytearray(whole)
        if index % 8 == 0:
            del data[chance.randrange(1, len(data)):]
        for start, size in chance.sample(spans, 3):
            for _ in range(6):
                if (at := start + chance.randrange(size)) < len(data):
                    data[at] = chance.choice([0, 0x7f, 0x80, 0xff, chance.randrange(256)])
        yield data


def test_corrupt_files_that_the_target_maps():
    whole = fixture("own_malloc.c", "-shared", "-fPIC").read_bytes()
    paths = [Path(f"damaged-{index}.so") for index in range(200)]
    for path, data in zip(paths, damaged_copies(whole, len(paths))):
        path.write_bytes(data)
    profile, _ = profile_attached([fixture("maps_files.c"), *paths], program=SANITIZED)
    assert profile.row("main")["allocs"] == 1


def test_a_library_whose_debug_strings_never_end():
    whole = fixture("plugin.c", "-shared", "-fPIC", "-DNAME=make", "-DSIZE=11")
    sections = output_of(["readelf", "-SW", whole])
    data = bytearray(whole.read_bytes())
    places = re.findall(r"\.debug_(?:line_)?str +PROGBITS +\w+ (\w+) (\w+)", sections)
    assert len(places) == 2
    for start, size in places:
        start, end = int(start, 16), int(start, 16) + int(size, 16)
        data[start:end] = data[start:end].replace(b"\0", b"x")
    Path("0.so").write_bytes(data)
    profiler = Profiler("--", fixture("lifecycle.c"), "plugins", "./0.so", "make",
                        program=SANITIZED)
    assert profiler.wait().row("make")["allocs"] == 25


def test_a_library_whose_unloaded_parts_are_corrupt():
    """It still runs, so stacks pass through it and its symbols and DWARF are read."""
    whole = fixture("plugin.c", "-shared", "-fPIC", "-DNAME=make", "-DSIZE=11").read_bytes()
    unloaded, chance, arguments = whole.index(b"GCC: "), random.Random(2), []
    for index in range(60):
        data = bytearray(whole)
        for _ in range(30):
            data[chance.randrange(unloaded, len(data))] = chance.randrange(256)
        Path(f"{index}.so").write_bytes(data if index % 6 else data[:unloaded + 40 * index])
        arguments += [f"./{index}.so", "make"]
    profiler = Profiler("--by", "line", "--", fixture("lifecycle.c"), "plugins", *arguments,
                        program=SANITIZED)
    rows = profiler.wait()["rows"]
    assert sum(row["allocs"] for row in rows if row["bytes"] == 11 * row["allocs"]) == 60 * 25


@pytest.mark.parametrize("word, cause", [("--max-o", "several options begin with"),
                                         ("--max-z", "unknown option")])
def test_an_option_that_cannot_be_told(word, cause):
    result = run([ALLOCPROF, word, "5", "--", "true"])
    assert result.returncode == 2 and f"{cause} '{word}'" in result.stderr
