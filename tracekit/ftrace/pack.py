"""Batches to ring-buffer pages. The mirror of `walk`.

Pages start as zeros, so nothing but the given records reaches them. A page's first event has
delta 0, because trace-cmd shows a lost-event mark only when an event opens the page.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import cython

from tracekit.errors import UnsupportedError
from tracekit.ftrace import pages
from tracekit.ftrace.pages import PageFormat
from tracekit.model import batch as batches
from tracekit.model.batch import Batch
from tracekit.model.blocks import BLOCK_BYTES, Block, Memory

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, load, store, u8s, u32s, u64s
else:
    from tracekit.io.raw import copy, load, store, u8s, u32s, u64s

LENGTH_MASK = cython.declare(cython.uint, pages.LENGTH_MASK)
# The kernel adds the flag as a negative int, which sets the upper half of a 64-bit commit.
EVENTS_LOST = cython.declare(cython.ulonglong, (1 << 64) - pages.EVENTS_LOST)
COUNT_STORED = cython.declare(cython.uint, pages.COUNT_STORED)
DELTA_BITS = cython.declare(cython.int, pages.DELTA_BITS)
LOST = cython.declare(cython.uint, batches.LOST)
OLD_EVENT = cython.declare(cython.uint, pages.OLD_EVENT)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)


def pack(batches: Iterable[Batch], form: PageFormat) -> Iterator[Block]:
    """The rows of one stream, in the order given, as blocks of pages."""
    packer = Packer(form)
    for batch in batches:
        for data in packer.add(batch):
            yield Memory(data)
    if data := packer.finish():
        yield Memory(data)


@cython.final
@cython.cclass
class Packer:
    """Packs rows by their raw time, and hands back pages `block_bytes` at a time.

    A mark goes on the page of the next event, or on an empty page if none follows. Marks with
    no event between them become one, whose count is the sum, or unknown if any is.
    """

    block: bytearray
    out: cython.p_uchar
    capacity: cython.Py_ssize_t
    full_size: cython.Py_ssize_t
    page_size: cython.Py_ssize_t
    long_size: cython.Py_ssize_t
    big: cython.bint
    old: cython.bint
    largest_small: cython.Py_ssize_t
    largest_gap: cython.ulonglong
    extend_code: cython.uint
    page: cython.Py_ssize_t  # where the open page, or else the next, starts
    at: cython.Py_ssize_t  # where the next record goes; 0 if no page is open
    limit: cython.Py_ssize_t  # where the open page's records must end
    flags: cython.ulonglong
    time: cython.ulonglong
    pending: cython.bint  # a mark waits for its page
    counted: cython.bint
    count: cython.ulonglong

    def __init__(self, form: PageFormat, block_bytes: int = BLOCK_BYTES) -> None:
        self.page_size = form.size
        self.long_size = form.long_size
        self.big = form.big_endian
        self.old = form.old
        self.full_size = max(block_bytes // form.size, 1) * form.size
        self.largest_small = 4 * (pages.OLD_LARGEST_SMALL if form.old else pages.LARGEST_SMALL)
        # trace-cmd keeps only 32 bits of the old format's extended delta.
        self.largest_gap = U64 >> (32 if form.old else 5)
        old_extend = pages.OLD_TIME_EXTEND << (3 if form.big_endian else 0)
        self.extend_code = old_extend if form.old else pages.TIME_EXTEND
        self.block = bytearray()
        self.capacity = self.page = self.at = 0
        self.pending = False

    def add(self, batch: Batch) -> list[bytes]:
        """Take a batch; return the blocks that it filled."""
        data: cython.p_uchar = u8s(batch.data)
        time: cython.p_ulonglong = u64s(batch.raw_time)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        rows: cython.Py_ssize_t = batch.rows
        largest: cython.uint = self.page_size - self.long_size - 16
        row: cython.Py_ssize_t = 0
        full: list[bytes] = []
        while True:
            with cython.nogil:
                while row < rows and size[row] <= largest:
                    if kind[row] == LOST:
                        self.mark(time[row], data, offset[row], size[row])
                    elif not self.event(time[row], data, offset[row], size[row]):
                        break
                    row += 1
            if row == rows:
                return full
            self._check(size[row])
            if self.page >= self.full_size:
                full.append(self._drain())
            self._make_room()

    def put(self, time: cython.ulonglong, payload: bytes, lost: cython.bint = False) -> bytes:
        """Take one event or mark; return the block that it filled, which is mostly empty."""
        size: cython.Py_ssize_t = len(payload)
        full: bytes = b""
        if lost:
            self.mark(time, u8s(payload), 0, size)
            return full
        self._check(size)
        while not self.event(time, u8s(payload), 0, size):
            if self.page >= self.full_size:
                full += self._drain()
            self._make_room()
        return full

    @cython.cfunc
    def _check(self, size: cython.Py_ssize_t) -> None:
        largest: cython.Py_ssize_t = self.page_size - self.long_size - 16
        if size > largest:
            raise UnsupportedError(
                f"a record of {size} bytes does not fit a page of {self.page_size}, "
                f"which holds {largest}"
            )

    def finish(self) -> bytes:
        """The pages that remain."""
        self.close()
        if self.pending:
            self._make_room()
            self.open(self.time)
            self.close()
        return self._drain()

    def _drain(self) -> bytes:
        done = bytes(memoryview(self.block)[: self.page])
        self.block = bytearray()
        self.capacity = self.page = 0
        return done

    def _make_room(self) -> None:
        # Growing by steps keeps a short stream small. No page is open here.
        self.block += bytes(max(min(self.page * 3, self.full_size - self.page), self.page_size))
        self.out = u8s(self.block)
        self.capacity = len(self.block)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def mark(
        self,
        time: cython.ulonglong,
        data: cython.p_uchar,
        at: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
    ) -> cython.void:
        self.close()
        if not self.pending:
            self.pending = self.counted = True
            self.count = 0
        self.time = time
        if size == 4 or size == 8:
            self.count = (self.count + load(data, at, size, self.big)) & U64
        else:
            self.counted = False
        if self.long_size == 4 and self.count >> 32:
            self.counted = False

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def event(
        self,
        time: cython.ulonglong,
        data: cython.p_uchar,
        at: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
    ) -> cython.bint:
        """False, with no page open, if the block has no room for the event."""
        padded: cython.Py_ssize_t = (size + 3) >> 2 << 2
        small: cython.bint = 0 < padded <= self.largest_small
        need: cython.Py_ssize_t = padded + (4 if small else 8)
        gap: cython.ulonglong = 0
        if self.at:
            gap = (time - self.time) & U64
            if gap > LENGTH_MASK:
                need += 8
            if time < self.time or gap > self.largest_gap or self.at + need > self.limit:
                self.close()
                return self.event(time, data, at, size)
        else:
            if self.page >= self.capacity:
                return False
            self.open(time)
            if self.at + need > self.limit:
                # No room beside the count: it stays on this empty page, and the next is marked.
                self.close()
                self.pending = True
                self.counted = False
                return self.event(time, data, at, size)
        if gap > LENGTH_MASK:
            self.header(self.extend_code, gap & LENGTH_MASK)
            self.word(gap >> DELTA_BITS)
            gap = 0
        code: cython.uint = padded >> 2 if small else 0
        if self.old:
            code = OLD_EVENT << 3 | code if self.big else code << 2 | OLD_EVENT
        self.header(code, gap)
        if not small:
            self.word(padded + 4)
        copy(self.out, self.at, data, at, size)
        self.at += padded
        self.time = time
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def header(self, code: cython.uint, delta: cython.uint) -> cython.void:
        self.word(code << DELTA_BITS | delta if self.big else delta << 5 | code)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def word(self, value: cython.uint) -> cython.void:
        store(self.out, self.at, 4, value, self.big)
        self.at += 4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def open(self, time: cython.ulonglong) -> cython.void:
        store(self.out, self.page, 8, time, self.big)
        self.at = self.page + 8 + self.long_size
        self.limit = self.page + self.page_size
        self.flags = 0
        if self.pending:
            self.pending = False
            self.flags = EVENTS_LOST
            if self.counted:
                self.flags |= COUNT_STORED
                self.limit -= self.long_size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def close(self) -> cython.void:
        if not self.at:
            return
        used: cython.ulonglong = self.at - self.page - 8 - self.long_size
        store(self.out, self.page + 8, self.long_size, used | self.flags, self.big)
        if self.flags & COUNT_STORED:
            store(self.out, self.at, self.long_size, self.count, self.big)
        self.page += self.page_size
        self.at = 0
