"""An instrument that stops and starts again counts what happens in its windows, and no more."""
import sys

from support.build import BUILD, fixture
from support.processes import read_line
from support.profiling import Profiler, start_gated

WINDOWS = BUILD / "tests/drivers/windows"
# What the target does in each stretch. The instrument runs in the first, and then in every other.
STRETCHES = [1000, 20000, 300, 40000, 50, 80000]
IN_WINDOWS = sum(STRETCHES[::2])

PYTHON = """
import sys
class Order: pass
def makes(count):
    for _ in range(count): Order()
print("ready", flush=True)
for line in sys.stdin:
    makes(int(line))
    print(line, end="", flush=True)
"""


def tell(process, line):
    process.stdin.write(f"{line}\n".encode())
    assert read_line(process.stdout).strip() == line


def profile_in_windows(command, instrument, *arguments):
    target = start_gated(command)
    profiler = Profiler("-p", target.pid, *arguments, program=WINDOWS)
    for index, count in enumerate(STRETCHES):
        tell(target, str(count))
        tell(profiler.process, f"{'start' if index % 2 else 'stop'} {instrument}")
    return profiler.stop()


def test_probes_count_only_in_their_windows_and_cost_nothing_between():
    profile = profile_in_windows([fixture("on_demand.c")], "native")
    row = profile.row("allocates")
    assert row["allocs"] == row["frees"] == IN_WINDOWS
    assert profile["run"]["probe_hits"] < min(STRETCHES[1::2])


def test_pages_count_only_in_their_windows():
    profile = profile_in_windows([fixture("on_demand.c")], "pages", "--pages")
    assert profile.row("touches")["resident_bytes"] == IN_WINDOWS << 12


def test_another_instrument_misses_nothing_meanwhile():
    profile = profile_in_windows([sys.executable, "-c", PYTHON], "native", "--by", "region,type")
    assert profile.row("makes", type="__main__.Order")["allocs"] == sum(STRETCHES)


def test_a_budget_stops_and_starts_with_its_probes():
    profile = profile_in_windows([fixture("on_demand.c")], "native", "--runtime", "native",
                                 "--max-overhead", "50")
    assert profile.row("allocates")["allocs"] == IN_WINDOWS
