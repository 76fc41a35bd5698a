"""The Python builds that tests run, and their scripts."""
import json
import shutil
from collections import Counter
from pathlib import Path

from support.build import FIXTURES, fixture
from support.processes import output_of, read_line, wait_until
from support.profiling import Profiler, finish, open_gate, start_gated
from support.runtimes import runtime

VERSIONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
SCRIPTS = FIXTURES / "python"
BY_TYPE = ("--by", "region,type")
# The same objects in each run, and no files beside the scripts.
STEADY = {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}

# What kinds.py makes.
COUNT, THREADS = 400, 3
KINDS = {"instance": "__main__.Plain", "slotted": "__main__.Slotted", "a_float": "float",
         "big_int": "int", "a_tuple": "tuple", "a_list": "list", "a_dict": "dict",
         "a_string": "str", "digits": "str", "some_bytes": "bytes", "large_bytes": "bytes"}


def prefix(version):
    return Path("/usr") if version == "3.11" else runtime(f"python-{version}")


def python(version):
    return prefix(version) / f"bin/python{version}"


def compiled_for(version, source, *flags):
    headers = prefix(version) / f"include/python{version}"
    return fixture(f"python/{source}", f"-I{headers}", *flags)


def home(version):
    """The environment for an interpreter that is away from its library."""
    return {**STEADY, "PYTHONHOME": str(prefix(version))}


def embedding(version, source):
    library = prefix(version) / "lib"
    return compiled_for(version, source, f"-L{library}", f"-lpython{version}",
                        f"-Wl,-rpath,{library}")


def stripped(version):
    output_of(["strip", "-o", "python3", python(version)])
    return Path("python3").resolve()


def unneeded(folder, names):
    return [name for name in names if not name.endswith((".py", ".pyc"))
            and name not in ("encodings", "collections", "__pycache__")]


def copy_python(root, version, script, *arguments):
    """Puts an interpreter into a box. Returns the command that runs the script there."""
    library = f"lib/python{version}"
    output_of(["strip", "-g", "-o", root.path / "bin/python", python(version)])
    root.copy_libraries_of(python(version))
    shutil.copytree(prefix(version) / library, root.path / "python" / library, ignore=unneeded)
    shutil.copytree(SCRIPTS, root.path / "scripts")
    return f"PYTHONHOME=/python /bin/python -S /scripts/{script} {' '.join(map(str, arguments))}"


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


def stacks_of(profile, type):
    """Allocations by the names of their frames, innermost first."""
    stacks = Counter()
    for sample, names, _ in profile.stacks():
        if sample.get("type") == type:
            stacks[tuple(names)] += sample["allocs"]
    return stacks


def kinds(fate, count=COUNT):
    return "kinds.py", count, THREADS, fate


def check_kinds(profile, live, count=COUNT):
    """`live` is whether the objects were kept, or None if frees were not followed."""
    made = count * THREADS
    rows = {name: profile.row(name, type=type) for name, type in KINDS.items()}
    assert {name: (row["allocs"], row.get("live")) for name, row in rows.items()} == \
        {name: (made, None if live is None else made * live) for name in KINDS}
    assert rows["a_float"]["bytes"] == made * (0.5).__sizeof__()
    assert not profile.rows(type="[unknown]") and not profile.rows(region="[unknown]")
    assert profile["quality"]["lost"] == 0
