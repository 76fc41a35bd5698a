"""What is installed works away from the checkout. Mounts are private, so nothing stays."""
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.build import ALLOCPROF, BUILD, REPOSITORY, fixture
from support.forms import short_form, sized
from support.making import BUILD_TIMEOUT, CLEAN, make
from support.processes import output_of, run
from support.profiling import Profile, assert_matches, ledgers
from support.runtimes import runtime, unavailable

PACKAGE = BUILD / "package"
OPTIONS = set(re.findall(r'\{"([a-z-]+)", ',
                         (REPOSITORY / "user/cli/option_table.c").read_text()))


def privately(script, **options):
    return output_of(["unshare", "--mount", "--propagation", "private", "bash", "-ec", script],
                     timeout=BUILD_TIMEOUT, env=CLEAN, **options)


def assert_profiled(output):
    assert_matches(Profile.read("many.json").row("leaf"), ledgers(output)[0]["leaf"])


@pytest.fixture
def many():
    return f"-o many.json -- {shutil.copy(fixture('many.c'), '.')} 2 5 </dev/null"


def test_the_debian_package(many):
    version = output_of([ALLOCPROF, "--version"]).split()[1]
    make("deb")
    package = shutil.copy(BUILD / f"allocprof_{version}_amd64.deb", ".")
    assert output_of(["dpkg-deb", "-f", package, "Depends"]).count("lib") > 8
    assert output_of(["dpkg-deb", "-f", package, "Recommends"]) == "libdebuginfod1\n"
    assert "/usr/share/doc/allocprof/docs/install.md" in output_of(["dpkg-deb", "-c", package])
    control = output_of(["sh", "-c", f"dpkg-deb --ctrl-tarfile {package} | tar -t"])
    assert "inst" not in control and ".wants" not in output_of(["dpkg-deb", "-c", package])
    output = privately(f"""
        mkdir layers && mount -t tmpfs none layers
        for d in usr etc var/lib/dpkg var/log var/cache; do
            l=layers/$d && mkdir -p $l/upper $l/work
            mount -t overlay -o lowerdir=/$d,upperdir=$l/upper,workdir=$l/work none /$d
        done
        mount -t tmpfs none /run
        mount -t tmpfs none {REPOSITORY}
        dpkg --no-triggers -i {package}
        dpkg --verify allocprof
        test -z "$(find /etc/systemd -name 'allocprof*')"
        test -f /usr/share/bash-completion/completions/allocprof
        man -l /usr/share/man/man1/allocprof.1.gz
        /usr/bin/allocprof {many}
        /usr/bin/allocprof --sample 1K -- ls -l /usr
        dpkg --no-triggers --purge allocprof
        test ! -e /usr/bin/allocprof""")
    assert f"allocprof {version}" in output and "estimated from sampling" in output
    assert_profiled(output)


def on_this_system(script):
    """Runs it where the checkout is hidden."""
    return privately(f"mount -t tmpfs none {REPOSITORY}; {script}")


def on_debian_13(script):
    root = runtime("debian-13")
    return privately(f"""
        mount --bind . {root}/tmp
        for d in proc sys dev; do mount --rbind /$d {root}/$d; done
        chroot {root} env -i -C /tmp PATH=/usr/bin:/usr/sbin sh -c {shlex.quote(script)}""")


@short_form("on_debian_13")
@pytest.mark.parametrize("shell", [on_this_system, on_debian_13])
def test_make_install_from_a_fresh_clone(many, shell):
    if not (REPOSITORY / ".git").exists():
        unavailable("this is no git checkout")
    # Under sudo, the checkout is someone else's.
    Path("gitconfig").write_text("[safe]\ndirectory = *\n")
    output_of(["git", "clone", "-q", REPOSITORY, "clone"],
              env={"GIT_CONFIG_GLOBAL": str(Path("gitconfig").resolve())})
    shell(f"make -C clone -j2 install PREFIX=$PWD/prefix {sized('CFLAGS=-O0', '')}")
    assert output_of(["git", "-C", "clone", "status", "--porcelain"]) == ""
    shutil.rmtree("clone")
    assert_profiled(shell(f"prefix/bin/allocprof {many}"))
    unit = Path("prefix/lib/systemd/system/allocprof.service")
    assert f"ExecStart={shell('pwd').strip()}/prefix/bin/allocprof -a" in unit.read_text()


def test_lint_installs_libraries_before_it_asks_for_their_flags(tmp_path):
    for tool in ("apt-get", "dpkg-query", "pkg-config", "clang-format", "shellcheck", "xargs"):
        (tmp_path / tool).write_text(f'#!/bin/bash\necho {tool} "$@" >> {tmp_path}/calls\n')
        (tmp_path / tool).chmod(0o755)
    output_of(["make", "-C", REPOSITORY, "lint", "MAKE=true", "PYTHON=true"],
              env={**CLEAN, "PATH": f"{tmp_path}:{os.environ['PATH']}", "SUDO_UID": ""})
    calls = (tmp_path / "calls").read_text().splitlines()
    about_glib = [call.split()[0] for call in calls if "glib" in call and "dpkg-query" not in call]
    assert about_glib[0] == "apt-get" and "pkg-config" in about_glib


def completions(line):
    words = shlex.join(line.split(" "))
    return output_of(["bash", "-c", f"""
        . /usr/share/bash-completion/bash_completion; . {PACKAGE}/allocprof.bash
        COMP_LINE='{line}' COMP_POINT={len(line)} COMP_WORDS=({words}) COMP_CWORD={line.count(' ')}
        _allocprof; echo "${{COMPREPLY[@]}}" """]).split()


def test_help_the_manual_page_and_completion_have_every_option():
    page = run(["man", "--warnings", "-l", PACKAGE / "allocprof.1"], env={"LC_ALL": "C"})
    assert page.stderr == "" and {"max-overhead", "sample", "region", "limit"} < OPTIONS
    help_text = output_of([ALLOCPROF, "--help"])
    assert max(map(len, help_text.splitlines())) <= 80
    for text in (page.stdout, " ".join(completions("allocprof --")), help_text + "--pid --all"):
        assert set(re.findall(r"--([a-z][a-z-]*)", text)) == OPTIONS


@pytest.mark.parametrize("line, offered", [
    ("allocprof re", "report"), ("allocprof -a --by process,t", "process,type process,thread"),
    ("allocprof -a -m live", "live live-bytes"), ("allocprof -a -f p", "pprof"),
    ("allocprof report --li", "--limit"), ("allocprof diff s", "saved.json"),
    ("allocprof -a --sample ", ""), ("allocprof -d 1 -- sha256s", "sha256sum")])
def test_completion(line, offered):
    Path("saved.json").touch(), Path("source.c").touch()
    assert set(completions(line)) == set(offered.split())
