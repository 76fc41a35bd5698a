"""The runtimes that tests/runtimes.sh caches outside the checkout."""
import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("ALLOCPROF_TEST_CACHE", "/var/cache/allocprof-tests"))


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def has_runtime(name):
    return (CACHE / name / ".ready").exists()


def runtime(name):
    if not has_runtime(name):
        unavailable(f"test runtime {name} is missing; run tests/runtimes.sh {name}")
    return CACHE / name
