"""The capabilities of docs/install.md are enough, and the lack of each is named."""
import functools

import pytest

from support.build import ALLOCPROF, INJECTED_SAMPLER, SAMPLER, fixture
from support.capabilities import LOADING, OTHER, OURS, READING, admit_users, as_user
from support.injecting import COUNT
from support.pages import check_rows
from support.processes import output_of
from support.profiling import assert_matches, ledgers
from support.snapshots import kinds

SMALL = "--max-blocks 65536 --max-stacks 4096"
INJECT = "--sample 1 --inject"
MEMFD_CREATE, REBOOT = 319, 169  # a system call that injection makes, and one that it does not


@pytest.fixture
def box(box):
    admit_users(box.root)
    for name in ("many.c", "touches.c"):
        box.root.install(fixture(name))
    for library in (SAMPLER, INJECTED_SAMPLER):
        box.root.install(library)
    return box


@functools.cache
def probing():
    """What uprobes need on this kernel. The guests try both kinds of kernel."""
    return LOADING if "has multi-links" in output_of([ALLOCPROF, "doctor"]) else ["sys_admin"]


def attached(box, capabilities, arguments, target="/bin/many 2 5", before="true"):
    pid, open_gate, log = box.start_gated(f"{as_user(OTHER)} {target}")
    box.sh(before)
    profiler = box.start_profiler(f"-p {pid} {arguments}", as_user(OURS, capabilities))
    open_gate(), open_gate()
    output = box.sh(f"wait {pid} && cat {log}")
    return profiler.wait(), output


def assert_counted(profile, output):
    assert_matches(profile.row("leaf"), ledgers(output)[0]["leaf"], but=["temporary", "peak_bytes"])


@pytest.mark.parametrize("arguments", ["", "--sample 1"])
def test_a_command(box, arguments):
    assert_counted(*box.profile_command("/bin/many 2 5", f"{SMALL} {arguments}",
                                        as_user(OURS, probing())))


def test_holders(box):
    profile, _ = box.profile_command("/bin/many 2 5", f"{SMALL} --by holder",
                                     as_user(OURS, probing()))
    assert profile.row(holder="many:chain")["live"] == 4 * 5 and not kinds(profile)


def test_another_users_process(box):
    capabilities = probing() + READING
    assert_counted(*attached(box, capabilities, SMALL))
    assert_counted(*attached(box, [*capabilities, "dac_override"], f"{SMALL} {INJECT}"))
    assert_counted(*attached(box, [*capabilities, "checkpoint_restore"], SMALL,
                             before="rm /bin/many"))


def test_a_seccomp_filter_is_read_with_no_further_capability(box):
    box.root.install(fixture("guarded.c"))
    ours = as_user(OURS, probing())
    pid, _, _ = box.start_gated(f"{as_user(OURS)} /bin/guarded filtered {MEMFD_CREATE}")
    assert "forbids memfd_create" in box.sh(f"{ours} /bin/allocprof {SMALL} {INJECT} -p {pid}", 1)
    pid, open_gate, _ = box.start_gated(f"{as_user(OURS)} /bin/guarded filtered {REBOOT}")
    profiler = box.start_profiler(f"{SMALL} {INJECT} -p {pid}", ours)
    open_gate()
    assert profiler.wait().row("leaks")["live"] == COUNT


def test_pages(box):
    profile, output = attached(box, LOADING + READING, "--pages", "/bin/touches spike")
    check_rows(profile, ledgers(output)[0])


def test_a_snapshot(box):
    box.root.install(fixture("tuned_heap.c"))
    pid, _, _ = box.start_gated(f"{as_user(OTHER)} /bin/tuned_heap plain")
    for capabilities, warned in ((READING, {"leaked", "no-registers"}),
                                 (READING + LOADING, {"leaked"})):
        box.sh(f"{as_user(OURS, capabilities)} /bin/allocprof snapshot -p {pid} --by holder "
               "-o /tmp/snapshot.json")
        assert kinds(box.read_profile("/tmp/snapshot.json")) == warned


def test_the_one_that_lacks_is_named(box):
    pid, _, _ = box.start_gated(f"{as_user(OTHER)} /bin/many 2 5")
    cases = [("--pages -d 1", LOADING + READING, name) for name in LOADING + READING]
    cases += [("snapshot", READING, name) for name in READING]
    cases += [(f"{INJECT} -d 1", probing() + READING, "dac_override")]
    for arguments, capabilities, lacking in cases:
        rest = as_user(OURS, set(capabilities) - {lacking})
        refusal = box.sh(f"{rest} /bin/allocprof {arguments} -p {pid}", status=1)
        assert f"CAP_{lacking.upper()}" in refusal and refusal.count("\n") == 1


def test_the_whole_system_says_whom_it_misses(box):
    for capabilities, misses in ((LOADING, True), (LOADING + READING, False)):
        profile = box.start_profiler(f"-a --pages {SMALL}", as_user(OURS, capabilities)).stop()
        assert bool(profile.warnings("CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")) == misses


def test_doctor(box):
    assert "CAP_" not in box.sh("allocprof doctor")
    report = box.sh(f"{as_user(OURS)} /bin/allocprof doctor", status=1)
    assert "FAIL  probes need root, or CAP_BPF and CAP_PERFMON" in report
    for name in (*READING, "dac_override", "checkpoint_restore", "sys_admin"):
        assert f"note  without CAP_{name.upper()}" in report
