"""Ring-buffer pages to a batch. The mirror of `pack`.

Pages are walked twice, to count the rows and then to fill them, which is cheaper than growing
eight columns. A lost-event mark becomes a row before its page's events, at the first one's time.
"""

from __future__ import annotations

import cython

from tracekit.ftrace import pages
from tracekit.ftrace.pages import PageFormat
from tracekit.model import batch as batches
from tracekit.model.batch import Batch, blank_batch
from tracekit.model.blocks import Block

if cython.compiled:
    from cython.cimports.tracekit.io.raw import (
        i32s,
        load,
        load16,
        load32,
        load64,
        to_signed,
        u8s,
        u32s,
        u64s,
    )
else:
    from tracekit.io.raw import i32s, load, load16, load32, load64, to_signed, u8s, u32s, u64s

LENGTH_MASK = cython.declare(cython.uint, pages.LENGTH_MASK)
EVENTS_LOST = cython.declare(cython.uint, pages.EVENTS_LOST)
COUNT_STORED = cython.declare(cython.uint, pages.COUNT_STORED)
DELTA_BITS = cython.declare(cython.int, pages.DELTA_BITS)
LARGEST_SMALL = cython.declare(cython.uint, pages.LARGEST_SMALL)
PADDING = cython.declare(cython.uint, pages.PADDING)
TIME_EXTEND = cython.declare(cython.uint, pages.TIME_EXTEND)
OLD_TIME_EXTEND = cython.declare(cython.uint, pages.OLD_TIME_EXTEND)
OLD_EVENT = cython.declare(cython.uint, pages.OLD_EVENT)
LOST = cython.declare(cython.uint, batches.LOST)
SHORT = cython.declare(cython.uint, batches.SHORT)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)
STAMP_MASK = cython.declare(cython.ulonglong, (1 << 59) - 1)


def walk(block: Block, form: PageFormat, cpu: int = 0, buffer: int = 0) -> Batch:
    """The records of a block of whole pages. `time` is the raw time: the same array."""
    data = block.load()
    walker = _Walker(data, form)
    rows = walker.run()
    if rows < 0:
        cause = "a record runs past the end of its page's data"
        if walker.fault % form.size == 0:
            claimed = form.used(data[walker.fault : walker.fault + form.header_size])
            cause = f"a page of {form.size} bytes claims to hold {claimed}"
        raise block.error(walker.fault, f"CPU {cpu}: {cause}")
    batch = blank_batch(data, rows, cpu, buffer)
    walker.fill(batch)
    return batch._replace(time=batch.raw_time)


@cython.final
@cython.cclass
class _Walker:
    fault = cython.declare(cython.Py_ssize_t, visibility="readonly")
    data: cython.p_uchar
    length: cython.Py_ssize_t
    page_size: cython.Py_ssize_t
    long_size: cython.Py_ssize_t
    big: cython.bint
    old: cython.bint
    filling: cython.bint
    time: cython.p_ulonglong
    offset: cython.p_uint
    size: cython.p_uint
    kind: cython.p_uint
    pid: cython.p_int

    def __init__(self, data: bytes, form: PageFormat) -> None:
        if len(data) % form.size:
            raise AssertionError("a block must hold whole pages")
        self.data = u8s(data)
        self.length = len(data)
        self.page_size = form.size
        self.long_size = form.long_size
        self.big = form.big_endian
        self.old = form.old
        self.filling = False

    def fill(self, batch: Batch) -> None:
        self.time = u64s(batch.raw_time)
        self.offset = u32s(batch.offset)
        self.size = u32s(batch.size)
        self.kind = u32s(batch.kind)
        self.pid = i32s(batch.pid)
        self.filling = True
        self.run()

    def run(self) -> int:
        """The number of rows, or -1 with `fault` at the bad page or record."""
        page: cython.Py_ssize_t = 0
        row: cython.Py_ssize_t = 0
        with cython.nogil:
            while page < self.length and row >= 0:
                row = self.page(page, row)
                page += self.page_size
        return row

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def page(self, page: cython.Py_ssize_t, row: cython.Py_ssize_t) -> cython.Py_ssize_t:
        time: cython.ulonglong = load64(self.data, page, self.big)
        commit: cython.ulonglong = load(self.data, page + 8, self.long_size, self.big)
        start: cython.Py_ssize_t = page + 8 + self.long_size
        end: cython.Py_ssize_t = start + (commit & LENGTH_MASK)
        if end > page + self.page_size:
            self.fault = page
            return -1
        if not commit & EVENTS_LOST:
            return self.records(start, end, time, row)
        after: cython.Py_ssize_t = self.records(start, end, time, row + 1)
        if self.filling:
            self.time[row] = self.time[row + 1] if after > row + 1 else time
            self.offset[row] = end
            if commit & COUNT_STORED and end + self.long_size <= page + self.page_size:
                self.size[row] = self.long_size
            self.kind[row] = LOST
            self.pid[row] = -1
        return after

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def records(
        self,
        at: cython.Py_ssize_t,
        end: cython.Py_ssize_t,
        time: cython.ulonglong,
        row: cython.Py_ssize_t,
    ) -> cython.Py_ssize_t:
        data: cython.p_uchar = self.data
        big: cython.bint = self.big
        word: cython.uint
        code: cython.uint
        delta: cython.ulonglong
        second: cython.ulonglong
        payload: cython.Py_ssize_t
        size: cython.Py_ssize_t
        while at < end:
            if at + 4 > end:
                break
            word = load32(data, at, big)
            code = word >> DELTA_BITS if big else word & 31
            delta = word & LENGTH_MASK if big else word >> 5
            if self.old:
                code = _modern(code, big)
                if code == PADDING:
                    return row
            if 0 < code <= LARGEST_SMALL:
                payload = at + 4
                size = code * 4
            elif code == PADDING and delta == 0:
                return row  # the rest of the page is unused
            elif at + 8 > end:
                break
            else:
                second = load32(data, at + 4, big)
                if code > PADDING:
                    delta += second << DELTA_BITS
                    time = time + delta if code == TIME_EXTEND else time & ~STAMP_MASK | delta
                    at += 8
                    continue
                if second < 4:
                    break
                payload = at + 8
                size = (second - 1) >> 2 << 2
            if payload + size > end:
                break
            time = (time + delta) & U64
            at = payload + size
            if code == PADDING:
                continue
            if self.filling:
                self.time[row] = time
                self.offset[row] = payload
                self.size[row] = size
                self.kind[row] = load16(data, payload, big) if size else SHORT
                self.pid[row] = to_signed(load32(data, payload + 4, big), 4) if size >= 8 else -1
            row += 1
        if at < end:
            self.fault = at
            return -1
        return row


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _modern(code: cython.uint, big: cython.bint) -> cython.uint:
    """The old format's type and length as a type of today's."""
    kind: cython.uint = code >> 3 if big else code & 3
    if kind == OLD_EVENT:
        return code & 7 if big else code >> 2
    return TIME_EXTEND if kind == OLD_TIME_EXTEND else PADDING
