"""A report never destroys an input, or another report."""
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.build import ALLOCPROF, fixture
from support.processes import output_of, read_line, run, start
from support.profiling import start_gated
from support.saved import FORMAT_1, report


@pytest.fixture(autouse=True)
def files():
    shutil.copy(FORMAT_1, "a.json")
    shutil.copy(FORMAT_1, "b.json")
    shutil.copy("/bin/true", "program")
    os.symlink("a.json", "soft.txt")
    os.link("a.json", "hard.txt")
    os.symlink("new.json", "dangling.txt")
    os.symlink(".", "here")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def assert_refused(arguments, cause):
    before = contents()
    result = run(["sh", "-c", f'PATH=$PWD:$PATH; exec "$0" {arguments}', ALLOCPROF])
    line, = result.stderr.splitlines()
    assert result.returncode == 2 and cause in line and contents() == before


@pytest.mark.parametrize("arguments", [
    "report a.json -f folded -o a.json", "report a.json -o new.csv -o soft.txt",
    "report a.json -o hard.txt", "report soft.txt -f csv -o here/./a.json",
    "report - -f folded -o a.json <a.json", "report /dev/stdin -o soft.txt <a.json",
    "report a.json >>a.json", "report a.json -f json -o /dev/fd/3 3>>a.json",
    "diff a.json b.json -o a.json", "diff a.json b.json -o b.json"])
def test_a_profile_that_is_read(arguments):
    assert_refused(arguments, "is a profile that is being read")


@pytest.mark.parametrize("arguments", [
    "report b.json -o a.json -o soft.txt", "report b.json -o new.json -o here/dangling.txt",
    "report b.json -o a.json -o - >>a.json", "-o dangling.txt -o new.json -- true"])
def test_two_formats_in_one_file(arguments):
    assert_refused(arguments, "are one file")


@pytest.mark.parametrize("arguments, cause", [
    ("-f json -o program -- ./program", "the command's program"),
    ("-f json -o here/program -- program", "the command's program"),
    ("-o a.json -- cat soft.txt", "the command is given"),
    ("-o a.json -- true --input=a.json", "the command is given"),
    ("-o a.json -- cat <a.json", "the command's input"),
    ("-o a.json -- echo >>a.json", "the command's output"),
    ("report a.json --debug-dir program -f json -o program", "the debug file")])
def test_what_the_command_line_names(arguments, cause):
    assert_refused(arguments, cause)


def test_the_program_of_a_running_target():
    target = start_gated([shutil.copy(fixture("pairs.c"), "./running")])
    for subcommand in ("-d 0.1", "snapshot"):
        assert_refused(f"{subcommand} -p {target.pid} -f json -o running", "the target's program")


def test_a_profile_is_rewritten_whole_whatever_the_view():
    output_of([ALLOCPROF, "--sample", "4K", "-o", "a.json", "--", "sh", "-c", "ls; sleep 0.3"])
    before = json.loads(Path("a.json").read_text())
    report("a.json", "--last", "0.1", "--running", "-n", 1, "-o", "a.json", "-o", "./a.json")
    assert json.loads(Path("a.json").read_text())["rows"] != before["rows"]
    report("a.json", "--by", "region", "-m", "bytes", "-o", "a.json")
    assert json.loads(Path("a.json").read_text()) == before


def test_a_profile_with_an_unknown_part_is_not_rewritten():
    Path("a.json").write_text(json.dumps({**json.loads(FORMAT_1.read_text()), "later": [1]}))
    assert_refused("report a.json -o a.json", 'has the key "later"')


def test_saves_in_one_second_get_a_file_each():
    profiler = start([ALLOCPROF, "-p", start_gated([fixture("pairs.c")]).pid])
    read_line(profiler.stderr)
    for _ in range(3):
        profiler.send_signal(signal.SIGUSR1)
        read_line(profiler.stderr)
    assert len(list(Path().glob("allocprof-*.json"))) == 3
