"""Counter values in samples (`:S`, leader sampling), which are totals since the run began.

perf shows each as the step from the one before, and hides a step of 0. So a job that drops
samples must take their steps out of every later total, or the next sample kept would get them.
"""

from __future__ import annotations

from array import array

import cython

from tracekit.errors import UnsupportedError
from tracekit.model.batch import column
from tracekit.perfdata.layout import Flag, Read, Record, Sample
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.samples import LOCATED, Readings
from tracekit.perfdata.walk import Table

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, load64, store, u8s, u32s, u64s
else:
    from tracekit.io.raw import i32s, load64, store, u8s, u32s, u64s

SAMPLE = cython.declare(cython.uint, Record.SAMPLE)
SPOTS = cython.declare(cython.Py_ssize_t, len(LOCATED))
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)


def counters_of(perf: PerfData) -> Counters | None:
    """The state for one pass over `perf`; None if its samples hold no counters."""
    reading = [attr for attr in perf.attrs if attr.sample_type & Sample.READ]
    if any([attr.flags & Flag.WRITE_BACKWARD for attr in reading]):  # noqa: C419
        raise UnsupportedError(
            f"{perf.name}: its samples hold running totals (:S) but were recorded newest first "
            "(--overwrite), so their periods cannot be worked out in one pass"
        )
    return Counters(perf) if reading else None


@cython.final
@cython.cclass
class Counters:
    """Follows the counters through a recording. Tables must come in file order."""

    big: cython.bint
    # By attr: where the first value lies in the field, how far its id lies from it (0 if it has
    # no readings), the bytes from one value to the next, and whether threads count apart.
    shapes: array[int]
    owners: dict[object, int]
    numbers: dict[object, int]  # by id, or by id and thread
    attrs: array[int]  # by counter
    seen: array[int]  # by counter: its last value in the input
    totals: array[int]  # by counter: the sum of its steps that were kept

    def __init__(self, perf: PerfData) -> None:
        self.big = perf.big_endian
        self.owners = {key: index for index, attr in enumerate(perf.attrs) for key in attr.ids}
        self.numbers = {}
        self.attrs, self.seen, self.totals = array("i"), array("Q"), array("Q")
        self.shapes = array("i")
        for attr in perf.attrs:
            form = attr.read_format
            times = 8 * (form & (Read.ENABLED | Read.RUNNING)).bit_count()
            stride = 8 + 8 * (form & (Read.ID | Read.LOST)).bit_count()
            shape = (8 + times, 8, stride) if form & Read.GROUP else (0, 8 + times, stride + times)
            usable = attr.sample_type & Sample.READ and form & Read.ID
            self.shapes.extend(shape if usable else (0, 0, 0))
            self.shapes.append(bool(attr.flags & Flag.INHERIT and attr.sample_type & Sample.TID))

    def met(self) -> set[object]:
        """What tells apart the counters that have been read."""
        return set(self.numbers)

    def read(self, table: Table, spots: array[int]) -> Readings:
        """`spots` is what `Samples.locate` gives for the table."""
        rows: cython.Py_ssize_t = table.rows
        most = table.run.size >> 4
        codes = "IiIQ"
        found = Readings(column("I", rows + 1), *[column(code, most) for code in codes])
        first: cython.p_uint = u32s(found.first)
        place: cython.p_uint = u32s(found.at)
        owner: cython.p_int = i32s(found.attr)
        counter: cython.p_uint = u32s(found.counter)
        step: cython.p_ulonglong = u64s(found.step)
        data: cython.p_uchar = u8s(table.run.data)
        kind: cython.p_uint = u32s(table.type)
        attr: cython.p_int = i32s(table.attr)
        tid: cython.p_int = i32s(table.tid)
        spot: cython.p_uint = u32s(spots)
        shapes: cython.p_int = i32s(self.shapes)
        attrs: cython.p_int = i32s(self.attrs)
        seen: cython.p_ulonglong = u64s(self.seen)
        row: cython.Py_ssize_t
        shape: cython.Py_ssize_t
        at: cython.Py_ssize_t
        count: cython.Py_ssize_t = 0
        number: cython.Py_ssize_t
        value: cython.ulonglong
        for row in range(rows):
            shape = 4 * max(attr[row], 0)
            if kind[row] == SAMPLE and shapes[shape + 1]:
                at = spot[row * SPOTS] + shapes[shape]
                while at < spot[row * SPOTS + 1]:
                    key: object = load64(data, at + shapes[shape + 1], self.big)
                    name = key
                    if shapes[shape + 3]:
                        name = key, tid[row]
                    number = self.numbers.get(name, -1)
                    if number < 0:
                        number = self.numbers[name] = len(self.numbers)
                        self.attrs.append(self.owners.get(key, -1))
                        self.seen.append(0)
                        self.totals.append(0)
                        attrs, seen = i32s(self.attrs), u64s(self.seen)
                    value = load64(data, at, self.big)
                    place[count], owner[count], counter[count] = at, attrs[number], number
                    step[count] = (value - seen[number]) & U64
                    seen[number] = value
                    count += 1
                    at += shapes[shape + 2]
            first[row + 1] = count
        return Readings(found.first, *[values[:count] for values in found[1:]])

    def rebase(
        self, table: Table, readings: Readings, records: bytearray, hidden: bytearray | None = None
    ) -> Table:
        """The table with totals that count only the steps of the records in the mask `records`.

        `hidden` marks readings whose steps are left out even so.
        """
        rows: cython.Py_ssize_t = table.rows
        hidden = bytearray(len(readings.at)) if hidden is None else hidden
        if len(records) != rows or len(hidden) != len(readings.at):
            raise AssertionError("a mask must have one byte a row")
        changed = bytearray(table.run.data)
        data: cython.p_uchar = u8s(changed)
        kept: cython.p_uchar = u8s(records)
        left_out: cython.p_uchar = u8s(hidden)
        first: cython.p_uint = u32s(readings.first)
        place: cython.p_uint = u32s(readings.at)
        counter: cython.p_uint = u32s(readings.counter)
        step: cython.p_ulonglong = u64s(readings.step)
        totals: cython.p_ulonglong = u64s(self.totals)
        row: cython.Py_ssize_t
        i: cython.Py_ssize_t
        for row in range(rows):
            if kept[row]:
                for i in range(first[row], first[row + 1]):
                    if not left_out[i]:
                        totals[counter[i]] = (totals[counter[i]] + step[i]) & U64
                    store(data, place[i], 8, totals[counter[i]], self.big)
        return table._replace(run=table.run.holding(bytes(changed)))
