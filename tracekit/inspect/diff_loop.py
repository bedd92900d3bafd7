"""The loops of `diff`: how far two batches agree."""

from __future__ import annotations

from array import array

import cython

from tracekit.model.batch import Batch, column

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, same, u8s, u32s, u64s
else:
    from tracekit.io.raw import i32s, same, u8s, u32s, u64s


def agreeing(
    a: Batch,
    i: cython.Py_ssize_t,
    b: Batch,
    j: cython.Py_ssize_t,
    twins: array[int],
    skip: cython.uint,
) -> int:
    """How many rows from `i` in `a` equal those from `j` in `b`.

    `twins` gives the kind in `b` of each kind in `a`. The first `skip` bytes of a payload only
    repeat its kind, and are not compared.
    """
    data_a: cython.p_uchar = u8s(a.data)
    data_b: cython.p_uchar = u8s(b.data)
    time_a: cython.p_ulonglong = u64s(a.time)
    time_b: cython.p_ulonglong = u64s(b.time)
    at_a: cython.p_uint = u32s(a.offset)
    at_b: cython.p_uint = u32s(b.offset)
    size_a: cython.p_uint = u32s(a.size)
    size_b: cython.p_uint = u32s(b.size)
    kind_a: cython.p_uint = u32s(a.kind)
    kind_b: cython.p_uint = u32s(b.kind)
    twin: cython.p_int = i32s(twins)
    kinds: cython.uint = len(twins)
    start: cython.Py_ssize_t = i
    end: cython.Py_ssize_t = min(a.rows, i + b.rows - j)
    kind: cython.longlong
    with cython.nogil:
        while i < end:
            kind = kind_b[j]
            if kind_a[i] >= kinds or twin[kind_a[i]] != kind or time_a[i] != time_b[j]:
                break
            if size_a[i] != size_b[j] or size_a[i] < skip:
                break
            if not same(data_a, at_a[i] + skip, data_b, at_b[j] + skip, size_a[i] - skip):
                break
            i += 1
            j += 1
    return i - start


def lengths(starts: array[int]) -> array[int]:
    """The distance from each offset to the next."""
    rows: cython.Py_ssize_t = len(starts) - 1
    result = column("I", rows)
    start: cython.p_uint = u32s(starts)
    length: cython.p_uint = u32s(result)
    i: cython.Py_ssize_t
    for i in range(rows):
        length[i] = start[i + 1] - start[i]
    return result


def wanted_kinds(batch: Batch, wanted: bytes) -> bytearray:
    """The mask of the rows whose kind is marked in `wanted`, or lies past its end."""
    rows: cython.Py_ssize_t = batch.rows
    mask = bytearray(rows)
    keep: cython.p_uchar = u8s(mask)
    kind: cython.p_uint = u32s(batch.kind)
    table: cython.p_uchar = u8s(wanted)
    kinds: cython.uint = len(wanted)
    i: cython.Py_ssize_t
    for i in range(rows):
        keep[i] = table[kind[i]] if kind[i] < kinds else 1
    return mask
