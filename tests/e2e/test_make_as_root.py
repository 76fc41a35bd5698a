"""make demo, test, lint and bench, as root and as a user, with stand-ins for what they start."""
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.build import REPOSITORY
from support.making import CLEAN
from support.processes import run

NOBODY = 65534
TARGETS = ["demo", "test", "lint", "bench"]
TOOLS = "make sh env sed grep find nproc mkdir chown true".split()
LOGGED = 'echo "${0##*/} as ${FAKE_UID:-$REAL_UID}: $*" >>%(home)s/log'
# Like sudo, this drops the environment and the PATH. The id below then says that it made us root.
SUDO = """kept=$(env | grep -E "^($(echo "${1#--preserve-env=}" | sed 's/,/|/g'))=" | sed 's/ /_/g')
flags=$MAKEFLAGS; case $1 in *MAKEFLAGS*) ;; *) flags= ;; esac; shift
exec env -i $kept MAKEFLAGS="$flags" PATH=%(home)s/bin FAKE_UID=0 "$@" """
SCRIPTS = {
    "bin/id": "echo ${FAKE_UID:-$REAL_UID}",
    "bin/dpkg-query": "[ -e %(home)s/installed ] && echo installed",
    "bin/inner-make": f"{LOGGED}; mkdir -p build/made\n"
                      'echo "env: $CI $ALLOCPROF_X $OTHER $(command -v micromamba)" >>%(home)s/log',
    "examples/demo.sh": LOGGED, "tests/runtimes.sh": LOGGED, "own/micromamba": "",
    **{f"bin/{name}": LOGGED for name in ("apt-get", "python")},
    **{f"bin/{name}": "" for name in ("clang-format", "shellcheck", "xargs", "pkg-config", "cc")}}


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory)
        for name, text in SCRIPTS.items():
            add_script(path, name, text)
        for tool in TOOLS:
            (path / "bin" / tool).symlink_to(shutil.which(tool))
        # The make that sudo starts is real, and those that would build are not.
        (path / "Makefile").write_text("PYTHON = python\nifeq ($(shell id -u),0)\n"
                                       "MAKE = inner-make\nendif\n"
                                       + (REPOSITORY / "Makefile").read_text())
        for included in REPOSITORY.glob("user/arch/*/arch.mk"):
            copy = path / included.relative_to(REPOSITORY)
            copy.parent.mkdir(parents=True)
            shutil.copy(included, copy)
        os.chown(path, NOBODY, NOBODY)
        yield path


def add_script(home, name, text):
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_text(f"#!/bin/sh\n{text % {'home': home}}\n")
    (home / name).chmod(0o755)


def make(home, target, *arguments, user=0, **env):
    """Returns the result and what the stand-ins logged."""
    inner = ["MAKE=inner-make"] * (target in ("demo", "lint"))
    result = run([home / "bin/make", target, *inner, *arguments], cwd=home, user=user,
                 env={**CLEAN, "PATH": f"{home}/own:{home}/bin", "REAL_UID": str(user), **env})
    return result, (home / "log").read_text() if (home / "log").exists() else ""


@pytest.mark.parametrize("target", TARGETS)
def test_root_needs_no_sudo_and_gives_the_build_back_to_its_caller(home, target):
    result, log = make(home, target, SUDO_UID=str(NOBODY), SUDO_GID=str(NOBODY))
    assert result.returncode == 0 and "apt-get as 0: install" in log, result
    assert (home / "build/made").stat().st_uid == NOBODY


@pytest.mark.parametrize("target, step", [
    ("demo", "demo.sh as 0"), ("test", "inner-make as 0: test-unit test-programs"),
    ("lint", f"python as {NOBODY}: -m flake8"), ("bench", "python as 0: -B -m bench start")])
def test_a_user_becomes_root_where_that_is_needed(home, target, step):
    add_script(home, "bin/sudo", SUDO)
    result, log = make(home, target, "ONLY=start", user=NOBODY)
    assert result.returncode == 0 and "apt-get as 0: install" in log and step in log, result


def test_the_tests_keep_their_variables_and_the_users_micromamba(home):
    add_script(home, "bin/sudo", SUDO)
    _, log = make(home, "test", user=NOBODY, CI="true", ALLOCPROF_X="x", OTHER="other")
    assert f"env: true x  {home}/own/micromamba\n" in log


@pytest.mark.parametrize("target", TARGETS)
def test_a_user_without_sudo_is_told_so(home, target):
    result, log = make(home, target, user=NOBODY)
    assert result.returncode and "there is no sudo; run make as root" in result.stderr and not log


def test_lint_needs_no_root_once_its_packages_are_there(home):
    (home / "installed").touch()
    result, log = make(home, "lint", user=NOBODY)
    assert result.returncode == 0 and "flake8" in log, result
