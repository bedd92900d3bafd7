import json
import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit.io.pool import Pool
from tracekit.perfdata import backlog
from tracekit.perfdata.layout import Record
from tracekit.perfdata.records import Map, maps

from support.command import run
from support.corpus import corpus_file
from support.perf import (
    ROUND,
    comm,
    fork,
    listed,
    perf_file,
    perf_files,
    recording,
    records,
    sample,
    script,
    side,
    toy,
)


def events(path):
    with tracekit.open(path) as trace:
        return list(trace.events())


@pytest.mark.parametrize("name", [name for name in perf_files() if "stat-record" not in name])
def test_events_are_what_perf_script_lists_in_its_order(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        trace.convert().save(tmp_path / "plain")
        found = list(trace.events())
        assert trace.stats()["events"] == len(found)
    expected = listed(tmp_path / "plain") or listed(tmp_path / "plain", "comm,tid,event")
    if expected is None:
        assert "simpleperf" in name
        assert len(found) == sum(kind == Record.SAMPLE for kind, _, _ in records(corpus_file(name)))
        return
    assert [(e.comm, e.pid, e.time) for e in found] == [
        (task, tid, time or 0) for task, tid, _, time, _ in expected
    ]
    if "hiperf" not in name:  # perf cannot read the names that it gives
        assert all(e.name in row[4] for e, row in zip(found, expected, strict=True))


@pytest.mark.parametrize("stem", ["x86_64-group-leader", "x86_64-multi-event", "armv7-3.4"])
def test_the_head_holds_what_perf_prints(stem):
    lines = script(perf_file(stem), "-G", "-F", "pid,tid,cpu,period,ip")
    assert [line.split() for line in lines] == [
        [f"{f['perf_tgid']}/{e.pid}", f"[{e.cpu:03}]", str(f["perf_period"]), f"{f['perf_ip']:x}"]
        for e in events(perf_file(stem))
        if (f := e.fields)
    ]


def test_the_words_after_stacks_and_registers_are_found():
    path = perf_file("x86_64-many-sample-fields")
    dump = "\n".join(script(path, "-D"))
    found = [event.fields for event in events(path)]
    assert [f["perf_phys_addr"] for f in found] == [
        int(text, 16) for text in re.findall(r"phys_addr: 0x(\w+)", dump)
    ]
    assert [f["perf_data_src"] for f in found] == [
        int(text, 16) for text in re.findall(r"data_src: 0x(\w+)", dump)
    ]


@pytest.mark.parametrize("stem", ["raw-callchain-branch-3.4", "s390x-callchain-tracepoints"])
def test_chains_and_branches_are_perfs(stem):
    dump = "\n".join(script(perf_file(stem), "-D"))
    found = [event.fields for event in events(perf_file(stem))]
    chains = [int(text, 16) for text in re.findall(r"^\.{5} +\d+: (\w{16})$", dump, re.M)]
    assert [ip for f in found for ip in f["perf_callchain"]] == chains != []
    sources = [int(text, 16) for text in re.findall(r"^\.{5} +\d+: (\w{16}) ->", dump, re.M)]
    assert [ip for f in found for ip in f.get("perf_branches", ())[::3]] == sources


def test_losses_are_counted_once():
    path = perf_file("x86_64-lost")
    counts = re.findall(
        r"PERF_RECORD_LOST lost (\d+)", "\n".join(script(path, "--show-lost-events"))
    )
    lost = json.loads(run("info", path, "--stats", "--json").stdout)["stats"]["lost"]
    assert (lost["events"], lost["marks"]) == (sum(map(int, counts)), len(counts))


def test_maps_are_perfs():
    path = perf_file("x86_64-clock-monotonic")
    text = "\n".join(script(path, "--show-mmap-events"))
    shown = re.findall(r"MMAP2? (-?\d+)/\d+: \[(\w+)\((\w+)\) @ (\w+).*: \S+ (.*)", text)
    found = [each for each in maps(recording(path), Pool(1)) if isinstance(each, Map)]
    assert sorted((m.pid, m.start, m.length, m.offset, m.path.decode()) for m in found) == sorted(
        (int(pid), *(int(number, 16) for number in numbers), file) for pid, *numbers, file in shown
    )


def test_a_task_has_its_parents_name_until_it_gets_its_own():
    late = [comm(1, 5, b"shell"), fork(2, 6, 5), comm(4, 6, b"ls"), fork(6, 6, 9)]
    held = toy([[sample(3, 6), sample(5, 6), sample(7, 6), sample(8, 0)], late])
    assert [e.comm for e in tracekit.Trace(held).events()] == ["shell", "ls", ":6", "swapper"]


def test_a_late_sample_is_shown_where_perf_shows_it(tmp_path):
    laps = [[3, 5], [4, 8], [7, 9], [11, 2]]
    trace = tracekit.Trace(toy([[*map(sample, lap), ROUND] for lap in laps]))
    trace.save(tmp_path / "out")
    shown = [time for _, _, _, time, _ in listed(tmp_path / "out")]
    assert [event.time for event in trace.events()] == shown == [3, 4, 5, 7, 8, 2, 9, 11]


@given(st.lists(st.lists(st.integers(1, 30), max_size=30), max_size=8), st.sampled_from([0, 2000]))
def test_a_file_without_rounds_is_sorted_stably_through_the_spool(monkeypatch, runs, held):
    monkeypatch.setattr(backlog, "HELD_BYTES", held)
    monkeypatch.setattr(backlog, "_PART_ROWS", 3)
    tids = iter(range(1, 1000))
    runs = [[(time, next(tids)) for time in run] for run in runs]
    trace = tracekit.Trace(toy([[sample(*each) for each in run] for run in runs]))
    expected = sorted(each for run in runs for each in run)
    assert [(event.time, event.pid) for event in trace.events()] == expected


def test_junk_after_a_trailer_is_not_taken_for_a_time(tmp_path):
    symbol = struct.pack("<QIHH8s", 0x1000, 16, 1, 0, b"bpf_f")
    inflated = side(Record.KSYMBOL, symbol + struct.pack("<iiQ", 1, 1, 2), 2**60)
    tracekit.Trace(toy([[side(Record.KSYMBOL, symbol, 2), inflated]])).save(tmp_path / "out")
    assert [time for _, time, _ in records(tmp_path / "out")] == [2, 0]


def test_info_shows_the_span_only_as_recorded():
    def info(stem, *flags):
        return json.loads(run("info", perf_file(stem), "--json", *flags).stdout)

    plain = info("x86_64-cpu-clock")
    times = [event.time for event in events(perf_file("x86_64-cpu-clock"))]
    assert (plain["start"], plain["end"]) == (times[0], times[-1])
    assert plain["bytes"] == perf_file("x86_64-cpu-clock").stat().st_size
    assert [event["event"] for event in plain["events"]] == ["perf:cpu-clock"]
    assert info("x86_64-cpu-clock", "--start", str(times[9]) + "ns")["start"] == times[9]
    packed = info("x86_64-pipe-zstd", "--stats")
    assert (packed["form"], packed["compression"], packed["start"]) == ("pipe", "zstd", None)
    assert packed["stats"]["start"] == events(perf_file("x86_64-pipe-zstd"))[0].time
    assert b"not recorded" in run("info", perf_file("x86_64-stat-record")).stdout


def test_call_chains_are_in_json_but_not_in_lines_of_text():
    path = perf_file("s390x-callchain-tracepoints")
    first = json.loads(run("events", path, "--json").stdout.splitlines()[0])
    assert first["fields"]["perf_callchain"] == list(events(path)[0].fields["perf_callchain"])
    line = run("events", path).stdout.splitlines()[0]
    assert b"perf_ip=0xa29b6e" in line
    assert b"perf_callchain" not in line
