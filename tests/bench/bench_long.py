"""The long form of the tests, which support/forms.py describes."""
from bench.figures import missed
from support import forms
from support.making import make
from support.processes import start


def run_aloud(command, timeout, env):
    """The tests have time limits of their own."""
    return start(command, env=env, stdout=None, stderr=None).wait()


def run():
    if make("test-programs", env={forms.SWITCH: "1", "PYTHONPATH": ""}, through=run_aloud):
        missed.append("the long form of the tests")
