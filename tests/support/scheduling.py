"""Small scheduler traces, and the state of any trace at many times."""

import random

import tracekit
from tracekit.io.pool import Pool
from tracekit.model.selection import Selection
from tracekit.state.history import History

from .corpus import corpus_names

_NOTABLE = ("lost-events.v6", "instances.v7zstd", "filter", "uptime", "raspberrypi", "arm32-sched")
THREAD = 0x3D0F00  # the clone flags of pthread_create


def scheduled_names():
    """The corpus's small trace.dat files, and those with something that a replay must get right."""
    small = corpus_names(".dat", small=True)
    others = (name for name in corpus_names(".dat") if name not in small)
    return small + [name for name in others if any(word in name for word in _NOTABLE)]


class Scene(tracekit.TraceBuilder):
    def __init__(self, cpus=2, **machine):
        super().__init__(cpus=cpus, **machine)
        for pid, name in {10: "ten", 20: "twenty", 30: "thirty"}.items():
            self.task(pid, name)

    def switch(self, time, pid, to, state="S", cpu=0, instance="", **fields):
        fields |= {"prev_pid": pid, "next_pid": to, "prev_state": state if pid else "R"}
        return self.event(time, "sched_switch", fields, cpu, pid, instance)

    def does(self, time, actor, name, cpu=0, instance="", **fields):
        return self.event(time, name, fields, cpu, actor, instance)

    def fork(self, time, parent, child, flags=0, cpu=0):
        self.does(time, parent, "task_newtask", cpu, pid=child, clone_flags=flags)
        self.does(time + 1, parent, "sched_process_fork", cpu, parent_pid=parent, child_pid=child)
        return self.does(time + 2, parent, "sched_wakeup_new", cpu, pid=child)


def running(trace, time):
    return [cpu["pid"] for cpu in trace.state_at(time)["cpus"]]


def task(trace, time, pid, *keys):
    """The task's values under `keys`, or its only one; None if there is no such task."""
    for entry in trace.state_at(time, tids=pid)["tasks"]:
        return tuple(entry[key] for key in keys) if len(keys) > 1 else entry[keys[0]]
    return None


def modes(trace, time, pid):
    found = task(trace, time, pid, "modes")
    return [(mode["mode"], mode["name"] or mode["number"], mode["since"]) for mode in found]


def replayed(trace, times):
    """The state at each of some rising times, by one replay from the start."""
    history = History(trace._recording, [], Pool(1))
    return [history.state_at(time, Selection()) for time in times]


def some_times(trace, count, seed=0):
    """Times of events, and times between them, in order."""
    stamps = [event.time for event in trace.events(gaps=True)]
    chance = random.Random(seed)
    between = (chance.randint(min(stamps), max(stamps)) for _ in range(count // 2))
    return sorted({*between, *chance.choices(stamps, k=count - count // 2)})
