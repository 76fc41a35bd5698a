"""Snapshots under real memory limits, and of shared pages on older kernels."""
import itertools

import pytest

from support.capabilities import READING, as_user
from support.forms import long_form_only, short_form
from support.pages import about
from support.shared_pages import ONCE, TABLE, counted, large
from support.snapshots import MIB, kinds

TOP = "/sys/fs/cgroup"
SMALL = "--max-stacks 4096 --max-blocks 65536 --max-processes 1024"
_numbers = itertools.count()


class Target:
    def __init__(self, guest, arguments, before="", program="forked_pages"):
        self.guest, self.fifo, self.orders = guest, guest.new_path(), 1
        guest.sh(f"mkfifo {self.fifo}")
        self.pid, self.log = guest.spawn(f"{before} {program} {arguments} 0<>{self.fifo}",
                                         "ready")

    def order(self, line):
        self.orders += 1
        self.guest.sh(f"echo {line} >{self.fifo}; until [ $(wc -l <{self.log}) = {self.orders} ]; "
                      f"do kill -0 {self.pid} || break; sleep 0.05; done; kill -0 {self.pid}")

    def end(self):
        self.guest.sh(f"kill {self.pid}; wait {self.pid}", status=143)


class Group:
    """Has the limit, and two children. Linux 6.1 gets version 1, which Debian's 6.12 lacks."""

    def __init__(self, guest):
        self.guest, self.path = guest, f"{TOP}/shared-{next(_numbers)}"
        self.is_first = guest.sh("uname -r").startswith("6.1.")
        mount = (f"mount -t cgroup -o memory none {TOP}" if self.is_first else
                 f"mount -t cgroup2 none {TOP} && echo +memory >{TOP}/cgroup.subtree_control")
        guest.sh(f"[ -e {TOP}/cgroup.procs ] || {{ {mount}; }} && "
                 f"mkdir -p {self.path}/target {self.path}/ours")

    def joining(self, child):
        """The words that go before a command."""
        return f"""sh -c 'echo $$ >{self.path}/{child}/cgroup.procs && exec "$@"' sh"""

    def file(self, second, first):
        """Takes its names in the two versions."""
        return f"{self.path}/memory.{first if self.is_first else second}"

    def figure(self, *names):
        return int(self.guest.sh(f"cat {self.file(*names)}"))

    def leave(self, room):
        self.limit = self.figure("current", "usage_in_bytes") + room
        self.guest.sh(f"echo {self.limit} >{self.file('max', 'limit_in_bytes')}")

    def times_at_limit(self):
        return int(self.guest.sh(f"cat {self.path}/memory.failcnt" if self.is_first else
                                 f"sed -n 's/^max //p' {self.path}/memory.events"))


@short_form("6.12")
def test_a_scan_stops_short_of_a_shared_limit(guest):
    group = Group(guest)
    target = Target(guest, 0, group.joining("target"))
    command = f"{group.joining('ours')} allocprof snapshot -p {target.pid}"
    group.leave(400 * MIB)
    target.order("crowd 5000000")
    # The first is refused before it begins, and the second as it grows.
    for room in (10 * MIB, 36 * MIB):
        group.leave(room)
        refusal = guest.sh(command, status=1)
        assert f"control group {group.path.removeprefix(TOP)} " in refusal
        assert len(refusal.splitlines()) == 1 and group.times_at_limit() == 0
    assert group.figure("peak", "max_usage_in_bytes") > group.limit - 14 * MIB
    target.end()


@long_form_only
def test_debug_data_is_not_unpacked_past_a_shared_limit(guest):
    group = Group(guest)
    target = Target(guest, 0, group.joining("target"), "much_dwarf")
    group.leave(40 * MIB)
    refusal = guest.sh(f"{group.joining('ours')} allocprof snapshot -p {target.pid}", status=1)
    assert "shares the control group" in refusal and group.times_at_limit() == 0
    target.end()


@long_form_only
def test_cache_is_room_and_an_outsider_needs_none(guest):
    group = Group(guest)
    target = Target(guest, 0, group.joining("target"))
    group.leave(2 * MIB)
    assert "forked_pages:model" in guest.sh(f"allocprof snapshot -p {target.pid}")
    group.leave(40 * MIB)
    # A disk's cache lasts while the disk is open.
    guest.sh(f"exec 7</dev/nvme0n1; {group.joining('target')} cat /dev/nvme0n1 >/dev/null")
    group.leave(10 * MIB)
    assert "forked_pages:model" in guest.sh(
        f"{group.joining('ours')} allocprof snapshot -p {target.pid}")
    guest.sh("exec 7<&-")
    target.end()


@long_form_only
def test_a_profile_survives_the_refusal_of_its_scan(guest):
    group = Group(guest)
    target = Target(guest, 0, group.joining("target"))
    profiler = guest.start_profiler(f"-p {target.pid} {SMALL} --by region,holder",
                                    env=group.joining("ours"))
    target.order("crowd 100")
    group.leave(10 * MIB)
    guest.sh(f"kill -TERM {profiler.pid}; wait {profiler.pid}", status=1)
    profile = guest.read_profile(profiler.path)
    assert profile.row(holder="[not scanned]")["live"] == 100
    assert "not-scanned" in kinds(profile) and profile.warnings("shares the control group")
    assert group.times_at_limit() == 0
    target.end()


@long_form_only
@pytest.mark.parametrize("user", ["", as_user(2000, READING)], ids=["frames", "no-frames"])
@pytest.mark.parametrize("pages", ["", "huge"], ids=["small", "huge"])
def test_shared_pages_count_once(guest, user, pages):
    target, path = Target(guest, f"2 {pages}"), guest.new_path() + ".json"
    target.order("table")
    target.order("model")
    guest.sh(f"{user} /bin/allocprof snapshot -p {target.pid} --children --by holder -o {path}")
    target.end()
    profile = guest.read_profile(path)
    found, truth = large(profile), {**ONCE, "own": 4 * MIB, "table": 3 * TABLE}
    if user and guest.sh("uname -r").startswith("6.1."):
        # There, the kernel's page of zeros is known only by its content.
        found["blank"] = found.get("blank", 0) + found.pop("only_read", 0)
    assert found == about(truth)
    assert large(profile, "copied_bytes")["table"] == about(2 * TABLE)


@long_form_only
@pytest.mark.parametrize("user", ["", as_user(2000, READING)], ids=["frames", "no-frames"])
def test_shared_pages_of_hugetlb_count_once(guest, user):
    guest.sh("echo 80 >/proc/sys/vm/nr_hugepages")
    target = Target(guest, 2, "GLIBC_TUNABLES=glibc.malloc.hugetlb=2")
    path = guest.new_path() + ".json"
    target.order("table")
    free = int(guest.sh("sed -n 's/^HugePages_Free://p' /proc/meminfo"))
    guest.sh(f"{user} /bin/allocprof snapshot -p {target.pid} --children -o {path}")
    target.end()
    guest.sh("echo 0 >/proc/sys/vm/nr_hugepages")
    assert free < 60 and counted(guest.read_profile(path)) == about((80 - free) * 2 * MIB, 0.03)
