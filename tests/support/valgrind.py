"""An independent count of allocations."""
import re
import tempfile
from pathlib import Path

from support.processes import output_of


def valgrind_allocs(command, **options):
    """One count for each process that ran to its end."""
    with tempfile.TemporaryDirectory() as logs:
        output_of(["valgrind", "--trace-children=yes", "--undef-value-errors=no",
                   "--run-libc-freeres=no", "--run-cxx-freeres=no", f"--log-file={logs}/%p",
                   *command], timeout=600, **options)
        found = (re.search(r"total heap usage: ([\d,]+) allocs", log.read_text())
                 for log in Path(logs).iterdir())
        return [int(match[1].replace(",", "")) for match in found if match]


def valgrind_lost(command, **options):
    """The bytes that are definitely or indirectly lost."""
    with tempfile.NamedTemporaryFile("r") as log:
        # In a heap below 4 GiB, any 32-bit number could pass for a pointer and hide a lost block.
        output_of(["valgrind", "--aspace-minaddr=0x200000000",
                   "--leak-check=summary", "--undef-value-errors=no",
                   "--run-libc-freeres=no", "--run-cxx-freeres=no", f"--log-file={log.name}",
                   *command], timeout=600, **options)
        amounts = re.findall(r"(?:definitely|indirectly) lost: ([\d,]+) bytes", log.read())
    assert len(amounts) == 2
    return sum(int(amount.replace(",", "")) for amount in amounts)
