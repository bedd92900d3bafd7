"""Choosing rows of a batch. A mask has one byte a row: 1 to keep it, 0 to drop it."""

from __future__ import annotations

from array import array

import cython

from tracekit.model.batch import COLUMN_TYPES, Batch, column

if cython.compiled:
    from cython.cimports.tracekit.io.raw import u8s, u32s, u64s
else:
    from tracekit.io.raw import u8s, u32s, u64s


def in_window(batch: Batch, start: cython.ulonglong, end: cython.ulonglong) -> bytearray:
    """The mask of the rows whose time is from `start` to `end`, both included."""
    rows: cython.Py_ssize_t = batch.rows
    mask = bytearray(rows)
    keep: cython.p_uchar = u8s(mask)
    time: cython.p_ulonglong = u64s(batch.time)
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            keep[i] = start <= time[i] <= end
    return mask


def rows_of_kind(batch: Batch, wanted: cython.uint) -> list[int]:
    """The rows of a rare kind, such as lost-event marks."""
    kind: cython.p_uint = u32s(batch.kind)
    rows: cython.Py_ssize_t = batch.rows
    i: cython.Py_ssize_t
    found = []
    for i in range(rows):
        if kind[i] == wanted:
            found.append(i)
    return found


def take(batch: Batch, mask: bytearray) -> Batch:
    """The rows that `mask` keeps, over the same data."""
    if len(mask) != batch.rows:
        raise AssertionError("a mask must have one byte a row")
    kept = len(mask) - mask.count(0)
    if kept == batch.rows:
        return batch
    names = [*COLUMN_TYPES, "comm"] if batch.comm is not None else COLUMN_TYPES
    columns = {name: _take(getattr(batch, name), mask, kept) for name in names}
    return batch._replace(**columns)  # type: ignore[arg-type]


def _take(values: array[int], mask: bytearray, kept: cython.Py_ssize_t) -> array[int]:
    result = column(values.typecode, kept)
    keep: cython.p_uchar = u8s(mask)
    wide: cython.bint = values.itemsize == 8
    from32: cython.p_uint = u32s(values)
    from64: cython.p_ulonglong = u64s(values)
    to32: cython.p_uint = u32s(result)
    to64: cython.p_ulonglong = u64s(result)
    i: cython.Py_ssize_t = 0
    j: cython.Py_ssize_t = 0
    with cython.nogil:
        # Every row is written and only kept ones are stepped past: no branch to mispredict.
        while j < kept:
            if wide:
                to64[j] = from64[i]
            else:
                to32[j] = from32[i]
            j += keep[i] != 0
            i += 1
    return result
