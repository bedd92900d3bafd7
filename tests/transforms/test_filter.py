import struct

import pytest

import tracekit
from tracekit.io.raw import COMPILED
from tracekit.io.source import Source

from support.command import refused, run
from support.judges import report
from support.toy_events import FORMATS, format_text, row, toy_batch
from support.traces import Ticks, options_of, pages_of, rows_of


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("tracekit.tracedat.contents.BLOCK_BYTES", 4096)


def toy_builder(rows, without=None):
    builder = tracekit.TraceBuilder(cpus=2)
    for kind, (full_name, fields) in enumerate(FORMATS.items(), 1):
        system, name = full_name.split(":")
        if full_name != without:
            builder.format_text(system, format_text(kind, name, fields).decode())
    batch = toy_batch(rows)
    for i in range(batch.rows):
        builder.record(1000 + batch.time[i], batch.payload(i), batch.cpu[i])
    return builder


def toy_trace(path, rows):
    toy_builder(rows).build().save(path)
    return path


def times(trace):
    return [event.time - 1000 for event in trace.events()]


@pytest.mark.parametrize("threads", [1, 3])
def test_stacks_follow_across_pages_and_blocks(tmp_path, small_blocks, threads):
    rows = []
    for n in range(1500):
        rows += [row("numbers", u32=n), row("kernel_stack"), row("user_stack")]
    with tracekit.open(toy_trace(tmp_path / "in", rows), threads=threads) as trace:
        found = times(trace.filter(where="u32 > 400 && u32 & 1"))
    assert found == [3 * n + part for n in range(401, 1500, 2) for part in range(3)]


def test_marks_outlive_their_events(tmp_path, small_blocks):
    builder = Ticks(cpus=2).lost(10, 5).ticks(range(10, 600)).lost(600, 7).ticks(range(600, 1200))
    builder.lost(1200, 9).ticks([1200]).lost(5, cpu=1).ticks([5], cpu=1)
    with tracekit.open(builder.saved(tmp_path / "in")) as trace:
        for eager in (True, False):
            trace.filter(where="n == 1100", allow_empty=eager).save(tmp_path / "out", force=True)
            rows = [(cpu, payload) for _, cpu, _, payload in rows_of(tmp_path / "out")]
            event = builder.payload(1100)
            assert rows == [(0, ("lost", 12)), (0, event), (0, ("lost", 9)), (1, ("lost", None))]
    assert "CPU:0 [12 EVENTS DROPPED]" in report(tmp_path / "out")


def test_no_byte_of_a_dropped_event_stays(tmp_path):
    builder = Ticks()
    for time in range(0, 1000, 2):
        builder.ticks([time], tail=b"SECRET!!").ticks([time + 1])
    with tracekit.open(builder.saved(tmp_path / "in")) as trace:
        trace.filter(where="n & 1").compress("none").save(tmp_path / "out")
    assert len(rows_of(tmp_path / "out")) == 500
    assert b"SECRET" not in (tmp_path / "out").read_bytes()


def test_cpus_and_instances_move_whole_streams(tmp_path):
    builder = Ticks(cpus=2).instance("net").option(0x7000, b"mine")
    builder.ticks([1]).ticks([2], 1).ticks([3], 0, "net").ticks([4], 1, "net")
    page = struct.pack("<QQ", 9, 2**20).ljust(4096, b"\xee")  # walking it would be an error
    source = builder.pages(page, 1, "net").saved(tmp_path / "in")
    with tracekit.open(source) as trace:
        trace.filter(cpus=1, instances="n*").save(tmp_path / "out")
    kept = {stream: pages for stream, pages in pages_of(tmp_path / "out").items() if pages}
    assert kept == {("net", 1): pages_of(source)["net", 1]}
    assert options_of(tmp_path / "out") == options_of(source)


def test_a_late_match_is_not_read_twice(tmp_path, small_blocks, monkeypatch):
    count = 40_000 if COMPILED else 10_000
    builder = Ticks(cpus=2).ticks(range(count // 2)).ticks(range(count // 2), cpu=1)
    source = builder.saved(tmp_path / "in")
    sizes, read = [], Source.read

    def counted(self, offset, size, *rest):
        sizes.append(size)
        return read(self, offset, size, *rest)

    with tracekit.open(source, threads=1) as trace:
        monkeypatch.setattr(Source, "read", counted)
        trace.filter(where=f"n == {count - 1}").save(tmp_path / "out")
    assert 0.9 < sum(sizes) / source.stat().st_size < 1.1
    assert len(rows_of(tmp_path / "out")) == 1


def test_many_streams_at_once(tmp_path):
    builder = Ticks(cpus=12)
    for cpu in range(12):
        builder.ticks(range(cpu, 1200, 12), cpu)
    with tracekit.open(builder.saved(tmp_path / "in")) as trace:
        found = [event.time for event in trace.filter(where="n & 1").events()]
    assert found == [time for time in range(1200) if time // 12 % 2]


def test_threads_born_before_a_window_belong_to_their_process(tmp_path):
    born = row("task_newtask", 10, pid=11, clone_flags=0x10000, cpu=1)
    source = toy_trace(tmp_path / "in", [born, row("tick", 11), row("tick", 12)])
    with tracekit.open(source) as trace:
        built = toy_builder([born, row("tick", 11), row("tick", 12)]).build()
        for whole in (trace, built, tracekit.merge(trace.split(by="cpu"))):
            assert times(whole.trim(start=1001).filter(pids=10, cpus=0)) == [1]


def test_names_from_dropped_events_are_still_shown(tmp_path):
    source = toy_trace(tmp_path / "in", [row("sched_wakeup", pid=7, comm=b"seven"), row("tick", 7)])
    with tracekit.open(source) as trace:
        assert [event.comm for event in trace.filter("tick").events()] == ["seven"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "give a selection"),
        (["--event", "tock"], 2, "did you mean tick?"),
        (["--where", "m == 1"], 2, "column 1"),
        (["--where", "n == 9"], 1, "the trace has the events demo:tick (3)"),
        (["--cpu", "1"], 1, "events on CPUs 0 of top"),
        (["--comm", "tiker"], 1, "the tasks ticker-42; did you mean ticker?"),
    ],
)
def test_refusals_leave_no_output(tmp_path, flags, status, message):
    source = Ticks(cpus=2).lost(1).ticks([1, 2, 3]).lost(1, cpu=1).saved(tmp_path / "in")
    assert message in refused("filter", source, tmp_path / "out", *flags, status=status)
    assert list(tmp_path.iterdir()) == [source]


def test_the_command_chains_a_window_a_selection_and_a_form(tmp_path):
    source, out = Ticks().ticks(range(10)).saved(tmp_path / "in"), tmp_path / "out"
    where = ["--where", "n < 4", "--where", "n == 8"]
    run("filter", source, out, "--start", "+2ns", "--pid", "1,40-45", *where, "--file-version", 6)
    assert [time for _, _, time, _ in rows_of(out)] == [2, 3, 8]
    run("filter", source, out, "--tid", "1", "--allow-empty", "--force")
    assert rows_of(out) == []


def test_user_stacks_tell_of_threads():
    rows = [row("tick", 11), row("tick", 12), row("tick", 11), row("user_stack", 11, tgid=10)]
    builder = toy_builder(rows, without="task:task_newtask")
    assert times(builder.build().filter(pids=10)) == [0, 2, 3]


def test_blocks_packed_apart_join_up_with_the_others(tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr("tracekit.tracedat.select._OWN_PAGES", 0.5)
    builder = Ticks().ticks(range(900)).lost(900, 3).ticks(range(900, 910))
    source = builder.lost(910, 4).ticks(range(910, 2000)).saved(tmp_path / "in")
    with tracekit.open(source) as trace:
        trace.filter(where="n < 20 || n > 300 && n < 900 || n > 910").save(tmp_path / "out")
    kept = [time for _, _, time, _ in rows_of(tmp_path / "out")]
    assert kept == [*range(20), *range(301, 900), 911, *range(911, 2000)]
    assert "CPU:0 [7 EVENTS DROPPED]" in report(tmp_path / "out")


def test_a_filter_of_a_filter_of_many_streams(monkeypatch):
    monkeypatch.setattr("tracekit.tracedat.select.BLOCK_BYTES", 4096)
    builder = Ticks(cpus=10)
    for cpu in range(9):
        builder.ticks([0], cpu)
    trace = builder.ticks(range(1000), 9).build().filter("tick").filter(where="n > 1000")
    assert [event.time for event in trace.events()] == list(range(992, 1000))


def test_a_vendors_list_of_threads():
    builder = toy_builder([row("tick", 11), row("tick", 12)]).option(8, b"11 10\n12 12\n\0")
    assert times(builder.build().filter(pids=10)) == [0]
