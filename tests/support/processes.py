"""Child processes that cannot outlive their test, or hang it."""
import os
import select
import subprocess
import time

TIMEOUT = int(os.environ.get("ALLOCPROF_TEST_TIMEOUT", 120))
_started = []


def start(command, env=None, **options):
    for stream in ("stdin", "stdout", "stderr"):
        options.setdefault(stream, subprocess.PIPE)
    process = subprocess.Popen([str(word) for word in command], bufsize=0,
                               env={**os.environ, **(env or {})}, **options)
    _started.append(process)
    return process


def run(command, timeout=TIMEOUT, **options):
    process = start(command, **options)
    out, err = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(command, process.returncode, _text(out), _text(err))


def output_of(command, **options):
    result = run(command, **options)
    assert result.returncode == 0, (command, result.stdout, result.stderr)
    return result.stdout


def _text(data):
    return (data or b"").decode(errors="replace")


def read_line(stream, timeout=TIMEOUT, context=""):
    """Reads no further than the line, so that communicate() gets the rest. Empty at the end."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], timeout)[0], f"no line came after {context} {line!r}"
        byte = stream.read(1)
        if not byte:
            break
        line += byte
    return _text(line)


def wait_until(condition, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def end_all():
    while _started:
        process = _started.pop()
        if process.poll() is None:
            process.kill()
        process.wait()
        for stream in (process.stdin, process.stdout, process.stderr):
            if stream:
                stream.close()


def keep(process):
    """Lets it outlive the test; the caller ends it."""
    _started.remove(process)
