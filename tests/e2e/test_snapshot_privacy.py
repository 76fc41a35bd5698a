"""A snapshot names what the program's code names, and holds none of its data."""
import pytest

from support.processes import wait_until
from support.profiling import start_gated
from support.pythons import SCRIPTS, STEADY, VERSIONS, python
from support.snapshots import is_at_gate, snapshot

WORDS = [f"tok{n}_x9" for n in range(30)]


def holders_in(target):
    wait_until(lambda: is_at_gate(target.pid))
    profile = snapshot(target.pid, "--by", "holder")
    return {row["holder"] for row in profile["rows"]}, profile.path.read_text()


@pytest.mark.parametrize("version", VERSIONS)
def test_keys_that_came_as_data_are_not_named(version):
    words = ["tax_tables", "rates", *WORDS]
    holders, saved = holders_in(start_gated([python(version), SCRIPTS / "private.py"],
                                            env={**STEADY, "PRIVATE_WORDS": " ".join(words)}))
    assert not [word for word in words if word in saved]
    assert holders >= {
        *(f"__main__.{name}" for name in "UPDATED SET UNPICKLED SPACE SLOTTED FIELDS".split()),
        *(f"__main__.{name}" for name in "TABLE PROXY._fields MAPPING.data EVALUATED".split()),
        '__main__.TABLE["spelled"]',
        "__main__.NAMED.sessions", "private_settings.UNUSED_TABLE",
        "private_settings.Limits.by_country"}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_variables_that_were_typed_at_a_prompt_are_named(version):
    target = start_gated([python(version), "-qic", "print('ready', flush=True)"],
                         env={**STEADY, "PRIVATE_WORDS": WORDS[0]})
    target.stdin.write(b"typed = [str(n) * 3 for n in range(500)]\nimport os\n"
                       b"globals()[os.environ['PRIVATE_WORDS']] = list(range(1000, 2000))\n"
                       b"print('done', flush=True)\n")
    assert target.stdout.readline() == b"done\n"
    holders, saved = holders_in(target)
    assert "__main__.typed" in holders and WORDS[0] not in saved
