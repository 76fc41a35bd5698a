"""A shell in a tmux server of its own."""
import contextlib
import re
import shlex
import tempfile

from support.processes import output_of, run, start, wait_until

PROMPT = "ready>"


class Terminal:
    def __init__(self, socket, columns, lines):
        self.tmux = ["tmux", "-u", "-S", socket, "-f", "/dev/null"]
        self.server = start([*self.tmux, "-D"], env={"LC_ALL": "C.UTF-8"})
        wait_until(lambda: run([*self.tmux, "-N", "list-sessions"]).returncode == 0)
        self.do("new-session", "-d", "-x", columns, "-y", lines, "env", "-u", "LC_ALL",
                f"PS1={PROMPT}", "HISTFILE=", "bash", "--norc")
        self.wait_for(PROMPT)

    def do(self, *command):
        return output_of([*self.tmux, *command])

    def press(self, *keys):
        self.do("send-keys", *keys)

    def enter(self, *words, then=""):
        self.press(shlex.join(map(str, words)) + then, "Enter")

    def screen(self, *options):
        return self.do("capture-pane", "-p", *options)

    def state(self, name):
        return self.do("display-message", "-p", f"#{{{name}}}").strip()

    def wait_for(self, pattern):
        """Returns the screen, once it holds `pattern` and has stopped changing."""
        screens = [""]

        def holds():
            screens.append(self.screen())
            return screens[-1] == screens[-2] and re.search(pattern, screens[-1], re.M)
        try:
            wait_until(holds)
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{screens[-1]}") from None
        return screens[-1]


@contextlib.contextmanager
def terminal(columns=80, lines=24):
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as directory:
        opened = Terminal(f"{directory}/tmux", columns, lines)
        try:
            yield opened
        finally:
            opened.do("kill-server")
