"""tests/fixtures/shop.c, which allocates when told to and keeps its own ledger."""
import json

from support.build import fixture
from support.processes import read_line
from support.profiling import open_gate, start_gated


def start_shop(program=None):
    return start_gated([program or fixture("shop.c")])


def one_round(shop):
    """Returns the ledger so far."""
    open_gate(shop)
    return json.loads(read_line(shop.stdout))
