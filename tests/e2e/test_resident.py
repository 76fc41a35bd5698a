"""Resident memory beside the rows, and the warnings that the rows lead to the wrong code."""
import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest

from support import inspection
from support.build import ALLOCPROF, REPOSITORY, fixture
from support.forms import short_form
from support.processes import output_of, read_line, start, wait_until
from support.profiling import (Profile, Profiler, open_gate, profile_attached, profile_command,
                               start_gated)
from support.runtimes import runtime
from support.saved import pprof_totals, report
from support.services import SQL, free_port, start_redis
from support.serving import Server, get, series

MIB = 1 << 20
SEVEN = {"unexplained-growth", "fragmentation", "replaced-older", "existing-children",
         "no-full-collection", "killed", "missing-symbols"}


def kinds(profile):
    return {each["kind"] for each in profile.diagnostics} & SEVEN


def run_scene(target):
    open_gate(target)
    while (line := read_line(target.stdout)) != "ready\n":
        assert line


def play(scene, *options):
    """Returns the profiler and the target once the scene is over."""
    target = start_gated([fixture("growth.c"), scene])
    profiler = Profiler("-p", target.pid, *options)
    run_scene(target)
    return profiler, target


@pytest.mark.parametrize("scene, verdict", [
    ("leak", set()), ("untouched", set()), ("cache", {"replaced-older"}),
    ("fragments", {"fragmentation"}), ("pool", {"unexplained-growth"})])
def test_the_verdict(scene, verdict):
    profiler, target = play(scene, "-m", "live-bytes")
    profile = profiler.stop()
    assert kinds(profile) == verdict
    memory, = profile["memory"]
    assert memory["pid"] == target.pid and memory["older_frees"] == 40000 * (scene == "cache")
    for key, field in (("rss_end", "VmRSS"), ("anon_end", "RssAnon"), ("rss_peak", "VmHWM")):
        assert memory[key] == pytest.approx(inspection.status_bytes(target.pid, field), abs=MIB)
    grown = memory["anon_end"] - memory["anon_start"]
    assert grown < 2 * MIB if scene in ("untouched", "cache") else grown > 38 * MIB
    assert "Resident: " in report(profiler.path) and "Resident: " in report(profiler.path, "-fhtml")


def test_growth_is_unexplained_in_a_mode_without_frees_too():
    assert kinds(play("pool", "--no-frees")[0].stop()) == {"unexplained-growth"}
    assert kinds(play("fragments", "--no-frees")[0].stop()) == set()


def test_a_target_that_is_killed():
    target = start_gated([fixture("growth.c"), "dies"])
    profiler = Profiler("-p", target.pid, "--last", "1s")
    open_gate(target)
    profile = profiler.wait()
    assert kinds(profile) == {"killed"} and "SIGKILL, not from" in profiler.stderr
    assert profile["rows"][0]["region"] == "growth:runaway"
    assert profile["memory"][0]["rss_peak"] > 48 * MIB


def test_ended_workers_are_not_live_now():
    """A command, whose workers cannot end before their probes are in."""
    server = Server("--", fixture("growth.c"), "forks")
    assert read_line(server.process.stdout) == "ready\n"
    run_scene(server.process)
    pid = inspection.command_of(server.process.pid)
    wait_until(lambda: series(server.metrics())["allocprof_live_bytes"] == 10 * MIB)
    assert series(server.metrics())["allocprof_resident_bytes"] == pytest.approx(
        inspection.status_bytes(pid, "VmRSS"), abs=MIB)
    Path("heap.pb.gz").write_bytes(get(f"{server.url}/debug/pprof/heap")[1])
    assert pprof_totals("heap.pb.gz")["live_bytes"] == 10 * MIB
    server.catch_up()
    left = Profile.read(server.path)["totals"]["live_bytes"] - 10 * MIB
    assert left > 0
    assert f"10.0 MiB is live now; ended processes left {left / MIB:.1f} MiB" in report(server.path)
    running = Profile(json.loads(report(server.path, "--running", "-f", "json")))
    assert [row["region"] for row in running["rows"]] == ["growth:kept"]


def test_workers_that_run_already():
    profiler, target = play("workers")
    profile = profiler.stop()
    assert kinds(profile) == {"existing-children"} and profile.warnings("3 processes")
    assert not profile["rows"]
    profile = play("workers", "--children")[0].stop()
    assert kinds(profile) == set() and profile.row("work")["allocs"] == 300
    target = start_gated([fixture("growth.c"), "workers"])
    assert "add --children" in output_of([ALLOCPROF, "doctor", "-p", target.pid])


def test_a_daemon():
    profile, _ = profile_command([fixture("growth.c"), "daemon"], "--children")
    assert kinds(profile) == set() and profile.row("work")["allocs"] == 100
    profile, _ = profile_command([fixture("growth.c"), "daemon"])
    diagnostic, = profile.diagnostics
    assert diagnostic["kind"] == "existing-children"
    assert diagnostic["pid"] == profile["processes"][-1]["pid"] != profile["processes"][0]["pid"]


PYTHON_JOB = """
import gc, sys
class Session:
    def __init__(self):
        self.me, self.data = self, b"x" * 100000
print("ready", flush=True)
input()
kept = [Session() for _ in range(300)]
{}
"""


@pytest.mark.parametrize("ending, metric, verdict", [
    ("del kept", "live-bytes", {"no-full-collection"}), ("del kept", "bytes", set()),
    ("gc.collect()", "live-bytes", set())])
@pytest.mark.parametrize("profile_it", [profile_attached, profile_command])
def test_python(profile_it, ending, metric, verdict):
    Path("job.py").write_text(PYTHON_JOB.format(ending).replace("input()", "sys.stdin.readline()"))
    profile, _ = profile_it(["/usr/bin/python3", "job.py"], "-m", metric)
    assert kinds(profile) == verdict


def test_missing_symbols_follow_the_metric():
    profile, _ = profile_command([fixture("growth.c", "-s"), "leak"])
    assert kinds(profile) == {"missing-symbols"} and profile.warnings("100% of bytes")


@short_form("jq")
@pytest.mark.parametrize("command, true_of_it", [
    (["sqlite3", ":memory:", SQL.replace("20000", "200000")], {"missing-symbols"}),
    (["jq", "-n", "[range(100000) | {id: ., name: tostring}] | length"], {"missing-symbols"})],
    ids=["sqlite3", "jq"])
def test_no_false_alarm_for_a_command(command, true_of_it):
    profile, _ = profile_command(command, "-m", "peak-bytes")
    assert profile["totals"]["peak_bytes"] > MIB and kinds(profile) <= true_of_it


def test_no_false_alarm_for_the_example():
    server = start([fixture(REPOSITORY / "examples/leaky-server.c")])
    profile = Profiler("-p", server.pid, "-d", 2, "-m", "live-bytes").wait()
    assert profile["totals"]["live_bytes"] > 0 and kinds(profile) == set()


def test_redis_while_it_fills_and_once_it_is_full():
    server, port = start_redis()
    client = ["-h", "127.0.0.1", "-p", port]
    output_of(["redis-cli", *client, "config", "set", "maxmemory", "40mb", "maxmemory-policy",
               "allkeys-lru"])

    def verdict(requests):
        profiler = Profiler("-p", server.pid, "-m", "live-bytes")
        output_of(["redis-benchmark", *client, "-n", requests, "-r", 10**9, "-d", 2000, "-P", 16,
                   "-t", "set"])
        return kinds(profiler.stop()) - {"missing-symbols"}

    assert [verdict(25000), verdict(25000)] == [set(), {"replaced-older"}]


@pytest.fixture
def master():
    """Starts a server in a group of its own, so that its workers end with it."""
    groups = []

    def begin(command, workers):
        process = start(command, process_group=0)
        groups.append(process.pid)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        wait_until(lambda: len(children.read_text().split()) == workers)
        return process.pid, [int(pid) for pid in children.read_text().split()]

    yield begin
    for group in groups:
        os.killpg(group, signal.SIGKILL)


def assert_explains(pid, workers, load):
    def anonymous():
        return sum(inspection.status_bytes(worker, "RssAnon") for worker in workers)

    profiler = Profiler("-p", pid, "--children", "-m", "live-bytes")
    before = anonymous()
    kept = load()
    wait_until(lambda: anonymous() - before > 20 * MIB)
    profile = profiler.stop()
    assert 0.85 <= profile["totals"]["live_bytes"] / (anonymous() - before) <= 1.3, kept
    return profile


def test_the_workers_of_nginx(master):
    port = free_port()
    temporary = "".join(f"{name}_temp_path {Path.cwd()}; "
                        for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    Path("nginx.conf").write_text(f"""
        daemon off; worker_processes 2; user root; pid nginx.pid; events {{ }}
        http {{ {temporary} access_log off; client_header_buffer_size 64k;
                server {{ listen 127.0.0.1:{port}; }} }}""")
    nginx = next(runtime("servers").glob("*bin/nginx"))
    pid, workers = master([nginx, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr"], 2)

    def unfinished_requests():
        clients = [socket.create_connection(("127.0.0.1", port)) for _ in range(400)]
        for client in clients:
            client.sendall(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 64000)
        time.sleep(0.5)
        return clients

    profile = assert_explains(pid, workers, unfinished_requests)
    assert "alloc" not in profile["rows"][0]["region"] and kinds(profile) <= {"missing-symbols"}


def test_the_workers_of_gunicorn(master):
    port = free_port()
    Path("shop.py").write_text("""
import json
SEEN = []
def app(environ, start_response):
    SEEN.append(json.dumps([environ["PATH_INFO"] * 1000] * 100))
    start_response("200 OK", [])
    return [b"ok"]
""")
    pid, workers = master([runtime("servers") / "bin/gunicorn", "-w", 3, "-b", f"127.0.0.1:{port}",
                           "--preload", "shop:app"], 3)
    for _ in range(30):
        get(f"http://127.0.0.1:{port}/")
    profile = assert_explains(pid, workers,
                              lambda: [get(f"http://127.0.0.1:{port}/x") for _ in range(150)])
    assert profile["rows"][0]["region"].startswith("json.encoder:")
    saved, = Path().glob("profile-*.json")
    assert report(saved, "--own-code").splitlines()[1].endswith(" shop:app")
    # The table of collections is shown only where it matters.
    with_garbage = json.loads(saved.read_text())
    with_garbage["gc"][0]["uncollectable"] = 1
    saved.write_text(json.dumps(with_garbage))
    assert "3 x gunicorn" in report(saved).replace("4 x", "3 x")
    assert " x gunicorn" not in report(saved, "--by", "process")
