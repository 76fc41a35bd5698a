"""The shipped unit under this machine's systemd, copied into a guest. Its targets are units too."""
import re
import shutil

import pytest

from support import processes
from support.box import guest_box, new_root
from support.build import FIXTURES, LIBRARIES, REPOSITORY, fixture
from support.debuginfod import build_id
from support.pages import MIB, about
from support.processes import output_of, wait_until
from support.runtimes import runtime
from support.serving import series

UNIT = (REPOSITORY / "user/package/allocprof.service.in").read_text().replace("@PREFIX@", "")
OPTIONS = re.search('^Environment="OPTIONS=(.*)"', UNIT, re.M)[1]
UNITS, STATE = "/lib/systemd/system", "/var/lib/allocprof"
METRICS = "http://127.0.0.1:7117/metrics"


def add_systemd(root):
    for program in ("/lib/systemd/systemd", "/lib/systemd/systemd-journald", "/bin/systemctl",
                    "/bin/systemd-run", "/bin/journalctl"):
        root.install(program, program)
    for name in ("service", "socket"):
        root.copy(f"{UNITS}/systemd-journald.{name}")
    root.write(f"{UNITS}/sysinit.target", "[Unit]\nWants=systemd-journald.service\n")
    root.write(f"{UNITS}/basic.target", "[Unit]\nRequires=sysinit.target\nAfter=sysinit.target\n")
    root.write(f"{UNITS}/multi-user.target", "[Unit]\nWants=basic.target allocprof.service\n")
    root.write("/etc/passwd", "root:x:0:0::/:/bin/sh\n")
    for folder in ("run", "var/tmp"):
        (root.path / folder).mkdir(parents=True)


def add_stripped(root, name):
    """A build of touches.c of its own, and its symbols as /NAME.debug. Returns its build ID."""
    built, program = fixture("touches.c", f"-Wl,--defsym={name}=0"), root.path / "bin" / name
    root.install(built, f"/bin/{name}")
    output_of(["objcopy", "--only-keep-debug", program, root.path / f"{name}.debug"])
    output_of(["strip", program])
    return build_id(built)


def link(path, to):
    path.parent.mkdir(parents=True)
    path.symlink_to(to)


def add_targets(root):
    node = runtime("node") / "bin/node"
    root.install(node, node)
    root.copy(FIXTURES / "jit/buffers.js", "/buffers.js")
    root.install(fixture("touches.c"))
    root.install(fixture("shop.c"))
    container = root.below("container")
    number = add_stripped(container, "contained")
    link(container.path / f"usr/lib/debug/.build-id/{number[:2]}/{number[2:]}.debug",
         "/contained.debug")
    root.install(LIBRARIES / "libdebuginfod.so.1", LIBRARIES / "libdebuginfod.so.1")
    link(root.path / f"srv/buildid/{add_stripped(root, 'served')}/debuginfo", "/served.debug")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """One boot, and one run of the unit, for all of the tests."""
    kernel = runtime("kernel-6.12") / "vmlinuz"
    root = new_root(tmp_path_factory.mktemp("guest") / "root")
    add_systemd(root)
    add_targets(root)
    root.write(f"{UNITS}/allocprof.service", UNIT)
    root.write("/etc/default/allocprof", "DEBUGINFOD_URLS=http://127.0.0.1:8002\n"
               f'OPTIONS="{OPTIONS} --oom-dir {STATE} -o {STATE}/last.json"\n')
    box = guest_box(root, kernel, manager="/lib/systemd/systemd --unit=multi-user.target")
    processes.keep(box.process)
    try:
        box.sh("until systemctl is-system-running | grep -E 'running|degraded'; do sleep 0.5; done")
        box.sh("httpd -p 127.0.0.1:8002 -h /srv")
        await_while_active(box, "allocprof", f"wget -q -O /dev/null {METRICS}")
        yield box
    finally:
        box.process.kill()
        box.process.communicate()
        shutil.rmtree(root.path.parent)


def await_while_active(guest, unit, condition):
    """Fails, with its journal, if the unit ends before the shell's `condition` holds."""
    guest.sh(f"until {condition}; do systemctl -q is-active {unit} || break; sleep 0.5; done; "
             f"{condition} || {{ journalctl -o cat -u {unit}; false; }}")


def metrics(guest):
    return series(guest.sh(f"wget -q -O - {METRICS}"))


def top(guest, metric, process):
    """The process's rows by region."""
    return {re.search('region="(.*?)"', name)[1]: value for name, value in metrics(guest).items()
            if name.startswith(f"allocprof_top_{metric}") and f'process="{process}' in name}


def start_target(guest, unit, command, *settings):
    """Returns once the fixture waits at its gate and has been scanned."""
    settings = (f"StandardInput=file:/run/{unit}.in", f"StandardOutput=file:/run/{unit}.out",
                "StandardError=journal", *settings)
    guest.sh(f"mkfifo /run/{unit}.in; sleep 999 <>/run/{unit}.in & "
             f"systemd-run -u {unit} -p {' -p '.join(settings)} {command}")
    await_while_active(guest, unit, f"grep -qs ready /run/{unit}.out")
    metrics(guest)  # a scrape is answered after a poll


def run_to_gate(guest, unit):
    guest.sh(f"echo >/run/{unit}.in")
    await_while_active(guest, unit, f"[ $(grep -c ready /run/{unit}.out) = 2 ]")


def test_it_is_confined(guest):
    status = guest.sh("cat /proc/$(systemctl show -P MainPID allocprof)/status")
    assert "Seccomp:\t2" in status and "Uid:\t0\t" not in status
    assert guest.sh("systemctl show -P RestrictSUIDSGID allocprof") == "yes\n"


def test_it_counts_another_users_allocations(guest):
    start_target(guest, "shop", "/bin/shop", "DynamicUser=yes")
    wait_until(lambda: guest.sh("echo >/run/shop.in") or top(guest, "allocations_total", "shop"))
    guest.sh("systemctl stop shop")


def test_it_names_nodes_code_from_a_perf_map_in_a_private_tmp(guest):
    start_target(guest, "node", f"{runtime('node')}/bin/node --perf-basic-prof "
                 "--interpreted-frames-native-stack /buffers.js",
                 "DynamicUser=yes", "PrivateTmp=yes", "WorkingDirectory=/tmp")
    run_to_gate(guest, "node")
    guest.sh("ls /tmp/perf-*.map", status=1)
    rows = top(guest, "resident_bytes", "")
    assert rows.get("buffers.js:keepBuffer") == about(48 * MIB, 0.05), rows


def test_it_reads_a_debug_file_in_a_container(guest):
    start_target(guest, "contained", "/bin/contained spike", "RootDirectory=/container",
                 "MountAPIVFS=yes")
    run_to_gate(guest, "contained")
    rows = top(guest, "resident_bytes", "contained")
    assert rows.get("contained:written") == about(8 * MIB), rows


def test_it_downloads_a_debug_file_into_its_cache(guest):
    start_target(guest, "served", "/bin/served spike")
    run_to_gate(guest, "served")
    assert wait_until(
        lambda: top(guest, "resident_bytes", "served").get("served:written")) == about(8 * MIB)
    guest.sh("cmp /served.debug $(find /var/cache/allocprof/ -name debuginfo -size +0)")


def test_it_saves_a_victim_of_the_out_of_memory_killer(guest):
    start_target(guest, "victim", "/bin/touches runaway", "MemoryMax=72M")
    guest.sh("echo >/run/victim.in")
    await_while_active(guest, "allocprof", "journalctl -u allocprof | grep -q 'ran out of memory'")
    saved = guest.read_profile(f"{STATE}/allocprof-oom-*.json")
    assert saved.row("warm_cache")["resident_bytes"] == about(48 * MIB)


def test_it_writes_its_profile_when_stopped(guest):
    """The last, as the others need the unit."""
    guest.sh("systemctl stop allocprof")
    assert guest.sh("systemctl show -P Result -P NRestarts allocprof").split() == ["success", "0"]
    kinds = guest.sh(f"""grep -o '"kind": *"[^"]*' {STATE}/last.json""")
    assert "no-frees" in kinds
    assert not re.search("probes-refused|missing-jit-names|not-downloaded", kinds)
