import os
import shutil

import pytest

pytest.register_assert_rewrite("support")

from support import forms, processes  # noqa: E402
from support.box import PATIENT, namespace_box, new_root  # noqa: E402

# Each attach queues behind every fork on the machine, which other tests can stretch past a second.
os.environ[PATIENT] = "1"


@pytest.hookimpl(hookwrapper=True)
def pytest_pycollect_makeitem():
    outcome = yield
    if isinstance(cases := outcome.get_result(), list) and cases:
        outcome.force_result(forms.cases_to_run(cases))


@pytest.fixture(autouse=True)
def end_what_the_test_started(tmp_path, monkeypatch):
    # Under `sudo make test`, commands would otherwise run as a user who cannot enter tmp_path.
    for name in ("SUDO_UID", "SUDO_GID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.chdir(tmp_path)
    yield
    processes.end_all()


@pytest.fixture
def priority():
    """What the test starts gets a core ahead of other tests."""
    os.nice(-10)
    yield
    os.nice(10)


@pytest.fixture
def box(tmp_path):
    yield namespace_box(new_root(tmp_path / "root"))
    processes.end_all()
    shutil.rmtree(tmp_path / "root")
