"""Keeping the selected events of a trace.dat.

CPUs and buffers are chosen by whole streams, which are never read. Anything else is walked and
matched on the pool, and what stays is packed into fresh pages. A buffer that is left out stays as
an empty one, with its statistics: trace-cmd indents a report by the longest buffer's name.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from tracekit.events.match import Follower, Matcher, Verdict
from tracekit.events.patterns import find_instances
from tracekit.events.roster import Census
from tracekit.events.sieve import FIRST_FATES
from tracekit.ftrace.pack import Packer, pack
from tracekit.io.pool import Pool
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import BLOCK_BYTES, Block, Memory
from tracekit.model.rows import take
from tracekit.model.selection import Numbers, Selection
from tracekit.tracedat import batches, span
from tracekit.tracedat.chunks import CHUNK_BYTES
from tracekit.tracedat.model import Buffer, Stream, TraceDat

_FEW_STREAMS = 8  # past this many read at once, each is read in small parts


class _Start(NamedTuple):
    """What is known of the first blocks of a stream, which keep no event."""

    blocks: int = 0
    weight: int = 0
    fates: bytes = FIRST_FATES
    marks: tuple[Batch, ...] = ()  # their lost-event marks, as one
    is_all: bool = False


def select(trace: TraceDat, selection: Selection) -> TraceDat:
    return Selector(trace, selection).result()


class Selector:
    """`whole` is the trace that this one was cut from, which may tell more of its threads."""

    def __init__(
        self, trace: TraceDat, selection: Selection, whole: TraceDat | None = None
    ) -> None:
        names = [buffer.name for buffer in trace.buffers]
        buffers = find_instances(trace.name, names, selection.instances)

        def chosen(index: int, _: Buffer, stream: Stream) -> Stream | None:
            on_cpu = not selection.cpus or stream.cpu in selection.cpus
            return stream if on_cpu and (not selection.instances or index in buffers) else None

        self._trace, self._whole = trace, whole
        self._chosen = trace.map_streams(chosen)
        self._selection = selection._replace(cpus=Numbers(), instances=())
        self._starts: dict[tuple[int, int], _Start] = {}
        self._reading = 0
        if self._selection:
            self._catalog = batches.catalog(trace)
            self._walker = batches.Walker(trace)
            self._matcher = Matcher(self._catalog, self._selection)
            self._informed = not (self._matcher.needs_names or self._matcher.needs_threads)

    def result(self) -> TraceDat:
        def selected(index: int, _: Buffer, stream: Stream) -> Stream:
            return stream._replace(blocks=lambda pool: self._blocks(index, stream, pool))

        trace = self._chosen.map_streams(selected) if self._selection else self._chosen
        return trace._replace(dropped_names=trace.dropped_names or self._task_names)

    def finds_event(self, pool: Pool) -> bool:
        """Reads as far as the first match. The result does not read that stretch again."""
        if not self._selection:
            return next(span.first_times(self._chosen, pool), None) is not None
        self._inform(pool)
        pool.begin(self._chosen.weight())
        for index, _, stream in self._chosen.streams():
            start, follower = _Start(), Follower()
            for block, kept in self._kept(index, stream.cpu, stream.blocks(pool), follower, pool):
                if any(kind != LOST for kind in kept.kind):
                    self._starts[index, stream.cpu] = start
                    return True
                marks = start.marks
                if kept.rows:
                    (page,) = pack([*marks, kept], self._walker.forms[index])
                    marks = (self._walker(page, index, stream.cpu),)
                start = _Start(start.blocks + 1, start.weight + block.weight, follower.fates, marks)
            self._starts[index, stream.cpu] = start._replace(is_all=True)
        return False

    def _blocks(self, index: int, stream: Stream, pool: Pool) -> Iterator[Block]:
        self._inform(pool)
        form = self._walker.forms[index]
        start = self._starts.get((index, stream.cpu), _Start())
        pool.advance(start.weight)
        blocks = () if start.is_all else islice(stream.blocks(pool), start.blocks, None)
        self._reading += 1
        try:
            # A job in time order reads every stream at once, so each must hold little.
            crowded = self._reading > _FEW_STREAMS
            source = (p for block in blocks for p in block.parts(form.size)) if crowded else blocks
            packer = Packer(form, CHUNK_BYTES if crowded else BLOCK_BYTES)
            found = self._kept(index, stream.cpu, source, Follower(start.fates), pool)
            for batch in chain(start.marks, (kept for _, kept in found)):
                yield from map(Memory, packer.add(batch))
            if data := packer.finish():
                del packer
                yield Memory(data)
        finally:
            self._reading -= 1

    def _kept(
        self, index: int, cpu: int, blocks: Iterable[Block], follower: Follower, pool: Pool
    ) -> Iterator[tuple[Block, Batch]]:
        def judge(block: Block) -> tuple[Block, Batch, Verdict]:
            batch = self._walker(block, index, cpu)
            verdict = self._matcher.judge(batch)
            return block, batch if verdict.unsettled else take(batch, verdict.mask), verdict

        for block, batch, verdict in pool.map(judge, blocks, ahead=self._reading > 1):
            mask = follower.mask(verdict)
            pool.advance(block.weight)
            yield block, take(batch, mask) if verdict.unsettled else batch

    def _inform(self, pool: Pool) -> None:
        """Tell the matcher of the trace's tasks, which takes a pass over every stream."""
        if self._informed:
            return
        catalog, matcher = self._catalog, self._matcher
        census = Census(catalog, matcher.needs_names, matcher.needs_threads)
        # A thread's birth is told only once, perhaps before the cut.
        births = matcher.needs_threads and any(n == "task_newtask" for _, _, n in catalog.names())
        self._take(census, self._whole if self._whole and births else self._trace, pool)
        roster = census.roster(catalog.task_names() if matcher.needs_names else None)
        self._matcher = Matcher(catalog, self._selection, roster)
        self._informed = True

    def _task_names(self, pool: Pool) -> dict[int, bytes]:
        census = Census(batches.catalog(self._trace), processes=False)
        self._take(census, self._trace, pool)
        return census.roster().names.earliest()

    def _take(self, census: Census, trace: TraceDat, pool: Pool) -> None:
        if census:
            for _ in batches.scan(trace, pool, census.add):
                pass
            pool.begin(self._chosen.weight())
