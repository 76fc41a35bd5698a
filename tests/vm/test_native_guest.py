"""The guest set: a few of the end-to-end tests, on the kernels that Debian 12's users run."""
import re
import signal

import pytest

from support.build import REPOSITORY
from support.capabilities import LOADING, OURS, as_user
from support.forms import long_form_only, short_form
from support.hazards import CHECKS, is_patched
from support.injecting import LIBCS
from support.lifecycles import check_forks
from support.machine import Machine, check_no_frees
from support.mappings import MODES, check_stacks_under_lock
from support.profiling import assert_matches, cases, ledgers
from support.snapshots import check_lost, check_tuned_heap, kinds

SMALL = "--max-blocks 65536 --max-stacks 4096"


def attached(guest, command, arguments="", env=""):
    pid, open_gate, log = guest.start_gated(command)
    profiler = guest.start_profiler(f"-p {pid} {SMALL} {arguments}", env)
    open_gate()
    output = guest.sh(f"wait {pid} && cat {log}")
    return profiler.wait(), output


def check_ledger(profile, output):
    ledger, = ledgers(output)
    for name, truth in cases(ledger).items():
        assert_matches(profile.row(name), truth, but=["peak_bytes"])
    assert profile["quality"]["truncated_stacks"] == 0


def test_every_program_loads(guest):
    report = guest.sh("allocprof doctor")
    names = [path.name.split(".")[0] for path in REPOSITORY.glob("bpf/*/*.bpf.c")]
    assert "heap" in names
    for name in set(names) - {"process"}:
        assert f"the {name} programs load" in report


@long_form_only
def test_malloc_family(guest):
    check_ledger(*attached(guest, "heap"))


def test_probes_need_cap_sys_admin_only_without_multi_links(guest):
    capabilities = LOADING
    if guest.sh("uname -r").startswith("6.1."):
        refusal = guest.sh(f"{as_user(OURS, LOADING)} /bin/allocprof {SMALL} -- /bin/heap", 1)
        assert "probes need CAP_SYS_ADMIN" in refusal
        capabilities = ["sys_admin"]
    check_ledger(*guest.profile_command("/bin/heap", SMALL, as_user(OURS, capabilities)))


@short_form("6.12")
def test_exceptions_out_of_new(guest):
    profile, output = guest.profile_command("unusual_exits; [ $? = 7 ]", SMALL)
    assert output.count("bad_alloc") == 4
    assert_matches(profile.row("afterwards"), ledgers(output)[0]["afterwards"], but=["peak_bytes"])


@short_form("6.1")
def test_fork_and_exec(guest):
    check_forks(*guest.profile_command("/bin/lifecycle forks", f"{SMALL} --by process,region"))


@short_form("6.12")
def test_the_main_thread_has_exited(guest):
    check_ledger(*attached(guest, "lifecycle main-exits"))


@short_form("6.12")
def test_a_seccomp_allow_list(guest):
    check_ledger(*attached(guest, "lifecycle sandboxed"))


@long_form_only
def test_the_whole_system(guest):
    guest.start_gated("lifecycle waits")
    profiler = guest.start_profiler(f"-a --exact {SMALL}")
    guest.sh("lifecycle spawns 30 /bin/lifecycle brief")
    assert sum(row["allocs"] for row in profiler.stop().rows("briefly")) == 300


@short_form("6.1")
def test_the_whole_system_is_exact_until_a_process_pays_too_much(guest):
    machine = Machine(guest, SMALL)
    machine.check_exact()
    guest.sh("lifecycle spawns 3 /bin/lifecycle brief")
    assert [row["frees"] for row in machine.profiler.so_far().rows("briefly")] == [5] * 3
    machine.rush()
    check_no_frees(machine.stop())


@short_form("6.1")
def test_sampling(guest):
    profile, output = guest.profile_command("heap", f"{SMALL} --sample 1")
    for name in ("leaks", "callocs", "failed_realloc", "produces"):
        assert_matches(profile.row(name), ledgers(output)[0][name], but=["peak_bytes", "temporary"])


@short_form("6.1-constructor-musl", "6.12-indirect-calls-glibc-2.41")
@pytest.mark.parametrize("libc", LIBCS)
@pytest.mark.parametrize("check", CHECKS)
def test_a_hazard_of_injection(guest, check, libc):
    CHECKS[check](guest, libc)


# The kernel's functions that write a trap and that take one out.
KILLS = {"attaching": "set_swbp 8", "closing": "set_orig_insn 1"}


@short_form("6.12-attaching-one", "6.1-closing-one")
@pytest.mark.parametrize("targets", ["one", "all"])
@pytest.mark.parametrize("moment", KILLS)
def test_a_kill_while_the_kernel_writes_to_the_target_leaves_no_trap(guest, moment, targets):
    pid, open_gate, log = guest.start_gated("heap")
    chosen = f"-p {pid}" if targets == "one" else "-a"
    guest.sh(f"kill_at {KILLS[moment]} allocprof {SMALL} {chosen} -d 100ms", 128 + signal.SIGKILL)
    assert not is_patched(guest, pid)
    open_gate()
    guest.sh(f"wait {pid}")


@short_form("6.1")
def test_why_takes_no_window_where_probes_are_slow_to_remove(guest):
    pid, _, _ = guest.start_gated("reused_addresses")
    path = guest.new_path()
    guest.sh(f"allocprof why {pid} -d 6 -f json -o {path}; kill {pid}")
    answer = guest.read_profile(path)
    is_slow = "6.1." in guest.sh("uname -r")
    assert answer["verdicts"][0]["holder"] == "reused_addresses:kept"
    assert ("slow-detach" in kinds(answer)) == is_slow
    assert (answer["survey"]["windows"] == 0) == is_slow


@short_form("6.1")
def test_an_overhead_budget(guest):
    """Emulation makes traps too dear and uneven to judge the estimate by."""
    profile, _ = attached(guest, "phases 20 5000 300", "--max-overhead 5")
    assert profile["quality"]["method"] == "bursts"
    assert profile["run"]["probe_hits"] < 1100000 / 2 and profile.row("dense")["allocs"] > 0
    assert bool(profile.warnings("holds only on average")) == ("6.1." in guest.sh("uname -r"))


@long_form_only
def test_the_emulator_follows_code_that_is_patched_as_it_runs(guest):
    """Probes rely on that. The switch rewrites the scheduler, which the pipe keeps busy."""
    switch = "/proc/sys/kernel/sched_schedstats"
    assert guest.sh(f"""dd if=/dev/zero bs=1 | cat >/dev/null & reader=$!
        for i in $(seq 100); do echo 0 >{switch}; echo 1 >{switch}; done
        cat {switch}; echo 0 >{switch}; kill $reader""") == "1\n"


@short_form("6.1")
def test_leaks_at_exit_and_a_block_in_a_register(guest):
    options = f"{SMALL} --by region,holder --skip chain"
    check_lost(guest.profile_command("lost", options)[0])
    pid, open_gate, log = guest.start_gated("lost wait")
    profiler = guest.start_profiler(f"-p {pid} {options}")
    open_gate()
    guest.sh(f"until [ $(grep -c ready {log}) = 2 ]; do kill -0 {pid} || break; sleep 0.05; done")
    profile = profiler.stop()
    check_lost(profile)
    assert profile.row("keep_in_register")["holder"] == "lost:keep_in_register (local held)"
    open_gate()


@short_form("6.1")
def test_a_snapshot_leaves_pages_in_swap(guest):
    guest.sh("mkswap /dev/nvme0n1 && swapon /dev/nvme0n1")
    pid, open_gate, _ = guest.start_gated("heap_shapes swapped")
    figures = f"grep -E '^(Rss|Swap):' /proc/{pid}/smaps_rollup"
    before = guest.sh(figures)
    guest.sh(f"allocprof snapshot -p {pid} -o /tmp/swapped.json")
    profile = guest.read_profile("/tmp/swapped.json")
    assert guest.sh(figures) == before
    open_gate()
    guest.sh(f"wait {pid}; swapoff /dev/nvme0n1")
    swapped = 1024 * int(before.split()[4])
    assert swapped > 4 << 20 and kinds(profile) == {"swapped-out"}
    assert profile.row(size=2048)["live"] == pytest.approx(10_000 - swapped / 2016, rel=0.02)
    assert profile["totals"]["leaked"] == 0


@short_form("6.1---no-frees-allocs-500", "6.12---pages-resident_bytes-2048000")
@pytest.mark.parametrize("mode, counter, truth", MODES)
def test_jit_frames_while_the_mappings_are_locked(guest, mode, counter, truth):
    profile, _ = guest.profile_command("locked_mappings", f"{mode} {SMALL}")
    check_stacks_under_lock(profile, counter, truth)


@short_form("6.1")
def test_a_snapshot_of_a_heap_in_huge_pages(guest):
    guest.sh("echo 40 >/proc/sys/vm/nr_hugepages")
    pid, open_gate, _ = guest.start_gated("GLIBC_TUNABLES=glibc.malloc.hugetlb=2 tuned_heap plain")
    status = guest.sh(f"cat /proc/{pid}/smaps_rollup /proc/meminfo")
    guest.sh(f"allocprof snapshot -p {pid} --by holder,size -o /tmp/huge.json")
    open_gate()
    guest.sh(f"wait {pid}; echo 0 >/proc/sys/vm/nr_hugepages")
    profile = guest.read_profile("/tmp/huge.json")
    resident, huge = (1024 * int(re.search(rf"{name}:\s*(\d+)", status)[1])
                      for name in ("Rss", "Private_Hugetlb"))
    assert huge > 30 << 20 and not check_tuned_heap(profile), status
    assert profile["memory"][0]["rss_end"] == pytest.approx(resident + huge, rel=0.02)


@short_form("6.1")
def test_a_leak_check_past_reserved_address_space(guest):
    """Linux 6.1 cannot skip it in one call."""
    profile, _ = guest.profile_command("odd_memory reserved 16", f"{SMALL} -m leaked-bytes")
    assert profile["totals"]["leaked_bytes"] == 100_000 and not profile.diagnostics
