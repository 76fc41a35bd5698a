"""The check of locked_mappings.c, which runs on this machine and in guests."""

CALLS = 500  # as in the fixture
MODES = [("--no-frees", "allocs", CALLS), ("--pages", "resident_bytes", CALLS * 4096)]


def check_stacks_under_lock(profile, counter, truth):
    assert sum(sample[counter] for sample, names, cut in profile.stacks()
               if names[:3] == ["called_back", "[jit]", "main"] and not cut) == truth
