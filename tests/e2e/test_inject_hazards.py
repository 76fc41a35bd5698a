"""--inject harms no program, whatever state it finds it in. The guests run the same checks."""
import shutil

import pytest

from support.box import namespace_box, new_root
from support.forms import short_form, sized
from support.hazards import CHECKS, install_hazards
from support.injecting import LIBCS
from support.profiling import Profiler, finish, start_gated
from support.pythons import SCRIPTS, STEADY, python, run_to_gate
from support.snapshots import loader_of
from support.trials import KINDS, trial


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = new_root(tmp_path_factory.mktemp("hazards") / "root")
    install_hazards(root)
    yield root
    shutil.rmtree(root.path)


@short_form(*(f"{check}-{LIBCS[number % len(LIBCS)]}" for number, check in enumerate(CHECKS)),
            "indirect-calls-glibc-2.41", "held-dlerror-glibc")
@pytest.mark.parametrize("libc", LIBCS)
@pytest.mark.parametrize("check", CHECKS)
def test_a_hazard(root, check, libc):
    shutil.rmtree(root.path / "tmp")
    (root.path / "tmp").mkdir()
    CHECKS[check](namespace_box(root), libc)


@pytest.mark.parametrize("seed", range(len(KINDS) * sized(1, 6)))
def test_a_busy_target_notices_nothing(seed):
    trial(seed)


@short_form("host")
@pytest.mark.parametrize("glibc", ["host", "debian-13"])
def test_a_python_that_mostly_sleeps_gets_no_warning(glibc):
    for _ in range(sized(1, 20)):
        target = start_gated([*loader_of(glibc), python("3.13"), SCRIPTS / "orders.py"], env=STEADY)
        profiler = Profiler("--sample", "512K", "--inject", "-p", target.pid)
        run_to_gate(target)
        profile = profiler.stop()
        finish(target)
        assert profile.below("step", "live_bytes") > 0 and not profile.diagnostics
