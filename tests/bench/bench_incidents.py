"""How often `allocprof why` is right about incidents whose causes are known.

ALLOCPROF_INCIDENTS=NAME,NAME chooses some. ALLOCPROF_KEEP=FOLDER keeps each JSON and table.
"""
import itertools
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.figures import show
from support.incidents import INCIDENTS, investigate
from support.incidents.judge import MOST_UNEXPLAINED

MAKER_RUNS = 20
AT_ONCE = 2


def plan():
    """Returns the incidents, and those that run again so that enough makers are judged."""
    if chosen := os.environ.get("ALLOCPROF_INCIDENTS"):
        if unknown := set(chosen.split(",")) - set(INCIDENTS):
            sys.exit(f"no incident {min(unknown)}; choose from {', '.join(INCIDENTS)}")
        return [INCIDENTS[name] for name in chosen.split(",")], []
    growing = [incident for incident in INCIDENTS.values() if incident.maker]
    missing = max(0, MAKER_RUNS - len(growing))
    # From all over the list, which is sorted by language.
    again = itertools.islice(itertools.cycle(growing), 0, 5 * missing, 5)
    return list(INCIDENTS.values()), list(again)


def keep(label, outcome):
    if folder := os.environ.get("ALLOCPROF_KEEP"):
        # A relative name is the caller's: the current folder is a temporary one.
        folder = Path(os.environ.get("PWD", "."), folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{label}.json").write_text(json.dumps(outcome.answer))
        (folder / f"{label}.txt").write_text(outcome.text)


def describe(outcome):
    if outcome.status:
        return f"FAILED with status {outcome.status}: {outcome.text.strip()[-200:]!r}"
    judgement = outcome.judgement
    faults = "; ".join(judgement.faults())
    maker = f", by {judgement.maker}" if judgement.maker else ""
    return f"BAD {judgement.first}{maker}: {faults}" if faults else f"ok  {judgement.first}{maker}"


def run_all(incidents):
    labels, judgements = [], []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for incident, outcome in zip(incidents, pool.map(investigate, incidents)):
            earlier = labels.count(incident.name)
            labels.append(incident.name)
            label = f"{incident.name}.{earlier + 1}" if earlier else incident.name
            keep(label, outcome)
            print(f"{label:<22}{describe(outcome)}", flush=True)
            judgements.append(outcome.judgement)
    return judgements


def show_share(label, results):
    right = 100 * sum(results) / len(results)
    show(f"{label} that are right, of {len(results)}", right, "%")
    show(f"{label} that are not", 100 - right, "%", at_most=10)


def run():
    incidents, again = plan()
    judgements = run_all(incidents + again)
    print()
    show_share("first verdicts", [each.right for each in judgements[:len(incidents)]])
    show("runs that blame innocent code", sum(bool(each.blamed) for each in judgements), "runs",
         at_most=0)
    if makers := [each.maker_right for each in judgements if each.maker_right is not None]:
        show_share("makers", makers)
    if shares := [each.unexplained for each in judgements if each.unexplained is not None]:
        show("unexplained memory, in the worst readable heap", 100 * max(shares), "%",
             at_most=100 * MOST_UNEXPLAINED)
    show("runs whose rows do not add up", sum(not each.adds_up for each in judgements), "runs",
         at_most=0)
