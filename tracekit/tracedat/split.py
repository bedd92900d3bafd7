"""Splitting a trace.dat into pieces that stand alone.

A piece is a pair of places in each stream, so it is as lazy as any trace, and only the pages at
those places are repacked. By time, the places are found by bisection where the order allows.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from tracekit.io.pool import Pool
from tracekit.io.scratch import Scratch
from tracekit.io.source import Source
from tracekit.model.batch import Batch
from tracekit.model.blocks import Block, Lazy
from tracekit.model.pieces import Split, SplitRequest, check_count
from tracekit.model.selection import TOP
from tracekit.model.text import show_numbers, show_size
from tracekit.model.times import LAST_TIME
from tracekit.tracedat import reader, span, writer
from tracekit.tracedat.batches import Walker
from tracekit.tracedat.blockwriter import as_stored
from tracekit.tracedat.chunks import CHUNK_BYTES
from tracekit.tracedat.clocks import is_ordered, timescale
from tracekit.tracedat.finder import OutOfOrderError
from tracekit.tracedat.fit import fit
from tracekit.tracedat.model import Buffer, Stream, TraceDat
from tracekit.tracedat.ruler import Ruler

Places = Sequence[int]  # one in each stream
_FEW_STREAMS = 8  # past this many, each is read in small parts


def split(trace: TraceDat, request: SplitRequest, pool: Pool) -> Split[TraceDat]:
    trace = trace.without_state()
    if request.by:
        return _by_stream(trace, request.by == "cpu", pool)
    period = 0 if request.every is None else request.period(timescale(trace))
    size = 0 if request.every_bytes is None else request.size()
    trace, spools = _settled(trace, pool, as_written=bool(size))
    walker = Walker(trace)
    rulers = {
        (index, stream.cpu): Ruler(_sequence(stream, pool), span.Probe(walker, index, stream.cpu))
        for index, _, stream in trace.streams()
    }
    streams = list(rulers.values())
    cuts = None
    if period and is_ordered(trace):
        with suppress(OutOfOrderError):
            cuts = _counted(_by_bisection(streams, period), trace)
    room, notes = _room(trace, size, pool) if size else (0, [])
    if cuts is None:
        pool.begin(trace.weight())
        cuts = _counted(_by_pass(streams, request.every_events or 0, room, period, pool), trace)
    bounds = [[0] * len(streams), *cuts, [ruler.end for ruler in streams]]
    spans = [dict(zip(rulers, zip(*pair, strict=True), strict=True)) for pair in pairwise(bounds)]

    def piece(number: int) -> TraceDat:
        def stretch(index: int, _: Buffer, stream: Stream) -> Stream | None:
            ruler = rulers[index, stream.cpu]
            start, end = spans[number][index, stream.cpu]
            weight = stream.weight * (end - start) // max(ruler.end, 1)
            return (
                Stream(stream.cpu, lambda _: ruler.between(start, end), weight)
                if start < end
                else None
            )

        return trace.map_streams(stretch)

    return Split(Lazy(len(spans), piece), notes, spools)


def _by_stream(trace: TraceDat, by_cpu: bool, pool: Pool) -> Split[TraceDat]:
    def key(index: int, stream: Stream) -> int:
        return stream.cpu if by_cpu else index

    def piece(wanted: int) -> TraceDat:
        return trace.map_streams(lambda i, _, stream: stream if key(i, stream) == wanted else None)

    walker = Walker(trace)
    keys = sorted(
        {
            key(index, stream)
            for index, _, stream in trace.streams()
            if any(True for _ in span.Probe(walker, index, stream.cpu).pages(stream.blocks(pool)))
        }
    )
    names = show_numbers(keys) if by_cpu else ", ".join(trace.buffers[i].name or TOP for i in keys)
    note = f"in the order of {'CPUs' if by_cpu else 'buffers'} {names}"
    return Split([piece(each) for each in keys] or [trace], [note] * bool(keys), [])


def _counted(cuts: Iterable[Places], trace: TraceDat) -> list[Places]:
    found = []
    for places in cuts:
        found.append(places)
        check_count(len(found) + 1, trace.name)
    return found


def _by_bisection(rulers: list[Ruler], period: int) -> Iterator[Places]:
    """Periods count from the first event, and those with no event are skipped."""
    heads = [(0, ruler.probe.first(ruler.blocks)) for ruler in rulers]
    times = [time for _, time in heads if time is not None]
    origin = min(times, default=0)
    while times and (limit := min(times) + period - (min(times) - origin) % period) <= LAST_TIME:
        later = [
            head if head[1] is None or head[1] >= limit else ruler.at_time(limit)
            for ruler, head in zip(rulers, heads, strict=True)
        ]
        times = [time for _, time in later if time is not None]
        if min(times, default=limit) < limit or any(
            a[0] > b[0] for a, b in zip(heads, later, strict=True)
        ):
            raise OutOfOrderError
        heads = later
        if times:
            yield [place for place, _ in heads]


def _by_pass(
    rulers: list[Ruler], events: int, room: int, period: int, pool: Pool
) -> Iterator[Places]:
    from tracekit.events.order import merge
    from tracekit.tracedat import quota

    crowded = len(rulers) > _FEW_STREAMS

    def located(ruler: Ruler) -> Iterator[tuple[int, Block]]:
        at = 0
        for block in ruler.blocks:
            for part in block.parts(ruler.probe.form.size) if crowded or room else (block,):
                yield at, part
                at += part.size
            pool.advance(block.weight)

    def batches(number: int, ruler: Ruler) -> Iterator[Batch]:
        def task(item: tuple[int, Block]) -> Batch:
            at, block = item
            stored = (block.weight or block.size) if room else None
            return quota.priced(ruler.probe.walk(block), number, at, stored)

        return map(task, located(ruler)) if crowded else pool.map(task, located(ruler), ahead=1)

    merged = merge([batches(*each) for each in enumerate(rulers)])
    return quota.cuts(merged, len(rulers), events or room * quota.BYTE, period)


def _room(trace: TraceDat, size: int, pool: Pool) -> tuple[int, list[str]]:
    """The stored bytes of events that fit a file of `size`."""
    empty = _spooled(trace.map_streams(lambda *_: None), pool)
    empty.close()
    streams = [buffer.page_size for _, buffer, _ in trace.streams()]
    if trace.compression == "none":
        # A stream's two cut pages come out whole, and the first of a buffer is aligned.
        slack = 2 * sum(streams) + sum(buffer.page_size for buffer in trace.buffers)
    else:
        # Cut chunks are compressed anew, and less well for being short.
        slack = min(len(streams) * CHUNK_BYTES // 4, (size - empty.size) // 3) + 512 * len(streams)
    # With less room than this, the pieces would be countless and nearly all overhead.
    if size - empty.size - slack >= size // 64:
        return size - empty.size - slack, []
    needs = f"{show_size(empty.size)} for metadata"
    if empty.size < size * 0.9:
        needs += f" and up to {show_size(slack)} for the cut ends of {len(streams)} CPU buffers"
    return size, [f"the size counts only events, as each piece also needs {needs}"]


def _sequence(stream: Stream, pool: Pool) -> Sequence[Block]:
    blocks = stream.blocks(pool)
    assert isinstance(blocks, Sequence)
    return blocks


def _settled(trace: TraceDat, pool: Pool, as_written: bool) -> tuple[TraceDat, list[Source]]:
    """The trace with every block to be had cheaply and, if asked, stored as it will be written."""
    if as_written and trace.version == 6:
        trace, _ = fit(trace)

    def ready(stream: Stream) -> bool:
        blocks = stream.blocks(pool)
        if not isinstance(blocks, Sequence):
            return False
        return not as_written or not blocks or bool(as_stored(blocks[len(blocks) // 2], trace))

    if all(ready(stream) for _, _, stream in trace.streams()):
        return trace, []
    spool = _spooled(trace if as_written else trace._replace(version=7, compression="none"), pool)
    return trace._replace(buffers=reader.read(spool).buffers), [spool]


def _spooled(trace: TraceDat, pool: Pool) -> Source:
    spool = Scratch(pool.spool_dir, f"the scratch copy of {trace.name}")
    try:
        writer.write(trace, spool.sink, pool)
        spool.flush()
    except BaseException:
        spool.close()
        raise
    spool.name = trace.name  # damage that is found in the copy is the trace's
    return spool
