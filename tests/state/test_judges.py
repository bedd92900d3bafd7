"""The state beside what trace-cmd and perf say."""

import random
import re
from collections import Counter

import pytest

import tracekit
from tracekit.io.raw import COMPILED

from support.corpus import corpus_file
from support.judges import readable, reported_events
from support.perf import perf, perf_file
from support.scheduling import Scene, replayed, scheduled_names

# Switches are missing from these: lost, filtered, or made by a second kernel.
INCOMPLETE = ("lost-events", "filter", "proc-map", "kvm-guest")


def check_switches(path, folder, complete=True):
    switches = [
        (time, cpu, int(match[1]))
        for time, cpu, text in reported_events(readable(path, folder))
        if (match := re.search(r" sched_switch: .* next_pid=(\d+)", text))
    ]
    if not switches:
        pytest.skip("has no switches")
    chance = random.Random(0)
    exact = {time for time, _, _ in chance.choices(switches, k=40)}
    times = sorted(exact | {chance.randint(switches[0][0], switches[-1][0]) for _ in range(40)})
    if not complete:
        times = sorted(exact)
    with tracekit.open(path) as trace:
        states = replayed(trace, times)
    for time, state in zip(times, states, strict=True):
        # Where switches are missing, one vouches only for its own moment.
        told = {cpu: pid for at, cpu, pid in switches if at == time or (complete and at < time)}
        assert {cpu: state["cpus"][cpu]["pid"] for cpu in told} == told, time


@pytest.mark.parametrize("name", scheduled_names())
def test_running_tasks_are_those_of_the_report(name, tmp_path):
    check_switches(corpus_file(name), tmp_path, not any(word in name for word in INCOMPLETE))


def test_running_tasks_of_a_workload(tmp_path):
    Scene(cpus=4).workload(events=20_000 if COMPILED else 2000).build().save(tmp_path / "t.dat")
    check_switches(tmp_path / "t.dat", tmp_path)


def test_a_filter_leaves_no_wrong_task_on_a_cpu():
    trace = Scene(cpus=2).workload(events=10_000).build()
    switches = [event for event in trace.events() if event.name == "sched_switch"]
    pid = Counter(event.pid for event in switches if event.pid).most_common(1)[0][0]
    own = [event for event in switches if event.pid == pid]
    # It takes a few of a CPU's switches to show that the others are missing.
    start = max([event.time for event in own if event.cpu == cpu][3] for cpu in range(2))
    times = sorted(random.Random(0).sample(range(start, switches[-1].time), 60))
    told = [
        (cpu["pid"], true["pid"])
        for state, whole in zip(
            replayed(trace.filter(tids=pid), times), replayed(trace, times), strict=True
        )
        for cpu, true in zip(state["cpus"], whole["cpus"], strict=True)
    ]
    assert (pid, pid) in told
    assert [pair for pair in told if pair[0] not in (None, pair[1])] == []


@pytest.mark.parametrize("name", ["x86_64-sched-record", "x86_64-multi-event"])
def test_running_tasks_are_those_of_perf_script(name):
    path = perf_file(name)
    text = perf("script", "--ns", "-G", "-i", path)
    lines = re.findall(r"\[(\d+)\] +(\d+)\.(\d+): +sched:sched_switch: .* next_pid=(\d+)", text)
    switches = [(int(whole + part), int(cpu), int(pid)) for cpu, whole, part, pid in lines]
    chosen = sorted(random.Random(0).sample(switches, 30))
    with tracekit.open(path) as trace:
        states = replayed(trace, [time + 1 for time, _, _ in chosen])
    for (_, cpu, pid), state in zip(chosen, states, strict=True):
        assert state["cpus"][cpu]["pid"] == pid


def test_run_times_are_those_of_perf_sched_timehist():
    path = perf_file("x86_64-sched-record")
    summary = perf("sched", "timehist", "-s", "-i", path)
    rows = re.findall(r"\[(-?\d+)(?:/\d+)?\] +-?\d+ +\d+ +([\d.]+)", summary)
    theirs = {int(tid): round(float(ms) * 1000) for tid, ms in rows}
    with tracekit.open(path) as trace:
        ours = {task["pid"]: task["cpu_time"] for task in trace.state_at("+1h")["tasks"]}
        events = list(trace.events())
    more = {tid: ours.get(tid, 0) // 1000 - us for tid, us in theirs.items()}
    assert len(more) > 40
    assert {tid for tid, us in more.items() if us} == {-1, 432, 443, 444, 445, 473}
    # perf files the last run of a dying thread under its sample's tid, which by then is -1.
    assert abs(sum(more[tid] for tid in (-1, 443, 444, 445, 473))) < 5
    # It also leaves out the run that a CPU's first switch ends. We count it from the first event.
    head = 0
    for cpu in range(4):
        own = [event for event in events if event.cpu == cpu]
        head += next(event.time for event in own if event.name == "sched_switch") - own[0].time
    assert abs(more[432] - head // 1000) < 2
