import json
import os
import subprocess

import pytest

import tracekit

from support.command import COMMAND, refused, run
from support.corpus import corpus_file, corpus_names
from support.judges import trace_cmd
from support.traces import TICK_FORMAT, TICK_ID, Ticks

TIMES = range(1000, 2_000_000, 1000)


def ticks(**machine):
    return Ticks(cpus=2, **machine).ticks(TIMES).ticks(TIMES, cpu=1)


def shown(a, b, **options):
    return [tuple(found[:3]) for found in tracekit.diff(a.build(), b.build(), **options)]


@pytest.mark.parametrize("name", corpus_names(".dat", small=True))
def test_every_form_of_a_recording_is_equal(name, tmp_path):
    with tracekit.open(corpus_file(name)) as trace:
        for form in (trace.convert(6), trace.convert(7).compress("zstd")):
            form.save(tmp_path / "out", force=True)
            assert tracekit.diff(trace, tmp_path / "out") == []


def test_trace_cmds_conversion_is_equal_and_its_split_loses_options(tmp_path):
    source = corpus_file("x86_64-markers-gaps.v6.dat")
    trace_cmd("convert", "-i", source, "-o", tmp_path / "v7.dat")
    assert tracekit.diff(source, tmp_path / "v7.dat") == []
    trace_cmd("split", "-i", source, "-o", tmp_path / "piece")
    (piece,) = tmp_path.glob("piece*")
    assert tracekit.diff(source, piece, events_only=True) == []
    assert "option:5 (UNAME)" in [found.what for found in tracekit.diff(source, piece, limit=99)]


def test_packing_and_byte_order_are_not_events():
    assert shown(ticks(), ticks(page_size=16384), events_only=True) == []
    assert shown(ticks(), ticks(byte_order="big"), events_only=True) == []
    assert ("byte order", "little", "big") in shown(ticks(), ticks(byte_order="big"))


def test_renumbered_formats_are_the_same_events_and_renamed_ones_are_not():
    def with_format(text, kind):
        builder = tracekit.TraceBuilder().format_text("demo", text)
        for time in TIMES[:5]:
            builder.record(time, kind.to_bytes(2, "little") + Ticks().payload(7)[2:])
        return builder

    usual = with_format(TICK_FORMAT, TICK_ID)
    renumbered = with_format(TICK_FORMAT.replace(str(TICK_ID), "301"), 301)
    assert shown(usual, renumbered, events_only=True) == []
    assert shown(usual, renumbered) == [("format demo:tick, line 2", "ID: 300", "ID: 301")]
    renamed = with_format(TICK_FORMAT.replace("tick", "tock"), TICK_ID)
    assert shown(usual, renamed, events_only=True, limit=1) == [
        ("CPU 0 at 0.000001000", "demo:tick (pid 42) n=7", "demo:tock (pid 42) n=7")
    ]


def test_missing_changed_and_moved_events_come_in_order_of_time():
    a, b = Ticks(cpus=2), Ticks(cpus=2)
    for time in TIMES:
        a.record(time, a.payload(1)).record(time, a.payload(1), cpu=1)
        b.record(time, b.payload(2 if time == 900_000 else 1))
        if time != 800_000:
            b.record(time + (time == 1_500_000), b.payload(1), cpu=1)
    one, two = "demo:tick (pid 42) n=1", "demo:tick (pid 42) n=2"
    assert shown(a, b) == [
        ("CPU 1 at 0.000800000", one, None),
        ("CPU 0 at 0.000900000", one, two),
        ("CPU 1 at 0.001500000", one, None),
        ("CPU 1 at 0.001500001", None, one),
    ]
    assert shown(a, b, limit=1) == shown(a, b)[:1]


def test_a_difference_after_many_equal_blocks_is_found():
    def long(last):
        return Ticks().ticks(range(1500), tail=bytes(2000)).ticks([last])

    assert [found[0] for found in shown(long(2000), long(2001))] == [
        "CPU 0 at 0.000002000",
        "CPU 0 at 0.000002001",
    ]


def test_marks_and_their_counts():
    def marked(*counts):
        builder = Ticks().ticks([1])
        for count in counts:
            builder.lost(5, count)
        return builder.ticks([5])

    where = "CPU 0 at 0.000000005"
    assert shown(marked(3), marked()) == [(where, "3 events lost", None)]
    assert shown(marked(3), marked(None)) == [(where, "3 events lost", "events lost")]
    assert shown(marked(3), marked(1, 2)) == []


def test_bytes_outside_every_field_count():
    ((_, a, b),) = shown(Ticks().ticks([1], tail=b"abcd"), Ticks().ticks([1], tail=b"abXd"))
    assert a.endswith("from byte 14: 63 64)")
    assert b.endswith("from byte 14: 58 64)")


def test_an_option_that_moves_times_moves_events():
    a, b = Ticks().ticks([5]), Ticks().ticks([5]).option(7, b"10\0")
    assert shown(a, b)[0] == ("option:7 (OFFSET)", None, "10")
    assert len(shown(a, b, events_only=True)) == 2
    assert shown(Ticks().ticks([15]), b, events_only=True) == []


def test_metadata_is_named():
    other = Ticks().instance("spare").task(7, "seven").option(999, b"\0\1")
    assert shown(Ticks(), other) == [
        ("cmdlines, line 2", None, "7 seven"),
        ("instance spare", None, "clock local"),
        ("option:999", None, "2 bytes"),
    ]
    assert shown(Ticks(), other, events_only=True) == []
    texts = Ticks().latency(b"a\nb\n"), Ticks().latency(b"a\nc\n")
    assert shown(*texts, events_only=True) == [("latency text, line 2", "b", "c")]


def test_the_command_follows_diff(tmp_path):
    a = ticks().saved(tmp_path / "a.dat")
    b = ticks().task(7, "\x1b[2J").saved(tmp_path / "b.dat")
    assert run("diff", a, a).stdout == b""
    assert run("diff", a, b, status=1).stdout == b"cmdlines, line 2:\n> 7 \\x1b[2J\n"
    assert json.loads(run("diff", a, b, "--json", "--events-only").stdout)["equal"]
    assert "No such file" in refused("diff", a, tmp_path / "none", status=2)
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*COMMAND, "diff", a, b], stdout=writer).returncode == 1
    os.close(writer)
