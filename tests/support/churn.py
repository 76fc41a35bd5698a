"""Short processes, with ever new programs and scripts."""
from support.build import FIXTURES, fixture

SCRIPT = FIXTURES / "python/churn.py"
FUNCTIONS = range(10, 50)


def template():
    return fixture("renamed.c", f"-Wl,--build-id=0x{b'ZZZZZZZZ'.hex()}")
