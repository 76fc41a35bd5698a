"""--inject on the oldest and the current long-term kernel, where a row needs a boot of its own."""
import pytest

from support.box import guest_box, new_root
from support.build import INJECTED_SAMPLER
from support.forms import long_form_only
from support.hazards import check_scene, check_timer_beside_work, install_hazards, wait_for
from support.injecting import LIBCS
from support.pythons import copy_python
from support.runtimes import runtime

SMALL = "--max-blocks 65536 --max-stacks 4096"


@long_form_only
def test_a_kernel_that_lets_only_a_tracer_write_to_code(tmp_path):
    root = new_root(tmp_path / "root")
    install_hazards(root)
    box = guest_box(root, runtime("kernel-6.12") / "vmlinuz",
                    parameters="proc_mem.force_override=ptrace")
    code = int(box.sh("grep -m 1 r-xp /proc/$$/maps").split("-")[0], 16)
    box.sh(f"dd if=/proc/$$/mem of=/tmp/byte bs=1 count=1 skip={code}")
    assert "error" in box.sh(f"dd if=/tmp/byte of=/proc/$$/mem bs=1 seek={code} conv=notrunc", 1)
    for libc in LIBCS:
        check_scene(box, libc, "constructor")
        check_timer_beside_work(box, libc)


@long_form_only
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_a_python_that_mostly_sleeps_gets_no_warning(tmp_path, kernel):
    root = new_root(tmp_path / "root")
    command = copy_python(root, "3.11", "orders.py")
    root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    box = guest_box(root, runtime(f"kernel-{kernel}") / "vmlinuz")
    pid, open_gate, log = box.start_gated(command)
    profiler = box.start_profiler(f"{SMALL} --sample 512K --inject -p {pid}")
    open_gate()
    wait_for(box, pid, f"[ $(grep -c ready {log}) = 2 ]")
    profile = profiler.stop()
    assert profile.below("step", "live_bytes") > 0 and not profile.diagnostics
