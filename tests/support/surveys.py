"""Saved profiles of `allocprof why`, written from the manual's description."""
from support.saved import made_up

MIB = 1 << 20


def surveyed(rows, **survey):
    """`rows` has each holder's MiB at every look, and perhaps {"main;fill": bytes} after those."""
    sizes = {holder: [int(size * MIB) for size in row if not isinstance(size, dict)]
             for holder, row in rows.items()}
    looks = len(next(iter(sizes.values())))
    made = {holder: row[-1] for holder, row in rows.items() if isinstance(row[-1], dict)}
    stacks = [stack for makings in made.values() for stack in makings]
    profile = made_up({**{(holder,): {"resident_bytes": each[-1], "live_bytes": each[-1], "live": 1}
                          for holder, each in sizes.items()},
                       **{f"_start;{stack}": {} for stack in stacks}})
    for function in profile["functions"][:len(rows)]:
        del function["module"]
    profile["samples"] = [{**sample, "holder": holder}
                          for sample, holder in zip(profile["samples"], rows)]
    profile["run"]["snapshot"] = True
    profile["memory"] = []
    profile["view"] = {"by": ["holder"], "metric": "resident_bytes", "survey": True}
    profile["survey"] = {"times_ns": [n * 30 * 10**9 // max(looks - 1, 1) for n in range(looks)],
                         "windows": 10, **survey}
    profile["survey_rows"] = [
        {"holder": holder, "sizes": each, "seen": 100,
         "makings": [{"stack": len(rows) + stacks.index(stack), "bytes": size}
                     for stack, size in made.get(holder, {}).items()]}
        for holder, each in sorted(sizes.items(), key=lambda item: -item[1][-1])]
    return profile
