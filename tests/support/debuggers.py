"""gdb on a running process, and the orders in which two tools can come and go."""
import itertools
import os
import re
import signal

from support.processes import read_line, start


def orders(one, other):
    steps = [f"{who} {what}" for who in (one, other) for what in ("comes", "goes")]
    return [order for order in itertools.permutations(steps)
            if all(order.index(f"{who} comes") < order.index(f"{who} goes")
                   for who in (one, other))]


class Debugger:
    def __init__(self, pid, breaks):
        commands = ["break malloc", "ignore 1 1000000"] * breaks + [
            "echo attached\\n", "continue", "info breakpoints"]
        self.pid = pid
        words = [word for command in commands for word in ("-ex", command)]
        self.process = start(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                              "-p", pid, *words])
        while (line := read_line(self.process.stdout)) != "attached\n":
            assert line, self.process.communicate()

    def leave(self):
        """Returns the hits of its breakpoint. gdb keeps this signal to itself, and detaches."""
        os.kill(self.pid, signal.SIGINT)
        said = self.process.communicate(timeout=60)[0].decode()
        assert "detached" in said
        return sum(map(int, re.findall(r"already hit (\d+) time", said)))
