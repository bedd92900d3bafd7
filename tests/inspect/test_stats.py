import json
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tracekit.events.counts import BINS, Counts

from support.command import run
from support.toy_events import row, toy_batch, toy_catalog
from support.traces import Ticks

CATALOG = toy_catalog()


def sample():
    builder = Ticks(cpus=2).instance("net").task(7, "bell\a")
    builder.ticks([1000, 1010]).lost(1020, 5).ticks([1020]).lost(1100, cpu=1, instance="net")
    return builder.record(1100, b"\x09\0\0\0\x07\0\0\0", 1, "net").build()


def test_counts():
    stats = sample().stats()
    histogram = stats.pop("histogram")
    assert stats == {
        "events": 4,
        "bytes": 44,
        "start": 1000,
        "end": 1100,
        "lost": {"events": 5, "marks": 2, "uncounted_marks": 1},
        "by_event": [
            {"event": "demo:tick", "events": 3, "bytes": 36},
            {"event": "unknown:9", "events": 1, "bytes": 8},
        ],
        "by_cpu": [
            {"instance": "top", "cpu": 0, "events": 3, "bytes": 36}
            | {"lost": {"events": 5, "marks": 1, "uncounted_marks": 0}},
            {"instance": "net", "cpu": 1, "events": 1, "bytes": 8}
            | {"lost": {"events": 0, "marks": 1, "uncounted_marks": 1}},
        ],
        "by_task": [
            {"pid": 42, "comm": "ticker", "events": 3, "bytes": 36},
            {"pid": 7, "comm": "bell\a", "events": 1, "bytes": 8},
        ],
        "bin_width": 10,
    }
    assert [each["events"] for each in histogram] == [1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1]


TIMES = st.integers(0, 3000) | st.integers(0, 2**64 - 1)


@given(st.lists(st.lists(TIMES, min_size=1, max_size=6), min_size=1, max_size=5))
def test_the_histogram_is_exact_in_any_order(batches):
    counts = Counts(CATALOG, {})
    for times in batches:
        counts.add(toy_batch([row("tick", time=time) for time in times]))
    width, bins = counts.histogram()
    assert len(bins) <= BINS
    assert Counter(bins) == Counter(time - time % width for times in batches for time in times)


def test_scheduler_events_name_the_tasks_that_were_not_saved():
    counts = Counts(CATALOG, {5: b"saved"})
    wakeups = [row("sched_wakeup", 0, pid=pid, comm=b"woken") for pid in (5, 6)]
    counts.add(toy_batch([*wakeups, row("tick", 5), row("tick", 6), row("tick", 7)]))
    names = [(tid, name) for tid, name, _ in counts.tasks()]
    assert names == [(0, "<idle>"), (5, "saved"), (6, "woken"), (7, "<...>")]


def test_the_command(tmp_path):
    sample().save(tmp_path / "in")
    assert json.loads(run("info", tmp_path / "in", "--stats", "--json").stdout)["stats"] == (
        sample().stats()
    )
    lines = run("info", tmp_path / "in", "--stats").stdout.decode().splitlines()
    lines = [" ".join(line.split()) for line in lines]
    assert "4 events, 44 B of payload; lost: more than 5 in 2 gaps" in lines
    assert "1 of net 1 25.0% 8 B an unknown number in 1 gap" in lines
    assert "bell\\x07-7 1 25.0% 8 B" in lines
    assert f"0.000001100 1 {'#' * 40}" in lines


def test_a_trace_with_no_events(tmp_path):
    printed = run("info", Ticks().saved(tmp_path / "in"), "--stats").stdout
    assert printed.endswith(b"0 events, 0 B of payload; none lost\n")
