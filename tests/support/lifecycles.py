"""The lifecycle fixture, and checks of it that run on this kernel and in guests."""
import shutil

from support.build import fixture
from support.profiling import assert_matches, cases, ledgers

BY_PROCESS = ["--by", "process,region"]


def lifecycle(*flags, **options):
    return fixture("lifecycle.c", *flags, **options)


def plugin(name, size):
    return fixture("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DSIZE={size}",
                   name=f"{name}.so")


def allocator_plugin(padding):
    return fixture("allocator_plugin.c", "-shared", "-fPIC", "-fno-toplevel-reorder",
                   f'-DPADDING="{padding}"')


def copy_libraries(count):
    """For the `libraries` scene of loader.c."""
    library = plugin("make", 10)
    for number in range(count):
        shutil.copy(library, f"{number}.so")


def check_forks(profile, output):
    """The `forks` scene: a parent and a child, each before and after its exec."""
    images = set()
    for ledger in ledgers(output):
        for name, truth in cases(ledger).items():
            row = profile.row(name, pid=ledger["pid"])
            assert_matches(row, truth)
            images.add(row["image"])
    assert len(images) == len(ledgers(output)) == 4
