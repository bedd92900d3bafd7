"""Finding a field's bytes in a row: the one place where a format meets untrusted bytes.

A loop gets its fields as a plan, a flat array of ints, and names each by its index in it:

    span = locate(data, offset[row], size[row], plan, field, big)
    if span >= 0:  # else the field lies outside its record
        value = integer(data, span_start(span), plan, field, big)
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable

import cython

from tracekit.model.batch import Batch, column
from tracekit.model.formats import Field, Place, Shape

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, i64s, load, load32, u8s, u32s, until_nul
else:
    from tracekit.io.raw import i32s, i64s, load, load32, u8s, u32s, until_nul

OUTSIDE = -1  # what `locate` gives for a field that does not lie inside its record

WORDS = cython.declare(cython.int, 8)
FIXED = cython.declare(cython.int, Place.FIXED)
TAIL = cython.declare(cython.int, Place.TAIL)
REL_LOC = cython.declare(cython.int, Place.REL_LOC)
INTEGER = cython.declare(cython.int, Shape.INTEGER)
STRING = cython.declare(cython.int, Shape.STRING)
U32 = cython.declare(cython.longlong, (1 << 32) - 1)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)


def make_plan(fields: Iterable[Field]) -> array[int]:
    """Plans can be joined with `+`; the second one's indexes then follow the first's."""
    plan = array("i")
    for f in fields:
        item = f.size if f.shape == Shape.INTEGER else f.item_size
        if item not in (1, 2, 4, 8) or min(f.offset, f.size) < 0:
            raise AssertionError(f"{f} cannot be read")
        plan.extend((f.place, f.offset, f.size, f.frame, f.shape, item, f.signed, f.used))
    return plan


def kinds_in(batch: Batch) -> set[int]:
    """The kinds that a batch holds, so that a loop plans only for formats that it will meet."""
    kind: cython.p_uint = u32s(batch.kind)
    rows: cython.Py_ssize_t = batch.rows
    held = column("q", 2048, -1)
    recent: cython.p_longlong = i64s(held)
    i: cython.Py_ssize_t
    found = set()
    for i in range(rows):
        if recent[kind[i] & 2047] != kind[i]:
            recent[kind[i] & 2047] = kind[i]
            found.add(kind[i])
    return found


def find(payload: bytes, plan: array[int], field: cython.Py_ssize_t, big: bool) -> bytes | None:
    """`locate` for code that is not compiled: a field's bytes, or None."""
    if not 0 <= field * WORDS < len(plan):
        raise AssertionError("the plan has no such field")
    span: cython.longlong = locate(u8s(payload), 0, len(payload), i32s(plan), field, big)
    return None if span < 0 else payload[span_start(span) : span_start(span) + span_size(span)]


def locate(
    data: cython.p_uchar,
    start: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
    plan: cython.p_int,
    field: cython.Py_ssize_t,
    big: cython.bint,
) -> cython.longlong:
    """The span in `data` of a field of the payload at `start`, or `OUTSIDE`.

    A string's span stops before its first NUL, and an array's holds whole items.
    """
    field *= WORDS
    place: cython.int = plan[field]
    at: cython.longlong = plan[field + 1]
    length: cython.longlong = plan[field + 2]
    frame: cython.longlong = plan[field + 3]
    word: cython.longlong
    if frame >= 0:
        if frame + 8 > size:
            return -1
        word = load32(data, start + frame, big)
        framed: cython.longlong = load32(data, start + frame + 4, big)
        if word + framed > size:
            return -1
        start += word
        size = framed
    if place == TAIL:
        length = size - at
    elif place != FIXED:
        if at + length > size or (length != 2 and length != 4):
            return -1
        word = load(data, start + at, length, big)
        at = (word & 0xFFFF) + (at + length if place == REL_LOC else 0)
        length = word >> 16 if length == 4 else size - at
    used: cython.longlong = plan[field + 7]
    if used >= 0 and used + 4 <= size:
        word = load32(data, start + used, big)
        if word:  # kernels that declared the count did not always fill it in
            length = min(length, word * plan[field + 5])
    if length < 0 or at + length > size:
        return -1
    at += start
    if plan[field + 4] == STRING:
        length = until_nul(data, at, length)
    elif plan[field + 4] != INTEGER:
        length &= -plan[field + 5]
    elif length < plan[field + 5]:
        return -1
    return at << 32 | length


def span_start(span: cython.longlong) -> cython.Py_ssize_t:
    return span >> 32


def span_size(span: cython.longlong) -> cython.Py_ssize_t:
    return span & U32


def integer(
    data: cython.p_uchar,
    at: cython.Py_ssize_t,
    plan: cython.p_int,
    field: cython.Py_ssize_t,
    big: cython.bint,
) -> cython.ulonglong:
    """An integer, or an array's item, at a place inside a span.

    A signed one comes widened to 64 bits: `to_signed(value, 8)` gives its value.
    """
    size: cython.Py_ssize_t = plan[field * WORDS + 5]
    value: cython.ulonglong = load(data, at, size, big)
    sign: cython.ulonglong = plan[field * WORDS + 6]
    sign <<= size * 8 - 1
    return ((value ^ sign) - sign) & U64


def shape_of(plan: cython.p_int, field: cython.Py_ssize_t) -> cython.int:
    return plan[field * WORDS + 4]


def item_size(plan: cython.p_int, field: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """The bytes of an integer, or of each item of an array."""
    return plan[field * WORDS + 5]


def is_signed(plan: cython.p_int, field: cython.Py_ssize_t) -> cython.bint:
    return plan[field * WORDS + 6]
