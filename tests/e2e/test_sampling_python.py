"""--sample in CPython, beside an exact profile's truths: the script's own, and tracemalloc's."""
import json
from pathlib import Path

import pytest

from support.build import SAMPLER
from support.forms import short_form
from support.processes import output_of, read_line, wait_until
from support.profiling import Profiler, finish, open_gate, profile_command, start_gated
from support.pythons import (BY_TYPE, COUNT, KINDS, SCRIPTS, STEADY, THREADS, VERSIONS,
                             embedding, kinds, profile_script, python, run_to_gate, stripped, home)
from support.runtimes import runtime
from support.services import Django
from support.snapshots import snapshot

EVERY_BLOCK = ("--sample", "1", "--inject")
IN_WINDOWS = ("--sample", "256K", "--inject")
# Others may come from a free list, which is no allocation.
WITHOUT_FREE_LIST = ["instance", "slotted", "a_string", "digits", "some_bytes", "large_bytes"]
CONTAINERS = ["a_tuple", "a_list", "a_dict"]
CLOSES_FREE_LISTS = VERSIONS[VERSIONS.index("3.13"):]


@pytest.mark.parametrize("version", VERSIONS)
def test_types_are_found_across_threads(version):
    profile, _ = profile_script(python(version), *kinds("keep"), options=EVERY_BLOCK + BY_TYPE)
    for name in WITHOUT_FREE_LIST + CONTAINERS * (version in CLOSES_FREE_LISTS):
        assert profile.row(name, type=KINDS[name])["live"] == COUNT * THREADS
    for name in KINDS:
        assert profile.row(name, type=KINDS[name])["live"] > COUNT
    assert not profile.rows(type="[unknown]") and not profile.rows(region="[unknown]")
    assert not profile.warnings("sampler")


@short_form("3.11-command-env0", "3.14-command-env3", "3.15-injected-env6", "3.13-preloaded-env7",
            "3.12-injected-env8")
@pytest.mark.parametrize("version, how, env", [
    *((version, "command", {}) for version in VERSIONS),
    ("3.11", "injected", {}), ("3.15", "injected", {}), ("3.13", "preloaded", {}),
    ("3.12", "injected", {"PYTHONMALLOC": "malloc"}),
    ("3.12", "command", {"PYTHONMALLOC": "malloc"})])
def test_each_byte_counts_once(version, how, env):
    command = [python(version), SCRIPTS / "leaks.py", "no-gc"]
    traced = output_of([command[0], "-X", "tracemalloc", *command[1:]], env=STEADY)
    if how == "command":
        profile, _ = profile_command(command, "--sample", "1", env={**STEADY, **env})
    else:
        profile, _ = profile_script(command[0], "leaks.py", "no-gc",
                                    options=EVERY_BLOCK if how == "injected" else EVERY_BLOCK[:2],
                                    env={"LD_PRELOAD": str(SAMPLER)} if how == "preloaded" else env)
    for name, truth in json.loads(traced.splitlines()[1]).items():
        assert profile.row(name)["live_bytes"] == pytest.approx(truth, rel=0.03, abs=10000), name
    assert profile["totals"]["peak_bytes"] == sum(row["at_peak_bytes"] for row in profile["rows"])
    assert not profile.warnings("sampler")


@short_form("3.14-512K-1")
@pytest.mark.parametrize("mean, widest", [("60K", 0.5), ("512K", 1)])
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_a_leak_of_one_percent_is_the_top_line(version, mean, widest):
    """Only the larger mean has windows, which add to the interval."""
    profile, (truth,) = profile_script(python(version), "slow_leak.py", 120000, options=(
        "--sample", mean, "--inject", "-m", "live-bytes", "--by", "line,type"))
    top, (low, high) = profile["rows"][0], profile["quality"]["intervals"]["live_bytes"]
    line = (SCRIPTS / "slow_leak.py").read_text().splitlines()[top["line"] - 1]
    assert line.endswith("# the leak") and top["type"] == "bytes"
    # Twice the interval of 95% misses once in 10,000 runs.
    assert abs(top["live_bytes"] - truth["live_bytes"]) < high - low < truth["live_bytes"] * widest


@short_form("3.15")
@pytest.mark.parametrize("version", ["3.11", "3.15"])
def test_code_and_types_at_reused_addresses_keep_their_names(version):
    Path("reloaded.py").write_text("def make(): pass\n")
    profile, _ = profile_script(python(version), "names.py", options=EVERY_BLOCK + BY_TYPE)
    for number in range(200):
        assert profile.row(f"made_{number}", type=f"made.Type{number}")["allocs"] == 1


def test_a_build_without_symbols():
    profile, _ = profile_script(stripped("3.14"), *kinds("keep"), options=EVERY_BLOCK + BY_TYPE,
                                env=home("3.14"))
    assert profile.row("instance", type=KINDS["instance"])["live"] == COUNT * THREADS


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_hooks_leave_with_allocprof_and_come_back(version):
    target = start_gated([python(version), SCRIPTS / "hooked.py"], env=STEADY)

    def is_hooked():
        open_gate(target)
        answer = json.loads(read_line(target.stdout))
        assert read_line(target.stdout) == "ready\n"
        return answer
    assert not is_hooked()
    for options in (EVERY_BLOCK, EVERY_BLOCK[:2], EVERY_BLOCK):
        profiler = Profiler(*options, *BY_TYPE, "-p", target.pid)
        assert is_hooked()
        assert profiler.stop().row("makes", type="__main__.Thing")["allocs"] == 5000
        assert not is_hooked()


def ask(target, request):
    """Has busy.py do one thing."""
    target.stdin.write(f"{request}\n".encode())
    return json.loads(read_line(target.stdout))


def start_busy(version):
    return start_gated([python(version), SCRIPTS / "busy.py"], env=STEADY)


@short_form("3.13-kill", "3.15-stop")
@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_busy_python_has_hooks_only_in_windows_and_none_afterwards(version, ending):
    target = start_busy(version)
    before = ask(target, "look")
    assert before == {"hooked": 0, "frees_hooked": 0, "reuses_lists": True}
    profiler = Profiler(*IN_WINDOWS, "-p", target.pid)
    assert ask(target, "look")["hooked"] > 0.9
    ask(target, "get_busy")
    ask(target, "keep")
    during = ask(target, "look")
    assert 0 < during["hooked"] < 0.5 and not during["frees_hooked"]
    if ending == "stop":
        profiler.stop()
    else:
        profiler.process.kill()
    wait_until(lambda: ask(target, "look") == before)


@short_form("two-profilers", "child")
@pytest.mark.parametrize("how", ["alone", "two-profilers", "child", "stripped"])
def test_windows_stand_for_the_time_between_them(how):
    target = start_busy("3.14") if how != "stripped" else start_gated(
        [stripped("3.14"), SCRIPTS / "busy.py"], env=home("3.14"))
    count = 2 if how == "two-profilers" else 1
    profilers = [Profiler(*IN_WINDOWS, "--by", "process,region", "-p", target.pid)
                 for _ in range(count)]
    ask(target, "look")
    if how == "child":
        child = ask(target, "fork")
        # What a child allocates before its probes are in is missing, as a warning says.
        wait_until(lambda: ask(target, "look") and profilers[0].so_far().rows(pid=child))
    truth = ask(target, "churn")
    for profiler in profilers:
        assert profiler.stop().row("churn")["bytes"] == pytest.approx(truth, rel=0.35)


@short_form("3.13")
@pytest.mark.parametrize("version", VERSIONS)
def test_tracemalloc_may_start_and_stop_among_the_windows(version):
    target = start_busy(version)
    profiler = Profiler(*IN_WINDOWS, "-p", target.pid)
    ask(target, "get_busy")
    assert ask(target, "trace") == {"missed": 0}
    assert 0 < ask(target, "look")["hooked"] < 0.5
    profiler.stop()


@short_form("3.13-True", "3.14-False")
@pytest.mark.parametrize("version, embedded", [
    *((version, False) for version in CLOSES_FREE_LISTS), ("3.13", True), ("3.14", True)])
def test_an_object_from_a_free_list_is_charged_to_the_code_that_made_it(version, embedded):
    interpreter = embedding(version, "embeds.c") if embedded else python(version)
    profile, (truth,) = profile_script(interpreter, "recycled.py", 300000, env=home(version),
                                       options=(*IN_WINDOWS, "-m", "live-bytes", "--by", "region"))
    for name, live_bytes in truth.items():
        assert live_bytes / 3 < profile.row(name)["live_bytes"] < live_bytes * 2, name
    # They have made ten times as much, and hold under two picks' worth.
    for name in ("temporaries", "caches"):
        assert profile.row(name)["live_bytes"] < 4 << 20, name
    assert not profile.warnings("Python reuses")


@short_form("3.13")
@pytest.mark.parametrize("version", ["3.11", "3.13", "3.14"])
def test_a_python_that_starts_again_is_still_sampled(version):
    profile, output = profile_command([embedding(version, "restarts.c")], "--sample", "64K",
                                      env=home(version))
    assert len(output.splitlines()) == 3 and not profile.warnings("sampler")
    assert profile["totals"]["bytes"] > 1 << 20


@pytest.mark.parametrize("version, reused", [("3.12", "dicts, lists"), ("3.13", "floats")])
def test_the_types_that_are_still_reused_unseen_are_named(version, reused):
    target = start_busy(version)
    profiler = Profiler("--sample", "16K", "--inject", "-m", "live-bytes", "-p", target.pid)
    ask(target, "floats")
    assert profiler.stop().warnings(f"Python reuses {reused}")


@short_form("3.14")
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_a_snapshot_knows_the_objects_that_were_picked(version):
    def snapshot_after(*options):
        target = start_gated([python(version), SCRIPTS / "recycled.py", 500], env=STEADY)
        profiler = options and Profiler(*options, "-p", target.pid)
        run_to_gate(target)
        if profiler:
            assert profiler.stop()["totals"]["leaked"] == 0
        return snapshot(target.pid, "--by", "holder,type")
    plain, picked = snapshot_after(), snapshot_after(*EVERY_BLOCK, "--by", "holder")
    for kind in ("dict", "list", "tuple"):
        held = [profile.row(holder=f"__main__.{kind}s", type=kind)["live"]
                for profile in (plain, picked)]
        assert held[0] == held[1] >= 500
    assert picked["totals"]["leaked"] <= plain["totals"]["leaked"]


def test_an_exact_profile_sees_through_the_hooks():
    target = start_gated([python("3.13"), SCRIPTS / "kinds.py", *kinds("keep")[1:]], env=STEADY)
    Profiler(*EVERY_BLOCK, "-p", target.pid).stop()
    profiler = Profiler(*BY_TYPE, "-p", target.pid)
    run_to_gate(target)
    profile = profiler.stop()
    finish(target)
    for name, type in KINDS.items():
        assert profile.row(name, type=type)["live"] == COUNT * THREADS


def test_hooks_that_python_replaced_are_named():
    profile, _ = profile_command([python("3.12"), "-X", "dev", "-c", "pass"], "--sample", "1")
    assert profile.warnings("small objects are missing")


@pytest.mark.parametrize("interpreter, env", [
    (lambda: python("3.12"), {"PYTHONTRACEMALLOC": "1"}),
    (lambda: runtime("python-free-threaded") / "bin/python", {})], ids=["tracemalloc", "no-gil"])
def test_a_python_that_cannot_be_hooked_is_named(interpreter, env):
    profile, _ = profile_script(interpreter(), "slow_leak.py", 10, options=EVERY_BLOCK, env=env)
    assert profile.warnings("small objects are missing")


def test_holders_of_sampled_objects():
    profile, _ = profile_command([python("3.13"), SCRIPTS / "slow_leak.py", 5000], "--sample", "8K",
                                 "--by", "region,holder", env=STEADY)
    assert (profile["rows"][0]["region"], profile["rows"][0]["holder"]) == ("__main__:leaks",
                                                                            "__main__.kept")


def test_the_leaks_of_a_django_service():
    with Django(workers=2) as shop:
        shop.visit(20)
        profiler = Profiler("--sample", "2K", "--inject", "--children", "--own-code", "-m",
                            "live-bytes", "--by", "region", "-p", shop.master.pid)
        shop.visit(300)
        profile = profiler.stop()
    own = [row["region"] for row in profile["rows"] if row["region"].startswith("shop.")]
    # The three views that leak hold about as much as each other. listing allocates the most.
    assert own[0] == "shop.views:load"
    assert set(own[1:4]) == {f"shop.views:{view}" for view in ("cart", "checkout", "search")}
    assert profile["rows"][0]["region"] == own[0]
    assert not profile.warnings("Python reuses")
