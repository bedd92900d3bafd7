"""Sorted batches that wait for their turn: in memory while they are few, else in a spool.

A file with no rounds, or with very long ones, waits here whole. It is made of few ordered
stretches, about one a CPU, so few batches overlap in time, and only those are loaded together.
"""

import heapq
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count

from tracekit.events.order import merge
from tracekit.io.scratch import Scratch
from tracekit.model.batch import COLUMN_TYPES, Batch
from tracekit.model.times import LAST_TIME

HELD_BYTES = 24 << 20
_PART_ROWS = 2048  # what is loaded at once of a spooled batch
_ROW_BYTES = sum(array(code).itemsize for code in COLUMN_TYPES.values())
_PART = struct.Struct("II")  # rows, and bytes of data
_SPOOL = "the scratch file for sorting"


def in_turn(stamped: Iterable[tuple[Batch, int]], spool_dir: str | None) -> Iterator[Batch]:
    """Sorted batches, each with a time that no later one goes back before, as one sorted run."""
    with closing(Backlog(spool_dir)) as backlog:
        for batch, shown in stamped:
            backlog.add(batch)
            yield from backlog.release(shown)
        yield from backlog.release(LAST_TIME)


class _Waiting:
    """What is left of one batch: rows at hand, then a stretch of the spool."""

    def __init__(self, batch: Batch | None, at: int = 0, end: int = 0, cost: int = 0) -> None:
        self.batch = batch
        self.row = 0
        self.at = at
        self.end = end
        self.cost = cost


class Backlog:
    def __init__(self, spool_dir: str | None) -> None:
        self._spool_dir = spool_dir
        self._spool: Scratch | None = None
        self._heap: list[tuple[int, int, _Waiting]] = []  # by next time, then order of arrival
        self._arrivals = count()
        self._held = 0

    def close(self) -> None:
        if self._spool:
            self._spool.close()
            self._spool = None

    def add(self, batch: Batch) -> None:
        if not batch.rows:
            return
        cost = len(batch.data) + batch.rows * _ROW_BYTES
        if self._held + cost > HELD_BYTES:
            waiting = self._spill(batch)
        else:
            waiting = _Waiting(batch, cost=cost)
            self._held += cost
        heapq.heappush(self._heap, (batch.time[0], next(self._arrivals), waiting))

    def release(self, limit: int) -> Iterator[Batch]:
        """The rows up to `limit`, by time and then by arrival."""
        heap = self._heap
        while heap and heap[0][0] <= limit:
            # Go as far as the first place where rows that are not at hand could come next.
            bound = (limit, 1 << 64)
            taken = []
            while heap and heap[0][:2] <= bound:
                _, arrival, waiting = heapq.heappop(heap)
                batch = waiting.batch or self._load(waiting)
                bound = min(bound, (batch.time[-1], arrival))
                taken.append((arrival, waiting, batch))
            pieces = []
            for arrival, waiting, batch in sorted(taken):
                find = bisect_right if arrival <= bound[1] else bisect_left
                start, waiting.row = waiting.row, find(batch.time, bound[0], waiting.row)
                columns = (getattr(batch, name)[start : waiting.row] for name in COLUMN_TYPES)
                pieces.append(Batch._make((batch.data, *columns, None, ())))
                if waiting.row == batch.rows and waiting.at < waiting.end:
                    batch = self._load(waiting)
                if waiting.row < batch.rows:
                    heapq.heappush(heap, (batch.time[waiting.row], arrival, waiting))
                else:
                    self._held -= waiting.cost
            yield from pieces if len(pieces) == 1 else merge([[piece] for piece in pieces])
        if self._spool and not any(waiting.end for _, _, waiting in heap):
            self.close()

    def _spill(self, batch: Batch) -> _Waiting:
        spool = self._spool = self._spool or Scratch(self._spool_dir, _SPOOL)
        start = spool.size
        for part in merge([[batch]], _PART_ROWS):
            used = part.offset[-1] + part.size[-1]
            spool.sink.write(_PART.pack(part.rows, used))
            for name in COLUMN_TYPES:
                spool.sink.write(getattr(part, name).tobytes())
            spool.sink.write(memoryview(part.data)[:used])
        spool.flush()
        return _Waiting(None, start, spool.size)

    def _load(self, waiting: _Waiting) -> Batch:
        def read(size: int) -> bytes:
            assert self._spool
            waiting.at += size
            return self._spool.read(waiting.at - size, size)

        rows, used = _PART.unpack(read(_PART.size))
        columns = [array(code, read(rows * array(code).itemsize)) for code in COLUMN_TYPES.values()]
        waiting.batch, waiting.row = Batch._make((read(used), *columns, None, ())), 0
        return waiting.batch
