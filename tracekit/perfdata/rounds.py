"""The loops that put rows in perf's order and name their tasks.

perf empties the CPUs' buffers in turn and ends each lap with a mark. At a mark it shows what is
no later than the greatest time seen by the mark before:

    read    3 5 | 4 8   | 7 9 | 2 11 | end
    shown       | 3 4 5 | 7 8 | 2 9  | 11

A record that comes too late for its turn, like the 2, is shown at the next mark. So each record
is *due* at its time, or at the last time shown if that is later, and perf's order is by that.
"""

from __future__ import annotations

from array import array

import cython

from tracekit.model.batch import COLUMN_TYPES, Batch, column
from tracekit.model.rows import take
from tracekit.perfdata import head
from tracekit.perfdata.layout import Record
from tracekit.perfdata.walk import Table

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, load32, to_signed, u8s, u32s, u64s
else:
    from tracekit.io.raw import i32s, load32, to_signed, u8s, u32s, u64s

FINISHED_ROUND = cython.declare(cython.uint, Record.FINISHED_ROUND)
RENAMED = cython.declare(cython.uint, head.RENAMED)
FORKED = cython.declare(cython.uint, head.FORKED)
IDLE = b"swapper"


@cython.final
@cython.cclass
class Rounds:
    """Follows the marks of a recording. Tables must come in file order."""

    shown = cython.declare(cython.ulonglong, visibility="readonly")  # no more is due before it
    next_shown: cython.ulonglong
    latest: cython.ulonglong
    trailers: cython.bint

    def __init__(self, trailers: bool) -> None:
        """Without `trailers` only samples have times, and the rest is due where it stands."""
        self.trailers = trailers
        self.shown = self.next_shown = self.latest = 0

    def due(self, table: Table) -> array[int]:
        rows: cython.Py_ssize_t = table.rows
        result = column("Q", rows)
        due: cython.p_ulonglong = u64s(result)
        kind: cython.p_uint = u32s(table.type)
        time: cython.p_ulonglong = u64s(table.time)
        row: cython.Py_ssize_t
        for row in range(rows):
            if kind[row] == FINISHED_ROUND:
                self.shown, self.next_shown = self.next_shown, self.latest
            self.latest = max(self.latest, time[row])
            due[row] = max(time[row], self.shown) if time[row] or self.trailers else self.latest
        return result


def sort(batch: Batch, record: array[int], due: array[int]) -> Batch:
    """The rows by when their records are due, which `time` then holds."""
    batch = batch._replace(time=_gather(due, record))
    rows: cython.Py_ssize_t = batch.rows
    key: cython.p_ulonglong = u64s(batch.time)
    time: cython.p_ulonglong = u64s(batch.raw_time)
    orders = [column("I", rows), column("I", rows)]
    bounds = column("I", rows + 2)
    source: cython.p_uint = u32s(orders[0])
    target: cython.p_uint = u32s(orders[1])
    bound: cython.p_uint = u32s(bounds)
    count: cython.Py_ssize_t = 0
    passes: cython.Py_ssize_t = 0
    pair: cython.Py_ssize_t
    i: cython.Py_ssize_t
    left: cython.Py_ssize_t
    right: cython.Py_ssize_t
    middle: cython.Py_ssize_t
    end: cython.Py_ssize_t
    with cython.nogil:
        # Each buffer's rows are in order already, so those stretches are merged in pairs.
        for i in range(rows):
            source[i] = i
            if not i or _before(key, time, i, i - 1):
                bound[count] = i
                count += 1
        while count > 1:
            bound[count] = bound[count + 1] = rows
            for pair in range((count + 1) >> 1):
                left, middle, end = bound[2 * pair], bound[2 * pair + 1], bound[2 * pair + 2]
                right = middle
                bound[pair] = left
                for i in range(bound[pair], end):
                    if left == middle or (
                        right < end and _before(key, time, source[right], source[left])
                    ):
                        target[i] = source[right]
                        right += 1
                    else:
                        target[i] = source[left]
                        left += 1
            source, target = target, source
            count = (count + 1) >> 1
            passes += 1
    if not passes:
        return batch
    columns = [_gather(getattr(batch, name), orders[passes & 1]) for name in COLUMN_TYPES]
    return Batch._make((batch.data, *columns, None, ()))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _before(
    key: cython.p_ulonglong, time: cython.p_ulonglong, a: cython.Py_ssize_t, b: cython.Py_ssize_t
) -> cython.bint:
    if key[a] != key[b]:
        return key[a] < key[b]
    # Those that were on time come first, then the late ones by their own times.
    return time[b] < key[b] and (time[a] == key[a] or time[a] < time[b])


def _gather(values: array[int], order: array[int]) -> array[int]:
    rows: cython.Py_ssize_t = len(order)
    result = column(values.typecode, rows)
    wide: cython.bint = values.itemsize == 8
    index: cython.p_uint = u32s(order)
    from32: cython.p_uint = u32s(values)
    from64: cython.p_ulonglong = u64s(values)
    to32: cython.p_uint = u32s(result)
    to64: cython.p_ulonglong = u64s(result)
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if wide:
                to64[i] = from64[index[i]]
            else:
                to32[i] = from32[index[i]]
    return result


@cython.final
@cython.cclass
class Namer:
    """Names tasks as perf does: by the last COMM record, else as the parent was at the fork."""

    names: list[bytes]
    indexes: dict[bytes, int]
    tasks: dict[int, int]  # by tid, for those that a record has named
    big: cython.bint

    def __init__(self, big: bool) -> None:
        self.big = big
        self.names = []
        self.indexes = {}
        self.tasks = {0: self._index(IDLE)}

    def name(self, batch: Batch) -> Batch:
        """The batch with `comm` and `names`, and without the rows that gave the names."""
        rows: cython.Py_ssize_t = batch.rows
        result, mask = column("I", rows), bytearray(rows)
        comm: cython.p_uint = u32s(result)
        keep: cython.p_uchar = u8s(mask)
        data: cython.p_uchar = u8s(batch.data)
        offset: cython.p_uint = u32s(batch.offset)
        kind: cython.p_uint = u32s(batch.kind)
        pid: cython.p_int = i32s(batch.pid)
        i: cython.Py_ssize_t
        known: cython.longlong
        for i in range(rows):
            if kind[i] == RENAMED:
                self.tasks[pid[i]] = self._index(batch.payload(i).partition(b"\0")[0])
            elif kind[i] == FORKED:
                known = self.tasks.get(to_signed(load32(data, offset[i], self.big), 4), -1)
                self.tasks.pop(pid[i], None)
                if known >= 0:
                    self.tasks[pid[i]] = known
            elif i and keep[i - 1] and pid[i] == pid[i - 1]:
                comm[i], keep[i] = comm[i - 1], 1
            else:
                known = self.tasks.get(pid[i], -1)
                comm[i], keep[i] = known if known >= 0 else self._index(b":%d" % pid[i]), 1
        return take(batch._replace(comm=result, names=self.names), mask)

    def _index(self, name: bytes) -> int:
        if name not in self.indexes:
            self.indexes[name] = len(self.names)
            self.names.append(name)
        return self.indexes[name]
