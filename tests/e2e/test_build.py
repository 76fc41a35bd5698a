"""The build, as someone who packages allocprof or has libraries of their own meets it."""
import os
import re
import shutil
from pathlib import Path

from support.build import ALLOCPROF, BUILD, FIXTURES, REPOSITORY
from support.calls import assert_samples
from support.making import CLEAN, make
from support.processes import output_of, run
from support.profiling import profile_attached
from support.pythons import STEADY, python

AS_A_USER = {"FATAL_WARNINGS": ""}


def commands(*arguments):
    """What make would run to compile and link, from nothing."""
    script = make("-n", *arguments, build=Path("fresh").resolve(), env=AS_A_USER)
    return {line for line in script.replace("\\\n", " ").splitlines()
            if re.match(r"(cc|clang) .* -o ", line)}


def test_the_users_flags_reach_all_but_what_targets_load():
    lines = [line for line in commands("dist", "CPPFLAGS=-DTHEIRS", "LDFLAGS=-L/theirs")
             if "-nostdlib" not in line]
    compiling = [line for line in lines if re.search(r"\.c\b", line)]
    linking = [line for line in lines if " -c " not in line]
    assert len(compiling) > 100 and [line for line in compiling if "-DTHEIRS" not in line] == []
    assert len(linking) == 3 and [line for line in linking if "-L/theirs" not in line] == []


def test_the_archives_launcher_takes_an_rpath_and_says_when_it_is_alone(tmp_path):
    make(tmp_path / "launcher", "LDFLAGS=-Wl,-rpath,/theirs", build=tmp_path)
    result = run([tmp_path / "launcher"])
    assert result.returncode == 1 and "keep the archive's files together" in result.stderr


def test_warnings_stop_only_our_own_checks():
    assert not [line for line in commands("all") if "-Werror" in line]
    compiling = [line for line in commands("test-vm") if "-Wall" in line]
    assert len(compiling) > 100 and all("-Werror" in line for line in compiling)


def test_libraries_need_not_come_from_packages(tmp_path):
    (tmp_path / "dpkg-query").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "dpkg-query").chmod(0o755)
    no_packages = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    wanted = ["check-requirements", "LIBRARIES=homemade", "HEADERS=homemade.h"]
    refusal = make(*wanted, env=no_packages, through=run)
    assert refusal.returncode and "not found: homemade homemade.h\n" in refusal.stdout
    assert "sudo apt-get install gcc" in refusal.stdout
    (tmp_path / "homemade.pc").write_text("Name: homemade\nDescription: -\nVersion: 1\n")
    (tmp_path / "homemade.h").touch()
    make(*wanted, f"CPPFLAGS=-I{tmp_path}", env={**no_packages, "PKG_CONFIG_PATH": str(tmp_path)})


def test_the_docs_are_installed_and_uninstall_leaves_only_what_was_there():
    stage = Path("stage").resolve()
    make("install", f"DESTDIR={stage}")
    manual = stage / "usr/local/share/doc/allocprof"
    links = [page.parent / link for page in manual.rglob("*.md")
             for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 20 and [link for link in links if not link.exists()] == []
    module, = stage.rglob("__init__.py")
    output_of(["/usr/bin/python3", "-m", "compileall", module.parent])
    (manual / "notes").touch()
    make("uninstall", f"DESTDIR={stage}")
    assert [path for path in stage.rglob("*") if not path.is_dir()] == [manual / "notes"]
    assert list(stage.rglob("*allocprof*")) == [manual]
    make("uninstall", f"DESTDIR={stage}")


def test_the_version_is_written_once():
    version = output_of([ALLOCPROF, "--version"]).split()[1]
    found = output_of(["grep", "-rlIFw", version, "Makefile", "user"], cwd=REPOSITORY)
    assert found == "user/version.h\n"
    assert f"allocprof {version}" in (BUILD / "package/allocprof.1").read_text()


def test_pip_installs_the_markers_without_what_the_program_needs():
    source = Path("source").resolve()
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns("build", ".git", "tests"))
    before = set(source.rglob("*"))
    output_of(["/usr/bin/python3", "-m", "pip", "install", "--no-index", "--no-build-isolation",
               "--no-cache-dir", "--target", "site", source / "user/lib/markers/python"],
              env={**CLEAN, "CLANG": "absent", "PKG_CONFIG": "absent"})
    assert set(source.rglob("*")) == before
    shutil.rmtree(source)
    version = output_of([ALLOCPROF, "--version"]).split()[1]
    assert "py3-none-linux_x86_64" in Path(f"site/allocprof-{version}.dist-info/WHEEL").read_text()
    profile, output = profile_attached([python("3.11"), FIXTURES / "markers/regions.py"],
                                       env={**STEADY, "PYTHONPATH": "site"})
    assert assert_samples(profile, output) == {"spread", "decorated", "recurse"}
