"""The archive of `make dist` needs nothing of the system that it is unpacked on."""
import fcntl
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.box import Root, namespace_box
from support.build import ALLOCPROF, BUILD, REPOSITORY, fixture, fixture_on
from support.debuginfod import Debuginfod
from support.making import make
from support.processes import TIMEOUT, output_of, read_line, start
from support.profiling import Profile, Profiler, assert_matches, finish, ledgers, start_gated
from support.pythons import python
from support.runtimes import runtime
from support.shop import one_round, start_shop
from support.snapshots import check_holders, start_holders
from support.terminal import terminal

SMALL = "--max-blocks 65536 --max-stacks 4096"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """Made once, for all workers."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    name = "allocprof-{}-linux-x86_64".format(output_of([ALLOCPROF, "--version"]).split()[1])
    with open(shared / "archive.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / name).exists():
            make("dist")
            output_of(["tar", "-C", shared, "-xf", BUILD / f"{name}.tar.gz"])
    return shared / name


@pytest.fixture
def root(unpacked, tmp_path):
    """Busybox and the archive, which is on PATH through a link."""
    root = Root(tmp_path / "root")
    shutil.copytree(unpacked, root.path / "srv/unpacked", symlinks=True)
    (root.path / "bin/allocprof").symlink_to("../srv/unpacked/bin/allocprof")
    yield root
    shutil.rmtree(root.path)


def inside(root, *words, env=None):
    """Runs allocprof under that root, where it sees this machine's processes: only for -p."""
    setup = ("mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t tmpfs dev /dev && "
             'mknod /dev/tty c 5 0 && exec env -i PATH=/bin TERM="$TERM" "$@"')
    return ["unshare", "--mount", "chroot", root.path, "/bin/sh", "-c", setup, "sh",
            *map("=".join, (env or {}).items()), "allocprof", *words]


def assert_counted(profile, output):
    assert_matches(profile.row("leaf"), ledgers(output)[0]["leaf"], but=["temporary", "peak_bytes"])


def test_with_only_busybox(root):
    root.install(fixture("many.c", "-static"), "/bin/static")
    assert not (root.path / "lib").exists()
    box = namespace_box(root)
    assert_counted(*box.profile_command("static 2 5", SMALL))
    assert "FAIL" not in box.sh("allocprof doctor")

    # A program on musl leaves the root without glibc.
    root.install(fixture_on("musl", "many.c")[0])
    assert_counted(*box.profile_command("many 2 5", f"{SMALL} --sample 1"))
    pid, open_gate, log = box.start_gated("many 2 5")
    profiler = box.start_profiler(f"-p {pid} {SMALL} --sample 1 --inject --listen 0")
    assert box.sh(f"cat /proc/{profiler.pid}/comm") == "allocprof\n"
    open_gate(), open_gate()
    assert_counted(profiler.wait(), box.sh(f"wait {pid} && cat {log}"))


def test_on_debian_13(unpacked):
    debian = runtime("debian-13")
    shutil.copytree(unpacked, "unpacked", symlinks=True)
    shutil.copy(fixture("many.c"), ".")
    for mode in ("", "--sample 1"):
        # Under sudo it also looks the user up, through that system's name service.
        command = (f"cd /tmp && SUDO_UID=65534 SUDO_GID=65534 unpacked/bin/allocprof {SMALL} "
                   f"{mode} -o many.json -- sh -c 'echo user $USER; ./many 2 5' </dev/null")
        Path.cwd().chmod(0o755)
        output = output_of(["unshare", "--mount", "--propagation", "private", "sh", "-ec", f"""
            mount --bind . {debian}/tmp
            for d in proc sys dev; do mount --rbind /$d {debian}/$d; done
            chroot {debian} env -i PATH=/usr/bin sh -c {shlex.quote(command)}"""])
        assert "user nobody" in output
        assert_counted(Profile.read("many.json"), output)


def test_it_maps_no_file_of_the_system_wherever_it_is(unpacked):
    odd = shutil.copytree(unpacked, Path("a b:c;é").resolve(), symlinks=True)
    target = start_gated([fixture("many.c"), 2, 5])
    profiler = Profiler("-p", target.pid, program=odd / "bin/allocprof",
                        env={"LD_LIBRARY_PATH": "/usr/lib/x86_64-linux-gnu"})
    maps = Path(f"/proc/{profiler.process.pid}/maps").read_text()
    code = re.findall(r" r-xp .*? (/.*)", maps)
    assert len(code) > 20 and all(path.startswith(str(odd)) for path in code)
    output = finish(target)
    assert_counted(profiler.wait(), output)


def test_a_command_gets_the_environment_and_the_arguments_as_they_were(unpacked):
    variables = ["no-name-for-a-shell=1", "LD_LIBRARY_PATH=/nowhere"]
    profile = ["env", "-i", *variables, unpacked / "bin/allocprof", "-o", "env.json", "--"]
    assert output_of([*profile, "/usr/bin/env"]).splitlines() == variables
    assert output_of([*profile, "/usr/bin/printf", "[%s]", "", "a b", "-h"]) == "[][a b][-h]"


def test_the_live_view(root):
    shop = start_shop(shutil.copy(fixture("shop.c"), Path("café").resolve()))
    with terminal() as term:
        term.enter(*inside(root, "-p", shop.pid))
        assert "q quit" in term.wait_for("q quit|no live view")
        one_round(shop)
        term.wait_for(r"4.0 KiB +café:keep")
        term.press("q")


def test_text_is_converted_without_the_systems_converters(root):
    target, _ = start_holders(python("3.11"))
    output_of(inside(root, "snapshot", "-p", target.pid, "--by", "holder,type", "-o", "/held.json"))
    check_holders(Profile.read(root.path / "held.json"))
    saved = REPOSITORY / "tests/profiles/format-1.json"
    table = output_of([ALLOCPROF, "report", saved])
    for encoding in ("utf-16-le", "utf-16-be"):
        (root.path / "saved").write_text("\ufeff" + saved.read_text(), encoding)
        assert output_of(inside(root, "report", "/saved")) == table


def test_names_come_from_a_debuginfod(root):
    program = fixture("many.c", "-Wl,--build-id")
    output_of(["strip", "-o", "many", program])
    target = start_gated(["./many", 2, 5])
    with Debuginfod(program) as debuginfod:
        debuginfod.may_answer.set()
        env = {**debuginfod.env, "DEBUGINFOD_CACHE_PATH": "/tmp/cache"}
        profiler = start(inside(root, "-p", target.pid, "-o", "/many.json", env=env))
        assert "profiling" in read_line(profiler.stderr)
        output = finish(target)
        assert profiler.wait(TIMEOUT) == 0
    assert_counted(Profile.read(root.path / "many.json"), output)
