"""Regions, markers and Swift on the kernels that Debian 12's users run."""
import pytest

from support.box import guest_box, new_root
from support.build import fixture
from support.calls import (FUNCTIONS, THROWING, assert_samples, calls_of, check_every_ending,
                           gaps, marked_fixture, region_options)
from support.forms import long_form_only, short_form
from support.runtimes import runtime
from support.swift import LEAKS, check_leaks, copy_into, objects

SMALL = "--max-blocks 65536 --max-stacks 4096"


def boot(root, kernel):
    return guest_box(root, runtime(f"kernel-{kernel}") / "vmlinuz")


@short_form("6.1")
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_regions(tmp_path, kernel):
    root = new_root(tmp_path / "root")
    root.install(fixture("regions.c", "-foptimize-sibling-calls"))
    root.install(marked_fixture("regions_throw.cc"))
    guest = boot(root, kernel)
    options = " ".join([SMALL, *region_options([*FUNCTIONS, "libc.so.6:free"])])
    profile, output = guest.profile_command("regions", options)
    check_every_ending(profile, output)
    assert calls_of(profile, "free")["frees"]["p50"] == 1

    profile, output = guest.profile_command("regions_throw", SMALL)
    assert assert_samples(profile, output) == set(THROWING) and not gaps(profile)


@long_form_only
@pytest.mark.parametrize("kernel", ["6.1", "6.12"])
def test_swift(tmp_path, kernel):
    root = new_root(tmp_path / "root")
    copy_into(root, objects()[0])
    guest = boot(root, kernel)
    check_leaks(guest.profile_command(f"objects {LEAKS}", f"{SMALL} --by region,type")[0])
