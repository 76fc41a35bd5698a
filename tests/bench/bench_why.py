"""What `allocprof why` costs a saturated server, beside a control that shows the noise."""
import json
import os
import statistics
import time
from collections import namedtuple
from pathlib import Path

from bench.figures import show
from support.build import ALLOCPROF
from support.incidents import INCIDENTS
from support.incidents.incident import DEFAULT_WATCH
from support.incidents.judge import judge
from support.incidents.memory import descendants
from support.incidents.python import start_gunicorn
from support.incidents.servers import start_full_redis
from support.incidents.stage import Stage
from support.processes import output_of, read_line

ROUNDS = 5
SECONDS = DEFAULT_WATCH

Turn = namedtuple("Turn", "rate usual worst server_cpu client_cpu")


def tasks(pid):
    return [task for each in descendants(pid) for task in Path(f"/proc/{each}/task").iterdir()]


def cpu_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks(pid)) / 1e9


def separate(*pids):
    """As they wake each other, the scheduler would keep them on one core."""
    for pid, core in zip(pids, sorted(os.sched_getaffinity(0))):
        for task in tasks(pid):
            os.sched_setaffinity(int(task.name), {core})


def take_turn(server, client, action):
    def ask(order):
        client.stdin.write(f"{order}\n".encode())
        return read_line(client.stdout)

    assert ask("begin") == "ready\n"
    began, before = time.monotonic(), {pid: cpu_seconds(pid) for pid in (server, client.pid)}
    action()
    shares = [(cpu_seconds(pid) - used) / (time.monotonic() - began)
              for pid, used in before.items()]
    return Turn(*map(float, ask("end").split()), *shares)


def measure(label, incident, server, client):
    judgements = []

    def why():
        output_of([ALLOCPROF, "why", server, "-d", SECONDS, "-o", "why.json"])
        judgements.append(judge(incident, json.loads(Path("why.json").read_text()), 0, 0))

    def wait():
        time.sleep(SECONDS)

    separate(server, client.pid)
    take_turn(server, client, lambda: time.sleep(SECONDS / 10))
    actions = [("why", why), ("alone", wait), ("control", wait)]
    rounds = []
    for _ in range(ROUNDS):
        rounds.append({name: take_turn(server, client, action) for name, action in actions})
        actions.reverse()  # so that a drift favours neither

    alone = [turns["alone"] for turns in rounds]
    show(f"{label}: requests alone", statistics.median(turn.rate for turn in alone), "/s")
    # An idle server would have time to spare for the probes.
    show(f"{label}: the server's time off its CPU, alone",
         100 * (1 - statistics.median(turn.server_cpu for turn in alone)), "%", at_most=10)
    show(f"{label}: the client's CPU time",
         100 * statistics.median(turn.client_cpu for turn in alone), "%")
    for name, goals in (("control", (None, None)), ("why", (3, 100))):
        losses = [100 * (1 - turns[name].rate / turns["alone"].rate) for turns in rounds]
        show(f"{label}, {name}: throughput lost", statistics.median(losses), "%", at_most=goals[0])
        show(f"{label}, {name}: its range over {ROUNDS} rounds", max(losses) - min(losses), "%")
        show(f"{label}, {name}: worst delay of a request", 1000 * max(
            turns[name].worst - turns["alone"].usual for turns in rounds), "ms", at_most=goals[1])
    # A watch that gives up is cheap too.
    show(f"{label}: watches with a wrong verdict", sum(not each.right for each in judgements),
         "runs", at_most=0)
    show(f"{label}: watches without the right maker",
         sum(not each.maker_right for each in judgements), "runs")


def run():
    with Stage(SECONDS) as stage:
        server, port = start_full_redis(stage)
        measure("Redis", INCIDENTS["redis-subscriber"], server,
                stage.start_load("redis", port, "saturate.py"))
    with Stage(SECONDS) as stage:
        server, port = start_gunicorn(stage, "storefront")
        measure("Django", INCIDENTS["django"], server,
                stage.start_load("storefront", port, "saturate.py"))
