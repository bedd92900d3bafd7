import struct
from array import array
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit import FormatError, UnsupportedError
from tracekit.ftrace.pack import pack
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.walk import walk
from tracekit.model.batch import LOST, blank_batch
from tracekit.model.blocks import Memory

from support.judges import reported_events
from support.traces import Ticks, rows_of

FORM = PageFormat(4096, False, 8)
forms = st.builds(
    PageFormat, st.sampled_from([256, 4096]), st.booleans(), st.sampled_from([4, 8]), st.booleans()
)
steps = st.sampled_from([0, 1, 2**27 - 1, 2**27, 2**27 + 1, 2**32, 2**59, 2**61, -1, -(2**30)])
payloads = st.sampled_from([0, 4, 28, 32, 108, 112, 116, 200]).flatmap(
    lambda size: st.binary(min_size=size, max_size=size)
)
marks = st.sampled_from(["none"] * 8 + [None, 1, 2**31])


def packed(rows, form):
    """Rows are (time, payload, is a mark)."""
    sizes = [len(payload) for _, payload, _ in rows]
    batch = blank_batch(b"".join(row[1] for row in rows), len(rows))._replace(
        raw_time=array("Q", [row[0] for row in rows]),
        offset=array("I", accumulate(sizes, initial=0))[:-1],
        size=array("I", sizes),
        kind=array("I", [LOST * row[2] for row in rows]),
    )
    return b"".join(block.load() for block in pack([batch], form))


def walked(pages, form):
    batch = walk(Memory(pages), form)
    return [(batch.time[i], batch.payload(i), batch.kind[i] == LOST) for i in range(batch.rows)]


@given(forms, st.lists(st.tuples(steps | st.integers(0, 9999), payloads, marks), max_size=60))
def test_packing_then_walking_returns_the_records(form, items):
    rows, time = [], 2**40
    for step, payload, lost in items:
        time = (time + step) % 2**64
        if lost != "none":
            order = "big" if form.big_endian else "little"
            rows.append((time, lost.to_bytes(form.long_size, order) if lost else b"", True))
        rows.append((time, payload, False))
    assert walked(packed(rows, form), form) == rows


@pytest.mark.parametrize("size", [108, 112, 116])
@pytest.mark.parametrize("spare", [-4, 0, 4])
def test_a_record_goes_on_the_next_page_only_if_it_must(size, spare):
    need = size + (4 if size <= 112 else 8)
    filler = FORM.largest_payload - need - spare
    rows = [(1, b"f" * filler, False), (2, b"x" * size, False)]
    pages = packed(rows, FORM)
    assert len(pages) == (8192 if spare < 0 else 4096)
    assert walked(pages, FORM) == rows


def test_a_count_with_no_room_beside_its_event_is_kept():
    rows = [(5, struct.pack("<Q", 77), True), (5, b"x" * FORM.largest_payload, False)]
    assert walked(packed(rows, FORM), FORM) == [rows[0], (5, b"", True), rows[1]]


def test_a_record_larger_than_a_page_is_refused():
    with pytest.raises(UnsupportedError, match="4076 bytes does not fit a page of 4096"):
        packed([(0, bytes(4076), False)], FORM)


def page(builder, time, *records, flags=0):
    """Records are (type, delta, bytes), as the kernel would write them."""
    prefix = builder.prefix

    def word(code, delta):
        return code << 27 | delta if prefix == ">" else delta << 5 | code

    body = b"".join(struct.pack(f"{prefix}I", word(c, d)) + rest for c, d, rest in records)
    return (struct.pack(f"{prefix}QQ", time, len(body) | flags) + body).ljust(4096, b"\0")


@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_every_record_type_gives_the_time_that_trace_cmd_does(byte_order, tmp_path):
    builder = Ticks(byte_order=byte_order)

    def u32(value):
        return struct.pack(f"{builder.prefix}I", value)

    top = 1 << 60
    records = [
        (3, 5, builder.payload(0)),
        (29, 7, u32(12) + b"discard!"),
        (0, 1, u32(4 + 13) + builder.payload(1, b"x\0\0\0")),
        (30, 3, u32(2)),
        (3, 0, builder.payload(2)),
        (31, 9, u32(5)),
        (3, 1, builder.payload(3)),
    ]
    path = builder.pages(page(builder, top + 100, *records)).saved(tmp_path / "t")
    expected = [top + time for time in (105, 113, 116 + (2 << 27), (5 << 27) + 10)]
    assert [row[2] for row in rows_of(path)] == expected
    assert [time for time, _, _ in reported_events(path)] == expected


def test_old_pages_are_read_by_trace_cmd(tmp_path):
    builder = Ticks(old_pages=True).ticks([1, 2**27 + 5]).ticks([2**33], tail=bytes(64))
    times = [time for time, _, _ in reported_events(builder.saved(tmp_path / "t"))]
    assert times == [1, 2**27 + 5, 2**33]


def test_padding_with_no_delta_ends_the_page():
    builder = Ticks()
    data = page(builder, 9, (3, 0, builder.payload(0)), (29, 0, b""), (3, 0, builder.payload(1)))
    assert walked(data, FORM) == [(9, builder.payload(0), False)]


@pytest.mark.parametrize(
    ("records", "flags", "offset", "cause"),
    [
        ([], 5000, 0, "a page of 4096 bytes claims to hold 5016"),
        ([(1, 0, b"abcd"), (9, 0, b"abcd")], 0, 24, "a record runs past"),
        ([(0, 0, b"\xff\xff\xff\xff")], 0, 16, "a record runs past"),
        ([(0, 0, bytes(4))], 0, 16, "a record runs past"),
        ([(30, 0, b"")], 0, 16, "a record runs past"),
    ],
)
def test_impossible_pages_are_refused(records, flags, offset, cause):
    with pytest.raises(FormatError, match=f"offset {offset}: CPU 0: {cause}"):
        walked(page(Ticks(), 0, *records, flags=flags), FORM)
