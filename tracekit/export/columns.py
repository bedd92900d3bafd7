"""Arrow's buffers, filled from the rows of one table.

Each column is made in two steps: find where its value lies in every row, then copy those bytes
end to end. So every buffer is allocated once, at its size.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import cython

from tracekit.events.fields import OUTSIDE, make_plan
from tracekit.model.batch import Batch, column
from tracekit.model.formats import Field

if cython.compiled:
    from cython.cimports.tracekit.events.fields import locate
    from cython.cimports.tracekit.io.raw import copy, i32s, i64s, u8s, u32s
else:
    from tracekit.events.fields import locate
    from tracekit.io.raw import copy, i32s, i64s, u8s, u32s

U32 = cython.declare(cython.longlong, (1 << 32) - 1)


class Values(NamedTuple):
    """A span of `data` for each row, as `locate` gives them."""

    data: bytes | bytearray
    spans: array[int]
    nulls: int = 0  # spans that are OUTSIDE


def of_field(batch: Batch, field: Field, big: cython.bint) -> Values:
    rows: cython.Py_ssize_t = batch.rows
    steps, spans = make_plan([field]), column("q", rows)
    plan: cython.p_int = i32s(steps)
    span: cython.p_longlong = i64s(spans)
    data: cython.p_uchar = u8s(batch.data)
    offset: cython.p_uint = u32s(batch.offset)
    size: cython.p_uint = u32s(batch.size)
    nulls: cython.Py_ssize_t = 0
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            span[i] = locate(data, offset[i], size[i], plan, 0, big)
            nulls += span[i] < 0
    return Values(batch.data, spans, nulls)


def of_items(items: Iterable[bytes | None], after: Values | None = None) -> Values:
    """`after` is copied, since another thread may be reading it."""
    data, spans = bytearray(after.data if after else b""), array("q", after.spans if after else ())
    for item in items:
        spans.append(OUTSIDE if item is None else len(data) * (U32 + 1) + len(item))
        data += item or b""
    return Values(data, spans, spans.count(OUTSIDE))


def as_items(values: Values) -> list[bytes | None]:
    data = bytes(values.data)
    return [
        None if span < 0 else data[span >> 32 : (span >> 32) + (span & U32)]
        for span in values.spans
    ]


def chosen(values: Values, indexes: array[int]) -> Values:
    """One of `values`, none of which is null, for each index."""
    rows: cython.Py_ssize_t = len(indexes)
    known: cython.Py_ssize_t = len(values.spans)
    spans = column("q", rows)
    span: cython.p_longlong = i64s(spans)
    source: cython.p_longlong = i64s(values.spans)
    index: cython.p_uint = u32s(indexes)
    i: cython.Py_ssize_t
    for i in range(rows):
        if index[i] >= known:
            raise AssertionError("a row has a name that is not in the list")
        span[i] = source[index[i]]
    return Values(values.data, spans)


def validity(values: Values) -> bytearray | None:
    """A bit for each row, set unless it is null."""
    if not values.nulls:
        return None
    rows: cython.Py_ssize_t = len(values.spans)
    bitmap = bytearray((rows + 7) // 8)
    bits: cython.p_uchar = u8s(bitmap)
    span: cython.p_longlong = i64s(values.spans)
    i: cython.Py_ssize_t
    for i in range(rows):
        bits[i >> 3] |= (span[i] >= 0) << (i & 7)
    return bitmap


def fixed(values: Values, size: cython.Py_ssize_t) -> bytearray:
    """`size` bytes of each value; zeros for a null."""
    rows: cython.Py_ssize_t = len(values.spans)
    result = bytearray(rows * size)
    out: cython.p_uchar = u8s(result)
    data: cython.p_uchar = u8s(values.data)
    span: cython.p_longlong = i64s(values.spans)
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if span[i] >= 0:
                copy(out, i * size, data, span[i] >> 32, size)
    return result


def ragged(values: Values, item_size: int) -> tuple[array[int], bytearray]:
    """Where each value starts and the last one ends, counted in items; and the values."""
    rows: cython.Py_ssize_t = len(values.spans)
    shift: cython.int = item_size.bit_length() - 1
    offsets = column("i", rows + 1)
    start: cython.p_int = i32s(offsets)
    span: cython.p_longlong = i64s(values.spans)
    total: cython.longlong = 0
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if span[i] >= 0:
                total += span[i] & U32
            start[i + 1] = total >> shift
    if total >> 31:
        raise AssertionError("a pile is far smaller than this")
    result = bytearray(total)
    out: cython.p_uchar = u8s(result)
    data: cython.p_uchar = u8s(values.data)
    with cython.nogil:
        for i in range(rows):
            if start[i + 1] > start[i]:
                copy(out, start[i] << shift, data, span[i] >> 32, span[i] & U32)
    return offsets, result
