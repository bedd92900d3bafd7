"""Lost events. A batch has a row for each gap, but whoever counts events must not meet one.

So a gap is told with the next event on its CPU.
"""

from __future__ import annotations

from typing import NamedTuple

import cython

from tracekit.model.batch import LOST, Batch
from tracekit.model.formats import Catalog
from tracekit.model.rows import rows_of_kind

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, u32s
else:
    from tracekit.io.raw import i32s, u32s


class Gap(NamedTuple):
    """Events that were recorded on one CPU before `time`, and lost."""

    time: int
    cpu: int
    instance: str
    events: int | None  # how many; None if the trace does not say


def gap_at(catalog: Catalog, batch: Batch, row: int) -> Gap:
    count = int.from_bytes(batch.payload(row)[:8], "big" if catalog.big_endian else "little")
    instance = catalog.instances[batch.buffer[row]]
    return Gap(batch.time[row], batch.cpu[row], instance, count if batch.size[row] else None)


class Gaps:
    """Finds the event after each gap, in the batches of one pass."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._waiting: dict[tuple[int, int], Gap] = {}

    def before(self, batch: Batch) -> dict[int, Gap]:
        """By row, the gap before each event that has one. Gaps with no event between add up."""
        marks = [(0, stream, gap) for stream, gap in self._waiting.items()]
        for row in rows_of_kind(batch, LOST):
            stream = batch.buffer[row], batch.cpu[row]
            marks.append((row, stream, gap_at(self._catalog, batch, row)))
        self._waiting = {}
        found: dict[int, Gap] = {}
        following: dict[tuple[int, int], int] = {}
        for row, stream, gap in marks:
            if following.get(stream, -1) < row:
                following[stream] = _next_event(batch, row, *stream)
            event = following[stream]
            if event < batch.rows:
                found[event] = _joined(found.get(event), gap)
            else:
                self._waiting[stream] = _joined(self._waiting.get(stream), gap)
        return found

    def left(self) -> list[Gap]:
        """The gaps that no event has followed."""
        return list(self._waiting.values())


def _joined(first: Gap | None, second: Gap) -> Gap:
    if first is None:
        return second
    if first.events is None or second.events is None:
        return second._replace(events=None)
    return second._replace(events=first.events + second.events)


def _next_event(batch: Batch, row: cython.Py_ssize_t, buffer: cython.uint, cpu: cython.int) -> int:
    """The stream's first event from `row` on; `batch.rows` if it has none."""
    rows: cython.Py_ssize_t = batch.rows
    kinds: cython.p_uint = u32s(batch.kind)
    cpus: cython.p_int = i32s(batch.cpu)
    buffers: cython.p_uint = u32s(batch.buffer)
    lost: cython.uint = LOST
    while row < rows and (cpus[row] != cpu or buffers[row] != buffer or kinds[row] == lost):
        row += 1
    return row
