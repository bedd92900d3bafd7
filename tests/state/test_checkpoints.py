"""Restoring and replaying equals replaying from the start: from an index, and from a cut."""

import random
import shutil

import pytest

import tracekit
from tracekit.io.raw import COMPILED
from tracekit.perfdata import framing
from tracekit.state import streams
from tracekit.state.kept import kept_in

from support.corpus import corpus_file
from support.judges import report
from support.perf import perf_file, perf_files
from support.scheduling import Scene, replayed, scheduled_names, some_times

EVENTS = 3000 if COMPILED else 400
TIMES = 12 if COMPILED else 6


def workload(seed):
    return Scene(cpus=3).workload(events=EVENTS, seed=seed)


def chaos(seed):
    """Ties, gaps, contradictions and instances, in no order that a kernel would keep."""
    chance = random.Random(seed)
    scene = Scene(cpus=3, page_size=512).instance("other")
    time = 1000
    for _ in range(EVENTS // 4):
        time += chance.choice((0, 0, 1, 50))
        cpu, instance = chance.randrange(3), chance.choice(("", "", "", "other"))
        pid, other = chance.sample((0, 10, 20, 30, 40), 2)
        if chance.random() < 0.02:
            scene.lost(time, None, cpu, instance)
        if chance.random() < 0.5:
            scene.switch(time, pid, other, chance.choice("RSSDX"), cpu, instance)
            continue
        name, fields = chance.choice(
            [
                ("sched_waking", {"pid": other}),
                ("task_newtask", {"pid": other, "comm": f"made-{time}"}),
                ("sched_process_exec", {"pid": pid, "old_pid": other}),
                ("sched_process_free", {"pid": other}),
                ("irq_handler_entry", {"name": f"irq-{other}"}),
                ("sys_enter", {"id": other}),
                ("sys_exit", {}),
                ("cpu_idle", {}),
            ]
        )
        scene.event(time, name, fields, cpu, pid, instance)
    return scene


def check_index(path, intervals):
    with tracekit.open(path) as trace:
        times = some_times(trace, TIMES)
        expected = replayed(trace, times)
        for interval in intervals:
            trace.index(every_events=interval)
            found = [trace.state_at(time) for time in times]
            assert found == expected
            assert not [note for state in found for note in state.notes if "index" in note]


def check_cuts(trace, folder):
    times = some_times(trace, TIMES * 2, seed=1)
    expected = dict(zip(times, replayed(trace, times), strict=True))
    start, end = times[len(times) // 4], times[-2]
    trace.trim(start, end, keep_state=True, allow_empty=True).save(folder / "cut", force=True)
    with tracekit.open(folder / "cut") as cut:
        again = cut.trim(times[len(times) // 2], keep_state=True, allow_empty=True)
        for piece, first in ((cut, start), (again, times[len(times) // 2])):
            inside = [time for time in times if first <= time <= end]
            assert replayed(piece, inside) == [expected[time] for time in inside]
    total = trace.stats()["events"]
    for rule in ({"every_events": total // 5 + 1}, {"every": (times[-1] - times[0]) // 4 + 1}):
        pieces = trace.split(**rule, keep_state=True)
        starts = [piece.info()["start"] for piece in pieces]
        for piece, first, stop in zip(pieces, starts, [*starts[1:], 2**64], strict=True):
            inside = sorted(t for t in {*times, first, stop - 1} if first <= t < min(stop, end))
            assert replayed(piece, inside) == replayed(trace, inside)


@pytest.mark.parametrize("compression", ["none", "zstd"])
@pytest.mark.parametrize("make", [workload, chaos])
def test_an_index_of_a_generated_trace(make, compression, tmp_path):
    make(1).build().compress(compression).save(tmp_path / "t.dat")
    check_index(tmp_path / "t.dat", (1, 7, 250, None))


@pytest.mark.skipif(not COMPILED, reason="too slow interpreted")
@pytest.mark.parametrize("held", [1 << 19, 8 << 20])
@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_an_index_of_many_blocks(compression, held, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_HELD_BYTES", held)
    trace = Scene(cpus=2).workload(events=120_000).build()
    trace.compress(compression).save(tmp_path / "t.dat")
    check_index(tmp_path / "t.dat", (5000,))


@pytest.mark.parametrize("seed", range(4 if COMPILED else 1))
@pytest.mark.parametrize("make", [workload, chaos])
def test_cuts_of_a_generated_trace(make, seed, tmp_path):
    check_cuts(make(seed).build(), tmp_path)


@pytest.mark.parametrize("name", [*scheduled_names(), *perf_files()][:: 1 if COMPILED else 5])
def test_the_corpus(name, tmp_path):
    path = shutil.copy(corpus_file(name), tmp_path)
    with tracekit.open(path) as trace:
        try:
            trace.state_at(0)
        except tracekit.UnsupportedError as error:
            assert "no scheduler events" in str(error)
            assert name.endswith(".perf.data") or not any(
                event.name == "sched_switch" for event in trace.events()
            )
            return
        few = trace.stats()["events"] < 3000
        check_index(path, (1, 997) if few else (997,))
        if name.endswith(".dat"):
            check_cuts(trace, tmp_path)


@pytest.mark.skipif(not COMPILED, reason="too slow interpreted")
@pytest.mark.parametrize("form", [{}, {"to": "perf.pipe"}, None])
def test_an_index_of_a_perf_data_of_many_runs(form, tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "BLOCK_BYTES", 1 << 16)
    with tracekit.open(perf_file("x86_64-sched-record")) as trace:
        (trace.compress() if form is None else trace.convert(**form)).save(tmp_path / "t")
    check_index(tmp_path / "t", (311,))


@pytest.fixture
def cut():
    scene = Scene().switch(100, 0, 10, next_comm="earlier").switch(150, 10, 30, prev_comm="secret")
    return scene.switch(300, 30, 20).switch(400, 20, 0).build().trim(200, keep_state=True)


def knows_the_past(trace):
    return bool(trace.state_at(400, tids=10)["tasks"])


def test_what_keeps_a_kept_state(cut, tmp_path):
    for number, kept in enumerate((cut.convert(6), cut.compress(), cut.strip())):
        kept.save(tmp_path / f"{number}.dat")
        with tracekit.open(tmp_path / f"{number}.dat") as trace:
            assert trace.state_at(350) == cut.state_at(350)
            assert knows_the_past(trace)
    cut.trim(200).save(tmp_path / "plain.dat")
    assert report(tmp_path / "0.dat") == report(tmp_path / "plain.dat")


def test_what_drops_a_kept_state(cut):
    changed = [cut.trim(350), cut.filter(cpus=0), cut.drop("tasks"), tracekit.merge([cut])]
    for trace in (*changed, *cut.split(every_events=1), *cut.split(by="cpu")):
        assert not knows_the_past(trace)
        assert all(option.id != 0x746C for option in trace._recording.options)


def test_a_kept_state_tells_nothing_of_the_time_before_it(cut):
    assert cut.state_at(198)["tasks"] == []
    assert cut.state_at(200)["cpus"][0]["pid"] == 30


def test_a_kept_state_holds_only_names_in_use(cut):
    strings = kept_in(cut._recording).state.strings
    assert b"secret" in strings
    assert b"earlier" not in strings


def test_a_damaged_kept_state_is_reported_and_not_used(cut):
    *others, option = cut._recording.options
    for at in range(0, len(option.data), 3):
        data = bytearray(option.data)
        data[at] ^= 0x55
        trace = tracekit.Trace(
            cut._recording._replace(options=(*others, option._replace(data=bytes(data))))
        )
        state = trace.state_at(350)
        assert state == cut.state_at(350) or "is not used" in state.notes[0]


def test_a_gap_is_known_to_the_piece_where_it_begins():
    scene = Scene().switch(100, 0, 10).switch(150, 0, 20, cpu=1).switch(1500, 20, 0, cpu=1)
    trace = scene.lost(2500).switch(2500, 30, 0).build()
    for piece, time in zip(trace.split(1000, keep_state=True), (500, 1600, 2500), strict=True):
        assert piece.state_at(time) == trace.state_at(time)


def test_a_missing_switch_is_known_to_the_piece_where_it_may_lie():
    scene = Scene().switch(100, 0, 10).switch(150, 0, 20, cpu=1).switch(2500, 30, 0)
    trace = scene.build()
    assert [cpu["pid"] for cpu in trace.state_at(500)["cpus"]] == [None, 20]
    for piece in (trace.split(1000, keep_state=True)[0], trace.trim(120, 600, keep_state=True)):
        assert piece.state_at(500) == trace.state_at(500)


def test_splitting_replays_once(monkeypatch):
    started = []
    real = streams.streams
    monkeypatch.setattr(streams, "streams", lambda *args: started.append(1) or real(*args))
    assert len(workload(1).build().split(every_events=EVENTS // 10, keep_state=True)) == 10
    assert len(started) == 2  # the other goes only as far as the first switch
