"""A trace.dat's streams for a replay, from their start or from a place in each.

A place is a block and the bytes of it to pass over. A compressed block is named by its offset in
the file and the chunks before it, so that nothing has to hop there; a plain one by its index.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from tracekit.events.order import compact
from tracekit.io.pool import Pool
from tracekit.model.blocks import Block, Memory
from tracekit.state.tables import Piece, Place, Position
from tracekit.tracedat.batches import Walker
from tracekit.tracedat.chunks import ChunkedStream, Chunks
from tracekit.tracedat.model import Stream, TraceDat

_HELD_BYTES = 8 << 20  # of pages, for all streams together
_READ_AHEAD = 64  # up to this many streams have their next batch made on the pool


class _Joined(Block):
    def __init__(self, parts: Sequence[Block]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(part.size for part in parts)]
        self.size = self._starts.pop()

    def load(self) -> bytes:
        return b"".join([part.load() for part in self._parts])

    def place(self, at: int) -> tuple[str, int]:
        index = sum(start <= at for start in self._starts) - 1
        return self._parts[index].place(at - self._starts[index])


def streams(
    trace: TraceDat, pool: Pool, positions: Sequence[Position] | None
) -> list[Iterator[Piece]]:
    """A replay that is resumed is short, so it reads little at a time, and without threads."""
    listed = [(index, stream) for index, _, stream in trace.streams()]
    walk = Walker(trace)
    step = 0 if positions else _HELD_BYTES // max(len(listed), 1)

    def pieces(index: int, stream: Stream, start: Place | None) -> Iterator[Piece]:
        page = trace.buffers[index].page_size

        def task(item: tuple[Place, Block]) -> Piece:
            (where, before, skip), block = item
            batch = walk(block, index, stream.cpu)
            offsets = batch.offset
            # A mark's offset is the end of its page's records, which may be the end of the page.
            return Piece(
                compact(batch) if block.size > step else batch,
                lambda row, _: (where, before, skip + (offsets[row] - 1) // page * page),
            )

        items = _blocks(stream, pool, start, page, step)
        threaded = not positions and len(listed) <= _READ_AHEAD
        return pool.map(task, items, ahead=1) if threaded else map(task, items)

    if positions is None:
        return [pieces(*each, None) for each in listed]
    return [
        pieces(*each, position.place) if position.place else iter(())
        for each, position in zip(listed, positions, strict=False)
    ]


def _blocks(
    stream: Stream, pool: Pool, start: Place | None, page: int, step: int
) -> Iterator[tuple[Place, Block]]:
    """The stream in blocks of about `step` bytes, each with its place."""
    blocks = stream.blocks(pool)
    index, before, skip = start or (0, 0, 0)
    skip -= skip % page  # a place comes from a file; the caller checks the row that it leads to
    chunked = isinstance(blocks, ChunkedStream)
    if start and isinstance(blocks, ChunkedStream):
        blocks = blocks.resumed(index, before)
    elif start and isinstance(blocks, Sequence):
        blocks = blocks[index:]
    for block in blocks:
        where = block.offset if chunked and isinstance(block, Chunks) else index
        at = 0
        for part in _cut(block, page, step):
            if at < skip < at + part.size:
                yield (where, before, skip), Memory(part.load()[skip - at :], part, skip - at)
            elif at >= skip:
                yield (where, before, at), part
            at += part.size
        pool.advance(block.weight)
        index, skip = index + 1, 0
        before += block.count if isinstance(block, Chunks) else 0


def _cut(block: Block, page: int, step: int) -> Sequence[Block]:
    if block.size <= step + step // 4:
        return (block,)
    parts = block.parts(page)
    count = step * len(parts) // block.size
    if count < 2:
        return parts
    return [_Joined(parts[at : at + count]) for at in range(0, len(parts), count)]
