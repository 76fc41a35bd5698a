"""An incident and its truth, which comes from the program's source and never from allocprof."""
import contextlib
import threading
from dataclasses import dataclass
from typing import Callable

from support.incidents.stage import Stage

DEFAULT_WATCH = 30

# Threads must not compile the same fixture at once.
_staging = threading.Lock()


@dataclass(frozen=True)
class Incident:
    """The patterns are searched for, so they need not match a whole name."""
    name: str
    start: Callable[[Stage], int]  # returns the PID, once that is warm
    kinds: tuple = ()  # those that the first verdict may have; none if the program is healthy
    holder: str = None
    maker: str = None  # the guilty functions, if the holder grows
    says: tuple = ()  # patterns that the first verdict's message must have
    side_effect: str = None  # a holder that the fault makes grow too: no answer, but no blame
    readable: bool = True
    light: bool = False  # staged in about a second, and fit for a watch of a few

    @contextlib.contextmanager
    def staged(self, seconds=DEFAULT_WATCH):
        """Yields the PID to watch for that long."""
        with Stage(seconds) as stage:
            with _staging:
                pid = self.start(stage)
            yield pid


def functions(*names):
    """The pattern of a region in one of them, also in a part that the compiler has split off."""
    return rf"[:.]({'|'.join(names)})\b"
