"""Counting rows by a key, in a hash table that lasts for a whole pass.

Python sees each distinct key once, however many batches hold it. A tally belongs to one thread.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator

import cython

from tracekit.model import batch as batches
from tracekit.model.batch import Batch, column

if cython.compiled:
    from cython.cimports.tracekit.events.fields import integer, locate, span_size, span_start
    from cython.cimports.tracekit.io.raw import i32s, to_signed, u8s, u32s, u64s
else:
    from tracekit.events.fields import integer, locate, span_size, span_start
    from tracekit.io.raw import i32s, to_signed, u8s, u32s, u64s

LOST = cython.declare(cython.uint, batches.LOST)
U32 = cython.declare(cython.ulonglong, (1 << 32) - 1)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)
GOLDEN = cython.declare(cython.ulonglong, 0x9E37_79B9_7F4A_7C15)
FNV_PRIME = cython.declare(cython.ulonglong, 0x100_0000_01B3)
WORDS = cython.declare(cython.Py_ssize_t, 5)  # a slot: key, rows, bytes, first and last time


def time_span(batch: Batch) -> tuple[int, int] | None:
    """The earliest and the latest time of a batch's events."""
    time: cython.p_ulonglong = u64s(batch.time)
    kind: cython.p_uint = u32s(batch.kind)
    rows: cython.Py_ssize_t = batch.rows
    first: cython.ulonglong = U64
    last: cython.ulonglong = 0
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if kind[i] != LOST:
                first = min(first, time[i])
                last = max(last, time[i])
    return (first, last) if first <= last else None


@cython.final
@cython.cclass
class Tally:
    """Each `by_` method counts the events of a batch, leaving out lost-event marks."""

    held: array[int]
    slots: cython.p_ulonglong
    bits: cython.int
    used: cython.Py_ssize_t
    labels: dict[int, object]  # what a hashed key stands for
    shared: dict[object, object]  # one copy of each name, however many tasks bear it

    def __init__(self) -> None:
        self.held = column("Q", 0)
        self.bits = 7
        self.used = 0
        self.labels, self.shared = {}, {}
        self._grow()

    def entries(self) -> Iterator[tuple[object, int, int, int, int]]:
        """Each key with its rows, their bytes, and their first and last time."""
        slots = zip(*[iter(self.held)] * WORDS, strict=True)
        return ((self.labels.get(s[0], s[0]), s[1], s[2], s[3], s[4]) for s in slots if s[1])

    def by_column(self, batch: Batch, values: array[int]) -> None:
        """The key is a column's 32 bits, unsigned."""
        value: cython.p_uint = u32s(values)
        kind: cython.p_uint = u32s(batch.kind)
        size: cython.p_uint = u32s(batch.size)
        rows: cython.Py_ssize_t = batch.rows
        at: cython.Py_ssize_t
        i: cython.Py_ssize_t
        with cython.nogil:
            for i in range(rows):
                if kind[i] != LOST:
                    at = self.slot(value[i] & U32)
                    self.slots[at + 1] += 1
                    self.slots[at + 2] += size[i]

    def by_stream(self, batch: Batch) -> None:
        """The key is the buffer in the high half and the CPU in the low."""
        cpu: cython.p_int = i32s(batch.cpu)
        buffer: cython.p_uint = u32s(batch.buffer)
        kind: cython.p_uint = u32s(batch.kind)
        size: cython.p_uint = u32s(batch.size)
        time: cython.p_ulonglong = u64s(batch.time)
        rows: cython.Py_ssize_t = batch.rows
        key: cython.ulonglong
        at: cython.Py_ssize_t
        i: cython.Py_ssize_t
        with cython.nogil:
            for i in range(rows):
                if kind[i] != LOST:
                    key = buffer[i]
                    at = self.slot(key << 32 | cpu[i] & U32)
                    self.seen(at, time[i])
                    self.slots[at + 2] += size[i]

    def by_time(self, batch: Batch, width: cython.ulonglong) -> None:
        """The key is the time, rounded down to a multiple of `width`."""
        kind: cython.p_uint = u32s(batch.kind)
        time: cython.p_ulonglong = u64s(batch.time)
        rows: cython.Py_ssize_t = batch.rows
        start: cython.ulonglong = 0
        at: cython.Py_ssize_t = -1
        i: cython.Py_ssize_t
        with cython.nogil:
            for i in range(rows):
                if kind[i] != LOST:
                    if at < 0 or time[i] < start or time[i] - start >= width:
                        start = time[i] - time[i] % width
                        at = self.slot(start)
                    self.slots[at + 1] += 1

    def by_claim(
        self,
        batch: Batch,
        starts: array[int],
        claims: array[int],
        fields: array[int],
        big: cython.bint,
    ) -> None:
        """The key is a thread, with a name or a number that an event gives for it.

        The claims of kind `k` lie from `starts[k]` to `starts[k + 1]`. Each is four ints: the
        thread's field, the field of what is said, a field of flags and a mask. Field -1 is the
        row's own thread. A negative mask means a name. If the flags lack the mask, the number
        is the thread itself.
        """
        data: cython.p_uchar = u8s(batch.data)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        pid: cython.p_int = i32s(batch.pid)
        time: cython.p_ulonglong = u64s(batch.time)
        start: cython.p_int = i32s(starts)
        claim: cython.p_int = i32s(claims)
        plan: cython.p_int = i32s(fields)
        known: cython.uint = len(starts) - 1
        rows: cython.Py_ssize_t = batch.rows
        tid: cython.longlong
        said: cython.longlong
        key: cython.ulonglong
        at: cython.Py_ssize_t
        text: cython.Py_ssize_t
        end: cython.Py_ssize_t
        c: cython.Py_ssize_t
        i: cython.Py_ssize_t
        with cython.nogil:
            for i in range(rows):
                if kind[i] >= known:
                    continue
                for c in range(start[kind[i]], start[kind[i] + 1], 4):
                    tid = _number(data, offset[i], size[i], plan, claim[c], big, pid[i])
                    if claim[c + 3] < 0:
                        said = locate(data, offset[i], size[i], plan, claim[c + 1], big)
                    elif claim[c + 3] & ~_number(
                        data, offset[i], size[i], plan, claim[c + 2], big, 0
                    ):
                        said = tid
                    else:
                        said = _number(data, offset[i], size[i], plan, claim[c + 1], big, pid[i])
                    if tid < 0 or said < 0:
                        continue
                    key = (tid * GOLDEN) & U64
                    if claim[c + 3] < 0:
                        text = span_start(said)
                        end = text + span_size(said)
                        for at in range(text, end):
                            key = ((key ^ data[at]) * FNV_PRIME) & U64
                    else:
                        key ^= said
                    at = self.slot(key)
                    if not self.slots[at + 1]:
                        with cython.gil:
                            label = bytes(batch.data[text:end]) if claim[c + 3] < 0 else said
                            self.labels[key] = tid, self.shared.setdefault(label, label)
                    self.seen(at, time[i])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def seen(self, at: cython.Py_ssize_t, time: cython.ulonglong) -> cython.void:
        slots: cython.p_ulonglong = self.slots
        if time < slots[at + 3] or not slots[at + 1]:
            slots[at + 3] = time
        slots[at + 4] = max(slots[at + 4], time)
        slots[at + 1] += 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def slot(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        """Where the key's words start. The caller counts a row there, which marks it as taken."""
        index: cython.Py_ssize_t = ((key * GOLDEN) & U64) >> (64 - self.bits)
        while self.slots[index * WORDS + 1]:
            if self.slots[index * WORDS] == key:
                return index * WORDS
            index = (index + 1) & ((1 << self.bits) - 1)
        return self.insert(key, index * WORDS)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def insert(self, key: cython.ulonglong, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
        if self.used >> (self.bits - 1):
            with cython.gil:
                self._grow()
            return self.slot(key)
        self.used += 1
        self.slots[at] = key
        return at

    def _grow(self) -> None:
        old = self.held
        self.held = column("Q", WORDS << (self.bits + 1))
        self.slots = u64s(self.held)
        self.bits += 1
        self.used = 0
        before: cython.p_ulonglong = u64s(old)
        at: cython.Py_ssize_t
        to: cython.Py_ssize_t
        word: cython.Py_ssize_t
        for at in range(0, len(old), 5):
            if before[at + 1]:
                to = self.slot(before[at])
                for word in range(WORDS):
                    self.slots[to + word] = before[at + word]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number(
    data: cython.p_uchar,
    start: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
    plan: cython.p_int,
    field: cython.Py_ssize_t,
    big: cython.bint,
    default: cython.longlong,
) -> cython.longlong:
    """A field's value; `default` if there is no field, and -1 if it lies outside its record."""
    if field < 0:
        return default
    span: cython.longlong = locate(data, start, size, plan, field, big)
    return to_signed(integer(data, span_start(span), plan, field, big), 8) if span >= 0 else -1
