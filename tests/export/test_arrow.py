import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit import TraceBuilder, UsageError
from tracekit.events.kinds import Kind
from tracekit.export.tables import COMMON, Table
from tracekit.model.formats import Field, Place, Shape

from support.tables import arrow_rows, expected_rows, package

INTEGERS = {f"{sign}{bits}": f"{sign}{bits}" for sign in "us" for bits in (8, 16, 32, 64)}


@pytest.fixture(autouse=True)
def pa():
    return package("pyarrow")


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("long_size", [4, 8])
def test_each_field_has_its_own_width_and_sign(order, long_size):
    builder = TraceBuilder(cpus=2, byte_order=order, long_size=long_size).task(7, "seven")
    builder.instance("net")
    others = {"word": "long", "few": "s16[3]", "many": "u64[]", "text": "string"}
    builder.format("demo:all", INTEGERS | others)
    ends = {n: 2 ** int(n[1:]) - 2 if n[0] == "u" else 1 - 2 ** (int(n[1:]) - 1) for n in INTEGERS}
    values = ends | {"word": -2, "few": [-1, 2, -3], "many": [2**64 - 2, 1], "text": "é"}
    builder.event(2**63 + 1, "demo:all", values, cpu=1, pid=7, instance="net")
    table = builder.build().to_arrow("all")

    common = {"time": 2**63 + 1, "cpu": 1, "pid": 7, "comm": "seven", "instance": "net"}
    assert table.to_pylist() == [common | values]
    assert " ".join(map(str, table.schema.types)) == (
        "uint64 int32 int32 string string uint8 uint16 uint32 uint64 int8 int16 int32 int64 "
        f"int{8 * long_size} list<item: int16> list<item: uint64> string"
    )


def test_a_field_named_like_a_common_column_keeps_both():
    builder = TraceBuilder().task(1, "waker")
    builder.event(5, "sched_wakeup", {"pid": 2, "comm": "woken"}, pid=1)
    (row,) = builder.build().to_arrow("sched_wakeup").to_pylist()
    assert [row[n] for n in ("pid", "comm", "field_pid", "field_comm")] == [1, "waker", 2, "woken"]


@given(st.lists(st.sampled_from(["pid", "PID", "field_pid", "Time", "a", "A", "field_a"])))
def test_columns_differ_whatever_their_case(names):
    fields = tuple(Field(name, Shape.INTEGER, Place.FIXED, 0, 4) for name in names)
    columns = Table("a:b", Kind("a", "b", fields)).field_columns()
    assert len({name.lower() for name in (*COMMON, *columns)}) == len(COMMON) + len(names)
    if "field_pid" in names:
        assert columns[names.index("field_pid")] == "field_pid"


def test_bytes_that_are_not_utf8_become_escapes():
    builder = TraceBuilder().format("demo:say", {"text": "string"}).task(1, "caf\udcc3")
    # The first two would be UTF-8 if they were read as one.
    for time, text in enumerate(["a\udcc3", "\udca9b", "é", ""], 1):
        builder.event(time, "demo:say", {"text": text}, pid=1)
    table = builder.build().to_arrow("say")
    table.validate(full=True)
    assert table["text"].to_pylist() == ["a\\xc3", "\\xa9b", "é", ""]
    assert set(table["comm"].to_pylist()) == {"caf\\xc3"}


def test_a_field_outside_its_record_is_null():
    fields = {"n": "u32", "text": "string", "list": "u16[]"}
    builder = TraceBuilder().format("demo:cut", fields, id=900)
    builder.event(1, "demo:cut", {"n": 1, "text": "whole", "list": [5]})
    builder.record(2, struct.pack("<HHiIII", 900, 0, 1, 2, 99 << 16 | 20, 99 << 16 | 20))
    builder.record(3, struct.pack("<HHi", 900, 0, 1))
    rows = [row[5:] for row in arrow_rows(builder.build().to_arrow("cut"))]
    assert rows == [(1, "whole", [5]), (2, None, None), (None, None, None)]


def test_an_event_with_no_format_keeps_its_bytes():
    payload = struct.pack("<HHiI", 901, 0, 1, 0xABCD)
    trace = TraceBuilder().record(1, payload).build()
    assert trace.to_arrow()["unknown:901"]["raw"].to_pylist() == [payload.hex()]
    assert trace.to_arrow("unknown:901").num_rows == 1


def test_gaps_have_a_table_that_no_event_can_take():
    builder = TraceBuilder(cpus=2).format("tracekit:gaps", {"n": "u8"})
    builder.lost(1, 7, cpu=1).event(1, "tracekit:gaps", {"n": 3}, cpu=1).lost(2).marker(2, "hi")
    trace = builder.build()
    assert arrow_rows(trace.to_arrow("tracekit:gaps")) == [(1, 1, "", 7), (2, 0, "", None)]
    assert trace.to_arrow("tracekit:gaps#2")["n"].to_pylist() == [3]


def test_names_are_looked_up_among_the_formats():
    builder = TraceBuilder().format("a:tick", {"n": "u8"}).format("b:tick", {"m": "s8"})
    trace = builder.event(1, "a:tick").build()
    empty = trace.to_arrow("b:tick")
    assert (empty.num_rows, empty.column_names) == (0, [*COMMON, "m"])
    assert list(trace.to_arrow()) == ["a:tick"]
    with pytest.raises(UsageError, match="could be a:tick or b:tick"):
        trace.to_arrow("tick")
    with pytest.raises(UsageError, match="did you mean tick"):
        trace.to_arrow("tock")
    with pytest.raises(UsageError, match="one event's name"):
        trace.to_arrow(["a:tick"])


@pytest.mark.parametrize("threads", [1, 4])
def test_batches_stay_small_and_in_order(small_piles, tmp_path, threads):
    TraceBuilder(cpus=3).workload(events=20_000).build().save(tmp_path / "in.dat")
    with tracekit.open(tmp_path / "in.dat", threads=threads) as trace:
        expected, found = expected_rows(trace), {}
        for name, batch in trace.arrow_batches():
            found.setdefault(name, []).extend(arrow_rows(batch))
        assert found == expected
        batches = list(trace.arrow_reader("sched_switch"))
        assert len(batches) > 1
        assert [row for b in batches for row in arrow_rows(b)] == expected["sched:sched_switch"]


def test_duckdb_queries_a_reader():
    trace = TraceBuilder(cpus=2).workload(events=2000).build()
    rows = package("duckdb").from_arrow(trace.arrow_reader("sched_switch"))
    [(count,)] = rows.aggregate("count(*)").fetchall()
    assert count == len(expected_rows(trace)["sched:sched_switch"]) > 0


def test_a_closed_trace_fails_with_our_error(tmp_path):
    TraceBuilder().marker(1, "hi").build().save(tmp_path / "in.dat")
    with tracekit.open(tmp_path / "in.dat") as trace:
        reader = trace.arrow_reader("print")
    with pytest.raises(tracekit.InputError, match="closed"):
        reader.read_all()
