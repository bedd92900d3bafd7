"""Cutting streams to a window of time.

Where a long stream is in order, its two edges are found by bisection, and what lies between them is
passed on unread. Otherwise every block is walked. Either way a block wholly inside the window
stays as it is stored, and only a page that straddles an edge is repacked.

    blocks  |     |     |  :  |     |     |  :  |     |
    parts               ||||||             ||||||
    pages                  #####           ####          # kept
                           ^ start            ^ end
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tracekit.ftrace.pack import pack
from tracekit.io.pool import Pool
from tracekit.io.raw import COMPILED
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import Block, Memory, joined
from tracekit.model.rows import in_window, rows_of_kind, take
from tracekit.model.times import LAST_TIME
from tracekit.model.window import Window
from tracekit.tracedat.batches import Walker
from tracekit.tracedat.clocks import is_ordered
from tracekit.tracedat.model import Buffer, Stream, TraceDat
from tracekit.tracedat.span import Probe, pages_of

# Up to this many blocks, walking them all is about as quick as bisecting, and assumes no order.
_SHORT_STREAM = 4 if COMPILED else 1
_SPREAD_PROBES = 8  # taken across a stream, beyond those that bisection needs, to test its order
_EVENTLESS_RUN = 16  # blocks in a row without an event, past which probing is no cheaper


class OutOfOrderError(Exception):
    """Bisection cannot be trusted on this stream."""


def cut(trace: TraceDat, window: Window) -> TraceDat:
    walker = Walker(trace)
    ordered = is_ordered(trace)

    def cut_stream(index: int, _: Buffer, stream: Stream) -> Stream:
        probe = Probe(walker, index, stream.cpu)

        def blocks(pool: Pool) -> Iterable[Block]:
            source = stream.blocks(pool)
            if ordered and isinstance(source, Sequence) and len(source) > _SHORT_STREAM:
                try:
                    return _bisected(source, Sieve(probe, window))
                except OutOfOrderError:
                    pass
            return _scanned(source, Sieve(probe, window), pool)

        return stream._replace(blocks=blocks)

    return trace.without_state().map_streams(cut_stream)


class Sieve:
    """Keeps what belongs to the window, of the blocks of one stream given in order.

    A mark stands for the gap since the event before it, and stays if that touches the window.
    """

    def __init__(self, probe: Probe, window: Window) -> None:
        self.probe = probe
        self.window = window
        self.previous = 0  # the time of the last row seen

    def mask(self, batch: Batch) -> bytearray:
        start, end = self.window
        mask = in_window(batch, start, end)
        for row in rows_of_kind(batch, LOST):
            gap = sorted((batch.time[row - 1] if row else self.previous, batch.time[row]))
            mask[row] = gap[0] <= end and gap[1] >= start
        self.previous = batch.time[-1] if batch.rows else self.previous
        return mask

    def sift(self, block: Block, batch: Batch) -> list[Block]:
        before = self.previous
        mask = self.mask(batch)
        if 1 not in mask:
            return []
        if 0 not in mask:
            return [block]
        if block.size == self.probe.form.size:
            return list(pack([take(batch, mask)], self.probe.form))
        self.previous = before
        return self.sift_pages(Memory(bytes(batch.data), block))

    def sift_pages(self, block: Block) -> list[Block]:
        pages = pages_of(block, self.probe.form.size)
        kept = b"".join(k.load() for page in pages for k in self.sift(page, self.probe.walk(page)))
        return [Memory(kept)] if kept else []


def _scanned(blocks: Iterable[Block], sieve: Sieve, pool: Pool) -> Iterator[Block]:
    for block, batch in pool.map(lambda block: (block, sieve.probe.walk(block)), blocks):
        kept = sieve.sift(block, batch)
        if block not in kept:
            pool.advance(block.weight)
        yield from kept


def _bisected(blocks: Sequence[Block], sieve: Sieve) -> Sequence[Block]:
    start, end = sieve.window
    index, parts, part = locate(blocks, sieve.probe, start)
    blocks = joined(parts[part:], blocks[index + 1 :])
    index, parts, part = locate(blocks, sieve.probe, end + 1)
    blocks, last = joined(blocks[:index], parts, blocks[index + 1 :]), index + part
    head = sieve.sift_pages(blocks[0]) if last else []
    tail: list[Block] = []
    # Going on to the first row past the end finds a mark whose gap began inside the window.
    for block in blocks[last:]:
        for piece in block.parts(sieve.probe.form.size):
            if sieve.previous <= end:
                tail += sieve.sift_pages(piece)
        if sieve.previous > end:
            break
    return joined(head, blocks[1:last], tail)


def locate(blocks: Sequence[Block], probe: Probe, time: int) -> tuple[int, Sequence[Block], int]:
    """The index of the block that holds `time`, its parts, and the index of the one that does.

    No event before that part is at or after `time`, and no event after it is before `time`.
    """
    index = _last_before(blocks, probe, time)
    parts = blocks[index].parts(probe.form.size)
    part = _last_before(parts, probe, time)
    # A step back matters most here, so this part and its two seams are checked in full.
    before = probe.last(joined(blocks[max(index - 1, 0) : index], parts[:part]))
    after = probe.first(joined(parts[part + 1 :], blocks[index + 1 : index + 2]))
    times = [before or 0, *probe.walk(parts[part]).time, LAST_TIME if after is None else after]
    if times != sorted(times):
        raise OutOfOrderError
    return index, parts, part


def _last_before(blocks: Sequence[Block], probe: Probe, time: int) -> int:
    """The last block whose first event is before `time`, or else the first block."""
    seen: dict[int, int] = {}

    def first_from(index: int) -> int:
        if index not in seen:
            found = probe.first(islice(blocks[index:], _EVENTLESS_RUN))
            if found is None and index + _EVENTLESS_RUN < len(blocks):
                raise OutOfOrderError
            seen[index] = LAST_TIME + 1 if found is None else found
        return seen[index]

    count = len(blocks)
    found = bisect_left(range(count), time, key=first_from)
    for step in range(_SPREAD_PROBES + 1):
        first_from((count - 1) * step // _SPREAD_PROBES)
    times = [seen[index] for index in sorted(seen)]
    if times != sorted(times):
        raise OutOfOrderError
    return max(found - 1, 0)
