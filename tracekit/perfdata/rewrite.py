"""The loops that change records: their counter values, their fields and their ids."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cython

from tracekit.errors import UnsupportedError
from tracekit.model.batch import column
from tracekit.perfdata import layout
from tracekit.perfdata.layout import Read, Record, Sample
from tracekit.perfdata.model import Attr, Run
from tracekit.perfdata.samples import LOCATED, Readings
from tracekit.perfdata.walk import Table, sample_offsets, trailer_offsets

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, i32s, load64, store, u8s, u32s, u64s
else:
    from tracekit.io.raw import copy, i32s, load64, store, u8s, u32s, u64s

SAMPLE = cython.declare(cython.uint, Record.SAMPLE)
LOST = cython.declare(cython.uint, Record.LOST)
READ = cython.declare(cython.uint, Record.READ)
THROTTLE = cython.declare(cython.uint, Record.THROTTLE)
UNTHROTTLE = cython.declare(cython.uint, Record.UNTHROTTLE)
FIRST_USER = cython.declare(cython.uint, Record.ATTR)
LARGEST = cython.declare(cython.Py_ssize_t, layout.LARGEST_RECORD)
SPOTS = cython.declare(cython.Py_ssize_t, len(LOCATED))
RAW_SPOT = cython.declare(cython.Py_ssize_t, LOCATED.index(Sample.RAW))
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)

# An attr's plan for `Relabeller`: where a sample has each of `_IDS`, how far before its end
# another record has them, and then these.
_IDS = (Sample.ID, Sample.IDENTIFIER, Sample.STREAM_ID)
TRAILER = cython.declare(cython.int, 6)  # its size
READ_ID = cython.declare(cython.int, 7)  # where the first lies in a READ field; 0 if none does
READ_STRIDE = cython.declare(cython.int, 8)
GROWS = cython.declare(cython.int, 9)
FORMAT = cython.declare(cython.int, 10)
PLAN = cython.declare(cython.Py_ssize_t, 11)


def with_steps(run: Run, readings: Readings, big: cython.bint) -> Run:
    changed = bytearray(run.data)
    data: cython.p_uchar = u8s(changed)
    place: cython.p_uint = u32s(readings.at)
    step: cython.p_ulonglong = u64s(readings.step)
    i: cython.Py_ssize_t
    for i in range(len(readings.at)):
        store(data, place[i], 8, step[i], big)
    return run.holding(bytes(changed))


def with_totals(run: Run, readings: Readings, totals: array[int], big: cython.bint) -> Run:
    """Each value is added to its counter's entry in `totals`, and replaced by the sum."""
    changed = bytearray(run.data)
    data: cython.p_uchar = u8s(changed)
    place: cython.p_uint = u32s(readings.at)
    counter: cython.p_uint = u32s(readings.counter)
    total: cython.p_ulonglong = u64s(totals)
    i: cython.Py_ssize_t
    known: cython.Py_ssize_t = len(totals)
    for i in range(len(readings.at)):
        if counter[i] >= known:
            totals.extend(column("Q", counter[i] + 1))
            total, known = u64s(totals), len(totals)
        total[counter[i]] = (total[counter[i]] + load64(data, place[i], big)) & U64
        store(data, place[i], 8, total[counter[i]], big)
    return run.holding(bytes(changed))


def without_fields(table: Table, spots: array[int], fields: Iterable[int], big: cython.bint) -> Run:
    """The records, with some of the `LOCATED` fields cut out of each sample."""
    dropped: cython.uint = sum([1 << LOCATED.index(field) for field in set(fields)])
    result = bytearray(table.run.size)
    out: cython.p_uchar = u8s(result)
    data: cython.p_uchar = u8s(table.run.data)
    start: cython.p_uint = u32s(table.at)
    kind: cython.p_uint = u32s(table.type)
    spot: cython.p_uint = u32s(spots)
    rows: cython.Py_ssize_t = table.rows
    row: cython.Py_ssize_t
    i: cython.Py_ssize_t
    at: cython.Py_ssize_t
    head: cython.Py_ssize_t
    to: cython.Py_ssize_t = 0
    with cython.nogil:
        for row in range(rows):
            at, head = start[row], to
            for i in range(SPOTS - 1 if kind[row] == SAMPLE else 0):
                if dropped >> i & 1:
                    copy(out, to, data, at, spot[row * SPOTS + i] - at)
                    to += spot[row * SPOTS + i] - at
                    at = spot[row * SPOTS + i + 1]
            copy(out, to, data, at, start[row + 1] - at)
            to += start[row + 1] - at
            if kind[row] == SAMPLE:
                store(out, head + 6, 2, to - head, big)
    return table.run.holding(bytes(memoryview(result)[:to]))


class Label(NamedTuple):
    """What becomes of one attr's records."""

    id: int  # for those that have none
    grows: bool  # they gain an IDENTIFIER
    format: int  # the new id of their tracepoint, or -1


def _plan(attr: Attr, label: Label) -> list[int]:
    ahead, behind = sample_offsets(attr), trailer_offsets(attr)
    form = attr.read_format
    times = 8 * (form & (Read.ENABLED | Read.RUNNING)).bit_count()
    first = (16 if form & Read.GROUP else 8) + times if form & Read.ID else 0
    stride = 24 if form & Read.LOST else 16
    places = [side.get(field, 0) for side in (ahead, behind) for field in _IDS]
    return [*places, behind[0], first, stride, label.grows, label.format]


@cython.final
@cython.cclass
class Relabeller:
    """Adds `shift` to every id in the kernel's records. Threads can share it."""

    big: cython.bint
    shift: cython.ulonglong
    plans: cython.p_int
    ids: cython.p_ulonglong
    arrays: object

    def __init__(
        self, attrs: Sequence[Attr], labels: Sequence[Label], shift: int, big: bool
    ) -> None:
        self.big, self.shift = big, shift
        plans = array("i", [w for pair in zip(attrs, labels, strict=True) for w in _plan(*pair)])
        ids = array("Q", [label.id for label in labels])
        self.arrays = plans, ids
        self.plans, self.ids = i32s(plans), u64s(ids)

    def relabel(self, table: Table, spots: array[int]) -> Run:
        rows: cython.Py_ssize_t = table.rows
        changed, result = bytearray(table.run.data), bytearray(table.run.size + 8 * rows)
        data: cython.p_uchar = u8s(changed)
        out: cython.p_uchar = u8s(result)
        start: cython.p_uint = u32s(table.at)
        kind: cython.p_uint = u32s(table.type)
        attr: cython.p_int = i32s(table.attr)
        spot: cython.p_uint = u32s(spots)
        row: cython.Py_ssize_t = 0
        size: cython.Py_ssize_t = 0
        cut: cython.Py_ssize_t
        to: cython.Py_ssize_t = 0
        key: cython.ulonglong
        full: cython.bint = False
        with cython.nogil:
            for row in range(rows):
                size = start[row + 1] - start[row]
                key = 0
                if kind[row] < FIRST_USER:
                    key = self.shifted(data, start, spot, row, kind[row], attr[row])
                if not key:
                    copy(out, to, data, start[row], size)
                    to += size
                    continue
                if size + 8 > LARGEST:
                    full = True
                    break
                cut = 8 if kind[row] == SAMPLE else size
                copy(out, to, data, start[row], cut)
                store(out, to + cut, 8, key, self.big)
                copy(out, to + cut + 8, data, start[row] + cut, size - cut)
                store(out, to + 6, 2, size + 8, self.big)
                to += size + 8
        if full:
            raise UnsupportedError(
                f"{table.run.file}: a record of {size} bytes has no room for an id to tell its "
                "event from the others; --drop stacks on this file first would make room"
            )
        return table.run.holding(bytes(memoryview(result)[:to]))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def shifted(
        self,
        data: cython.p_uchar,
        start: cython.p_uint,
        spot: cython.p_uint,
        row: cython.Py_ssize_t,
        kind: cython.uint,
        attr: cython.int,
    ) -> cython.ulonglong:
        """Change one record in place. Returns the id that it must gain, or 0."""
        plans: cython.p_int = self.plans
        plan: cython.Py_ssize_t = PLAN * max(attr, 0)
        own: cython.ulonglong = self.ids[max(attr, 0)]
        key: cython.ulonglong = own
        at: cython.Py_ssize_t = start[row]
        end: cython.Py_ssize_t = start[row + 1]
        place: cython.Py_ssize_t
        i: cython.Py_ssize_t
        for i in range(3):
            place = at + plans[plan + i] if kind == SAMPLE else end - plans[plan + 3 + i]
            if at + 8 <= place <= end - 8:
                self.move(data, place, own)
                if i == 0 and attr >= 0:
                    key = load64(data, place, self.big)
        if kind == SAMPLE:
            at, end = spot[row * SPOTS], spot[row * SPOTS + 1]
            place = spot[row * SPOTS + RAW_SPOT] + 4
            if plans[plan + FORMAT] >= 0 and place + 2 <= spot[row * SPOTS + RAW_SPOT + 1]:
                store(data, place, 2, plans[plan + FORMAT], self.big)
        else:
            at, end = at + 16, end - plans[plan + TRAILER]
        if kind == LOST and at <= end:
            self.move(data, at - 8, own)
        elif (kind == THROTTLE or kind == UNTHROTTLE) and at + 16 <= end:  # noqa: SIM109
            self.move(data, at, own)
            self.move(data, at + 8, own)
        elif (kind == SAMPLE or kind == READ) and plans[plan + READ_ID]:  # noqa: SIM109
            at += plans[plan + READ_ID]
            while at + 8 <= end:
                self.move(data, at, own)
                at += plans[plan + READ_STRIDE]
        return key if plans[plan + GROWS] else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def move(
        self, data: cython.p_uchar, at: cython.Py_ssize_t, own: cython.ulonglong
    ) -> cython.void:
        """An id of 0 means the file's first event, which may no longer be this one."""
        key: cython.ulonglong = load64(data, at, self.big)
        store(data, at, 8, (key + self.shift) & U64 if key else own, self.big)
