"""Sets the JSON of `allocprof why` against an incident's truth."""
import re
from dataclasses import dataclass

MIB = 1 << 20
ACCUSING = ("growing", "leaked", "tasks")
UNKNOWN = ("[unknown]", "[unsettled]", "[not scanned]")
MOST_UNEXPLAINED = 0.05


@dataclass
class Judgement:
    first: str  # the first verdict's kind and holder
    right: bool
    blamed: list  # innocent holders and makers
    maker: str  # of the guilty row, if it should have one
    maker_right: bool  # None if nothing grows
    unexplained: float  # a share of the rows; None unless the heap is readable
    total: int
    expected: tuple  # the least and the most that /proc allows for the total

    @property
    def adds_up(self):
        return self.expected[0] <= self.total <= self.expected[1]

    def faults(self):
        """Sentences; none if the answer is right in every way."""
        least, most = (size / MIB for size in self.expected)
        found = [f"blames {name}" for name in self.blamed]
        if not self.right:
            found.append("wrong verdict")
        if self.maker_right is False and not self.maker:
            found.append("no maker")
        if (self.unexplained or 0) > MOST_UNEXPLAINED:
            found.append(f"{self.unexplained:.0%} unexplained")
        if not self.adds_up:
            found.append(f"rows have {self.total / MIB:.1f} MiB, not {least:.1f} to {most:.1f}")
        return found


def _has(pattern, text):
    return bool(pattern and re.search(pattern, text or ""))


def _says_all(incident, verdict):
    return all(_has(pattern, verdict["message"]) for pattern in incident.says)


def _is_at_fault(incident, verdict):
    if verdict["kind"] == "tasks":  # it names its suspects in the message
        return "tasks" in incident.kinds and _has(incident.maker, verdict["message"])
    return _has(incident.holder, verdict.get("holder"))


def _is_right(incident, verdicts):
    if not incident.kinds:
        return not any(verdict["kind"] in ACCUSING for verdict in verdicts)
    return any(first["kind"] in incident.kinds and _is_at_fault(incident, first)
               and _says_all(incident, first) for first in verdicts[:1])


def _first_maker(incident, rows):
    guilty = [row for row in rows if _has(incident.holder, row["holder"])]
    row = max(guilty, key=lambda row: row["growth_bytes"], default={})
    return row["makers"][0]["region"] if row.get("makers") else None


def _is_unexplained(row):
    holder = row["holder"].removeprefix("[copied] ")
    return holder in UNKNOWN or (holder == "[anonymous]" and not row.get("makers"))


def _title(verdict):
    return f"{verdict['kind']} {verdict.get('holder') or ''}".rstrip()


def judge(incident, answer, least, most):
    """The processes used from `least` to `most` bytes while the last scan may have run."""
    verdicts, rows = answer["verdicts"], answer["rows"]
    blamed = [_title(verdict) for verdict in verdicts
              if verdict["kind"] in ACCUSING and not _is_at_fault(incident, verdict)
              and not _has(incident.side_effect, verdict.get("holder"))]
    maker = _first_maker(incident, rows) if incident.maker else None
    if maker and not _has(incident.maker, maker):
        blamed.append(f"maker {maker}")
    total = sum(row["resident_bytes"] for row in rows)
    unexplained = sum(row["resident_bytes"] for row in rows if _is_unexplained(row))
    slack = MIB + most // 50  # the kernel's counters lag, and probes copy pages of code
    return Judgement(
        first=_title(verdicts[0]) if verdicts else "no verdict",
        right=_is_right(incident, verdicts), blamed=blamed, maker=maker,
        maker_right=_has(incident.maker, maker) if incident.maker else None,
        unexplained=(unexplained / total if total else 1) if incident.readable else None,
        total=total, expected=(least - slack, most + slack))
