"""A trace.dat's events in the order of `trace-cmd report`.

Every stream is open at once, so the more there are, the less is held of each.
"""

import codecs
from collections.abc import Iterator
from functools import partial

from tracekit.errors import UnsupportedError
from tracekit.events.order import compact, merge
from tracekit.events.tasks import Namer
from tracekit.io.pool import Pool
from tracekit.model.batch import Batch
from tracekit.model.blocks import Block, map_blocks
from tracekit.tracedat.batches import Walker, catalog
from tracekit.tracedat.model import Stream, TraceDat

_WHOLE_BLOCKS = 8  # up to this many streams are read in blocks, and more in their smallest parts
_READ_AHEAD = 64  # up to this many have their next batch made on the pool


def ordered(trace: TraceDat, pool: Pool) -> Iterator[Batch]:
    """Named batches in time order."""
    streams = [(index, stream) for index, _, stream in trace.streams()]
    if not streams and any(buffer.latency for buffer in trace.buffers):
        raise UnsupportedError(
            f"{trace.name}: holds a latency tracer's text, not events; "
            "`tracekit events` without --json prints it"
        )
    walk = Walker(trace)

    def blocks(index: int, stream: Stream) -> Iterator[Block]:
        page_size = trace.buffers[index].page_size
        for block in stream.blocks(pool):
            yield from block.parts(page_size) if len(streams) > _WHOLE_BLOCKS else (block,)
            pool.advance(block.weight)

    def batches(index: int, stream: Stream) -> Iterator[Batch]:
        def task(block: Block) -> Batch:
            batch = walk(block, index, stream.cpu)
            return batch if len(streams) <= _WHOLE_BLOCKS else compact(batch)

        if len(streams) > _READ_AHEAD:
            return map(task, blocks(index, stream))
        return pool.map(task, blocks(index, stream), ahead=1)

    formats = catalog(trace)
    more = partial(trace.dropped_names, pool) if trace.dropped_names else None
    namer = Namer(formats, formats.task_names(), more)
    pool.begin(trace.weight())
    return map(namer.name, merge([batches(*each) for each in streams]))


def latency_text(trace: TraceDat, pool: Pool) -> Iterator[str]:
    """The text of each latency buffer, a piece at a time."""
    streams = (stream for buffer in trace.buffers if buffer.latency for stream in buffer.streams)
    blocks = (block for stream in streams for block in stream.blocks(pool))
    pieces = map_blocks(pool, lambda block: block.load().replace(b"\0", b""), blocks)
    return codecs.iterdecode(pieces, "utf-8", "surrogateescape")
