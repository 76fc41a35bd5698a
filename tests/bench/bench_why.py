"""
What `allocprof why` costs a saturated server. From turn to turn the machine's speed drifts by far
more than that, so two losses are measured against neighbouring moments, and added: the brief dips
that windows cause, and the longer drag of a look on the caches.
"""
import json
import os
import resource
import signal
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
from support.processes import read_line, start

ROUNDS = 5
SECONDS = DEFAULT_WATCH
SLOT_SECONDS = 0.05
NEIGHBOURS = 10  # on each side of a slot
LOOK_SLOT_SECONDS = 0.1
LOOK_SLOTS = 400
SERVERS_CORE, CLIENTS_CORE = sorted(os.sched_getaffinity(0))[:2]

Slot = namedtuple("Slot", "requests seconds")
Turn = namedtuple("Turn", "rate dips usual worst load")


def tasks(pid):
    return [task for each in descendants(pid) for task in Path(f"/proc/{each}/task").iterdir()]


def cpu_seconds(pid):
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks(pid)) / 1e9


def cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Server:
    def __init__(self, pid, client):
        self.pid, self.client = pid, client
        # As they wake each other, the scheduler would keep the two on one core.
        for process, core in ((pid, SERVERS_CORE), (client.pid, CLIENTS_CORE)):
            for task in tasks(process):
                os.sched_setaffinity(int(task.name), {core})

    def ask(self, order):
        self.client.stdin.write(f"{order}\n".encode())
        return read_line(self.client.stdout)

    def begin_turn(self):
        assert self.ask("begin") == "ready\n"
        self.so_far = Slot(*map(float, self.ask("count").split()))

    def next_slot(self, seconds):
        time.sleep(seconds)
        before, self.so_far = self.so_far, Slot(*map(float, self.ask("count").split()))
        return Slot(*(now - then for now, then in zip(self.so_far, before)))


def rate_of(slots):
    return sum(slot.requests for slot in slots) / sum(slot.seconds for slot in slots)


def loss_in_dips(slots):
    """In percent of what each slot would have served at its neighbours' median rate."""
    rates = [rate_of([slot]) for slot in slots]
    due = sum(slot.seconds * statistics.median(rates[max(i - NEIGHBOURS, 0):i + NEIGHBOURS + 1])
              for i, slot in enumerate(slots))
    return 100 * (1 - sum(slot.requests for slot in slots) / due)


def take_turn(server, command):
    server.begin_turn()
    used, slots, process = cpu_seconds(server.pid), [], start(command)
    while process.poll() is None:
        slots.append(server.next_slot(SLOT_SECONDS))
    assert process.returncode == 0, process.communicate()
    load = (cpu_seconds(server.pid) - used) / sum(slot.seconds for slot in slots)
    return Turn(rate_of(slots), loss_in_dips(slots), *map(float, server.ask("times").split()), load)


def loss_during_looks(server):
    """In percent. Each look is stopped in every other slot."""
    def slot_after(number):
        look.send_signal(number)
        return server.next_slot(LOOK_SLOT_SECONDS)

    pairs = []
    while len(pairs) < LOOK_SLOTS:
        server.begin_turn()
        look = start([ALLOCPROF, "why", server.pid, "-d", 0])
        while look.poll() is None:
            pairs.append((slot_after(signal.SIGSTOP), slot_after(signal.SIGCONT)))
        pairs.pop()  # the look ended part of the way through that pair
        assert look.returncode == 0, look.communicate()
    stopped, running = map(rate_of, zip(*pairs))
    return 100 * (1 - running / stopped)


def measure(label, incident, server):
    judgements, own_loads = [], []

    def why():
        before = cpu_seconds_of_children()
        turn = take_turn(server, [ALLOCPROF, "why", server.pid, "-d", SECONDS, "-o", "why.json"])
        own_loads.append((cpu_seconds_of_children() - before) / SECONDS)
        judgements.append(judge(incident, json.loads(Path("why.json").read_text()), 0, 0))
        return turn

    def wait():
        return take_turn(server, ["sleep", SECONDS])

    take_turn(server, ["sleep", SECONDS / 10])
    actions = [("why", why), ("alone", wait), ("control", wait)]
    rounds = []
    for _ in range(ROUNDS):
        rounds.append({name: action() for name, action in actions})
        actions.reverse()  # so that a drift favours neither

    def show_losses(title, loss):
        losses = list(map(loss, rounds))
        show(title, statistics.fmean(losses), f"% ±{statistics.stdev(losses) / ROUNDS ** .5:.1f}")
        return statistics.fmean(losses)

    # An idle server would have time to spare for the probes.
    show(f"{label}: the server's time off its CPU, alone",
         100 * (1 - statistics.median(turns["alone"].load for turns in rounds)), "%", at_most=10)
    dips = {}
    for name, most_delay in (("control", None), ("why", 100)):
        show_losses(f"{label}, {name}: lost over whole turns",
                    lambda turns: 100 * (1 - turns[name].rate / turns["alone"].rate))
        dips[name] = show_losses(f"{label}, {name}: lost in dips",
                                 lambda turns: turns[name].dips - turns["alone"].dips)
        show(f"{label}, {name}: worst delay of a request", 1000 * max(
            turns[name].worst - turns["alone"].usual for turns in rounds), "ms", at_most=most_delay)
    own_load, drag = statistics.fmean(own_loads), loss_during_looks(server)
    show(f"{label}, why: allocprof's share of a core", 100 * own_load, "%")
    show(f"{label}, why: lost while allocprof looks", drag, "%")
    show(f"{label}, why: throughput lost", dips["why"] + own_load * drag, "%", at_most=3)
    # A watch that gives up is cheap too.
    show(f"{label}: watches with a wrong verdict", sum(not each.right for each in judgements),
         "runs", at_most=0)
    show(f"{label}: watches that blame innocent code",
         sum(bool(each.blamed) for each in judgements), "runs", at_most=0)
    show(f"{label}: watches without a maker", sum(not each.maker for each in judgements), "runs")


def run():
    with Stage(SECONDS) as stage:
        pid, port = start_full_redis(stage)
        measure("Redis", INCIDENTS["redis-subscriber"],
                Server(pid, stage.start_load("redis", port, "saturate.py")))
    with Stage(SECONDS) as stage:
        pid, port = start_gunicorn(stage, "storefront")
        measure("Django", INCIDENTS["django"],
                Server(pid, stage.start_load("storefront", port, "saturate.py")))
