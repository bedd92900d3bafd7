"""Finding where pieces end, by going through every event in merged order.

The rows that are merged carry no payload: `raw_time` holds a row's place in its stream, `pid`
what it costs, and `buffer` the stream's number.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator

import cython

from tracekit.model import batch as batches
from tracekit.model.batch import Batch, column

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, u32s, u64s
else:
    from tracekit.io.raw import i32s, u32s, u64s

LOST = cython.declare(cython.uint, batches.LOST)
BYTE = 16  # costs are in sixteenths of a byte, since a compressed event takes only a few


def priced(batch: Batch, stream: int, start: cython.ulonglong, stored: int | None) -> Batch:
    """`batch`, which lies at `start`, ready to merge. Each event costs 1, or else its share of
    the `stored` bytes, by the room that it takes up to the next event."""
    rows: cython.Py_ssize_t = batch.rows
    places, costs = column("Q", rows), column("i", rows)
    place: cython.p_ulonglong = u64s(places)
    cost: cython.p_int = i32s(costs)
    offset: cython.p_uint = u32s(batch.offset)
    kind: cython.p_uint = u32s(batch.kind)
    plain: cython.ulonglong = len(batch.data)
    total: cython.ulonglong = (stored or 0) * BYTE
    above: cython.ulonglong = total
    below: cython.ulonglong
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows - 1, -1, -1):
            if kind[i] != LOST:
                place[i] = start + offset[i]
                below = total * offset[i] // plain if i else 0
                cost[i] = min(above - below, 0x7FFF_FFFF) if total else 1
                above = below
    blank = column("I", rows)
    return batch._replace(
        data=b"",
        raw_time=places,
        offset=blank,
        size=blank,
        pid=costs,
        buffer=column("I", rows, stream),
    )


def cuts(
    merged: Iterable[Batch], streams: int, budget: cython.ulonglong, period: cython.ulonglong
) -> Iterator[array[int]]:
    """For each piece but the last, the place where it ends in every stream.

    A piece ends when its `budget` is spent or its `period` is over; 0 turns either off.
    """
    ends = column("Q", streams)
    end: cython.p_ulonglong = u64s(ends)
    spent: cython.ulonglong = 0
    opened: cython.ulonglong = 0  # the start of the piece's period
    started: cython.bint = False
    row: cython.Py_ssize_t
    rows: cython.Py_ssize_t
    for batch in merged:
        time: cython.p_ulonglong = u64s(batch.time)
        place: cython.p_ulonglong = u64s(batch.raw_time)
        cost: cython.p_int = i32s(batch.pid)
        kind: cython.p_uint = u32s(batch.kind)
        stream: cython.p_uint = u32s(batch.buffer)
        rows = batch.rows
        for row in range(rows):
            if kind[row] == LOST:
                continue
            if not started:
                started, opened = True, time[row]
            elif budget and spent + cost[row] > budget:
                spent = 0
                yield ends[:]
            elif period and time[row] >= opened and time[row] - opened >= period:
                opened += (time[row] - opened) // period * period
                yield ends[:]
            spent += cost[row]
            end[stream[row]] = place[row] + 1
