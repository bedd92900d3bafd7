"""The loops over records: find where they end, and tabulate them.

A `Table` has one row a record, with what every job asks of one: its type, event, time and task.
Jobs decide on the columns, and go back to the bytes only for the few records that need it.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cython

from tracekit.model.batch import column
from tracekit.perfdata import layout
from tracekit.perfdata.layout import Flag, Record, Sample
from tracekit.perfdata.model import Attr, Run

if cython.compiled:
    from cython.cimports.tracekit.io.raw import (
        i32s,
        load16,
        load32,
        load64,
        to_signed,
        u8s,
        u32s,
        u64s,
    )
else:
    from tracekit.io.raw import i32s, load16, load32, load64, to_signed, u8s, u32s, u64s


def type_set(types: Iterable[int]) -> int:
    """Up to 64 neighbouring record types as bits."""
    return sum(1 << (kind & 63) for kind in set(types))


SAMPLE = cython.declare(cython.uint, Record.SAMPLE)
KSYMBOL = cython.declare(cython.uint, Record.KSYMBOL)
BPF_EVENT = cython.declare(cython.uint, Record.BPF_EVENT)
TEXT_POKE = cython.declare(cython.uint, Record.TEXT_POKE)
FIRST_USER = cython.declare(cython.uint, Record.ATTR)
FIRST_WIDE = cython.declare(cython.uint, layout.SIMPLEPERF_RECORDS[0])
LAST_WIDE = cython.declare(cython.uint, layout.SIMPLEPERF_RECORDS[-1])
NO_TIME = cython.declare(cython.ulonglong, (1 << 64) - 1)
OFF_CPU_TIME = cython.declare(cython.ulonglong, layout.OFF_CPU_TIME)
_TASK_RECORDS = (Record.MMAP, Record.MMAP2, Record.COMM, Record.NAMESPACES, Record.READ)
NAMES_TASK = cython.declare(cython.ulonglong, type_set(_TASK_RECORDS))
NAMES_CHILD = cython.declare(cython.ulonglong, type_set((Record.FORK, Record.EXIT)))

# Each attr has eight offsets in `Walker.places`: of the task, time and CPU, and the least size;
# first in a sample, then counted back from the end of any other record. 0 stands for absent.
_HEAD = (Sample.IDENTIFIER, Sample.IP, Sample.TID, Sample.TIME, Sample.ADDR, Sample.ID)
_FIXED = (*_HEAD, Sample.STREAM_ID, Sample.CPU, Sample.PERIOD)
_TRAILER = (Sample.IDENTIFIER, Sample.CPU, Sample.STREAM_ID, Sample.ID, Sample.TIME, Sample.TID)


class Table(NamedTuple):
    """Row `i` is the record `run.data[at[i]:at[i + 1]]`."""

    run: Run
    at: array[int]
    type: array[int]
    attr: array[int]  # index into the attrs; -1 if it has none, or an id that none has
    time: array[int]  # 0 if it has none
    pid: array[int]  # the process that it is about; -1 if none or unknown
    tid: array[int]
    cpu: array[int]

    @property
    def rows(self) -> int:
        return len(self.type)

    def record(self, row: int) -> bytes:
        return self.run.data[self.at[row] : self.at[row + 1]]


def sample_offsets(attr: Attr) -> dict[int, int]:
    """Where a sample has each of its fixed fields, and at key 0 where the others start."""
    present = [field for field in _FIXED if attr.sample_type & field]
    return {field: 8 + 8 * index for index, field in enumerate([*present, 0])}


def trailer_offsets(attr: Attr) -> dict[int, int]:
    """How far before its end another record has each field, and at key 0 the trailer's size."""
    fields = attr.sample_type if attr.flags & Flag.SAMPLE_ID_ALL else 0
    present = [field for field in _TRAILER if fields & field]
    return {0: 8 * len(present)} | {field: 8 + 8 * index for index, field in enumerate(present)}


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _size(data: cython.p_uchar, at: cython.Py_ssize_t, big: cython.bint) -> cython.Py_ssize_t:
    size: cython.Py_ssize_t = load16(data, at + 6, big)
    high: cython.Py_ssize_t
    if FIRST_WIDE <= load32(data, at, big) <= LAST_WIDE:
        high = load16(data, at + 4, big)
        size += high << 16
    return size


def header(data: bytes, at: cython.Py_ssize_t, big: cython.bint) -> tuple[int, int]:
    """The type and size of the record at `at`."""
    if not 0 <= at <= len(data) - 8:
        raise AssertionError("no record header lies there")
    return load32(u8s(data), at, big), _size(u8s(data), at, big)


def frame(
    buffer: bytes,
    at: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
    big: cython.bint,
    stops: cython.ulonglong,
) -> int:
    """Where the whole records from `at` end, short of `end` and of any whose type is in `stops`.

    `stops` is a `type_set` of types from 64 on; its last bit stands for all from 127.
    """
    data: cython.p_uchar = u8s(buffer)
    kind: cython.uint
    size: cython.Py_ssize_t
    end = min(end, len(buffer))
    with cython.nogil:
        while at + 8 <= end:
            kind = load32(data, at, big)
            size = _size(data, at, big)
            if size < 8 or at + size > end:
                break
            if kind >= FIRST_USER and stops >> min(kind - FIRST_USER, 63) & 1:
                break
            at += size
    return at


@cython.final
@cython.cclass
class Walker:
    """Tabulates the runs of one recording. Threads can share it."""

    big: cython.bint
    several: cython.bint
    alike: cython.bint  # every attr puts its fields in the same places
    id_at: cython.Py_ssize_t
    id_back: cython.Py_ssize_t
    longest_trailer: cython.Py_ssize_t
    id_count: cython.Py_ssize_t
    ids: cython.p_ulonglong
    owners: cython.p_int
    places: cython.p_int
    arrays: object

    def __init__(self, attrs: Sequence[Attr], big: bool) -> None:
        self.big = big
        self.several = len(attrs) > 1
        owners = {0: 0} | {key: index for index, attr in enumerate(attrs) for key in attr.ids}
        offsets = [(sample_offsets(attr), trailer_offsets(attr)) for attr in attrs] or [({}, {})]
        fields = (Sample.TID, Sample.TIME, Sample.CPU, 0)
        places = [tuple([side.get(f, 0) for side in pair for f in fields]) for pair in offsets]
        self.alike = len(set(places)) == 1
        self.longest_trailer = max([each[7] for each in places])
        self.id_at, self.id_back = [
            side.get(Sample.IDENTIFIER) or side.get(Sample.ID, 0) for side in offsets[0]
        ]
        ids = sorted(owners)
        self.arrays = arrays = (
            array("Q", ids),
            array("i", [owners[key] for key in ids]),
            array("i", [place for each in places for place in each]),
        )
        self.id_count = len(ids)
        self.ids, self.owners, self.places = u64s(arrays[0]), i32s(arrays[1]), i32s(arrays[2])

    def table(self, run: Run) -> Table:
        data: cython.p_uchar = u8s(run.data)
        starts = _starts(run, self.big)
        rows: cython.Py_ssize_t = len(starts) - 1
        unknown = [column("i", rows, -1) for _ in range(4)]
        table = Table(run, starts, column("I", rows), unknown[0], column("Q", rows), *unknown[1:])
        start: cython.p_uint = u32s(starts)
        types: cython.p_uint = u32s(table.type)
        attr: cython.p_int = i32s(table.attr)
        time: cython.p_ulonglong = u64s(table.time)
        pid: cython.p_int = i32s(table.pid)
        tid: cython.p_int = i32s(table.tid)
        cpu: cython.p_int = i32s(table.cpu)
        big: cython.bint = self.big
        places: cython.p_int = self.places
        row: cython.Py_ssize_t
        at: cython.Py_ssize_t
        size: cython.Py_ssize_t
        base: cython.Py_ssize_t
        step: cython.Py_ssize_t
        place: cython.Py_ssize_t
        kind: cython.uint
        fault: cython.Py_ssize_t = -1
        with cython.nogil:
            for row in range(rows):
                at = start[row]
                size = start[row + 1] - at
                types[row] = kind = load32(data, at, big)
                if kind >= FIRST_USER:
                    continue
                if kind == SAMPLE:
                    base, step, place = at, 1, self.id_at
                elif self.inflated(data, at, size, kind):
                    continue
                else:
                    base, step, place = at + size, -1, self.id_back
                if not self.several or not place:
                    attr[row] = 0
                elif place + 8 <= size:
                    attr[row] = self.owner(load64(data, base + step * place, big))
                place = 8 * max(attr[row], 0) + (0 if kind == SAMPLE else 4)
                if places[place + 3] + (0 if kind == SAMPLE else 8) > size or (
                    attr[row] < 0 and kind == SAMPLE and not self.alike
                ):
                    fault = row
                    break
                if places[place + 1]:
                    time[row] = load64(data, base + step * places[place + 1], big)
                    if time[row] == NO_TIME:
                        time[row] = 0
                if places[place + 2]:
                    cpu[row] = to_signed(load32(data, base + step * places[place + 2], big), 4)
                if size >= 16 and NAMES_TASK >> kind & 1:
                    base, step = at + 8, 4
                elif size >= 24 and NAMES_CHILD >> kind & 1:
                    base, step = at + 8, 8
                elif places[place]:
                    base, step = base + step * places[place], 4
                else:
                    continue
                pid[row] = to_signed(load32(data, base, big), 4)
                tid[row] = to_signed(load32(data, base + step, big), 4)
        if fault >= 0:
            size = start[fault + 1] - start[fault]
            name = layout.label(Record, types[fault])
            cause = f"a {name} record of {size} bytes is too short for its event's fields"
            if attr[fault] < 0 and types[fault] == SAMPLE and self.id_at + 8 <= size:
                key = load64(data, start[fault] + self.id_at, big)
                cause = f"a sample has the id {key}, which belongs to none of the file's events"
            raise run.error(start[fault], cause)
        return table

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def owner(self, key: cython.ulonglong) -> cython.int:
        low: cython.Py_ssize_t = 0
        count: cython.Py_ssize_t = self.id_count
        half: cython.Py_ssize_t
        while count > 1:
            half = count >> 1
            low += half if self.ids[low + half] <= key else 0
            count -= half
        return self.owners[low] if self.ids[low] == key else -1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def inflated(
        self,
        data: cython.p_uchar,
        at: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
        kind: cython.uint,
    ) -> cython.bint:
        """Some kernels leave junk after these trailers. Such a record counts as having no time."""
        used: cython.Py_ssize_t = 24
        if kind == KSYMBOL:
            while used < size and data[at + used]:
                used += 1
            used += 1
        elif kind == TEXT_POKE and size >= 20:
            used = 20 + load16(data, at + 16, self.big) + load16(data, at + 18, self.big)
        elif kind != BPF_EVENT:
            return False
        return size - used >= self.longest_trailer + 8


def _starts(run: Run, big: cython.bint) -> array[int]:
    data: cython.p_uchar = u8s(run.data)
    end: cython.Py_ssize_t = len(run.data)
    at: cython.Py_ssize_t = 0
    size: cython.Py_ssize_t
    rows: cython.Py_ssize_t = 0
    room: cython.Py_ssize_t = 0
    start: cython.p_uint
    starts = array("I")
    while rows == room:
        starts += column("I", room + (end >> 7) + 2)
        start, room = u32s(starts), len(starts)
        with cython.nogil:
            while at + 8 <= end and rows < room:
                size = _size(data, at, big)
                if size < 8:
                    break
                start[rows] = at
                rows += 1
                at += size
    if at != end:
        raise AssertionError("a run must hold whole records")
    starts[rows:] = array("I", (end,))
    return starts


def rows_of(table: Table, types: Iterable[int]) -> list[int]:
    """The rows of rare types."""
    wanted = frozenset(types)
    kind: cython.p_uint = u32s(table.type)
    samples: cython.bint = SAMPLE in wanted
    row: cython.Py_ssize_t
    rows: cython.Py_ssize_t = table.rows
    found = []
    for row in range(rows):
        if (samples or kind[row] != SAMPLE) and kind[row] in wanted:
            found.append(row)
    return found


def sample_span(table: Table) -> tuple[int, int] | None:
    """The least and the greatest time of a sample."""
    kind: cython.p_uint = u32s(table.type)
    time: cython.p_ulonglong = u64s(table.time)
    first: cython.ulonglong = NO_TIME
    last: cython.ulonglong = 0
    row: cython.Py_ssize_t
    rows: cython.Py_ssize_t = table.rows
    for row in range(rows):
        if kind[row] == SAMPLE and 0 < time[row] < OFF_CPU_TIME:
            first = min(first, time[row])
            last = max(last, time[row])
    return (first, last) if last else None
