"""-a, always inside a box."""
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import inspection
from support.build import LIBRARIES, fixture_on, go_fixture
from support.forms import sized
from support.lifecycles import check_forks, lifecycle
from support.processes import wait_until
from support.profiling import assert_matches, finish, ledgers, start_gated
from support.runtimes import unavailable

PER_IMAGE_MAPS = ("processes", "rows", "chunks", "blocks", "more_blocks")


@pytest.fixture
def box(box):
    """With a process that keeps libc mapped, so that it is probed from the start."""
    box.root.install(lifecycle())
    box.start_gated("lifecycle waits")
    return box


def run_through_gate(box, started):
    pid, open_gate, log = started
    open_gate()
    return box.sh(f"wait {pid} && cat {log}")


def test_any_mix_of_allocators(box):
    allocators = ("glibc", "musl", "jemalloc", "tcmalloc", "glibc-static")
    for name in allocators:
        box.root.install(fixture_on(name, "lifecycle.c")[0], f"/bin/{name}")
    started = {name: box.start_gated(f"{name} waits {10 + 2 * i}")
               for i, name in enumerate(allocators)}
    profiler = box.start_profiler("-a -o /tmp/table.txt")
    truths = {name: ledgers(run_through_gate(box, one))[0] for name, one in started.items()}
    profile = profiler.stop()
    for name, ledger in truths.items():
        assert_matches(profile.row("briefly", process=name, pid=ledger["pid"]), ledger["briefly"])
    assert "each one pays" in profiler.stderr
    assert not profile.rows(process="allocprof")
    assert box.sh("head -n 1 /tmp/table.txt").split()[-2:] == ["PROCESS", "REGION"]


def test_forks_and_execs(box):
    profiler = box.start_profiler("-a")
    output = run_through_gate(box, box.start_gated("/bin/lifecycle forks"))
    check_forks(profiler.stop(), output)


def test_a_thousand_short_processes(box):
    box.root.copy(lifecycle(), "/bin/short")
    profiler = box.start_profiler("-a --exact --by process,region")
    box.sh("lifecycle spawns 1000 /bin/short brief")
    profile = profiler.stop()
    rows = profile.rows(process="short")
    assert len({row["image"] for row in rows}) == 1000
    assert [sum(row[name] for row in rows) for name in ("allocs", "bytes", "frees")] == [
        10000, 1000000, 5000]
    assert sum(row["allocs"] for row in profile.rows("briefly")) >= 9500


def test_short_processes_on_a_new_allocator_are_never_missed_in_silence(box):
    box.root.copy(fixture_on("musl-static", "lifecycle.c")[0], "/bin/short")
    profiler = box.start_profiler("-a --comm short")
    box.sh(f"kill -STOP {profiler.pid}; lifecycle spawns 3 /bin/short brief; "
           f"kill -CONT {profiler.pid}")
    profile = profiler.stop()
    assert profile["totals"]["allocs"] == 0 and profile.warnings("3 process(es) ended too soon")


def test_outsiders_are_neither_reported_nor_probed_for(box):
    """They are ours, and run files that were copied for them."""
    jemalloc = shutil.copy(LIBRARIES / "libjemalloc.so.2", Path("libjemalloc.so.2").resolve())
    on_other_file = start_gated([lifecycle(), "waits"], env={"LD_PRELOAD": str(jemalloc)})
    profiler = box.start_profiler("-a")
    on_probed_file = start_gated(
        [lifecycle(), "waits"], env={"LD_LIBRARY_PATH": f"{box.root.path}/lib/x86_64-linux-gnu"})
    newcomer = start_gated([lifecycle(), "waits"], env={"LD_PRELOAD": str(jemalloc)})
    run_through_gate(box, box.start_gated("lifecycle waits 8"))
    assert inspection.patched_bytes(on_probed_file.pid) > 0
    assert inspection.patched_bytes(on_other_file.pid) == 0
    assert inspection.patched_bytes(newcomer.pid) == 0
    for outsider in (on_other_file, on_probed_file, newcomer):
        finish(outsider)
    assert [row["allocs"] for row in profiler.stop().rows("briefly")] == [8]


def test_thousands_of_processes_leave_nothing_behind(box):
    count = sized(5000, 20000)
    profiler = box.start_profiler("-a --exact --max-rows 500")
    pid = inspection.outer_pid(box.process.pid, profiler.pid)

    def held():
        return len(inspection.descriptors(pid)), inspection.map_entries(pid, *PER_IMAGE_MAPS)

    def churn(processes):
        box.sh(f"lifecycle spawns {processes}")
        # Commands of the box's shell come and go too.
        wait_until(lambda: held()[1]["rows"] + held()[1]["blocks"] + held()[1]["more_blocks"] == 0)

    churn(2000)
    wait_until(lambda: held() == held())
    before, memory = held(), inspection.status_bytes(pid, "RssAnon")
    churn(count)
    wait_until(lambda: held() == before)
    # A hundred bytes for each process would show.
    wait_until(lambda: inspection.status_bytes(pid, "RssAnon") - memory < 100 * count)
    profile = profiler.stop()
    assert sum(row["allocs"] for row in profile.rows("briefly")) == 10 * (2000 + count)
    assert profile["totals"]["allocs"] == 10 * (2000 + count)
    assert len(profile["rows"]) <= 501 and profile.warnings("--max-rows")


def test_the_memory_that_a_backlog_of_processes_took_is_given_back(box):
    profiler = box.start_profiler("-a --exact --max-rows 500")
    pid = inspection.outer_pid(box.process.pid, profiler.pid)

    def wait_for_release():
        wait_until(lambda: inspection.map_entries(pid, "rows")["rows"] == 0)

    box.sh("lifecycle spawns 600")
    wait_for_release()
    memory = inspection.status_bytes(pid, "RssAnon")
    box.sh(f"kill -STOP {profiler.pid}; lifecycle spawns 5000; kill -CONT {profiler.pid}")
    wait_for_release()
    # A hundred bytes for each process would show; the backlog itself takes several times that.
    wait_until(lambda: inspection.status_bytes(pid, "RssAnon") - memory < 500000)
    assert profiler.stop()["totals"]["allocs"] == 56000


@pytest.fixture
def cgroups(box):
    """Two groups named as Docker and Podman name them, below one of our own."""
    if box.sh("mkdir /cg && mount -t cgroup2 none /cg || echo refused", status=None):
        unavailable("cgroup2 cannot be mounted")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip().rstrip("/")
    top = f"{own}/allocprof-test-{os.getpid()}"
    paths = [f"{top}/docker-{'a1' * 32}.scope", f"{top}/libpod-{'b2' * 32}.scope"]
    box.sh("mkdir -p " + " ".join(f"/cg{path}" for path in paths))
    yield paths
    for path in (*paths, top):
        box.sh(f"for p in $(cat /cg{path}/cgroup.procs); do kill -9 $p; done; "
               f"until rmdir /cg{path}; do sleep 0.1; done")


def start_container(box, name, allocator, cgroup, count):
    """The same path in each root, and PID 1 in each namespace."""
    root = box.root.below(name)
    root.install(fixture_on(allocator, "lifecycle.c")[0], "/bin/app")
    return box.start_gated(f"sh -c 'echo $$ >/cg{cgroup}/cgroup.procs; "
                           f"exec unshare -p -f chroot /{name} /bin/app waits {count}'")


def test_two_containers_with_a_pid_1(box, cgroups):
    started = [start_container(box, "one", "glibc", cgroups[0], 30),
               start_container(box, "two", "musl", cgroups[1], 50)]
    profiler = box.start_profiler("-a --by container,process,region")
    truths = [ledgers(run_through_gate(box, one))[0] for one in started]
    profile = profiler.stop()
    for container, ledger in zip(("docker:" + "a1" * 6, "podman:" + "b2" * 6), truths):
        assert ledger["pid"] == 1
        assert_matches(profile.row(region="app:briefly", container=container), ledger["briefly"])


def test_cgroup_narrows(box, cgroups):
    started = [start_container(box, "one", "glibc", cgroups[0], 30),
               start_container(box, "two", "glibc", cgroups[1], 50)]
    profiler = box.start_profiler(f"-a --cgroup {cgroups[1]}")
    for one in started:
        run_through_gate(box, one)
    assert profiler.stop()["totals"]["allocs"] == 50


def test_comm_narrows(box):
    box.root.copy(lifecycle(), "/bin/wanted-1")
    profiler = box.start_profiler("-a --comm 'wanted-*'")
    box.sh("lifecycle spawns 20 && lifecycle spawns 7 /bin/wanted-1 brief")
    profile = profiler.stop()
    assert profile["totals"]["allocs"] == 70
    assert {row["process"] for row in profile["rows"]} == {"wanted-1"}


def test_go_programs_are_unharmed_and_listed(box):
    for cgo in (False, True):
        box.root.install(go_fixture(cgo))
    alone = run_through_gate(box, box.start_gated("go-pure"))
    started = [box.start_gated(name) for name in ("go-pure", "go-cgo")]
    profiler = box.start_profiler("-a --by process")
    assert [run_through_gate(box, one) for one in started] == [alone, alone]
    profile = profiler.stop()
    assert profile.warnings(f"not covered: go-pure ({started[0][0]}) is a Go program")
    assert profile.row(process="go-cgo")["bytes"] >= 200 * 777
    assert any(process["comm"] == "sh" and "static program" in process.get("not_covered", "")
               for process in profile["processes"])


def test_a_stopped_process_stays_stopped_and_then_runs(box):
    started = box.start_gated("lifecycle waits")
    state = f"grep State /proc/{started[0]}/status"
    box.sh(f"kill -STOP {started[0]}; until {state} | grep -q stopped; do sleep 0.05; done")
    box.start_profiler("-a").stop()
    profiler = box.start_profiler("-a")
    assert "stopped" in box.sh(state)
    box.sh(f"kill -{int(signal.SIGCONT)} {started[0]}")
    ledger, = ledgers(run_through_gate(box, started))
    assert_matches(profiler.stop().row("briefly"), ledger["briefly"])


def test_a_probed_program_that_is_overwritten_runs_its_new_code(box):
    box.root.copy(lifecycle("-static", "-w"), "/bin/changing")
    box.root.copy(fixture_on("musl-static", "lifecycle.c")[0], "/bin/new")
    started = box.start_gated("changing waits")
    profiler = box.start_profiler("-a")
    pid = inspection.outer_pid(box.process.pid, profiler.pid)
    run_through_gate(box, started)
    before = len(inspection.descriptors(pid))
    box.sh("cat /bin/new >/bin/changing")
    wait_until(lambda: len(inspection.descriptors(pid)) < before)
    assert ledgers(box.sh("changing waits 6"))[0]["briefly"]["allocs"] == 6
    profiler.stop()


def test_attaching_by_pid_from_inside_a_namespace(box):
    started = box.start_gated("lifecycle waits")
    profiler = box.start_profiler(f"-p {started[0]} --by process,region")
    ledger, = ledgers(run_through_gate(box, started))
    assert_matches(profiler.wait().row("briefly", pid=started[0]), ledger["briefly"])
