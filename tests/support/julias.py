"""Running the Julia fixtures, on the test runtimes or on altered copies of them."""
import json
import re
import shutil
from pathlib import Path

from support.build import BUILD, FIXTURES
from support.processes import read_line
from support.profiling import Profiler, finish, open_gate, start_gated
from support.runtimes import runtime

VERSIONS = ("1.10", "1.12")
SCRIPTS = FIXTURES / "julia"
# The empty entry adds the depots that come with Julia.
ENV = {"JULIA_DEPOT_PATH": f"{BUILD}/fixtures/julia-depot:", "OPENBLAS_NUM_THREADS": "1"}


def home(version):
    return runtime(f"julia-{version}")


def command(prefix, script, *arguments, threads=1):
    return [prefix / "bin/julia", "--startup-file=no", f"--threads={threads}", SCRIPTS / script,
            *arguments]


def start_julia(prefix, script, *arguments, threads=1):
    return start_gated(command(prefix, script, *arguments, threads=threads), env=ENV)


def profile_window(target, *arguments, **options):
    """Profiles from the first gate to the second. Returns the profile and the JSON after that."""
    profiler = Profiler("-p", target.pid, *arguments, **options)
    open_gate(target)
    assert read_line(target.stdout) == "done\n", target.communicate()
    profile = profiler.stop()
    return profile, json.loads(finish(target))


def altered(version, directory, *libraries):
    """An installation of links, but for real copies of `libraries`. Returns it and the copies."""
    source, prefix = home(version), Path(directory).resolve()
    for folder in ("", "bin", "lib", "lib/julia"):
        (prefix / folder).mkdir(exist_ok=True)
        for path in (source / folder).iterdir():
            name = path.relative_to(source)
            if str(name) in ("bin", "lib", "lib/julia"):
                continue
            # Julia finds its other files from where these two really are.
            if path.name == "julia" or path.name.startswith(("libjulia.", *libraries)):
                shutil.copy(path, prefix / name, follow_symlinks=False)
            else:
                (prefix / name).symlink_to(path)
    return prefix, *((prefix / "lib/julia" / f"{name}.so").resolve() for name in libraries)


def copy_into(root, version):
    """Puts the files that a running Julia maps into a box's root, and the scripts."""
    julia = start_julia(home(version), "loop.jl")
    mapped = re.findall(r" (/\S+)$", Path(f"/proc/{julia.pid}/maps").read_text(), re.M)
    finish(julia)
    for path in {*filter(Path.is_file, map(Path, mapped)), *SCRIPTS.glob("*.jl")}:
        root.copy(path)
    root.copy_libraries_of("/bin/true")
    for link in (*home(version).glob("lib/*.so*"), *home(version).glob("lib/julia/*.so*")):
        if link.is_symlink():
            (root.path / link.relative_to("/")).symlink_to(link.readlink())


def frames_of(profile, sample):
    """Each function of its stack, innermost first, with the frame's line as "at"."""
    frames = (profile["frames"][index] for index in profile["stacks"][sample["stack"]]["frames"])
    return [{**profile["functions"][frame["function"]], "at": frame.get("line")}
            for frame in frames]


def unreadable_types(profile):
    types = {sample.get("type") or "" for sample in profile["samples"]}
    return {name for name in types if name == "[unknown]" or "?" in name}
