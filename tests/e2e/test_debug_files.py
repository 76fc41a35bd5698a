"""The forms that debug data comes in, and the places and times that it comes from."""
import json
import os
import shlex
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support.build import ALLOCPROF, FIXTURES, SANITIZED
from support.debuginfod import Debuginfod, build_id
from support.processes import TIMEOUT, output_of, read_line, run, wait_until
from support.profiling import Profile, Profiler, open_gate, profile_command, start_gated
from support.serving import Server, get

SOURCE = (FIXTURES / "inlined.c").read_text().splitlines()
MALLOC, INNER = (next(number for number, line in enumerate(SOURCE, 1) if f"LINE: {mark} " in line)
                 for mark in ("malloc", "inner"))


def sh(script):
    return output_of(["sh", "-ec", script])


def build(flags="", compiler="gcc", name="app"):
    shutil.copy(FIXTURES / "inlined.c", ".")
    sh(f"{compiler} -O2 -g -Wl,--build-id {flags} -c inlined.c -o {name}.o -w; "
       f"{compiler} -Wl,--build-id {name}.o -o {name}")


def build_stripped(flags=""):
    """Leaves the debug file where nothing leads to it."""
    build(flags)
    sh("mkdir -p far/away; objcopy --only-keep-debug app far/away/any.name; strip app")
    return Path("far/away/any.name")


def places(profile):
    """The two innermost frames of the fixture's allocations."""
    found = set()
    for sample in profile["samples"]:
        frames = [profile["frames"][i] for i in profile["stacks"][sample["stack"]]["frames"][:2]]
        if sample["bytes"] == 100 * sample["allocs"]:
            found.add(tuple((profile["functions"][frame["function"]]["name"],
                             os.path.basename(frame.get("file", "")), frame.get("line"))
                            for frame in frames))
    return found


def assert_whole(profile, allocs=1000):
    assert places(profile) == {(("inner", "inlined.c", MALLOC), ("outer", "inlined.c", INNER))}
    assert profile.row("inner")["allocs"] == allocs
    assert not profile.diagnostics


def kinds(profile):
    return [each["kind"] for each in profile.diagnostics]


def profile(*arguments, program=SANITIZED, **options):
    return profile_command(["./app"], *arguments, program=program, **options)[0]


def reported(path, *arguments, **options):
    return Profile(json.loads(output_of([SANITIZED, "report", path, "-f", "json", *arguments],
                                        **options)))


def saved_unnamed():
    output_of([ALLOCPROF, "-o", "saved.json", "--", "./app"])
    assert kinds(Profile.read("saved.json")) == ["missing-symbols"]
    os.remove("app")
    return "saved.json"


@pytest.mark.parametrize("compiler, flags, then", [
    ("gcc", "", "objcopy --compress-debug-sections=zstd app"),
    ("gcc", "", "objcopy --compress-debug-sections=zlib-gnu app"),
    ("gcc", "-gsplit-dwarf", "objcopy --compress-debug-sections=zstd app.dwo"),
    ("gcc", "-gsplit-dwarf -gdwarf-4", "true"),
    ("clang", "-gsplit-dwarf -fno-builtin -fno-unroll-loops", "true")])
def test_packed_and_split_dwarf(compiler, flags, then):
    build(flags, compiler)
    sh(then)
    assert_whole(profile())


def test_a_dwo_file_that_is_stale_or_a_pipe_is_not_used():
    build("-gsplit-dwarf -O1")
    sh("mkdir stale right; mv app.dwo stale")
    build("-gsplit-dwarf")
    sh("mv app.dwo right; mkfifo app.dwo")
    lacking = profile("--debug-dir", "stale", "--by", "line")
    assert lacking.row("outer")["allocs"] == 1000
    assert lacking.warnings("a .dwo file of app was not found")
    assert_whole(profile("--debug-dir", "stale", "--debug-dir", "right/"))


@pytest.mark.parametrize("is_whole", [True, False])
def test_mini_debug_info(is_whole):
    build()
    sh("objcopy --only-keep-debug app mini; objcopy -S -K outer -K main mini; xz mini; "
       f"{'' if is_whole else 'truncate -s -40 mini.xz;'}"
       "objcopy -S --add-section .gnu_debugdata=mini.xz app")
    assert [row["allocs"] for row in profile().rows("outer")] == [1000] * is_whole


def test_debug_dir_prefers_dwarf_and_takes_no_other_build():
    build("-O1", name="other")
    build_stripped()
    sh("mkdir near; mv other near/app; objcopy --strip-debug far/away/any.name near/symbols")
    assert {name for stack in places(profile("--debug-dir", "near")) for name, *_ in stack} == {
        "outer", "main"}
    assert_whole(profile("--debug-dir", "near", "--debug-dir", "far/away/any.name"))


@pytest.mark.parametrize("path, cause", [("nowhere", "No such file"), ("pipe", "Not a directory")])
@pytest.mark.parametrize("rest", [["--", "true"], ["report", "x.json"]], ids=["run", "report"])
def test_a_debug_dir_that_is_none(path, cause, rest):
    os.mkfifo("pipe")
    words = ["--debug-dir", path]
    result = run([ALLOCPROF, *(words + rest if rest[0] == "--" else rest + words)])
    assert result.returncode == 2 and f"--debug-dir '{path}': {cause}" in result.stderr


def test_report_names_a_saved_profile():
    build_stripped()
    saved = saved_unnamed()
    assert kinds(reported(saved)) == ["missing-symbols"]
    assert_whole(reported(saved, "--debug-dir", "far"))
    folded = output_of([ALLOCPROF, "diff", saved, saved, "--debug-dir", "far", "-f", "folded"])
    assert folded.endswith(";outer;inner 100000 100000\n")


def test_report_names_the_functions_of_a_profile_without_addresses():
    """As earlier releases saved it."""
    build_stripped()
    old = json.loads(Path(saved_unnamed()).read_text())
    assert [frame.pop("address") for frame in old["frames"] if "address" in frame]
    Path("old.json").write_text(json.dumps(old))
    assert reported("old.json", "--debug-dir", "far").row("outer")["allocs"] == 1000


@pytest.mark.parametrize("text", ["", "a", "../../x", "f" * 5000])
def test_a_saved_build_id_may_be_any_text(text):
    real = build_id(build_stripped())
    saved = Path(saved_unnamed())
    saved.write_text(saved.read_text().replace(real, text))
    assert kinds(reported(saved, "--debug-dir", "far")) == ["missing-symbols"]


def test_a_slow_debuginfod_holds_up_nothing_and_names_earlier_stacks_too():
    with Debuginfod(build_stripped()) as debuginfod:
        target = start_gated(["./app", "gate"])
        server = Server("-p", target.pid, program=SANITIZED, env=debuginfod.env)
        open_gate(target)
        read_line(target.stdout)
        assert debuginfod.asked.wait(TIMEOUT)
        assert 'region="app:0x' in server.metrics()
        debuginfod.may_answer.set()
        wait_until(lambda: b'region="app:inner"' in get(f"{server.url}/metrics")[1])
        assert_whole(server.stop(), allocs=500)


def test_a_download_is_awaited_at_the_end_until_ctrl_c():
    with Debuginfod(build_stripped()) as debuginfod:
        profiler = Profiler("--", "./app", env=debuginfod.env)
        assert "waiting for 1 debug file(s)" in read_line(profiler.process.stderr)
        assert profiler.stop(signal.SIGINT).warnings("had not come from DEBUGINFOD_URLS")
        debuginfod.may_answer.set()
        assert_whole(reported(profiler.path, env=debuginfod.env))


def test_a_debuginfod_that_is_down():
    build_stripped()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = profile(program=ALLOCPROF, env={
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "*",
            "DEBUGINFOD_CACHE_PATH": os.path.abspath("cache")})
    assert result.warnings("cannot download debug files: Connection refused")
    assert result["totals"]["allocs"] == 1000


def test_elfutils_debuginfod_with_what_dwz_moved_out():
    """It listens on every address, so it gets a network of its own."""
    build(name="twin")
    build()
    sh("mkdir store; dwz -m store/common -M /nowhere/common app twin; "
       "objcopy --only-keep-debug app store/app.debug; strip app")
    ours = shlex.quote(str(ALLOCPROF))
    output_of(["unshare", "--net", "sh", "-ec", f"""
        busybox ip link set lo up
        {ours} -o saved.json -- ./app
        debuginfod -d :memory: -p 8002 -F store >log 2>&1 &
        trap "kill $!" EXIT
        for id in {build_id("app")} {build_id("store/common")}; do
            until busybox wget -q -O got http://127.0.0.1:8002/buildid/$id/debuginfo; do
                kill -0 $!; sleep 0.1
            done
        done
        export DEBUGINFOD_URLS=http://127.0.0.1:8002
        DEBUGINFOD_CACHE_PATH=$PWD/one {ours} -o during.json -- ./app
        DEBUGINFOD_CACHE_PATH=$PWD/two {ours} report saved.json -o after.json
        """], env={"no_proxy": "*", "http_proxy": ""})
    assert kinds(Profile.read("saved.json")) == ["missing-symbols"]
    assert_whole(Profile.read("during.json"))
    assert_whole(Profile.read("after.json"))
