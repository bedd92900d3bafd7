"""Splitting and merging made-up perf.data files, judged by perf."""

import os
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from tracekit import ClashError, PerfBuilder, TraceBuilder, UnsupportedError, UsageError
from tracekit.perfdata.layout import Flag, Read, Record, Sample

from support.command import refused, run
from support.perf import ROUND, TIMED, listed, perf, perf_file, records, sample, script, toy

BARE = ["ip", "tid", "time", "period"]  # with no id, as perf records a single event


def busy(start=1000, count=60, event="cpu-clock", pid=1, name="one", sample=None, **machine):
    """A sample every 10 ns on two CPUs in turn, with a mark after every sixth."""
    builder = PerfBuilder(**machine).attr(event, sample=sample).task(pid, name)
    builder.map(pid, f"/bin/{name}", 0x1000, 0x1000)
    for i in range(count):
        builder.sample(start + 10 * i, event, cpu=i % 2, pid=pid, ip=0x1010)
        if i % 6 == 5:
            builder.round()
    return builder


def times(trace):
    return [event.time for event in trace.events()]


def merged(folder, *traces):
    tracekit.merge(traces).save(folder / "merged", force=True)
    return folder / "merged"


def test_periods_count_from_the_first_sample_and_skip_gaps():
    builder = PerfBuilder()
    for time in (1003, 1102, 1103, 1950, 1000):
        builder.sample(time)
    assert list(map(times, builder.build().split(100))) == [[1000, 1003], [1102, 1103], [1950]]


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 12), st.booleans()), min_size=1, max_size=30),
    st.integers(1, 7),
)
def test_counted_pieces_follow_the_listing_even_through_ties(steps, count):
    builder = PerfBuilder()
    for tid, (time, ends_round) in enumerate(steps):
        builder.sample(time + tid // 4 * 12, pid=tid)
        if ends_round and tid % 4 == 3:
            builder.round()
    trace = builder.build()
    tids = [event.pid for event in trace.events()]
    pieces = trace.split(every_events=count)
    wanted = [tids[at : at + count] for at in range(0, len(tids), count)]
    assert [[event.pid for event in piece.events()] for piece in pieces] == wanted
    assert sorted(event.pid for event in tracekit.merge(pieces).events()) == sorted(tids)


def test_a_piece_has_earlier_state_and_no_later(tmp_path):
    builder = PerfBuilder().task(1, "first").sample(100, pid=1).sample(300, pid=1)
    builder.round().task(1, "second", time=250).task(1, "secret", time=550).sample(500, pid=1)
    paths = builder.build().split(every_events=1).save(tmp_path / "p").paths
    assert [listed(path)[0][0] for path in paths] == ["first", "second", "second"]
    assert [b"secret" in (tmp_path / path).read_bytes() for path in paths] == [False, False, True]


def test_a_deferred_chain_goes_with_its_sample():
    data = bytearray(PerfBuilder().sample(1, callchain=[1]).build()._recording.attrs[0].data)
    data[40:48] = (Flag.SAMPLE_ID_ALL | Flag.DEFER_CALLCHAIN).to_bytes(8, "little")
    builder = PerfBuilder().attr("cpu-clock", data=bytes(data))
    builder.sample(100, callchain=[2**64 - 640, 77]).sample(200, callchain=[1])
    builder.record(Record.CALLCHAIN_DEFERRED, struct.pack("<7Q", 77, 1, 0xABCDEF, 0, 210, 0, 101))
    stored = [
        b"".join(r.data for r in p._recording.runs(p._pool())) for p in builder.build().split(50)
    ]
    assert [struct.pack("<Q", 0xABCDEF) in data for data in stored] == [True, False]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_pieces_fit_their_size(compression, tmp_path):
    source = perf_file("x86_64-callchain")
    run("split", source, tmp_path / "p", "--every-bytes", "60kB", "--compression", compression)
    sizes = [path.stat().st_size for path in sorted(tmp_path.iterdir())]
    assert max(sizes) <= 60_000
    assert min(sizes[:-1]) > 20_000


@pytest.mark.parametrize("stem", ["x86_64-cpu-clock", "x86_64-pipe-zstd", "x86_64-group-leader"])
def test_short_compressed_pieces_fit_too(stem, tmp_path):
    with tracekit.open(perf_file(stem)) as trace:
        saved = trace.compress("zstd").split(every_bytes=16384).save(tmp_path / "p")
    assert max(map(os.path.getsize, saved.paths)) <= 16384
    assert not saved.notes


def test_the_commands_undo_each_other_in_any_order(tmp_path):
    source = perf_file("x86_64-group-leader")
    run("split", source, tmp_path / "p", "--every", "300ms", "--strip")
    pieces = sorted(tmp_path.iterdir(), reverse=True)
    assert len(pieces) > 2
    run("merge", *pieces, "-o", tmp_path / "whole")
    assert script(tmp_path / "whole") == script(source)


def test_pieces_of_leader_sampling_keep_their_periods_without_marks(tmp_path):
    source = perf_file("x86_64-group-leader")
    with tracekit.open(source) as trace:
        first, *others = trace.split(every_events=300)
        whole = merged(tmp_path, *others, first.drop("record:68"))
    assert script(whole) == script(source)


def test_a_counter_that_follows_its_thread_across_cpus_merges_back(tmp_path):
    listing = []
    for i in range(1, 25):
        listing += [sample(1000 * i, 1, i % 3, 1, i * i, 77), *[ROUND] * (i % 8 == 0)]
    held = toy([listing], TIMED | Sample.CPU | Sample.PERIOD | Sample.READ, Read.ID, ids=[(77,)])
    tracekit.Trace(held).save(tmp_path / "whole")
    with tracekit.open(tmp_path / "whole") as trace:
        first, *others = trace.split(by="cpu")
        shown = script(merged(tmp_path, *others, first), "-F", "time,cpu,period")
        with pytest.raises(ClashError, match="running totals"):
            tracekit.merge([first.drop("record:68"), *others])
    assert shown == script(tmp_path / "whole", "-F", "time,cpu,period")
    assert [int(line.split()[-1]) for line in shown] == list(range(1, 48, 2))


def test_what_cannot_be_split_says_why(tmp_path):
    out = tmp_path / "p"
    assert "no times" in refused("split", perf_file("x86_64-no-timestamp"), out, "--every", "1s")
    assert "perf stat" in refused("split", perf_file("x86_64-stat-record"), out, "--by", "cpu")
    assert "--sample-cpu" in refused("split", perf_file("x86_64-pipe"), out, "--by", "cpu")
    assert "--aux" in refused("split", perf_file("intel-pt-4.14"), out, "--every", "1s")
    assert not os.listdir(tmp_path)
    with pytest.raises(UsageError, match="no instances"):
        busy().build().split(by="instance")


@pytest.mark.parametrize("rule", [{"every": 10}, {"every_events": 1}])
def test_too_many_pieces_are_refused(rule, monkeypatch):
    monkeypatch.setattr("tracekit.limits.PIECES", 59)
    with pytest.raises(UnsupportedError, match="limit of 59 pieces"):
        busy().build().split(**rule)


def test_cuts_that_touch_share_their_sample_once(tmp_path):
    trace = busy().build()
    whole = merged(tmp_path, trace.trim(1200), trace.trim(end=1200))
    trace.save(tmp_path / "original")
    assert sorted(records(whole)) == sorted(records(tmp_path / "original"))


def test_selections_join_again_with_each_switch_once(tmp_path):
    source = perf_file("x86_64-switch-namespaces")
    with tracekit.open(source) as trace:
        tid = next(event.pid for event in trace.events() if event.pid)
        rest = trace.filter(where=f"perf_tgid != {tid}")
        whole = merged(tmp_path, trace.filter(where=f"perf_tgid == {tid}"), rest)
    assert sorted(records(whole)) == sorted(records(source))


@pytest.mark.parametrize("sample", [None, BARE, [*BARE, "id", "stream_id"]])
@pytest.mark.parametrize("start", [5000, 1005])
@pytest.mark.parametrize("order", ["little", "big"])
def test_other_events_get_ids_of_their_own(sample, start, order, tmp_path):
    first = busy(sample=sample, byte_order=order).build()
    second = busy(start, event="page-faults", pid=2, name="two", sample=sample, byte_order=order)
    whole = merged(tmp_path, second.build(), first)
    wanted = [("one", 1, None, 1000 + 10 * i, "cpu-clock") for i in range(60)]
    wanted += [("two", 2, None, start + 10 * i, "page-faults") for i in range(60)]
    assert listed(whole) == sorted(wanted, key=lambda row: row[3])
    assert {tuple(line.split()) for line in script(whole, "-F", "comm,ip,dso")} == {
        (name, "1010", f"(/bin/{name})") for name in ("one", "two")
    }


def test_a_later_recording_names_its_tasks_only_from_its_start(tmp_path):
    whole = merged(tmp_path, busy(5000, name="new").build(), busy(name="old").build())
    assert [row[0] for row in listed(whole)] == ["old"] * 60 + ["new"] * 60
    assert perf("evlist", "-f", "-i", whole).split() == ["cpu-clock"]


@pytest.mark.parametrize("event", ["cpu-clock", "cycles"])
def test_shared_maps_come_with_the_earliest_input_whatever_its_cpu(event, tmp_path):
    def on(cpu, start, event):
        builder = PerfBuilder().map(-1, "[kernel.kallsyms]_text", 2**63, 99, offset=2**63)
        for i in range(8):
            builder.sample(start + i, event, cpu=cpu, ip=2**63 + 8).round()
        return builder.build()

    whole = merged(tmp_path, on(0, 500, event), on(1, 100, "cpu-clock"))
    assert [line.split()[1] for line in script(whole, "-F", "ip,dso")] == [
        "([kernel.kallsyms])"
    ] * 16
    assert sum(kind == Record.MMAP for kind, _, _ in records(whole)) == 1


def test_names_that_follow_their_samples_still_apply(tmp_path):
    tail = PerfBuilder().sample(20, pid=9).sample(10, pid=9).round().task(9, "late")
    assert [row[0] for row in listed(merged(tmp_path, tail.build(), busy().build()))[:2]] == [
        "late"
    ] * 2


def test_tracepoints_with_one_id_are_told_apart(tmp_path):
    first = PerfBuilder().format("demo:a", {"x": "u32"}).sample(10, "demo:a", {"x": 1})
    second = PerfBuilder().format("demo:b", {"y": "string"}).sample(20, "demo:b", {"y": "hi"})
    whole = merged(tmp_path, first.build(), second.build())
    shown = [line.split() for line in script(whole, "-F", "event,trace")]
    assert shown == [["demo:a:", "x=1"], ["demo:b:", "y=hi"]]


def test_separate_real_recordings_print_as_both(tmp_path):
    """They have other fields, ids and groups, and one has running totals."""
    sources = [perf_file(f"x86_64-{stem}") for stem in ("cpu-clock", "group-leader", "pipe")]
    whole = merged(tmp_path, *map(tracekit.open, sources))
    flags = "-G", "-F", "comm,tid,time,event,period,ip,sym,dso"
    wanted = [line.split() for source in sources for line in script(source, *flags)]
    assert sorted(line.split() for line in script(whole, *flags)) == sorted(wanted)
    assert "{" in perf("evlist", "-f", "-g", "-i", whole)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: busy(5000, hostname="far"), "host differs: fixture and far"),
        (lambda: busy(5000, release="5.4"), "kernel differs"),
        (lambda: busy(5000, clock="monotonic"), "clock differs: perf and monotonic"),
        (lambda: busy(5000, byte_order="big"), "byte order differs"),
        (lambda: busy(5000).build_id("/bin/one", "02"), "build id of /bin/one differs"),
        (lambda: busy(5000).map(-1, "[kernel.kallsyms]_text", 8, 8, offset=8), "boot"),
        (lambda: busy(1100), r"overlap on CPU 0, from 0\.000001100 to 0\.000001580"),
        (lambda: PerfBuilder().attr("cycles", sample=["ip"]).sample(1, "cycles"), "has a time"),
        (TraceBuilder, "is a perf.data"),
    ],
)
def test_what_cannot_be_joined_is_refused(other, cause):
    first = busy().build_id("/bin/one", "01").map(-1, "[kernel.kallsyms]_text", 4, 4, offset=4)
    with pytest.raises(ClashError, match=cause):
        tracekit.merge([first.build(), other().build()])
