"""When a trace's events begin and end, found by reading as few pages as possible."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from tracekit.io.pool import Pool
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import Block, Lazy, Memory
from tracekit.tracedat.batches import Walker
from tracekit.tracedat.model import Stream, TraceDat
from tracekit.tracedat.options import overrun_cpus


def pages_of(block: Block, page_size: int) -> Sequence[Block]:
    data = block.load()

    def page(index: int) -> Block:
        at = index * page_size
        return Memory(data[at : at + page_size], block, at)

    return Lazy(len(data) // page_size, page)


class Probe:
    """Looks at single pages of one stream."""

    def __init__(self, walker: Walker, buffer: int, cpu: int) -> None:
        self._walker = walker
        self._buffer = buffer
        self._cpu = cpu
        self.form = walker.forms[buffer]

    def walk(self, block: Block) -> Batch:
        return self._walker(block, self._buffer, self._cpu)

    def pages(self, blocks: Iterable[Block], step: int = 1) -> Iterator[Batch]:
        """A batch for each page of `blocks` that is not blank; backwards if `step` is -1."""
        size = self.form.size
        for block in blocks if step > 0 else _backwards(blocks):
            for part in block.parts(size)[::step]:
                for page in pages_of(part, size)[::step]:
                    if any(page.load()[8 : self.form.header_size]):
                        yield self.walk(page)

    def first(self, blocks: Iterable[Block]) -> int | None:
        """The time of the first event."""
        return next((page.time[0] for page in self.pages(blocks) if _has_event(page)), None)

    def last(self, blocks: Iterable[Block]) -> int | None:
        if isinstance(blocks, Sequence):
            return next((p.time[-1] for p in self.pages(blocks, -1) if _has_event(p)), None)
        latest = None
        for block in blocks:
            time = self.last([block])
            latest = latest if time is None else time
        return latest


def _backwards(blocks: Iterable[Block]) -> Iterator[Block]:
    """Of a stream that can only be read forwards, just the last few blocks."""
    return reversed(blocks if isinstance(blocks, Sequence) else deque(blocks, maxlen=4))


def _has_event(page: Batch) -> bool:
    return page.rows > 0 and page.kind[-1] != LOST


def probes(trace: TraceDat) -> Iterator[tuple[str, Stream, Probe]]:
    walker = None
    for index, buffer, stream in trace.streams():
        walker = walker or Walker(trace)
        yield buffer.name, stream, Probe(walker, index, stream.cpu)


def first_times(trace: TraceDat, pool: Pool) -> Iterator[int]:
    """The time of each stream's first event, for the streams that have one."""
    times = (probe.first(stream.blocks(pool)) for _, stream, probe in probes(trace))
    return (time for time in times if time is not None)


def first_time(trace: TraceDat, pool: Pool) -> int | None:
    return min(first_times(trace, pool), default=None)


def last_time(trace: TraceDat, pool: Pool) -> int | None:
    times = (probe.last(stream.blocks(pool)) for _, stream, probe in probes(trace))
    return max((time for time in times if time is not None), default=None)


def common_start(trace: TraceDat, pool: Pool) -> int | None:
    """The latest first event among the CPUs whose buffer wrapped; None if none did."""
    overrun = overrun_cpus(trace)
    starts = []
    for name, stream, probe in probes(trace):
        wrapped = (name, stream.cpu) in overrun
        for page in probe.pages(stream.blocks(pool)):
            wrapped = wrapped or LOST in page.kind[:1]
            if _has_event(page):
                starts += [page.time[0]] * wrapped
                break
    return max(starts, default=None)
