"""
The two forms of the tests. `make test` runs the short one. `make bench ONLY=long` runs the long
one: every case, each sweep at its full length, and the tests of statistics.
"""
import os

import pytest

SWITCH = "ALLOCPROF_LONG_TESTS"
IS_LONG = bool(os.environ.get(SWITCH))


def sized(short, long):
    return long if IS_LONG else short


def short_form(*ids):
    """Marks a test whose short form has only the cases with these IDs."""
    return pytest.mark.short_form(ids=ids)


long_form_only = short_form()


def cases_to_run(cases):
    """Takes the items of one test function."""
    mark = cases[0].get_closest_marker("short_form")
    if not mark:
        return cases
    by_id = {case.callspec.id: case for case in cases if hasattr(case, "callspec")}
    unknown = set(mark.kwargs["ids"]) - set(by_id)
    assert not unknown, f"{cases[0].originalname} has no case {unknown}, only {list(by_id)}"
    return sized([case for name, case in by_id.items() if name in mark.kwargs["ids"]], cases)
