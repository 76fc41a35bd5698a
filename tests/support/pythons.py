"""The Python builds that tests run, and their scripts."""
import json
from pathlib import Path

from support.build import FIXTURES, fixture
from support.processes import read_line, wait_until
from support.profiling import Profiler, finish, open_gate, start_gated
from support.runtimes import runtime

VERSIONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
SCRIPTS = FIXTURES / "python"
BY_TYPE = ("--by", "region,type")
# The same objects in each run, and no files beside the scripts.
STEADY = {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}


def prefix(version):
    return Path("/usr") if version == "3.11" else runtime(f"python-{version}")


def python(version):
    return prefix(version) / f"bin/python{version}"


def compiled_for(version, source, *flags):
    headers = prefix(version) / f"include/python{version}"
    return fixture(f"python/{source}", f"-I{headers}", *flags)


def is_asleep(pid):
    return all("\nState:\tS" in status.read_text()
               for status in Path(f"/proc/{pid}/task").glob("*/status"))


def run_to_gate(target):
    """Returns what the script told on the way."""
    told = []
    open_gate(target)
    while (line := read_line(target.stdout)) != "ready\n":
        assert line, target.communicate()
        told.append(json.loads(line))
    wait_until(lambda: len(list(Path(f"/proc/{target.pid}/task").iterdir())) == 1
               and is_asleep(target.pid))
    return told


def profile_script(interpreter, script, *script_arguments, options=BY_TYPE, env=None):
    """Profiles from the script's first gate to its second. Returns the profile and what it told."""
    target = start_gated([interpreter, SCRIPTS / script, *script_arguments],
                         env={**STEADY, **(env or {})})
    profiler = Profiler("-p", target.pid, *options)
    told = run_to_gate(target)
    profile = profiler.stop()
    finish(target)
    return profile, told


def object_rows(profile):
    return [row for row in profile["rows"] if row.get("type") not in (None, "[buffer]", "[native]")]
