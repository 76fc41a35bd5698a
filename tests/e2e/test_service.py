"""The systemd unit. It is only read here, never started; its command runs in a box."""
import re
from pathlib import Path

import pytest

from support.build import ALLOCPROF, REPOSITORY, fixture
from support.capabilities import OTHER, OURS, admit_users, as_user
from support.pages import MIB, about
from support.processes import output_of, run, wait_until
from support.serving import series

UNIT = (REPOSITORY / "user/package/allocprof.service.in").read_text()
UNSHARE = "/usr/bin/unshare"  # busybox's fails under chroot
# As under systemd.
OWN_MOUNTS = f"{UNSHARE} --mount --propagation unchanged"


def setting(name):
    return re.findall(f'^{name}=([^"\n]*)', UNIT, re.M)


@pytest.fixture
def unit():
    path = Path("allocprof.service").resolve()
    path.write_text(UNIT.replace("@PREFIX@/bin/allocprof", str(ALLOCPROF)))
    return path


def test_it_is_valid_and_hardened(unit):
    verdict = run(["systemd-analyze", "verify", "--man=no", unit])
    assert verdict.returncode == 0 and "allocprof" not in verdict.stderr
    report = output_of(["systemd-analyze", "security", "--offline=true", unit])
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) <= 3


def system_calls(names):
    """With each group expanded."""
    calls = {name for name in names if not name.startswith("@")}
    if groups := set(names) - calls:
        listing = output_of(["systemd-analyze", "syscall-filter", *groups])
        calls |= system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.M))
    return calls


def allowed_calls():
    allowed = set()
    for line in setting("SystemCallFilter"):
        calls = system_calls(line.lstrip("~").split())
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


def test_its_command_works_within_its_capabilities_and_system_calls(box):
    options, = setting('Environment="OPTIONS')
    granted, = setting("AmbientCapabilities")
    assert setting("CapabilityBoundingSet") == [granted]
    user = as_user(OURS, [name.removeprefix("CAP_").lower() for name in granted.split()])
    admit_users(box.root)
    box.root.install(fixture("touches.c"))
    box.root.install(fixture("shop.c"))
    box.root.install("/usr/bin/strace")
    box.sh("ip link set lo up")
    _, allocate, _ = box.start_gated(f"{as_user(OTHER)} /bin/shop")
    pid, open_gate, log = box.start_gated(f"{as_user(OTHER)} /bin/touches spike")
    box.root.install(UNSHARE, UNSHARE)
    profiler, _ = box.spawn(f"{OWN_MOUNTS} {user} --no-new-privs "
                            f"strace -D -f -o /tmp/calls /bin/allocprof -a {options}", "serving")
    open_gate()
    box.sh(f"until grep -q total {log}; do kill -0 {pid} || break; sleep 0.05; done")

    def written():
        allocate()
        metrics = series(box.sh("wget -q -O - http://127.0.0.1:7117/metrics"))
        return metrics["allocprof_allocations_total"] > 0 and [
            size for name, size in metrics.items()
            if name.startswith("allocprof_top_resident_bytes") and "touches:written" in name]
    assert wait_until(written) == [about(8 * MIB)]
    box.sh(f"kill {profiler}; wait {profiler}")
    used = set(re.findall(r"^\d+ +(\w+)\(", (box.root.path / "tmp/calls").read_text(), re.M))
    # A return probe's own call is made only by the trial, which expects a filter to refuse it.
    unknown = {name for name in used if name.startswith(("syscall_0x14f", "uretprobe"))}
    assert "bpf" in used and used - allowed_calls() - unknown == set()


def test_in_its_own_mount_namespace_it_keeps_the_hosts_idle_files(box):
    """Those of other mounts are closed soon, as they would block an unmount."""
    box.root.install(fixture("many.c"))
    box.root.install(UNSHARE, UNSHARE)
    box.sh("mkdir /mnt && mount -t tmpfs none /mnt && cp /bin/many /mnt/mounted")
    profiler = box.start_profiler("-a --pages", OWN_MOUNTS)
    opened = f"ls -l /proc/{profiler.pid}/fd"
    for program in ("/bin/many", "/mnt/mounted"):
        pid, _, _ = box.start_gated(f"{program} 1 1")
        wait_until(lambda: program in box.sh(opened, status=None))
        box.sh(f"kill {pid}; wait {pid}", status=None)
    wait_until(lambda: "/mnt/mounted" not in box.sh(opened, status=None))
    assert "/bin/many" in box.sh(opened, status=None)
