"""Running make as a user does."""
from support.build import BUILD, REPOSITORY
from support.processes import TIMEOUT, output_of

BUILD_TIMEOUT = 10 * TIMEOUT
# Not those of the make that runs the tests.
CLEAN = {"MAKEFLAGS": "", "MFLAGS": ""}


def make(*arguments, build=BUILD, env=None, through=output_of):
    return through(["make", "-C", REPOSITORY, f"BUILD={build}", *arguments], timeout=BUILD_TIMEOUT,
                   env={**CLEAN, **(env or {})})
