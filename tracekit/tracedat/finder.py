"""Finding a time in a stream by bisection, first among its blocks and then among their parts.

That is right only if the stream is in order, so every probe doubles as a test of it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from tracekit.model.batch import Batch
from tracekit.model.blocks import Block, joined
from tracekit.model.times import LAST_TIME
from tracekit.tracedat.span import Probe

_SPREAD_PROBES = 8  # taken across a stream, beyond those that bisection needs
_EVENTLESS_RUN = 16  # blocks in a row without an event, past which probing is no cheaper


class OutOfOrderError(Exception):
    """Bisection cannot be trusted on this stream."""


class Found(NamedTuple):
    """No event before this part is at or after the time, and no event after it is before."""

    block: int
    part: int
    parts: Sequence[Block]  # all of that block's
    batch: Batch  # the part's rows
    following: int | None  # the time of the first event after the part, if there is one


class Finder:
    """For a stream that has blocks. It remembers its probes."""

    def __init__(self, blocks: Sequence[Block], probe: Probe) -> None:
        self._blocks = blocks
        self._probe = probe
        self._block_times: dict[int, int] = {}
        self._last: tuple[int, Sequence[Block], dict[int, int]] = (-1, (), {})

    def find(self, time: int) -> Found:
        blocks, probe = self._blocks, self._probe
        block = self._last_before(blocks, self._block_times, time)
        if block != self._last[0]:
            self._last = block, blocks[block].parts(probe.form.size), {}
        _, parts, part_times = self._last
        part = self._last_before(parts, part_times, time)
        # A step back matters most here, so this part and its two seams are checked in full.
        batch = probe.walk(parts[part])
        before = probe.last(joined(blocks[max(block - 1, 0) : block], parts[:part]))
        after = probe.first(joined(parts[part + 1 :], blocks[block + 1 :][:_EVENTLESS_RUN]))
        times = [before or 0, *batch.time, LAST_TIME if after is None else after]
        if times != sorted(times) or (after is None and block + _EVENTLESS_RUN < len(blocks)):
            raise OutOfOrderError
        return Found(block, part, parts, batch, after)

    def _last_before(self, blocks: Sequence[Block], seen: dict[int, int], time: int) -> int:
        """The last block whose first event is before `time`, or else the first block."""
        count = len(blocks)

        def first_from(index: int) -> int:
            if index not in seen:
                found = self._probe.first(blocks[index : index + _EVENTLESS_RUN])
                if found is None and index + _EVENTLESS_RUN < count:
                    raise OutOfOrderError
                seen[index] = LAST_TIME + 1 if found is None else found
            return seen[index]

        found = bisect_left(range(count), time, key=first_from)
        for step in range(_SPREAD_PROBES + 1):
            first_from((count - 1) * step // _SPREAD_PROBES)
        times = [seen[index] for index in sorted(seen)]
        if times != sorted(times):
            raise OutOfOrderError
        return max(found - 1, 0)
