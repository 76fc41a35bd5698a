"""Running allocprof as a user does, and reading what it says."""
import itertools
import json
import signal
from pathlib import Path

from support.build import ALLOCPROF
from support.processes import TIMEOUT, read_line, run, start

_numbers = itertools.count()


class Profile(dict):
    """A JSON report."""

    def __init__(self, report):
        """Takes the diagnostics out of `quality`, once they are seen to be its warnings."""
        super().__init__(report)
        self.diagnostics = self["quality"].pop("diagnostics")
        assert [each["message"] for each in self.diagnostics] == self["quality"]["warnings"]

    @classmethod
    def read(cls, path):
        return cls(json.loads(Path(path).read_text()))

    def rows(self, function=None, **keys):
        return [row for row in self["rows"]
                if all(row.get(key) == value for key, value in keys.items())
                and (function is None or row["region"].partition(":")[2] == function)]

    def row(self, function=None, **keys):
        rows = self.rows(function, **keys)
        assert len(rows) == 1, str((function, keys, self.diagnostics, self["quality"],
                                    rows or self["rows"][:20]))
        return rows[0]

    def stacks(self):
        """Yields (sample, function names from the innermost outwards, whether it is cut)."""
        for sample in self["samples"]:
            stack = self["stacks"][sample["stack"]]
            frames = (self["frames"][index] for index in stack["frames"])
            names = [self["functions"][frame["function"]]["name"] for frame in frames]
            yield sample, names, stack.get("truncated", False)

    def below(self, function, counter):
        """The sum over the stacks that pass through a function."""
        return sum(sample[counter] for sample, names, _ in self.stacks()
                   if any(name.rpartition("::")[2] == function for name in names))

    def warnings_but(self, *kinds):
        """For targets of which those kinds are true, such as a stripped one."""
        return [each["message"] for each in self.diagnostics if each["kind"] not in kinds]

    def warnings(self, text):
        return [warning for warning in self["quality"]["warnings"] if text in warning]


def ledgers(text):
    """What fixtures printed with print_ledger(), in order."""
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def cases(ledger):
    return {name: counters for name, counters in ledger.items() if name not in ("pid", "total")}


def assert_matches(row, truth, but=()):
    names = [name for name in truth if name not in but]
    assert {name: row.get(name) for name in names} == {name: truth[name] for name in names}, row


def start_gated(command, **options):
    """Starts a fixture, and returns once it waits at its gate()."""
    target = start(command, **options)
    line = read_line(target.stdout)
    assert line == "ready\n", (line, target.communicate(timeout=TIMEOUT))
    return target


def open_gate(target):
    target.stdin.write(b"\n")


def finish(target):
    """Lets a gated fixture run to its end, and returns its output."""
    out, err = target.communicate(b"\n", timeout=TIMEOUT)
    assert target.returncode == 0, (target.returncode, out, err)
    return out.decode()


class Profiler:
    """A running allocprof whose probes are all in."""

    def __init__(self, *arguments, program=ALLOCPROF, wrapper=(), **options):
        self.path = Path(f"profile-{next(_numbers)}.json").resolve()
        self.process = start([*wrapper, program, "-o", self.path, *arguments], **options)
        self.stderr = ""
        while not (line := read_line(self.process.stderr)).startswith("allocprof: profiling"):
            assert line, f"allocprof did not start: {self.stderr}"
            self.stderr += line

    def catch_up(self):
        """Returns once allocprof has acted on every event so far, as it does before it saves."""
        self.process.send_signal(signal.SIGUSR1)
        while not (line := read_line(self.process.stderr)).startswith("allocprof: saved"):
            assert line, f"allocprof has ended: {self.stderr}"
            self.stderr += line

    def so_far(self):
        self.catch_up()
        return Profile.read(self.path)

    def wait(self, status=0):
        out, err = self.process.communicate(timeout=TIMEOUT)
        self.stdout = out.decode()
        self.stderr += err.decode()
        assert self.process.returncode == status, self.stderr
        return Profile.read(self.path)

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.wait()


def profile_attached(command, *arguments, env=None, **profiler_options):
    """Profiles a fixture from its gate to its exit. Returns the profile and its output."""
    target = start_gated(command, env=env)
    profiler = Profiler("-p", target.pid, *arguments, **profiler_options)
    output = finish(target)
    return profiler.wait(), output


def profile_command(command, *arguments, status=0, program=ALLOCPROF, **options):
    """Profiles `-- COMMAND`. Returns the profile and the command's output."""
    path = Path(f"profile-{next(_numbers)}.json").resolve()
    result = run([program, "-o", path, *arguments, "--", *command], **options)
    assert result.returncode == status, (result.stdout, result.stderr)
    return Profile.read(path), result.stdout
