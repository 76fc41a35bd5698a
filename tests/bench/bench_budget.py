"""What plain -a costs a busy Python, here and in the guests; and how soon -p warns."""
import statistics
import time
from pathlib import Path

from bench.figures import show
from support import inspection
from support.box import guest_box, namespace_box, new_root
from support.processes import read_line
from support.profiling import Profiler, start_gated
from support.pythons import SCRIPTS, copy_python, python
from support.runtimes import runtime

SECONDS_ALONE = 10
RUNS = 3


class Busy:
    def __init__(self, box, command):
        self.box, self.rounds, self.orders = box, 0, box.new_path()
        box.sh(f"mkfifo {self.orders}")
        _, self.log = box.spawn(f"{command} 0<>{self.orders}", "ready")

    def speed(self, seconds):
        """Waits out here, as a shell that polls would take a guest's time."""
        self.rounds += 1
        self.box.sh(f"echo {seconds} >{self.orders}")
        time.sleep(seconds)
        return float(self.box.sh(f"until [ $(grep -c speed {self.log}) = {self.rounds} ]; "
                                 f"do sleep 0.2; done; tail -n 1 {self.log}").split()[1])


class BusyInGuest(Busy):
    def speed(self, seconds):
        """For each second of the emulator's CPU time, which others' load does not stretch."""
        before = inspection.cpu_seconds(self.box.process.pid)
        speed = super().speed(seconds)
        return speed * seconds / (inspection.cpu_seconds(self.box.process.pid) - before)


def speed_lost(place, make_box, kind, seconds):
    root = new_root(Path(place).resolve())
    command = copy_python(root, "3.11", "paced.py")
    box = make_box(root)
    busy = kind(box, command)
    after, losses = busy.speed(SECONDS_ALONE), []
    for _ in range(RUNS):
        profiler = box.start_profiler("-a")
        probed = busy.speed(seconds)
        assert profiler.stop().warnings("--exact")
        before, after = after, busy.speed(SECONDS_ALONE)
        losses.append(100 * (1 - 2 * probed / (before + after)))
    show(f"{place}: speed lost in the first {seconds} s", statistics.median(losses), "%",
         at_most=15)
    show(f"{place}: its range over {RUNS} runs", max(losses) - min(losses), "%")
    box.process.kill()


def time_to_warn():
    target = start_gated([python("3.11"), SCRIPTS / "paced.py"])
    profiler = Profiler("-p", target.pid)
    began = time.monotonic()
    target.stdin.write(b"5\n")
    assert "is slowed" in read_line(profiler.process.stderr)
    show("-p: from the slowdown to its warning", time.monotonic() - began, "s", at_most=1)
    profiler.stop()
    target.kill()


def run():
    time_to_warn()
    speed_lost("host", namespace_box, Busy, 10)
    for version in ("6.1", "6.12"):
        kernel = runtime(f"kernel-{version}") / "vmlinuz"
        speed_lost(f"guest-{version}", lambda root: guest_box(root, kernel), BusyInGuest, 30)
