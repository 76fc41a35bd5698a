"""Runs `allocprof why` on an incident, and reads /proc beside it."""
import json
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.build import ALLOCPROF
from support.incidents.incident import DEFAULT_WATCH
from support.incidents.judge import MIB, Judgement, judge
from support.incidents.memory import anonymous_bytes, resident_bytes
from support.processes import TIMEOUT, start

LAST_SCAN = 2  # it begins no more seconds than these before the watch's end
LEAST_GROWTH = MIB / 4  # a second


@dataclass
class Outcome:
    status: int
    text: str  # its table, and all that it printed
    answer: dict  # without rows or verdicts if it failed
    judgement: Judgement


def _watch(pid, seconds, output, text):
    """Returns the status, and (seconds since the start, anonymous bytes) from meanwhile."""
    duration = [] if seconds == DEFAULT_WATCH else ["-d", seconds]
    began, readings = time.monotonic(), [(0, anonymous_bytes(pid))]
    why = start([ALLOCPROF, "why", pid, *duration, "-o", output, "-o", "-"],
                stdout=text, stderr=text)
    while why.poll() is None:
        time.sleep(0.1)
        readings.append((time.monotonic() - began, anonymous_bytes(pid)))
        if readings[-1][0] > seconds + TIMEOUT:
            why.kill()
    return why.returncode, readings


def investigate(incident, seconds=DEFAULT_WATCH):
    with tempfile.TemporaryDirectory() as folder, incident.staged(seconds) as pid:
        output, text = Path(folder, "why.json"), Path(folder, "why.txt")
        with text.open("wb") as stream:
            status, readings = _watch(pid, seconds, output, stream)
        resident, text = resident_bytes(pid), text.read_text(errors="replace")
        answer = json.loads(output.read_text()) if status == 0 else {"rows": [], "verdicts": []}
    elapsed, final = readings[-1]
    if incident.maker and elapsed > 3:
        assert final - readings[0][1] > LEAST_GROWTH * elapsed, f"{incident.name} did not grow"
    late = [resident + size - final for when, size in readings
            if when >= min(seconds, elapsed) - LAST_SCAN]
    judgement = judge(incident, answer, min(late), max(late))
    judgement.right &= status == 0  # or a failure would acquit a healthy service
    return Outcome(status, text, answer, judgement)
