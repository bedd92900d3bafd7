"""Events of built traces, as objects, as text and as JSON."""

import io
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tracekit import Gap
from tracekit.events.fields import find, make_plan
from tracekit.model.formats import Field, Place, Shape

from support.traces import Ticks


def declare(builder, kind, full_name, *fields):
    system, name = full_name.split(":")
    lines = [
        f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
        for declaration, offset, size, signed in [("int common_pid", 4, 4, 1), *fields]
    ]
    builder.format_text(system, f"name: {name}\nID: {kind}\nformat:\n{''.join(lines)}\n")


def emit(builder, kind, layout, *values, pid=42):
    builder.ticked += 1
    payload = struct.pack(f"{builder.prefix}HHi{layout}", kind, 0, pid, *values)
    builder.record(builder.ticked, payload)


def listed(builder, **options):
    file = io.BytesIO()
    notes = builder.build().write_events(file, **options)
    return file.getvalue().decode().split("\n")[:-1], notes


def bodies(builder):
    return [line.split(": ", 1)[1] for line in listed(builder)[0]]


def objects(builder):
    return [json.loads(line) for line in listed(builder, json=True)[0]]


def fields_of(builder):
    fields = [event.fields for event in builder.build().events()]
    assert [each["fields"] for each in objects(builder)] == fields
    return fields


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_every_shape_and_place(byte_order):
    builder = Ticks(byte_order=byte_order)
    declare(
        builder,
        1,
        "demo:all",
        ("s64 low", 8, 8, 1),
        ("u64 high", 16, 8, 0),
        ("s8 pair[2]", 24, 2, 1),
        ("__data_loc old", 26, 2, 0),
        ("char full[4]", 28, 4, 0),
        ("__data_loc char[] text", 32, 4, 0),
        ("__rel_loc u16[] list", 36, 4, 0),
        ("u32 rest[]", 48, 0, 0),
    )
    head = -(2**63), 2**64 - 1, -1, 2, 41, b"abcd"
    emit(builder, 1, "qQbbH4sII4sHHI", *head, 3 << 16 | 40, 4 << 16 | 4, b"hi", 7, 8, 9)
    assert fields_of(builder) == [
        {"low": -(2**63), "high": 2**64 - 1, "pair": [-1, 2], "old": "i"}
        | {"full": "abcd", "text": "hi", "list": [7, 8], "rest": [9]}
    ]
    assert bodies(builder) == [
        f"all: low={-(2**63)} high={2**64 - 1} pair=[-1,2] old=i "
        "full=abcd text=hi list=[7,8] rest=[9]"
    ]


def test_an_event_and_its_line():
    builder = Ticks(cpus=2).instance("io").ticks([1_500_000_000], cpu=1, instance="io").ticks([2])
    _, event = builder.build().events()
    assert (event.time, event.cpu, event.pid, event.comm) == (1_500_000_000, 1, 42, "ticker")
    assert (event.instance, event.system, event.name) == ("io", "demo", "tick")
    assert (event.fields, event.payload, event.lost) == ({"n": 0}, builder.payload(0), None)
    assert listed(builder)[0] == [
        "              ticker-42    [000] 0.000000002: tick: n=1",
        "io:           ticker-42    [001] 1.500000000: tick: n=0",
    ]


@given(st.binary(max_size=40))
def test_any_bytes_are_safe_in_text_and_survive_json(data):
    data = data.replace(b"\0", b"\x1b")
    builder = Ticks().task(7, "\x1b[2J\udcff")
    declare(builder, 1, "demo:say", ("char buf[]", 8, 0, 0))
    emit(builder, 1, "44s", data, pid=7)
    assert fields_of(builder)[0]["buf"].encode("utf-8", "surrogateescape") == data
    assert objects(builder)[0]["comm"] == "\x1b[2J\udcff"
    for form in (False, True):
        (line,) = listed(builder, json=form)[0]
        assert line.isprintable()


@pytest.mark.parametrize("location", [4 << 16 | 13, 0xFFFF << 16 | 12, 0xFFFF])
def test_a_field_outside_its_record_spoils_only_its_event(location):
    builder = Ticks()
    declare(builder, 1, "demo:say", ("__data_loc char[] text", 8, 4, 0))
    emit(builder, 1, "I4s", location, b"bad")
    emit(builder, 1, "")
    emit(builder, 1, "I4s", 4 << 16 | 12, b"ok")
    *bad, good = builder.build().events()
    for event in bad:
        with pytest.raises(tracekit.FieldError, match=r"demo:say on CPU 0 .* text lies outside"):
            event.fields  # noqa: B018
    assert good.fields == {"text": "ok"}
    assert bodies(builder) == 2 * ["say: text=<error: outside the record>"] + ["say: text=ok"]
    assert [(each["fields"]["text"], "error" in each) for each in objects(builder)] == [
        (None, True),
        (None, True),
        ("ok", False),
    ]
    assert listed(builder)[1] == ["the trace: events with a field outside their record: 2"]


def test_a_frame_bounds_its_fields():
    plan = make_plan([Field("x", Shape.STRING, Place.TAIL, 1, 0, frame=0)])
    found = [find(struct.pack("<II4s", 8, size, b"abcd"), plan, 0, False) for size in (0, 3, 5)]
    assert found == [None, b"bc", None]
    assert find(bytes(7), plan, 0, False) is None


def test_an_event_without_a_format_has_its_bytes():
    builder = Ticks().format_text("demo", "name: broken\nID: 2\nformat:\n\tfield:oops\n")
    emit(builder, 1, "")
    emit(builder, 2, "")
    builder.record(3, b"")
    assert [each["event"] for each in objects(builder)] == [
        "unknown:1",
        "demo:broken",
        "unknown:short",
    ]
    assert [each["raw"] for each in fields_of(builder)] == [
        "010000002a000000",
        "020000002a000000",
        "",
    ]


def test_messages_outlive_the_file(tmp_path):
    builder = Ticks().symbol(0x100, "work").symbol(0x200, "end")
    builder.printk(0x10, "%d in %ps\n").printk(0x20, "100%d\n")
    ip = "unsigned long ip", 8, 8, 0
    declare(builder, 1, "ftrace:bprint", ip, ("char * fmt", 16, 8, 0), ("u32 buf[]", 24, 0, 0))
    declare(builder, 2, "ftrace:bputs", ip, ("char * str", 16, 8, 0))
    declare(builder, 3, "ftrace:print", ip, ("char buf[]", 16, 0, 0))
    emit(builder, 1, "QQiQ", 0x101, 0x10, -3, 0x100)
    emit(builder, 1, "QQ", 0x300, 0x30)
    emit(builder, 2, "QQ", 0x101, 0x20)
    emit(builder, 3, "Q8s", 0x101, b"a\nb\n")
    with tracekit.open(builder.saved(tmp_path / "a.dat")) as trace:
        events = list(trace.events())
    texts = ["-3 in work\n", "<no string at 0x30>", "100%d\n", None]
    assert [event.fields.get("text") for event in events] == texts
    assert [fields.get("text") for fields in fields_of(builder)] == texts
    assert bodies(builder) == [
        "bprint: ip=work text=-3 in work",
        "bprint: ip=0x300 text=<no string at 0x30>",
        "bputs: ip=work text=100%d",
        "print: ip=work buf=a\\nb",
    ]


def test_a_stack_has_as_many_entries_as_it_counts():
    builder = Ticks().symbol(0x100, "work").symbol(0x200, "end")
    caller = "unsigned long caller[8]", 16, 64, 0
    declare(builder, 1, "ftrace:kernel_stack", ("int size", 8, 4, 1), caller)
    emit(builder, 1, "i4x3Q", 2, 0x100, 0x300, 0xBAD)
    emit(builder, 1, "i4x10Q", 10, *range(10))
    assert [each["caller"] for each in fields_of(builder)] == [[0x100, 0x300], list(range(10))]
    assert bodies(builder)[0] == "kernel_stack: size=2 caller=[work,0x300]"


def test_more_addresses_than_a_renderer_remembers():
    builder = Ticks(page_size=1 << 19)
    declare(builder, 1, "demo:many", ("u64 caller[]", 8, 0, 0))
    emit(builder, 1, "40000Q", *range(40_000))
    assert bodies(builder.ticks([5])) == [
        f"many: caller=[{','.join(map(hex, range(40_000)))}]",
        "tick: n=1",
    ]


def test_gaps_are_told_but_not_counted():
    builder = Ticks(cpus=2).ticks([1]).lost(5, 7).ticks([5]).lost(6, cpu=1).ticks([6], cpu=1)
    trace = builder.lost(9, 2).build()
    gaps = [Gap(5, 0, "", 7), Gap(6, 1, "", None), Gap(9, 0, "", 2)]
    assert [event.lost for event in trace.events()] == [None, *gaps[:2]]
    assert [each for each in trace.events(gaps=True) if isinstance(each, Gap)] == gaps
    assert listed(builder)[0][1::2] == [
        "CPU:0 [7 EVENTS DROPPED]",
        "CPU:1 [EVENTS DROPPED]",
        "CPU:0 [2 EVENTS DROPPED]",
    ]
    lost = [None, {"time": 5, "events": 7}, {"time": 6, "events": None}]
    assert [each.get("lost") for each in objects(builder)] == lost
    (note,) = listed(builder, json=True)[1]
    assert note.endswith("after the last one listed on CPU 0")


@pytest.mark.parametrize("pid", [9, 2**31 - 1])
def test_task_names(pid):
    builder = Ticks()
    pair = ("char comm[8]", 8, 8, 0), ("pid_t pid", 16, 4, 1)
    declare(builder, 1, "sched:sched_waking", *pair)
    declare(builder, 2, "sched:sched_wakeup", *pair)
    emit(builder, 2, "8si", b"other", 42, pid=pid)
    for kind, name in ((1, b"guess"), (2, b"first"), (2, b"second"), (1, b"late")):
        emit(builder, kind, "8si", name, pid, pid=pid)
    for task in (42, 0, -1):
        emit(builder, 1, "", pid=task)
    names = [event.comm for event in builder.build().events()]
    assert names == ["<...>", "guess", "first", "first", "first", "ticker", "<idle>", "<...>"]


@pytest.mark.parametrize("cpus", [3, 20, 100])
def test_many_cpus_come_in_time_order(cpus):
    builder = Ticks(cpus=cpus, page_size=128, compression="zstd")
    for cpu in range(cpus):
        builder.ticks(range(cpu % 3, 60, 3), cpu)
    order = [(event.time, event.cpu) for event in builder.build().events()]
    assert order == sorted((t, cpu) for cpu in range(cpus) for t in range(cpu % 3, 60, 3))
