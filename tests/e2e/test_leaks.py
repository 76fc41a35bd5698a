"""--by holder and leaked_bytes at the end of a profile."""
import pytest

from support import swift
from support.build import ALLOCPROF, SAMPLER, SANITIZED, fixture, fixture_on
from support.forms import short_form, sized
from support.processes import output_of, read_line, run, wait_until
from support.profiling import Profile, Profiler, finish, open_gate, profile_command, start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, python
from support.snapshots import LOST, check_holders, check_lost, is_at_gate, kinds, snapshot, summed
from support.valgrind import valgrind_lost

BOTH = ("--by", "region,holder", "--skip", "chain")
PERL = ["perl", "-e", "my %table = map { $_ => [$_] } 1 .. 5000"]


def holders(profile, function):
    return summed(profile.rows(function), "holder", "live")


@pytest.mark.parametrize("allocator", ["glibc", "glibc-static"])
def test_each_kind_of_root_at_exit(allocator):
    profile, _ = profile_command([fixture_on(allocator, "lost.c")[0]], *BOTH, program=SANITIZED)
    check_lost(profile)
    for function, holder in (("keep_list", "lost:kept_list"), ("keep_inside", "lost:kept_inside"),
                             ("keep_in_thread_local", "lost:kept_by_thread"),
                             ("keep_in_mapping", "[anonymous]"),
                             ("keep_in_older", "lost:kept_in_older")):
        assert holders(profile, function) == {holder: 1000}
    assert profile["view"]["metric"] == "live_bytes" and not profile.diagnostics
    assert sum(row["live_bytes"] for row in profile["rows"]) == profile["totals"]["live_bytes"]


def at_second_gate(*options, env=None):
    target = start_gated([fixture("lost.c"), "wait"], env=env)
    profiler = Profiler("-p", target.pid, *options)
    open_gate(target)
    assert read_line(target.stdout) == "ready\n"
    wait_until(lambda: is_at_gate(target.pid))
    return profiler.stop(), target


def test_each_kind_of_root_while_attached():
    profile, target = at_second_gate(*BOTH)
    check_lost(profile)
    for function, holder in (("keep_in_older", "[older heap]"), ("keep_list", "lost:kept_list"),
                             ("keep_on_stack", "lost:keep_on_stack (local held)"),
                             ("keep_in_register", "lost:keep_in_register (local held)")):
        assert holders(profile, function) == {holder: 1000}
    assert snapshot(target.pid)["totals"]["leaked"] == profile["totals"]["leaked"] == 4001
    finish(target)


def test_a_sampled_profile():
    profile, _ = at_second_gate(*BOTH, "--sample", "1K", env={"LD_PRELOAD": str(SAMPLER)})
    assert summed(profile["rows"], "region", "leaked_bytes") == {
        f"lost:{name}": pytest.approx(size, abs=5 * (1024 * size) ** 0.5)
        for name, size in LOST.items()}
    assert all(row["leaked_bytes"] == row["live_bytes"] for row in profile["rows"]
               if row["region"].startswith("lost:lose"))
    assert set(holders(profile, "keep_list")) == {"lost:kept_list"}
    assert set(holders(profile, "keep_inside")) == {"lost:kept_inside"}


@pytest.mark.parametrize("name", ["lost", "thread", "perl", "ld", "sort"])
def test_as_much_is_lost_as_valgrind_finds(name):
    command = {"lost": [fixture("lost.c")], "thread": [fixture("lost.c"), "thread"], "perl": PERL,
               "ld": ["ld", "-r", "-o", "joined.o", fixture("lost.c", "-c")],
               "sort": ["sort", SCRIPTS / "holders.py"]}[name]
    env = {"PERL_HASH_SEED": "0"}
    profile, _ = profile_command(command, "-m", "leaked-bytes", env=env)
    truth = valgrind_lost(command, env=env)
    assert truth > 0 and profile["totals"]["leaked_bytes"] == pytest.approx(truth, rel=0.01)


@short_form("glibc", "jemalloc")
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_a_busy_service_has_its_leak_told_from_its_cache(allocator):
    program, env = fixture_on(allocator, "audit.cc")
    target = start_gated([program], env=env)
    for _ in range(sized(1, 10)):
        # The latest blocks are unsettled, and more of them if the scan waits for a core.
        profile = Profiler("-p", target.pid, "-d", 3, "--by", "region,holder").wait()
        lost, listed = holders(profile, "audit"), holders(profile, "note")
        assert lost["[unreachable]"] >= 0.9 * sum(lost.values()) > 90
        assert sum(holders(profile, "look_up").values()) > 500
        assert set(summed(profile["rows"], "region", "leaked")) == {"audit:audit"}
        assert listed["audit:journal"] >= 0.9 * sum(listed.values())
        assert "unwalked-allocator" not in kinds(profile)


def test_a_limit_is_a_leak_check():
    def check(*options, command=(fixture("lost.c"),)):
        return run([ALLOCPROF, "--limit", "leaked-bytes=0", *options, "--", *command])

    result = check("-o", "lost.json", "--excuse", "lose_l*")
    rest = sum(size for name, size in LOST.items() if not name.startswith("lose_l"))
    assert result.returncode == 3 and f"leaked_bytes = {rest:,}, over 0" in result.stderr
    alone = check("--no-follow")
    assert alone.returncode == 3 and alone.stdout.startswith("LEAKED BYTES")
    assert check(command=["sh", "-c", f"{fixture('lost.c')}; true"]).returncode == 3
    excused = check("--excuse", "lost:lose_*")
    assert excused.returncode == 0 and "--excuse leaves out 656.2 KiB" in excused.stdout
    assert check(command=["sh", "-c", "exec ls /"]).returncode == 0

    output_of([ALLOCPROF, "report", "lost.json", "--excuse", "none", *BOTH, "-o", "again.json"])
    check_lost(Profile.read("again.json"))
    output_of([ALLOCPROF, "report", "lost.json", "--limit", f"leaked-bytes={rest}"])


def test_the_simplest_leak_is_not_hidden_by_a_stale_stack(tmp_path):
    source = tmp_path / "one.c"
    source.write_text("#include <stdlib.h>\nint main(void) { char *p = malloc(100); return !p; }")
    for level in ("-O0", "-O2"):
        profile, _ = profile_command([fixture(source, level)], "-m", "leaked")
        assert profile["totals"]["leaked_bytes"] == 100


def test_what_a_thread_has_in_hand_when_it_is_stopped_is_not_leaked():
    profile, _ = profile_command([fixture("killed_at_work.c")], "--by", "holder", status=128 + 15)
    assert summed(profile["rows"], "holder", "live_bytes") == {
        "killed_at_work:main (local)": 200, "[thread killed_at_work]": 100}


def test_a_process_that_ends_unseen_is_not_called_clean():
    target = start_gated([fixture("lost.c"), "wait"])
    profiler = Profiler("-p", target.pid, "--by", "holder", "--limit", "leaked-bytes=0")
    open_gate(target)
    finish(target)
    profile = profiler.wait(status=1)
    assert [row["holder"] for row in profile["rows"]] == ["[not scanned]"]
    assert "leaked_bytes" not in profile["totals"] and "not-scanned" in kinds(profile)


@short_form("3.11", "3.14")
@pytest.mark.parametrize("version", VERSIONS)
def test_who_made_and_who_holds_python_objects(version):
    target = start_gated([python(version), "-c", "import asyncio, json, sys; input('ready\\n'); "
                          "exec(open(sys.argv.pop(1)).read())", SCRIPTS / "holders.py", 200],
                         env=STEADY)
    profiler = Profiler("-p", target.pid, "--by", "holder,type,region")
    open_gate(target)
    while read_line(target.stdout) != "ready\n":
        assert target.poll() is None
    wait_until(lambda: is_at_gate(target.pid))
    profile = profiler.stop()
    check_holders(profile, 200)
    assert profile.row(type="__main__.InCache")["region"].startswith("__main__:make")
    assert profile.row(holder="[garbage]", type="bytes")["region"] == "__main__:Cycle.__init__"


def test_python_is_scanned_before_it_shuts_down():
    profile, _ = profile_command([python("3.11"), SCRIPTS / "extensions.py", "exit"], "--by",
                                 "holder,type,region", "--own-code", env=STEADY)
    assert profile.row("lose", type="__main__.Lost", holder="[unreachable]")["leaked"] >= 990
    data = profile.row("fill.<locals>.<listcomp>", type="[native]", holder="__main__.FRAMES")
    assert data["live_bytes"] == pytest.approx(10 * 500 * 250 * 8, rel=0.01)


@short_form("3.12", "3.15")
@pytest.mark.parametrize("version", VERSIONS)
def test_python_itself_leaks_nothing(version):
    """Among its buffers are some that look like objects, which nothing would point to."""
    profile, _ = profile_command([python(version), "-c", "import json, signal"], "-m", "leaked")
    assert profile["totals"]["live"] > 10_000 and profile["totals"]["leaked"] == 0


def test_swift_cycles_and_lost_references():
    profile, _ = profile_command(swift.objects(), "--by", "type,holder")
    leaked = {type: count for type, count in summed(profile["rows"], "type", "leaked").items()
              if type != "[native]"}
    assert leaked.keys() == {swift.RING, swift.HELD}
    assert leaked[swift.RING] >= swift.LEAKS - 1 and leaked[swift.HELD] >= swift.LEAKS


@pytest.mark.parametrize("options, message", [
    ("--by holder --no-frees", "--by holder needs frees"),
    ("-m leaked-bytes --max-overhead 5", "leaked_bytes needs frees"),
    ("--by holder --gc-only", "leave out --gc-only"), ("--by holder --last 1", "leave out --last"),
    ("--by holder -m allocs", "allocs cannot rank"), ("--excuse x", "is for leaks")])
def test_wrong_usage(options, message):
    result = run([ALLOCPROF, *options.split(), "--", "true"])
    assert result.returncode == 2 and message in result.stderr


def test_holders_must_have_been_recorded():
    output_of([ALLOCPROF, "-o", "plain.json", "--", fixture("lost.c")])
    assert "leaked" not in Profile.read("plain.json")["totals"]
    result = run([ALLOCPROF, "report", "plain.json", "--by", "holder"])
    assert result.returncode == 2 and "profile again with --by holder" in result.stderr
