"""Merging streams of batches into batches in time order.

The streams are the leaves of a tournament tree, and each fork knows the earliest row below it.
Only a stream's next row ever competes, so its own order stands even where its time steps back,
and a lost-event mark, which has its event's time, stays right before it. The left side wins a
tie. The merge remembers nothing else: to resume one, start each stream at its next row.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import cython

from tracekit.model.batch import COLUMN_TYPES, Batch, blank_batch

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, i32s, u8s, u32s, u64s
else:
    from tracekit.io.raw import copy, i32s, u8s, u32s, u64s

BATCH_ROWS = 1 << 13
_ROW_BYTES = 48  # of payload, on average
_SPARSE_BYTES = 512  # of pages for each row

MOVED = cython.declare(cython.int, 0)
DRAINED = cython.declare(cython.int, 1)  # moved, and it was the last of its batch
FULL = cython.declare(cython.int, 2)  # not moved: the output has no room


def merge(streams: Sequence[Iterable[Batch]], rows: int = BATCH_ROWS) -> Iterator[Batch]:
    """The rows of all streams by `time`, ties going to the earlier stream.

    One batch of each stream is held at a time. Those that come out have up to `rows` rows, with
    their payloads copied, and are not named.
    """
    if not streams:
        return
    root: _Node = _tree(streams)
    out: _Rows = _Rows()
    while not root.done:
        out.open(blank_batch(bytearray(max(rows * _ROW_BYTES, root.next_size())), rows))
        while not root.done and root.pour(out) == DRAINED:
            root.refill()
        yield out.close()


def compact(batch: Batch) -> Batch:
    """The batch without its pages if they are mostly padding, for one that is held a long time."""
    if len(batch.data) <= _SPARSE_BYTES * (batch.rows + 1):
        return batch
    rows: _Rows = _Rows()
    out: _Rows = _Rows()
    rows.open(batch)
    out.open(blank_batch(bytearray(sum(batch.size)), batch.rows))
    for _ in range(batch.rows):
        rows.move(out)
    return out.close()


def _tree(streams: Sequence[Iterable[Batch]]) -> _Node:
    node: _Node = _Node()
    half = len(streams) // 2
    node.leaf = not half
    if half:
        node.left, node.right = _tree(streams[:half]), _tree(streams[half:])
        node.settle()
    else:
        node.batches = iter(streams[0])
        node.rows = _Rows()
        node.refill()
    return node


@cython.final
@cython.cclass
class _Rows:
    """A batch, and how far it has been read or written."""

    batch: Batch
    data: cython.p_uchar
    time: cython.p_ulonglong
    raw_time: cython.p_ulonglong
    offset: cython.p_uint
    size: cython.p_uint
    kind: cython.p_uint
    pid: cython.p_int
    cpu: cython.p_int
    buffer: cython.p_uint
    row: cython.Py_ssize_t
    count: cython.Py_ssize_t
    used: cython.Py_ssize_t
    room: cython.Py_ssize_t

    def open(self, batch: Batch) -> None:
        self.batch = batch
        self.data = u8s(batch.data)
        self.time = u64s(batch.time)
        self.raw_time = u64s(batch.raw_time)
        self.offset = u32s(batch.offset)
        self.size = u32s(batch.size)
        self.kind = u32s(batch.kind)
        self.pid = i32s(batch.pid)
        self.cpu = i32s(batch.cpu)
        self.buffer = u32s(batch.buffer)
        self.count = batch.rows
        self.room = len(batch.data)
        self.row = self.used = 0

    def close(self) -> Batch:
        """The batch, cut to the rows written."""
        for name in COLUMN_TYPES:
            del getattr(self.batch, name)[self.row :]
        return self.batch

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def move(self, out: _Rows) -> cython.int:
        i: cython.Py_ssize_t = self.row
        j: cython.Py_ssize_t = out.row
        size: cython.Py_ssize_t = self.size[i]
        if j == out.count or out.used + size > out.room:
            return FULL
        copy(out.data, out.used, self.data, self.offset[i], size)
        out.time[j] = self.time[i]
        out.raw_time[j] = self.raw_time[i]
        out.offset[j] = out.used
        out.size[j] = size
        out.kind[j] = self.kind[i]
        out.pid[j] = self.pid[i]
        out.cpu[j] = self.cpu[i]
        out.buffer[j] = self.buffer[i]
        out.used += size
        out.row += 1
        self.row += 1
        return DRAINED if self.row == self.count else MOVED


@cython.final
@cython.cclass
class _Node:
    """A stream, or a fork over two halves of the streams."""

    time: cython.ulonglong  # of the next row
    done: cython.bint
    leaf: cython.bint
    from_right: cython.bint  # where the next row is
    left: _Node
    right: _Node
    rows: _Rows
    batches: Iterator[Batch]

    def refill(self) -> None:
        """Give the stream that was just drained its next batch."""
        if not self.leaf:
            (self.right if self.from_right else self.left).refill()
            self.settle()
            return
        for batch in self.batches:
            if batch.rows:
                self.rows.open(batch)
                self.time = self.rows.time[0]
                self.done = False
                return
        self.rows = _Rows()
        self.time = 0
        self.done = True

    def next_size(self) -> int:
        if self.leaf:
            return self.rows.size[self.rows.row]
        return (self.right if self.from_right else self.left).next_size()

    def pour(self, out: _Rows) -> int:
        """Move rows until a batch is drained or the output is full."""
        status: cython.int = MOVED
        with cython.nogil:
            while status == MOVED:
                status = self.step(out)
        return status

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(self, out: _Rows) -> cython.int:
        status: cython.int
        if self.leaf:
            status = self.rows.move(out)
            if status == MOVED:
                self.time = self.rows.time[self.rows.row]
            return status
        status = self.right.step(out) if self.from_right else self.left.step(out)
        if status == MOVED:
            self.settle()
        return status

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def settle(self) -> cython.void:
        self.from_right = self.left.done or (
            not self.right.done and self.right.time < self.left.time
        )
        self.time = self.right.time if self.from_right else self.left.time
        self.done = self.left.done and self.right.done
