"""The loops that test records which can be walked: are their kinds, sizes and times possible?"""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, NamedTuple

import cython

from tracekit.model import batch as batches
from tracekit.model.batch import Batch
from tracekit.perfdata.layout import Record

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, load64, u8s, u32s, u64s
else:
    from tracekit.io.raw import i32s, load64, u8s, u32s, u64s

if TYPE_CHECKING:
    from tracekit.perfdata.walk import Table

LOST = cython.declare(cython.uint, batches.LOST)
SAMPLE = cython.declare(cython.uint, Record.SAMPLE)
FIRST_USER = cython.declare(cython.uint, Record.ATTR)
LOST_RECORD = cython.declare(cython.uint, Record.LOST)


class Survey(NamedTuple):
    misfit: int  # the first row that is smaller than its kind allows; -1 if none is
    events: int
    marks: int
    first: int  # the raw time of the first event
    last: int
    even: bool  # no event is earlier than the one before, or impossibly much later


def survey(batch: Batch, least: array[int], longest_gap: cython.ulonglong) -> Survey:
    """`least` is the smallest size of each kind. No size fits a kind past its end."""
    time: cython.p_ulonglong = u64s(batch.raw_time)
    size: cython.p_uint = u32s(batch.size)
    kind: cython.p_uint = u32s(batch.kind)
    smallest: cython.p_uint = u32s(least)
    kinds: cython.uint = len(least)
    rows: cython.Py_ssize_t = batch.rows
    row: cython.Py_ssize_t
    misfit: cython.Py_ssize_t = -1
    marks: cython.Py_ssize_t = 0
    first: cython.ulonglong = 0
    last: cython.ulonglong = 0
    even: cython.bint = True
    with cython.nogil:
        for row in range(rows):
            if kind[row] == LOST:
                marks += 1
                continue
            if kind[row] >= kinds or size[row] < smallest[kind[row]]:
                misfit = row
                break
            if row == marks:
                first = time[row]
            elif time[row] < last or time[row] - last > longest_gap:
                even = False
            last = time[row]
    return Survey(misfit, rows - marks, marks, first, last, bool(even))


def has_blank_page(pages: bytes | bytearray, page_size: cython.Py_ssize_t) -> bool:
    """Whether a page has neither a time nor a length. Even an empty page has a time."""
    data: cython.p_uchar = u8s(pages)
    at: cython.Py_ssize_t = 0
    end: cython.Py_ssize_t = len(pages) - page_size
    while at <= end:
        if not (load64(data, at, False) or load64(data, at + 8, False)):
            return True
        at += page_size
    return False


class Tally(NamedTuple):
    misfit: int  # the first row that cannot be right; -1 if none
    samples: int
    marks: int
    first: int  # the time of the first sample that has one; 0 if none has
    last: int
    strays: tuple[tuple[int, int, int], ...] = ()  # as `Strays.find` gives them


def ownerless_rows(table: Table) -> list[int]:
    """The kernel's records that the walk gave to no event."""
    kind: cython.p_uint = u32s(table.type)
    attr: cython.p_int = i32s(table.attr)
    rows: cython.Py_ssize_t = table.rows
    row: cython.Py_ssize_t
    found = []
    for row in range(rows):
        if attr[row] < 0 and kind[row] < FIRST_USER:
            found.append(row)
    return found


def tally(table: Table, spots: array[int], least: array[int], slack: cython.uint) -> Tally:
    """`least` is the smallest size of each type, and `spots` where a sample's fields start.

    A sample may have `slack` bytes after its last field.
    """
    start: cython.p_uint = u32s(table.at)
    kind: cython.p_uint = u32s(table.type)
    attr: cython.p_int = i32s(table.attr)
    time: cython.p_ulonglong = u64s(table.time)
    spot: cython.p_uint = u32s(spots)
    smallest: cython.p_uint = u32s(least)
    kinds: cython.uint = len(least)
    rows: cython.Py_ssize_t = table.rows
    fields: cython.Py_ssize_t = len(spots) // max(rows, 1)
    row: cython.Py_ssize_t
    misfit: cython.Py_ssize_t = -1
    samples: cython.Py_ssize_t = 0
    marks: cython.Py_ssize_t = 0
    first: cython.ulonglong = 0
    last: cython.ulonglong = 0
    with cython.nogil:
        for row in range(rows):
            if kind[row] >= kinds or start[row + 1] - start[row] < smallest[kind[row]]:
                misfit = row
                break
            marks += kind[row] == LOST_RECORD
            if kind[row] != SAMPLE:
                continue
            if attr[row] < 0 or start[row + 1] - spot[(row + 1) * fields - 1] > slack:
                misfit = row
                break
            samples += 1
            if time[row]:
                first, last = first or time[row], time[row]
    return Tally(misfit, samples, marks, first, last)
