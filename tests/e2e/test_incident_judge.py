"""The judge of the incidents, on answers written here: each of its checks can fail."""
import pytest

from support.incidents import INCIDENTS
from support.incidents.judge import MIB, judge


def verdict(kind, holder, message=""):
    return {"kind": kind, "holder": holder, "bytes": MIB, "message": message}


def row(holder, mib, *makers):
    return {"holder": holder, "resident_bytes": mib * MIB, "growth_bytes": 0,
            "makers": [{"region": region} for region in makers]}


LEAK, CACHE = verdict("leaked", "[unreachable]"), verdict("growing", "resolver:zone")
LOST, ZONE = row("[unreachable]", 60, "resolver:parse_query"), row("resolver:zone", 40)
WAITING = [row("__main__:await_receipt (local message)", 100, "__main__:await_receipt")]


@pytest.mark.parametrize("name, verdicts, rows, faults", [
    ("c-leak", [LEAK, verdict("large", "resolver:zone")], [LOST, ZONE], []),
    ("c-leak", [], [LOST, ZONE], ["wrong verdict"]),
    ("c-leak", [verdict("large", "[unreachable]"), LEAK], [LOST, ZONE], ["wrong verdict"]),
    ("c-leak", [LEAK, CACHE], [LOST, ZONE], ["blames growing resolver:zone"]),
    ("c-leak", [LEAK], [row("[unreachable]", 100)], ["no maker"]),
    ("c-leak", [LEAK], [row("[unreachable]", 100, "resolver:send_answer", "resolver:parse_query")],
     ["blames maker resolver:send_answer"]),
    ("c-leak", [LEAK], [LOST, row("[anonymous]", 40, "resolver:main")], []),
    ("c-leak", [LEAK], [LOST, row("[anonymous]", 30), row("[copied] [unknown]", 10)],
     ["40% unexplained"]),
    ("c-leak", [LEAK], [LOST], ["rows have 60.0 MiB, not 97.0 to 103.0"]),
    ("healthy-lru", [verdict("large", "resolver:zone")], [LOST, ZONE], []),
    ("healthy-lru", [CACHE], [LOST, ZONE], ["blames growing resolver:zone", "wrong verdict"]),
    ("asyncio-tasks", [verdict("tasks", "", "notify, await_receipt")], WAITING, []),
    ("asyncio-tasks", [verdict("tasks", "", "await_receipt")], WAITING, ["wrong verdict"]),
    ("asyncio-tasks", [verdict("tasks", "", "main, idle_connection")], WAITING,
     ["blames tasks", "wrong verdict"]),
    ("jvm", [verdict("opaque", "[java heap]", "run jcmd")], [row("[unknown]", 100)], []),
    ("jvm", [verdict("opaque", "[java heap]")], [row("[java heap]", 100)], ["wrong verdict"]),
])
def test_faults(name, verdicts, rows, faults):
    answer = {"verdicts": verdicts, "rows": rows}
    assert judge(INCIDENTS[name], answer, 100 * MIB, 100 * MIB).faults() == faults
