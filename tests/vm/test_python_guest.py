"""The Python probes on the oldest and the current long-term kernel."""
import pytest

from support.box import guest_box, new_root
from support.build import INJECTED_SAMPLER
from support.forms import short_form
from support.pythons import KINDS, THREADS, check_kinds, copy_python, kinds
from support.runtimes import runtime

COUNT = 20


@short_form("6.1-3.11")
@pytest.mark.parametrize("kernel, version", [("6.1", "3.11"), ("6.12", "3.14")])
def test_objects_are_counted_and_sampled(tmp_path, kernel, version):
    root = new_root(tmp_path / "root")
    command = copy_python(root, version, *kinds("keep", COUNT))
    root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    box = guest_box(root, runtime(f"kernel-{kernel}") / "vmlinuz")
    profile = profile_to_gate(box, command, "")
    check_kinds(profile, live=True, count=COUNT)
    assert profile["quality"]["truncated_stacks"] == 0
    profile = profile_to_gate(box, command, "--sample 1 --inject")
    assert profile.row("instance", type=KINDS["instance"])["live"] == COUNT * THREADS


def profile_to_gate(box, command, arguments):
    pid, open_gate, log = box.start_gated(command)
    profiler = box.start_profiler(f"-p {pid} --by region,type {arguments}")
    open_gate()
    box.sh(f"until [ $(grep -c ready {log}) = 2 ]; do kill -0 {pid} || break; sleep 0.05; done")
    # The report comes first; without multi-links, taking the probes out is slow.
    box.sh(f"kill {profiler.pid}; until [ -s {profiler.path} ]; "
           f"do kill -0 {profiler.pid} || break; sleep 0.1; done")
    return box.read_profile(profiler.path)
