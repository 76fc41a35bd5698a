"""Running make as a user does."""
from support.build import BUILD, REPOSITORY
from support.processes import TIMEOUT, output_of

BUILD_TIMEOUT = 10 * TIMEOUT
# Not those of the make that runs the tests.
CLEAN = {"MAKEFLAGS": "", "MFLAGS": ""}


def make(*arguments, build=BUILD, env=None, through=output_of):
    # Make knows an object's headers only under the spelling of the path that built the object.
    build = build.relative_to(REPOSITORY) if build.is_relative_to(REPOSITORY) else build
    return through(["make", "-C", REPOSITORY, f"BUILD={build}", *arguments], timeout=BUILD_TIMEOUT,
                   env={**CLEAN, **(env or {})})
