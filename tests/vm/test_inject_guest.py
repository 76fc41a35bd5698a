"""--inject on the oldest and the current long-term kernel, where a test needs a boot of its own."""
import shutil

import pytest

from support.box import guest_box, new_root
from support.build import INJECTED_SAMPLER
from support.forms import long_form_only
from support.hazards import check_scene, check_timer_beside_work, install_hazards, wait_for
from support.injecting import LIBCS, arrow_strings, check_arrow_strings
from support.pythons import STEADY, copy_python
from support.runtimes import runtime

SMALL = "--max-blocks 65536 --max-stacks 4096"
KERNELS = ["6.1", "6.12"]


@pytest.fixture
def root(tmp_path):
    yield new_root(tmp_path / "guest/root")
    shutil.rmtree(tmp_path / "guest")


@long_form_only
def test_a_kernel_that_lets_only_a_tracer_write_to_code(root):
    install_hazards(root)
    box = guest_box(root, runtime("kernel-6.12") / "vmlinuz",
                    parameters="proc_mem.force_override=ptrace")
    code = int(box.sh("grep -m 1 r-xp /proc/$$/maps").split("-")[0], 16)
    box.sh(f"dd if=/proc/$$/mem of=/tmp/byte bs=1 count=1 skip={code}")
    assert "error" in box.sh(f"dd if=/tmp/byte of=/proc/$$/mem bs=1 seek={code} conv=notrunc", 1)
    for libc in LIBCS:
        check_scene(box, libc, "constructor")
        check_timer_beside_work(box, libc)


def profile_between_gates(root, kernel, command, mean):
    root.copy(INJECTED_SAMPLER, f"/bin/{INJECTED_SAMPLER.name}")
    box = guest_box(root, runtime(f"kernel-{kernel}") / "vmlinuz", memory_mib=2048)
    pid, open_gate, log = box.start_gated(command)
    profiler = box.start_profiler(f"{SMALL} --sample {mean} --inject -p {pid}")
    open_gate()
    wait_for(box, pid, f"[ $(grep -c ready {log}) = 2 ]")
    return profiler.stop(), box.sh(f"cat {log}")


@long_form_only
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_python_that_mostly_sleeps_gets_no_warning(root, kernel):
    profile, _ = profile_between_gates(root, kernel, copy_python(root, "3.11", "orders.py"), "512K")
    assert profile.below("step", "live_bytes") > 0 and not profile.diagnostics


@long_form_only
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_strings_that_pandas_keeps_in_arrow(root, kernel):
    root.copy_what_it_uses(arrow_strings(1), STEADY)
    command = " ".join(map(str, arrow_strings(100)))
    check_arrow_strings(*profile_between_gates(root, kernel, command, "16K"))
