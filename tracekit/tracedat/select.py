"""Keeping the selected events of a trace.dat.

CPUs and buffers are chosen by whole streams, which are never read. Anything else is walked and
matched on the pool, and what stays is packed into fresh pages. A buffer that is left out stays as
an empty one, with its statistics: trace-cmd indents a report by the longest buffer's name.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, starmap
from typing import NamedTuple

from tracekit.events.fields import kinds_in
from tracekit.events.match import Follower, Matcher, Verdict
from tracekit.events.patterns import find_instances
from tracekit.events.roster import Census
from tracekit.events.sieve import FIRST_FATES
from tracekit.ftrace.pack import Packer, pack
from tracekit.io.pool import Pool
from tracekit.model.batch import LOST, Batch
from tracekit.model.blocks import BLOCK_BYTES, PART_BYTES, Block, Memory
from tracekit.model.rows import take
from tracekit.model.selection import Numbers, Selection
from tracekit.tracedat import batches, span
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Stream, TraceDat

_FEW_STREAMS = 8  # past this many read at once, each is read in small parts
_OWN_PAGES = 64  # a block that keeps about this many is packed on the pool, apart from the others


class _Kept(NamedTuple):
    """What stays of a block."""

    batch: Batch
    weight: int = 0
    pages: bytes | None = None


class _Start(NamedTuple):
    """What is known of the first blocks of a stream, which keep no event."""

    blocks: int = 0
    weight: int = 0
    fates: bytes = FIRST_FATES
    marks: tuple[Batch, ...] = ()  # their lost-event marks, as one
    is_all: bool = False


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
        return trace.without_state()._replace(dropped_names=trace.dropped_names or self._task_names)

    def finds_event(self, pool: Pool) -> bool:
        """Reads as far as the first match. The result does not read that stretch again."""
        if not self._selection:
            return next(span.first_times(self._chosen, pool), None) is not None
        self._inform(pool)
        pool.begin(self._chosen.weight())
        for index, _, stream in self._chosen.streams():
            start, follower, blocks = _Start(), Follower(), stream.blocks(pool)
            for kept, weight, _pages in self._kept(index, stream.cpu, blocks, follower, pool):
                if any(kind != LOST for kind in kept.kind):
                    if isinstance(blocks, Sequence):  # else they may be cut otherwise next time
                        self._starts[index, stream.cpu] = start
                    return True
                marks = start.marks
                if kept.rows:
                    (page,) = pack([*marks, kept], self._walker.forms[index])
                    marks = (self._walker(page, index, stream.cpu),)
                start = _Start(start.blocks + 1, start.weight + weight, follower.fates, marks)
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
            found = self._kept(index, stream.cpu, source, Follower(start.fates), pool)
            packer = Packer(form, PART_BYTES if crowded else BLOCK_BYTES)
            yield from map(Memory, _packed(chain(map(_Kept, start.marks), found), packer))
        finally:
            self._reading -= 1

    def _kept(
        self, index: int, cpu: int, blocks: Iterable[Block], follower: Follower, pool: Pool
    ) -> Iterator[_Kept]:
        def judge(block: Block) -> tuple[_Kept, Verdict]:
            batch = self._walker(block, index, cpu)
            verdict = self._matcher.judge(batch)
            if verdict.unsettled:
                return _Kept(batch, block.weight), verdict
            kept, pages = take(batch, verdict.mask), None
            plenty = kept.rows * block.size >= _OWN_PAGES * form.size * max(batch.rows, 1)
            if plenty and kept.kind[-1] != LOST:
                packer = Packer(form, 2 * block.size)
                pages = b"".join([*packer.add(kept), packer.finish()])
            return _Kept(kept, block.weight, pages), verdict

        def settle(kept: _Kept, verdict: Verdict) -> _Kept:
            mask = follower.mask(verdict)
            pool.advance(kept.weight)
            return kept._replace(batch=take(kept.batch, mask)) if verdict.unsettled else kept

        form = self._walker.forms[index]
        crowded, ahead = self._reading > _FEW_STREAMS, int(self._reading > 1)
        return starmap(settle, map(judge, blocks) if crowded else pool.map(judge, blocks, ahead))

    def _inform(self, pool: Pool) -> None:
        """Tell the matcher of the trace's tasks, which may take a pass over every stream."""
        if self._informed:
            return
        catalog, matcher = self._catalog, self._matcher
        census = Census(catalog, matcher.needs_names, matcher.needs_threads)
        kinds = {f"{system}:{name}": kind for kind, system, name in catalog.names()}
        if matcher.needs_threads and "task:task_newtask" in kinds:
            # A thread's birth is told only once, perhaps before the cut.
            self._take(census, self._whole or self._trace, pool)
        elif matcher.needs_names or self._opens_with(kinds.get("ftrace:user_stack"), pool):
            self._take(census, self._trace, pool)
        roster = census.roster(catalog.task_names() if matcher.needs_names else None)
        for tid, pid in _saved_processes(self._trace):
            roster.processes.add(tid, pid, 0)
        self._matcher = Matcher(catalog, self._selection, roster)
        self._informed = True

    def _opens_with(self, kind: int | None, pool: Pool) -> bool:
        """Whether the first block of any stream holds this kind.

        Every trace has the format of user stacks. They are turned on for a whole buffer and then
        follow nearly every event, so this tells whether a pass would find any.
        """
        firsts = (
            (block, index, stream.cpu)
            for index, _, stream in self._trace.streams()
            for block in islice(stream.blocks(pool), 1)
        )
        return any(pool.map(lambda at: kind in kinds_in(self._walker(*at)), firsts))

    def _task_names(self, pool: Pool) -> dict[int, bytes]:
        census = Census(batches.catalog(self._trace), processes=False)
        self._take(census, self._trace, pool)
        return census.roster().names.earliest()

    def _take(self, census: Census, trace: TraceDat, pool: Pool) -> None:
        if census:
            for _ in batches.scan(trace, pool, census.add):
                pass
            pool.begin(self._chosen.weight())


def _saved_processes(trace: TraceDat) -> Iterator[tuple[int, int]]:
    """Each thread and its process, which one vendor's trace-cmd lists in place of a CPU count."""
    for data in trace.payloads(Id.CPUCOUNT):
        for tid, pid in re.findall(rb"(?m)^([0-9]{1,9}) ([0-9]{1,9})$", data):
            yield int(tid), int(pid)


def _packed(found: Iterable[_Kept], packer: Packer) -> Iterator[bytes]:
    """No batch is held while the stream waits to be read further."""
    marked = False  # a mark waits in the packer, to open the page of the next event

    def add(kept: _Kept) -> list[bytes]:
        nonlocal marked
        if kept.pages and not marked:
            return [packer.finish(), kept.pages]
        marked = kept.batch.kind[-1] == LOST if kept.batch.rows else marked
        return packer.add(kept.batch)

    yield from filter(None, chain.from_iterable(map(add, found)))
    yield from filter(None, [packer.finish()])
