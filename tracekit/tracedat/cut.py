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

from tracekit.ftrace.pack import pack
from tracekit.io.pool import Pool
from tracekit.io.raw import COMPILED
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import Block, Memory, joined
from tracekit.model.rows import in_window, rows_of_kind, take
from tracekit.model.window import Window
from tracekit.tracedat.batches import Walker
from tracekit.tracedat.clocks import is_ordered
from tracekit.tracedat.finder import Finder, OutOfOrderError
from tracekit.tracedat.model import Buffer, Stream, TraceDat
from tracekit.tracedat.span import Probe

# Up to this many blocks, walking them all is about as quick as bisecting, and assumes no order.
_SHORT_STREAM = 4 if COMPILED else 1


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
        mask = self.mask(batch)
        if 1 not in mask:
            return []
        if 0 not in mask:
            return [block]
        return [Memory(b"".join(self._kept_pages(batch, mask)))]

    def _kept_pages(self, batch: Batch, mask: bytearray) -> Iterator[bytes]:
        """Runs of pages that stay whole, and between them the repacked ones."""
        form, data = self.probe.form, bytes(batch.data)

        def page_at(row: int) -> int:
            # A mark's offset is the end of its page's records, which can be the end of the page.
            return (batch.offset[row] - 1) // form.size * form.size if row >= 0 else len(data)

        def first_row(at: int) -> int:
            return bisect_left(range(batch.rows), at, key=page_at)

        row = mask.find(1)
        while row >= 0:
            start = page_at(row)
            first = first_row(start)
            end = page_at(mask.find(0, first))
            if end > start:
                yield data[start:end]
            else:
                end = start + form.size
                page = self.probe.walk(Memory(data[start:end]))
                kept = take(page, mask[first : first + page.rows])
                yield from (block.load() for block in pack([kept], form))
            row = mask.find(1, first_row(end))


def _scanned(blocks: Iterable[Block], sieve: Sieve, pool: Pool) -> Iterator[Block]:
    for block, batch in pool.map(lambda block: (block, sieve.probe.walk(block)), blocks):
        kept = sieve.sift(block, batch)
        if block not in kept:
            pool.advance(block.weight)
        yield from kept


def _bisected(blocks: Sequence[Block], sieve: Sieve) -> Sequence[Block]:
    finder = Finder(blocks, sieve.probe)
    first, last = finder.find(sieve.window.start), finder.find(sieve.window.end + 1)
    head = sieve.sift(first.parts[first.part], first.batch) if first[:2] < last[:2] else []
    inner = first.parts[first.part + 1 : last.part]
    if first.block < last.block:
        whole = blocks[first.block + 1 : last.block]
        inner = joined(first.parts[first.part + 1 :], whole, last.parts[: last.part])
    tail = sieve.sift(last.parts[last.part], last.batch)
    # Going on to the first row past the end finds a mark whose gap began inside the window.
    for block in joined(last.parts[last.part + 1 :], blocks[last.block + 1 :]):
        if sieve.previous > sieve.window.end:
            break
        tail += sieve.sift(block, sieve.probe.walk(block))
    return joined(head, inner, tail)
