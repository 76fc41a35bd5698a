"""A profiler with --listen, and its clients."""
import re
import urllib.error
import urllib.request

from support.build import fixture
from support.processes import TIMEOUT, read_line, start
from support.profiling import Profiler
from support.runtimes import runtime

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get_answer(url, **options):
    """Returns the response and its body."""
    try:
        with _direct.open(urllib.request.Request(url, **options), timeout=TIMEOUT) as answer:
            return answer, answer.read()
    except urllib.error.HTTPError as error:
        return error, error.read()


def get(url, **options):
    """Returns the status and the body."""
    answer, body = get_answer(url, **options)
    return answer.status, body


class Server(Profiler):
    def __init__(self, *arguments, listen="0", **options):
        super().__init__("--listen", listen, *arguments, **options)
        while not (found := re.search(r"serving (http://(.+):(\d+))/",
                                      line := read_line(self.process.stderr))):
            assert line
        self.url, self.address = found[1], (found[2], int(found[3]))

    def metrics(self):
        status, body = get(f"{self.url}/metrics")
        assert status == 200
        return body.decode()


class Launcher(Server):
    """Serves a command that runs short programs when told to."""

    def __init__(self, *options, **how):
        super().__init__(*options, "--", fixture("launcher.c"), **how)

    def run(self, command):
        """Returns its output."""
        self.process.stdin.write(f"{command}\n".encode())
        output = ""
        while (line := read_line(self.process.stdout)) != "ended\n":
            assert line, output
            output += line
        return output


def series(metrics):
    pairs = [line.rpartition(" ")[::2] for line in metrics.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series is there twice"
    return {name: float(value) for name, value in pairs}


def assert_promtool_accepts(metrics):
    promtool = start([runtime("prometheus") / "usr/bin/promtool", "check", "metrics"])
    assert promtool.communicate(metrics.encode(), timeout=TIMEOUT) == (b"", b"")
    assert promtool.returncode == 0
