"""Places in a stream, as offsets into its plain bytes, and the blocks between two of them.

An event is at the offset of its payload. A lost-event mark goes with the first event of its
page, or with the page itself if that is empty. So cuts at any offsets put each event and each
mark in exactly one stretch.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from tracekit.ftrace.pack import pack
from tracekit.model.batch import LOST
from tracekit.model.blocks import Block, Memory, joined
from tracekit.model.rows import take
from tracekit.tracedat.finder import Finder
from tracekit.tracedat.span import Probe, pages_of


class Ruler:
    def __init__(self, blocks: Sequence[Block], probe: Probe) -> None:
        self.blocks = blocks
        self.probe = probe
        self.starts = array("Q", accumulate((block.size for block in blocks), initial=0))
        self.end = self.starts[-1]
        self._finder = Finder(blocks, probe)

    def at_time(self, time: int) -> tuple[int, int | None]:
        """The place and time of the first event from `time` on, in a stream that is in order."""
        if not self.blocks:
            return 0, None
        found = self._finder.find(time)
        at = self.starts[found.block] + sum(part.size for part in found.parts[: found.part])
        batch = found.batch
        for row in range(bisect_left(batch.time, time), batch.rows):
            if batch.kind[row] != LOST:
                return at + batch.offset[row], batch.time[row]
        return self.end if found.following is None else at + len(batch.data), found.following

    def between(self, start: int, end: int) -> Sequence[Block]:
        if start >= end:
            return ()
        first = bisect_right(self.starts, start) - 1
        last = bisect_left(self.starts, end) - 1

        def edge(index: int) -> list[Block]:
            at = self.starts[index]
            return self._within(self.blocks[index], start - at, end - at)

        if first == last:
            return edge(first)
        return joined(edge(first), self.blocks[first + 1 : last], edge(last))

    def _within(self, block: Block, start: int, end: int) -> list[Block]:
        """What `block` holds from `start` to `end`, which count from its own start."""
        form = self.probe.form
        if start <= 0 and end >= block.size:
            return [block]
        if end <= 0 or start >= block.size:
            return []
        if block.size == form.size:
            batch = self.probe.walk(block)
            places = [batch.offset[row] for row in range(batch.rows)]
            if LOST in batch.kind[:1]:
                places[0] = places[1] if batch.rows > 1 else 0
            mask = bytearray(start <= place < end for place in places)
            return [block] if mask and all(mask) else list(pack([take(batch, mask)], form))
        parts = block.parts(form.size)
        finer = parts if len(parts) > 1 else pages_of(block, form.size)
        places = list(accumulate((part.size for part in finer), initial=0))
        kept = [
            piece
            for part, at in zip(finer, places, strict=False)
            for piece in self._within(part, start - at, end - at)
        ]
        if finer is parts or not kept:
            return kept
        return [Memory(b"".join(page.load() for page in kept))]
