"""The processes and files of one incident, which end with it."""
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from support import processes
from support.build import FIXTURES
from support.incidents.memory import descendants

SOURCES = FIXTURES / "incidents"


class Stage:
    """All that it starts are our own children, so a load is never its target's descendant."""

    def __init__(self, seconds):
        self.seconds = seconds
        # Not in the current folder, which a server that runs as nobody may not reach.
        self.folder = Path(tempfile.mkdtemp(prefix="incident-"))
        self.folder.chmod(0o755)
        self.started = []

    def start(self, command, env=None, **options):
        with open(self.folder / "log", "ab") as log:
            process = processes.start(command, {"PYTHONDONTWRITEBYTECODE": "1", **(env or {})},
                                      **{"cwd": self.folder, "stdout": log, "stderr": log,
                                         **options})
        processes.keep(process)
        self.started.append(process)
        return process

    def start_warm(self, command, **options):
        """For a program that says "ready"."""
        process = self.start(command, stdout=subprocess.PIPE, **options)
        assert processes.read_line(process.stdout) == "ready\n", (command, self.log())
        return process

    def start_server(self, command, port, **options):
        def listens():
            self.assert_running()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        process = self.start(command, **options)
        processes.wait_until(listens)
        return process

    def start_load(self, name, port, script="clients.py"):
        return self.start_warm([sys.executable, SOURCES / script, name, port])

    def log(self):
        return (self.folder / "log").read_text(errors="replace")[-2000:]

    def assert_running(self):
        ended = [process.args for process in self.started if process.poll() is not None]
        assert not ended, (ended, self.log())

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            # A service whose load has died looks healthy.
            if not failure:
                self.assert_running()
        finally:
            for process in reversed(self.started):
                _end(process)
            shutil.rmtree(self.folder)


def _end(process):
    """Gently at first, as a server then ends its workers and frees its shared memory."""
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        for pid in descendants(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()
    for stream in filter(None, (process.stdin, process.stdout)):
        stream.close()
