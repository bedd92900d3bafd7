"""The loops that say where records go: into which piece of a split, or which round of a merge."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import cython

from tracekit import limits
from tracekit.model.batch import Batch, blank_batch, column
from tracekit.perfdata import layout
from tracekit.perfdata.layout import Record
from tracekit.perfdata.walk import Table

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, u8s, u32s, u64s
else:
    from tracekit.io.raw import i32s, u8s, u32s, u64s

SAMPLE = cython.declare(cython.uint, Record.SAMPLE)
FINISHED_ROUND = cython.declare(cython.uint, Record.FINISHED_ROUND)
FIRST_USER = cython.declare(cython.uint, Record.ATTR)
NO_TIME = cython.declare(cython.ulonglong, (1 << 64) - 1)
OFF_CPU_TIME = cython.declare(cython.ulonglong, layout.OFF_CPU_TIME)
CPUS = cython.declare(cython.int, limits.CPUS)

Cut = tuple[int, int]  # a key and a place in the file: records from there on are in the next piece


def periods(table: Table, origin: cython.ulonglong, period: cython.ulonglong) -> set[int]:
    """The start of each period that has a sample."""
    kind: cython.p_uint = u32s(table.type)
    time: cython.p_ulonglong = u64s(table.time)
    start: cython.ulonglong = NO_TIME
    row: cython.Py_ssize_t
    found = set()
    for row in range(table.rows):
        timed: cython.bint = kind[row] == SAMPLE and origin <= time[row] < OFF_CPU_TIME
        if timed and (time[row] < start or time[row] - start >= period):
            start = time[row] - (time[row] - origin) % period
            found.add(start)
    return found


def cpu_keys(table: Table) -> array[int]:
    """Each record's CPU, or 0."""
    keys = column("Q", table.rows)
    key: cython.p_ulonglong = u64s(keys)
    cpu: cython.p_int = i32s(table.cpu)
    row: cython.Py_ssize_t
    for row in range(table.rows):
        key[row] = max(cpu[row], 0)
    return keys


def priced(
    table: Table, types: cython.ulonglong, first: cython.ulonglong, rate: cython.double
) -> tuple[Batch, array[int]]:
    """Empty rows for the records of some types, and the rows of the table that they stand for.

    `raw_time` is the record's place in the file, which is `first` for the table's first. `kind`
    is its cost: its size times `rate`, rounded up, or 1 if that is 0.
    """
    kind: cython.p_uint = u32s(table.type)
    start: cython.p_uint = u32s(table.at)
    rows: cython.Py_ssize_t = table.rows
    records, places, costs = column("I", rows), column("Q", rows), column("I", rows)
    record: cython.p_uint = u32s(records)
    place: cython.p_ulonglong = u64s(places)
    cost: cython.p_uint = u32s(costs)
    row: cython.Py_ssize_t
    count: cython.Py_ssize_t = 0
    for row in range(rows):
        if kind[row] < FIRST_USER and types >> kind[row] & 1:
            record[count], place[count] = row, first + row
            cost[count] = cython.cast(cython.uint, (start[row + 1] - start[row] - 1) * rate) + 1
            count += 1
    batch = blank_batch(b"", count)._replace(raw_time=places[:count], kind=costs[:count])
    return batch, records[:count]


def quota_cuts(batches: Iterable[Batch], room: cython.ulonglong) -> Iterable[Cut]:
    """Cuts such that the `priced` rows between two cost at most `room`, or are one row."""
    used: cython.ulonglong = 0
    cost: cython.p_uint
    rows: cython.Py_ssize_t
    row: cython.Py_ssize_t
    for batch in batches:
        cost, rows = u32s(batch.kind), batch.rows
        for row in range(rows):
            if used and used + cost[row] > room:
                yield batch.time[row], batch.raw_time[row]
                used = 0
            used += cost[row]


class Route(NamedTuple):
    """Where the records of one table go."""

    numbers: array[int]  # the piece; for a record that lasts, the first that needs it
    passing: bytearray  # 1 for a record that goes into that piece alone
    pieces: set[int]  # of those


@cython.final
@cython.cclass
class Router:
    """`passing` and `lasting` are `type_set`s. Every piece gets the records of other types."""

    keys: array[int]
    places: array[int]
    passing: cython.ulonglong
    lasting: cython.ulonglong
    by_place: cython.bint  # else a lasting record with no time is for every piece

    def __init__(self, cuts: list[Cut], passing: int, lasting: int, by_place: bool) -> None:
        self.keys = array("Q", [0] + [key for key, _ in cuts] + [NO_TIME])
        self.places = array("Q", [0] + [place for _, place in cuts] + [NO_TIME])
        self.passing, self.lasting, self.by_place = passing, lasting, by_place

    def route(self, table: Table, keys: array[int], first: cython.ulonglong) -> Route:
        rows: cython.Py_ssize_t = table.rows
        if len(keys) != rows:
            raise AssertionError("each row must have a key")
        route = Route(column("I", rows), bytearray(rows), set())
        number: cython.p_uint = u32s(route.numbers)
        passes: cython.p_uchar = u8s(route.passing)
        kind: cython.p_uint = u32s(table.type)
        time: cython.p_ulonglong = u64s(table.time)
        key: cython.p_ulonglong = u64s(keys)
        bound: cython.p_ulonglong = u64s(self.keys)
        place: cython.p_ulonglong = u64s(self.places)
        pieces: cython.Py_ssize_t = len(self.keys) - 1
        row: cython.Py_ssize_t
        low: cython.Py_ssize_t = 0
        high: cython.Py_ssize_t
        middle: cython.Py_ssize_t
        last: cython.Py_ssize_t = -1
        for row in range(rows):
            if kind[row] >= FIRST_USER:
                continue
            passes[row] = self.passing >> kind[row] & 1
            if passes[row] or (self.lasting >> kind[row] & 1 and (time[row] or self.by_place)):
                if not bound[low] < key[row] < bound[low + 1]:
                    low, high = 0, pieces
                    while high - low > 1:
                        middle = (low + high) >> 1
                        if bound[middle] < key[row] or (
                            bound[middle] == key[row] and place[middle] <= first + row
                        ):
                            low = middle
                        else:
                            high = middle
                number[row] = low
                if passes[row] and low != last:
                    route.pieces.add(low)
                    last = low
        return route


def of_piece(numbers: array[int], passing: bytearray, piece: cython.uint) -> bytearray:
    """The mask of the records that a piece has."""
    if len(numbers) != len(passing):
        raise AssertionError("a mask must have one byte a row")
    mask = bytearray(len(numbers))
    keep: cython.p_uchar = u8s(mask)
    number: cython.p_uint = u32s(numbers)
    passes: cython.p_uchar = u8s(passing)
    row: cython.Py_ssize_t
    for row in range(len(numbers)):
        keep[row] = number[row] == piece or (number[row] < piece and not passes[row])
    return mask


def rows_in(mask: bytearray) -> array[int]:
    """The rows that a mask keeps."""
    rows = column("I", mask.count(1))
    found: cython.p_uint = u32s(rows)
    keep: cython.p_uchar = u8s(mask)
    count: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    for row in range(len(mask)):
        if keep[row] == 1:
            found[count] = row
            count += 1
    return rows


@cython.final
@cython.cclass
class Coverage:
    """When each CPU has records of some types, and which events those are of."""

    types: cython.ulonglong
    firsts: array[int]  # by CPU, after one for none
    lasts: array[int]
    used: bytearray  # by attr

    def __init__(self, types: int, attrs: int) -> None:
        self.types = types
        self.firsts, self.lasts, self.used = array("Q"), array("Q"), bytearray(attrs)

    def add(self, table: Table) -> None:
        kind: cython.p_uint = u32s(table.type)
        time: cython.p_ulonglong = u64s(table.time)
        cpu: cython.p_int = i32s(table.cpu)
        attr: cython.p_int = i32s(table.attr)
        first: cython.p_ulonglong = u64s(self.firsts)
        last: cython.p_ulonglong = u64s(self.lasts)
        used: cython.p_uchar = u8s(self.used)
        known: cython.Py_ssize_t = len(self.lasts)
        row: cython.Py_ssize_t
        at: cython.Py_ssize_t
        for row in range(table.rows):
            if kind[row] < FIRST_USER and self.types >> kind[row] & 1 and time[row] < OFF_CPU_TIME:
                at = cpu[row] + 1 if 0 <= cpu[row] < CPUS else 0
                if at >= known:
                    self.firsts.extend(column("Q", at + 1 - known, NO_TIME))
                    self.lasts.extend(column("Q", at + 1 - known))
                    first, last, known = u64s(self.firsts), u64s(self.lasts), at + 1
                if time[row]:
                    first[at], last[at] = min(first[at], time[row]), max(last[at], time[row])
                used[max(attr[row], 0)] = 1

    def spans(self) -> dict[int, tuple[int, int]]:
        """By CPU; -1 stands for records that name none."""
        return {at - 1: (self.firsts[at], last) for at, last in enumerate(self.lasts) if last}

    def attrs(self) -> array[int]:
        return rows_in(self.used)


def laps(table: Table) -> tuple[list[tuple[int, int, int, int, int]], int]:
    """The stretches of records between marks, and the number of marks.

    A stretch is the marks before it, its start and end in the run, and its least and greatest
    time. Where no record has a time, those are the last possible and 0.
    """
    kind: cython.p_uint = u32s(table.type)
    time: cython.p_ulonglong = u64s(table.time)
    start: cython.p_uint = u32s(table.at)
    rows: cython.Py_ssize_t = table.rows
    least: cython.ulonglong = NO_TIME
    greatest: cython.ulonglong = 0
    marks: cython.Py_ssize_t = 0
    begin: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    found = []
    for row in range(rows + 1):
        if row == rows or kind[row] == FINISHED_ROUND:
            if row > begin:
                found.append((marks, start[begin], start[row], least, greatest))
            marks += row < rows
            begin, least, greatest = row + 1, NO_TIME, 0
        elif time[row]:
            least, greatest = min(least, time[row]), max(greatest, time[row])
    return found, marks
