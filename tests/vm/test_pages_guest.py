"""--pages on other kernels, and what only a guest may have: swap, and out-of-memory kills."""
import json

from support.forms import short_form
from support.pages import MIB, about, check_account, check_ends, check_forks
from support.profiling import ledgers

pytestmark = short_form("6.1")
SMALL = "--max-stacks 4096"
LIMITED = "sh -c 'echo $$ >/sys/fs/cgroup/small/cgroup.procs; exec touches runaway'"


def test_every_way(guest):
    guest.sh("echo madvise >/sys/kernel/mm/transparent_hugepage/enabled")
    profile, output = guest.profile_command("touches", f"--pages {SMALL}")
    account, = ledgers(output)
    assert account["huge"] == 15 * MIB
    check_account(profile, account)


def test_an_exit_with_threads_that_is_not_held(guest):
    check_ends(*guest.profile_command("page_ends threads", f"--pages {SMALL} --no-follow"))


def test_an_exit_of_a_process_that_was_running(guest):
    pid, open_gate, log = guest.start_gated("page_ends exit")
    profiler = guest.start_profiler(f"--pages {SMALL} -p {pid}")
    open_gate()
    check_ends(profiler.wait(), guest.sh(f"cat {log}"))


def test_copy_on_write(guest):
    profile, output = guest.profile_command("touches forks", f"--pages {SMALL} --by process,region")
    check_forks(profile, ledgers(output))


def test_pages_stay_with_their_first_touch_through_swap(guest):
    guest.sh("mkswap /dev/nvme0n1 && swapon /dev/nvme0n1")
    profile, _ = guest.profile_command("touches swapped", f"--pages {SMALL}")
    guest.sh("swapoff /dev/nvme0n1")
    assert profile.row("written")["resident_bytes"] == about(8 * MIB)
    assert profile["totals"]["resident_bytes"] == about(8 * MIB, 0.05)


def test_victims_of_a_control_groups_limit(guest):
    guest.sh("mount -t cgroup2 none /sys/fs/cgroup && cd /sys/fs/cgroup && "
             "echo +memory >cgroup.subtree_control && mkdir small && "
             "echo 72M >small/memory.max && cd / && mkdir /tmp/victims && "
             ": >/tmp/victims/mine.json && "
             ": >/tmp/victims/allocprof-oom-19700101T000000.000000Z-1.json")
    victim, open_gate, _ = guest.start_gated(LIMITED)
    profiler = guest.start_profiler(f"-a --pages {SMALL} --max-rows 1 --oom-dir /tmp/victims "
                                    "--max-oom-files 1")
    pid = int(guest.sh(f"{LIMITED} >/dev/null & echo $!"))
    # Under emulation polls are seconds apart, so ask for one while it rests with its cache warm.
    guest.sh(f"until awk '/RssAnon/ && $2 < {48 << 10} {{ exit 1 }}' /proc/{pid}/status; "
             f"do sleep 0.1; done; kill -USR1 {profiler.pid}")
    guest.sh(f"wait {pid}", status=137)
    guest.sh(f"until grep -q 'ran out of memory' {profiler.log}; do sleep 0.1; done")
    saved, mine = guest.sh("ls /tmp/victims/*").split()
    assert saved.endswith(f"-{pid}.json") and mine.endswith("/mine.json")
    last = json.loads(guest.sh(f"allocprof report --last 1s -f json {saved} 2>/dev/null"))
    assert last["rows"][0]["region"] == "touches:runaway"
    assert [process["pid"] for process in last["processes"]] == [pid]
    for profile in (guest.read_profile(saved), profiler.stop()):
        assert profile.row("warm_cache", pid=pid)["resident_bytes"] == about(48 * MIB)
        assert profile.warnings(f"({pid}) was ended by SIGKILL, from the kernel's out-of-memory")

    # Any mode keeps the process as it was then.
    profiler = guest.start_profiler(f"-p {victim} {SMALL} --max-blocks 65536 --last 1s")
    open_gate()
    profile = profiler.wait()
    assert profile["rows"][0]["region"] == "touches:runaway" and profile.warnings("out-of-memory")
    assert profile["memory"][0]["anon_end"] == about(72 * MIB, 0.05)
