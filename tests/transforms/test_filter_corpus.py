"""On real recordings, a filter's report is the input's report, filtered."""

import re
from collections import Counter
from typing import NamedTuple

import pytest

import tracekit

from support.corpus import corpus_file, corpus_names
from support.judges import readable, report, reported_events

HEAD = re.compile(r"(?:(\w+): )?(.*?)-(\d+) \[\d+\](?: \S{5})? ?[\d.]+: (\S+): ?(.*)", re.S)
STACKS = ("kernel_stack", "user_stack")


class Line(NamedTuple):
    instance: str
    comm: str
    pid: int
    name: str
    rest: str
    cpu: int
    time: int

    def tasks(self):
        """Its own, and those that it switches or wakes."""
        named = re.fullmatch(r"sched_(switch|waking|wakeup|wakeup_new)", self.name)
        others = re.findall(r"\b(?:prev_|next_)?pid=(\d+)", self.rest) if named else ()
        return {self.pid, *map(int, others)}


def lines(path):
    found = []
    for time, cpu, text in reported_events(path):
        match = HEAD.fullmatch(re.sub(r".*EVENTS DROPPED]\n", "", text))
        if match:
            instance, comm, pid, name, rest = match.groups("")
            if name in STACKS:  # trace-cmd prints eight callers, reading past a shorter record
                rest = rest.partition(" caller=")[0]
            found.append(Line(instance, comm, int(pid), name, rest, cpu, time))
    return found


def filtered(events, wanted):
    kept, last = [], {}
    for line in events:
        stream = line.instance, line.cpu
        if line.name not in STACKS or stream not in last:
            last[stream] = wanted(line)
        kept += [line] * last[stream]
    return kept


@pytest.mark.parametrize("name", corpus_names(".dat", small=True))
def test_a_filters_report_is_the_inputs_filtered(name, tmp_path):
    source = readable(corpus_file(name), tmp_path)
    events = lines(source)
    if not events:
        with tracekit.open(source) as trace, pytest.raises(tracekit.EmptyError, match="no events"):
            trace.filter(tids=1)
        return
    pick = next(line for line in events[len(events) // 2 :] if line.name not in STACKS)
    cases = [
        ({"events": pick.name}, lambda line: line.name == pick.name),
        (
            {"exclude_events": pick.name, "cpus": pick.cpu},
            lambda line: line.name != pick.name and line.cpu == pick.cpu,
        ),
        ({"tids": pick.pid}, lambda line: pick.pid in line.tasks()),
        (
            {"instances": pick.instance or "top", "where": f"common_pid >= {pick.pid}"},
            lambda line: line.instance == pick.instance and line.pid >= pick.pid,
        ),
    ]
    with tracekit.open(source) as trace:
        for selection, wanted in cases:
            expected = filtered(events, wanted)
            trace.filter(**selection, allow_empty=not expected).save(tmp_path / "out", force=True)
            assert lines(tmp_path / "out") == expected, selection

        stats = trace.stats()
    by_name = Counter()
    for row in stats["by_event"]:
        by_name[row["event"].partition(":")[2]] += row["events"]
    assert by_name == Counter(line.name for line in events)
    by_task = {row["pid"]: row["events"] for row in stats["by_task"]}
    assert by_task == Counter(line.pid for line in events)
    by_cpu = {(row["instance"], row["cpu"]): row["events"] for row in stats["by_cpu"]}
    assert Counter(by_cpu) == Counter((line.instance or "top", line.cpu) for line in events)
    by_bin = {row["start"]: row["events"] for row in stats["histogram"]}
    assert Counter(by_bin) == Counter(e.time - e.time % stats["bin_width"] for e in events)


@pytest.mark.parametrize("name", ["x86_64-sched.v6.dat", "s390x-sched-markers.v7zstd.dat"])
@pytest.mark.parametrize(
    "where",
    [
        "next_pid == 0 && prev_state != 0",
        "prev_prio < 120 || (next_pid > 100 && CPU == 1)",
        'prev_comm == "ping"',
        "prev_state & 1",
    ],
)
def test_where_agrees_with_trace_cmds_filter(name, where, tmp_path):
    source = corpus_file(name)
    with tracekit.open(source) as trace:
        trace.filter("sched_switch", where=where).save(tmp_path / "out")
    assert report(tmp_path / "out") == report(source, "-N", "-R", "-F", f"sched_switch: {where}")


def test_an_instance_keeps_its_place_in_the_report(tmp_path):
    source = corpus_file("x86_64-instances.v7zstd.dat")
    with tracekit.open(source) as trace:
        trace.filter(instances="sys").save(tmp_path / "out")
    head, *rest = report(source)
    assert report(tmp_path / "out") == [head, *(x for x in rest if x.startswith("   sys:"))]
