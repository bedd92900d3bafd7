"""The loops inside samples: find their fields, and lay them out as the rows of a batch.

A row's payload is a head of fixed words, then the call chain, the branches and the tracepoint's
record, each marked out by a frame in the head. User stacks and registers are not copied.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import cython

from tracekit.model import batch as batches
from tracekit.model.batch import Batch, blank_batch, column
from tracekit.perfdata import head, layout
from tracekit.perfdata.layout import Read, Record, Sample
from tracekit.perfdata.model import Attr
from tracekit.perfdata.walk import Table, sample_offsets

if cython.compiled:
    from cython.cimports.tracekit.io.raw import (
        copy,
        i32s,
        i64s,
        load16,
        load32,
        load64,
        store,
        u8s,
        u32s,
        u64s,
    )
else:
    from tracekit.io.raw import copy, i32s, i64s, load16, load32, load64, store, u8s, u32s, u64s

# The fields that `Samples.locate` finds, in order. The last stands for the end of them all.
LOCATED = (
    Sample.READ,
    Sample.CALLCHAIN,
    Sample.RAW,
    Sample.BRANCH_STACK,
    Sample.REGS_USER,
    Sample.STACK_USER,
    Sample.WEIGHT,  # with the words after it: DATA_SRC, TRANSACTION
    Sample.REGS_INTR,
    Sample.PHYS_ADDR,  # with CGROUP and the page sizes
    Sample.AUX,
    0,
)
SPOTS = cython.declare(cython.Py_ssize_t, len(LOCATED))

SAMPLE = cython.declare(cython.uint, Record.SAMPLE)
COMM = cython.declare(cython.uint, Record.COMM)
FORK = cython.declare(cython.uint, Record.FORK)
LOST_RECORD = cython.declare(cython.uint, Record.LOST)
LOST_SAMPLES = cython.declare(cython.uint, Record.LOST_SAMPLES)
LOST = cython.declare(cython.uint, batches.LOST)
SHORT = cython.declare(cython.uint, batches.SHORT)
RENAMED = cython.declare(cython.uint, head.RENAMED)
FORKED = cython.declare(cython.uint, head.FORKED)
HEAD_IP = cython.declare(cython.int, head.IP.offset)
HEAD_PERIOD = cython.declare(cython.int, head.PERIOD.offset)
HEAD_ADDR = cython.declare(cython.int, head.ADDR.offset)
HEAD_TGID = cython.declare(cython.int, head.TGID.offset)
HEAD_MISC = cython.declare(cython.int, head.MISC.offset)
HEAD_CHAIN = cython.declare(cython.int, head.CALLCHAIN.frame)
HEAD_BRANCHES = cython.declare(cython.int, head.BRANCHES.frame)
HEAD_RAW = cython.declare(cython.int, head.RAW.frame)
HEAD_EXTRAS = cython.declare(cython.int, head.EXTRAS_AT)

# An attr's plan. Each located field has four words: the bytes of the number that opens it (0 if
# none does), its fixed bytes, its bytes for each that the number counts, and its bytes if that
# number is not 0. Then come the words below.
PLAN = cython.declare(cython.Py_ssize_t, 48)
START = cython.declare(cython.int, 40)  # of the located fields
IP_AT = cython.declare(cython.int, 41)
ADDR_AT = cython.declare(cython.int, 42)
PERIOD_AT = cython.declare(cython.int, 43)
EXTRA_BITS = cython.declare(cython.int, 44)  # which of the head's extra words it has


def _plan(attr: Attr) -> list[int]:
    def words(bits: int, *among: int) -> int:
        return 8 * sum([bool(bits & bit) for bit in among])

    has, branch = attr.sample_type, attr.branch_sample_type
    times = words(attr.read_format, Read.ENABLED, Read.RUNNING)
    value = 8 + words(attr.read_format, Read.ID, Read.LOST)
    grouped = attr.read_format & Read.GROUP
    extras = list(head.EXTRAS)
    shapes = [
        (8, 8 + times, value, 0) if grouped else (0, times + value, 0, 0),
        (8, 8, 8, 0),
        (4, 4, 1, 0),
        (
            8,
            8 + words(branch, layout.BRANCH_HW_INDEX),
            24 + words(branch, layout.BRANCH_COUNTERS),
            0,
        ),
        (8, 8, 0, 8 * attr.regs_user.bit_count()),
        (8, 8, 1, 8),
        (0, words(has, *extras[:3]), 0, 0),
        (8, 8, 0, 8 * attr.regs_intr.bit_count()),
        (0, words(has, *extras[3:]), 0, 0),
        (8, 8, 1, 0),
    ]
    has |= Sample.WEIGHT | Sample.PHYS_ADDR  # these stand for groups, which may be empty
    plan = [word if has & LOCATED[i] else 0 for i, shape in enumerate(shapes) for word in shape]
    offsets = sample_offsets(attr)
    plan += [offsets.get(field, 0) for field in (0, Sample.IP, Sample.ADDR, Sample.PERIOD)]
    plan.append(sum([1 << i for i, bit in enumerate(extras) if attr.sample_type & bit]))
    return plan + [0] * (PLAN - len(plan))


class Readings(NamedTuple):
    """The counter values in a table's samples: record `i` has those from `first[i]` to the next."""

    first: array[int]
    at: array[int]  # of the value in the run
    attr: array[int]  # -1 if no attr has its id
    counter: array[int]  # numbers the counters of one pass
    step: array[int]  # since the counter's last reading


class Rows(NamedTuple):
    batch: Batch
    record: array[int]  # each row's row in the table
    reading: array[int]  # the reading that it shows, or -1


@cython.final
@cython.cclass
class Samples:
    """Reads the samples of one recording. Threads can share it."""

    big: cython.bint
    head_size: cython.Py_ssize_t
    plans: cython.p_longlong
    periods: cython.p_ulonglong
    arrays: object

    def __init__(self, attrs: Sequence[Attr], big: bool) -> None:
        self.big = big
        plans = array("q", [word for attr in attrs for word in _plan(attr)])
        periods = array("Q", [attr.period for attr in attrs])
        self.arrays = plans, periods
        self.plans, self.periods = i64s(plans), u64s(periods)
        self.head_size = HEAD_EXTRAS + (8 * len(head.EXTRAS) if any(plans[EXTRA_BITS::PLAN]) else 0)

    def locate(self, table: Table) -> array[int]:
        """For each row, where in the run each of `LOCATED` starts. An absent field is empty."""
        rows: cython.Py_ssize_t = table.rows
        spots = column("I", rows * SPOTS)
        spot: cython.p_uint = u32s(spots)
        data: cython.p_uchar = u8s(table.run.data)
        start: cython.p_uint = u32s(table.at)
        kind: cython.p_uint = u32s(table.type)
        attr: cython.p_int = i32s(table.attr)
        plans: cython.p_longlong = self.plans
        row: cython.Py_ssize_t = 0
        field: cython.Py_ssize_t = 0
        plan: cython.Py_ssize_t
        at: cython.longlong = 0
        end: cython.longlong = 0
        number: cython.ulonglong
        with cython.nogil:
            for row in range(rows):
                if kind[row] != SAMPLE:
                    continue
                plan = PLAN * max(attr[row], 0)
                at, end = start[row] + plans[plan + START], start[row + 1]
                for field in range(SPOTS - 1):
                    spot[row * SPOTS + field] = at
                    if plans[plan] and at + plans[plan] <= end:
                        if plans[plan] == 4:
                            number = load32(data, at, self.big)
                        else:
                            number = load64(data, at, self.big)
                        if number:
                            at += min(number, 0x10000) * plans[plan + 2] + plans[plan + 3]
                    at += plans[plan + 1]
                    if at > end:
                        break
                    plan += 4
                if at > end:
                    break
                spot[row * SPOTS + SPOTS - 1] = at
        if at > end:
            name = Sample(LOCATED[field]).name
            cause = f"a sample of {end - start[row]} bytes is too short for its {name} field"
            raise table.run.error(start[row], cause)
        return spots

    def rows(self, table: Table, spots: array[int], readings: Readings | None, tasks: bool) -> Rows:
        """The samples and losses; with `tasks`, also the renamings and forks.

        A sample that has readings gives a row for each counter that has moved, as in perf.
        """
        records: cython.Py_ssize_t = table.rows
        most = records + (len(readings.at) if readings else 0)
        from_record, from_reading, sizes = column("I", most), column("i", most), column("I", most)
        record: cython.p_uint = u32s(from_record)
        reading: cython.p_int = i32s(from_reading)
        size: cython.p_uint = u32s(sizes)
        start: cython.p_uint = u32s(table.at)
        kind: cython.p_uint = u32s(table.type)
        time: cython.p_ulonglong = u64s(table.time)
        spot: cython.p_uint = u32s(spots)
        counted: cython.bint = readings is not None
        named: cython.bint = tasks
        readings = readings or _no_readings()
        first: cython.p_uint = u32s(readings.first)
        owner: cython.p_int = i32s(readings.attr)
        step: cython.p_ulonglong = u64s(readings.step)
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        rows: cython.Py_ssize_t = 0
        total: cython.Py_ssize_t = 0
        length: cython.Py_ssize_t
        with cython.nogil:
            for i in range(records):
                length = start[i + 1] - start[i]
                if kind[i] == SAMPLE:
                    length = self.head_size + spot[i * SPOTS + 4] - spot[i * SPOTS + 1]
                    if counted and first[i] < first[i + 1]:
                        for j in range(first[i], first[i + 1]):
                            if step[j] and owner[j] >= 0:
                                record[rows], reading[rows], size[rows] = i, j, length
                                rows += 1
                                total += length
                        continue
                elif (kind[i] == LOST_RECORD and length >= 24) or (
                    # One with no time is perf's total of what the others have told already.
                    kind[i] == LOST_SAMPLES and length >= 16 and time[i]
                ):
                    length = 8
                elif named and kind[i] == COMM and length >= 16:
                    length -= 16
                elif named and kind[i] == FORK and length >= 24:
                    length = 4
                else:
                    continue
                record[rows], reading[rows], size[rows] = i, -1, length
                rows += 1
                total += length
        if total >> 30:
            raise table.run.error(0, "the samples here hold impossibly many counters")
        batch = blank_batch(bytearray(total), rows)._replace(size=sizes[:rows])
        found = Rows(batch._replace(time=batch.raw_time), from_record[:rows], from_reading[:rows])
        self._fill(found, table, spots, readings)
        return found

    def _fill(self, found: Rows, table: Table, spots: array[int], readings: Readings) -> None:
        batch = found.batch
        rows: cython.Py_ssize_t = batch.rows
        out: cython.p_uchar = u8s(batch.data)
        out_time: cython.p_ulonglong = u64s(batch.time)
        out_offset: cython.p_uint = u32s(batch.offset)
        out_size: cython.p_uint = u32s(batch.size)
        out_kind: cython.p_uint = u32s(batch.kind)
        out_pid: cython.p_int = i32s(batch.pid)
        out_cpu: cython.p_int = i32s(batch.cpu)
        record: cython.p_uint = u32s(found.record)
        reading: cython.p_int = i32s(found.reading)
        data: cython.p_uchar = u8s(table.run.data)
        start: cython.p_uint = u32s(table.at)
        kind: cython.p_uint = u32s(table.type)
        attr: cython.p_int = i32s(table.attr)
        time: cython.p_ulonglong = u64s(table.time)
        pid: cython.p_int = i32s(table.pid)
        tid: cython.p_int = i32s(table.tid)
        cpu: cython.p_int = i32s(table.cpu)
        spot: cython.p_uint = u32s(spots)
        owner: cython.p_int = i32s(readings.attr)
        step: cython.p_ulonglong = u64s(readings.step)
        row: cython.Py_ssize_t
        i: cython.Py_ssize_t
        to: cython.Py_ssize_t = 0
        with cython.nogil:
            for row in range(rows):
                i = record[row]
                out_time[row], out_offset[row] = time[i], to
                out_pid[row], out_cpu[row] = tid[i], cpu[i]
                if kind[i] == SAMPLE:
                    self.sample(out, to, data, start[i], spot, i * SPOTS, max(attr[i], 0))
                    store(out, to + HEAD_TGID, 4, pid[i], self.big)
                    out_kind[row] = attr[i] if attr[i] >= 0 else SHORT
                    if reading[row] >= 0:
                        out_kind[row] = owner[reading[row]]
                        store(out, to + HEAD_PERIOD, 8, step[reading[row]], self.big)
                elif kind[i] == COMM:
                    out_kind[row] = RENAMED
                    copy(out, to, data, start[i] + 16, out_size[row])
                elif kind[i] == FORK:
                    out_kind[row] = FORKED
                    copy(out, to, data, start[i] + 20, 4)
                else:
                    out_kind[row], out_pid[row] = LOST, -1
                    copy(out, to, data, start[i] + (16 if kind[i] == LOST_RECORD else 8), 8)
                    if not load64(out, to, self.big):
                        out_size[row] = 0  # how `repair` says that the count is unknown
                to += out_size[row]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def sample(
        self,
        out: cython.p_uchar,
        to: cython.Py_ssize_t,
        data: cython.p_uchar,
        at: cython.Py_ssize_t,
        spot: cython.p_uint,
        base: cython.Py_ssize_t,
        attr: cython.Py_ssize_t,
    ) -> cython.void:
        plans: cython.p_longlong = self.plans
        plan: cython.Py_ssize_t = PLAN * attr
        if plans[plan + IP_AT]:
            copy(out, to + HEAD_IP, data, at + plans[plan + IP_AT], 8)
        if plans[plan + ADDR_AT]:
            copy(out, to + HEAD_ADDR, data, at + plans[plan + ADDR_AT], 8)
        if plans[plan + PERIOD_AT]:
            copy(out, to + HEAD_PERIOD, data, at + plans[plan + PERIOD_AT], 8)
        else:
            store(out, to + HEAD_PERIOD, 8, self.periods[attr], self.big)
        store(out, to + HEAD_MISC, 4, load16(data, at + 4, self.big), self.big)
        # The three framed fields are neighbours, so they move as one, with their counts.
        begin: cython.Py_ssize_t = spot[base + 1]
        copy(out, to + self.head_size, data, begin, spot[base + 4] - begin)
        field: cython.Py_ssize_t
        size: cython.Py_ssize_t
        frame: cython.Py_ssize_t
        for field in range(1, 4):
            at = spot[base + field] + plans[plan + 4 * field + 1]
            size = spot[base + field + 1] - at
            if field == 3 and size:
                size = size // plans[plan + 4 * field + 2] * 24  # without the counters
            frame = to + (HEAD_CHAIN if field == 1 else HEAD_RAW if field == 2 else HEAD_BRANCHES)
            store(out, frame, 4, self.head_size + at - begin, self.big)
            store(out, frame + 4, 4, size, self.big)
        if plans[plan + EXTRA_BITS]:
            for field in range(7):
                if field == 0 or field == 3:
                    at = spot[base + (8 if field else 6)]
                if plans[plan + EXTRA_BITS] >> field & 1:
                    copy(out, to + HEAD_EXTRAS + 8 * field, data, at, 8)
                    at += 8


def _no_readings() -> Readings:
    return Readings(array("I"), array("I"), array("i"), array("I"), array("Q"))
