"""Choosing records. A mask has one byte for each row of a table: 1 to keep it, 0 to drop it."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

import cython

from tracekit.model.batch import column
from tracekit.perfdata.layout import Record
from tracekit.perfdata.model import Run
from tracekit.perfdata.walk import Table

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, i32s, i64s, u8s, u32s, u64s
else:
    from tracekit.io.raw import copy, i32s, i64s, u8s, u32s, u64s

FIRST_USER = cython.declare(cython.uint, Record.ATTR)


def all_but(table: Table, rows: Iterable[int] = ()) -> bytearray:
    mask = bytearray(b"\1") * table.rows
    for row in rows:
        mask[row] = 0
    return mask


def in_window(
    table: Table,
    start: cython.ulonglong,
    end: cython.ulonglong,
    passing: cython.ulonglong,
    lasting: cython.ulonglong,
) -> bytearray:
    """Drops the `passing` types outside the window, and the `lasting` ones after it.

    Both are `type_set`s of the kernel's types. A record with no time stays.
    """
    rows: cython.Py_ssize_t = table.rows
    mask = bytearray(rows)
    keep: cython.p_uchar = u8s(mask)
    kind: cython.p_uint = u32s(table.type)
    time: cython.p_ulonglong = u64s(table.time)
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(rows):
            if not time[row] or start <= time[row] <= end:
                keep[row] = 1
            elif not passing >> kind[row] & 1:
                keep[row] = time[row] < start or not lasting >> kind[row] & 1
    return mask


def of_types(table: Table, types: cython.ulonglong, wanted: cython.bint = True) -> bytearray:
    """The records that are, or are not, of a `type_set` of the kernel's types."""
    rows: cython.Py_ssize_t = table.rows
    mask = bytearray(rows)
    keep: cython.p_uchar = u8s(mask)
    kind: cython.p_uint = u32s(table.type)
    row: cython.Py_ssize_t
    for row in range(rows):
        keep[row] = (kind[row] < FIRST_USER and types >> kind[row] & 1 != 0) == wanted
    return mask


def spread(mask: bytearray, places: array[int], target: bytearray, wanted: cython.bint) -> None:
    """Set `target[places[i]]` wherever `mask[i]` is `wanted`. A place of -1 is nowhere."""
    if len(mask) != len(places):
        raise AssertionError("a mask must have one byte a row")
    chosen: cython.p_uchar = u8s(mask)
    place: cython.p_int = i32s(places)
    out: cython.p_uchar = u8s(target)
    room: cython.Py_ssize_t = len(target)
    i: cython.Py_ssize_t
    for i in range(len(mask)):
        if (chosen[i] != 0) == wanted and 0 <= place[i] < room:
            out[place[i]] = 1


def overlay(table: Table, types: cython.ulonglong, mask: bytearray, target: bytearray) -> None:
    """Copy `mask` to `target` in the rows of a `type_set` of the kernel's types."""
    if not len(mask) == len(target) == table.rows:
        raise AssertionError("a mask must have one byte a row")
    chosen: cython.p_uchar = u8s(mask)
    out: cython.p_uchar = u8s(target)
    kind: cython.p_uint = u32s(table.type)
    row: cython.Py_ssize_t
    for row in range(len(mask)):
        if kind[row] < FIRST_USER and types >> kind[row] & 1:
            out[row] = chosen[row]


def tasks_in(table: Table, mask: bytearray, types: cython.ulonglong) -> set[tuple[int, int]]:
    """The pid and tid of each record that `mask` keeps, of a `type_set` of the kernel's types."""
    if len(mask) != table.rows:
        raise AssertionError("a mask must have one byte a row")
    keep: cython.p_uchar = u8s(mask)
    kind: cython.p_uint = u32s(table.type)
    pid: cython.p_int = i32s(table.pid)
    tid: cython.p_int = i32s(table.tid)
    held = column("q", 256, -1)  # the last row that was added, by the low bits of its tid
    recent: cython.p_longlong = i64s(held)
    row: cython.Py_ssize_t
    last: cython.Py_ssize_t
    found = set()
    for row in range(len(mask)):
        if keep[row] and kind[row] < FIRST_USER and types >> kind[row] & 1:
            last = recent[tid[row] & 255]
            if last < 0 or tid[last] != tid[row] or pid[last] != pid[row]:
                recent[tid[row] & 255] = row
                found.add((pid[row], tid[row]))
    return found


def keep(table: Table, mask: bytearray) -> Run:
    """The records whose byte in `mask` is not 0."""
    rows: cython.Py_ssize_t = table.rows
    if len(mask) != rows:
        raise AssertionError("a mask must have one byte a row")
    if 0 not in mask:
        return table.run
    data: cython.p_uchar = u8s(table.run.data)
    start: cython.p_uint = u32s(table.at)
    wanted: cython.p_uchar = u8s(mask)
    row: cython.Py_ssize_t
    size: cython.Py_ssize_t = 0
    for row in range(rows):
        size += start[row + 1] - start[row] if wanted[row] else 0
    kept = bytearray(size)
    out: cython.p_uchar = u8s(kept)
    size = 0
    with cython.nogil:
        for row in range(rows):
            if wanted[row]:
                copy(out, size, data, start[row], start[row + 1] - start[row])
                size += start[row + 1] - start[row]
    return table.run.holding(bytes(kept))
