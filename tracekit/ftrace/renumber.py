"""Giving events other ids, with every other byte of their pages left as it is."""

from __future__ import annotations

from array import array

import cython

from tracekit.model.batch import Batch

if cython.compiled:
    from cython.cimports.tracekit.io.raw import store, u8s, u32s
else:
    from tracekit.io.raw import store, u8s, u32s


def renumbered(batch: Batch, ids: array[int], big: cython.bint) -> bytes:
    """The batch's data, with `ids[kind]` for each kind that `ids` is long enough for."""
    result = bytearray(batch.data)
    data: cython.p_uchar = u8s(result)
    offset: cython.p_uint = u32s(batch.offset)
    kind: cython.p_uint = u32s(batch.kind)
    new: cython.p_uint = u32s(ids)
    known: cython.Py_ssize_t = len(ids)
    rows: cython.Py_ssize_t = batch.rows
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if kind[i] < known:
                store(data, offset[i], 2, new[kind[i]], big)
    return bytes(result)
