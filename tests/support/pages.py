"""Checks of --pages that run on this machine and in guests."""
import pytest

from support.profiling import cases, ledgers

MIB = 1 << 20


def about(size, share=0.02):
    return pytest.approx(size, rel=share, abs=4096)


def check_rows(profile, account, **keys):
    for name, truth in cases(account).items():
        assert profile.row(name, **keys)["resident_bytes"] == about(truth), name


def check_account(profile, account):
    """Against what touches.c printed."""
    check_rows(profile, account)
    assert profile["totals"]["resident_bytes"] == about(account["total"], 0.05)
    assert not profile.rows(region="[unattributed]")


def check_forks(profile, accounts):
    """The parent's copies of its own pages stay with the function that touched them first."""
    child, parent = accounts
    check_rows(profile, child, pid=child["pid"])
    check_rows(profile, parent, pid=parent["pid"])
    assert sum(row["resident_bytes"] for row in profile.rows("parent_writes")) < MIB / 8


def check_ends(profile, output):
    """Against what page_ends.c printed."""
    account, smaps = ledgers(output)
    check_account(profile, account)
    # Each CPU holds back a few pages before it counts them as freed.
    assert profile.row(region="[lazy-free]")["resident_bytes"] == about(smaps["lazy"], 0.03)
    assert profile["totals"]["peak_bytes"] == about(64 * MIB)
