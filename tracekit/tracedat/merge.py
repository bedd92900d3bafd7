"""Joining trace.dat files by time.

The inputs may not overlap on any CPU of any buffer, so each stream of the result is theirs end
to end, and pages are moved unless their event ids or their size must change.
"""

from array import array
from collections.abc import Sequence
from functools import cache, reduce

from tracekit.errors import ClashError
from tracekit.ftrace.union import union
from tracekit.io.pool import Pool
from tracekit.io.source import Access
from tracekit.model.agreement import Agreement
from tracekit.model.blocks import Block, Memory, map_blocks
from tracekit.model.pieces import piece_number
from tracekit.tracedat import span
from tracekit.tracedat.batches import Walker, pids_in
from tracekit.tracedat.clocks import correction, timescale
from tracekit.tracedat.contents import cpu_name
from tracekit.tracedat.fit import repage
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Option, Storage, Stream, TraceDat
from tracekit.tracedat.options import last_text, stats_by_buffer, with_stats
from tracekit.tracedat.seams import Stretch, check_apart, end_to_end

# The inputs were checked to agree on these, and a repeat would add up or override.
_AGREED = {Id.DATE, Id.OFFSET, Id.TSC2NSEC, Id.TIME_SHIFT, Id.TRACECLOCK, Id.CPUCOUNT, Id.CPUSTAT}


def merge(traces: Sequence[TraceDat], pool: Pool) -> TraceDat:
    _check_timelines(traces)
    traces = [trace.without_state() for trace in traces]
    pids_of = cache(lambda index: pids_in(traces[index], pool))
    tracing, renumberings = union([(trace.name, trace.tracing) for trace in traces], pids_of)
    sizes = {"": tracing.page_size}
    for buffer in (buffer for trace in traces for buffer in trace.buffers):
        sizes[buffer.name] = max(sizes.get(buffer.name, 0), buffer.page_size)
    fitted = [
        repage(_renumbered(trace, changes), lambda buffer: sizes[buffer.name])
        for trace, changes in zip(traces, renumberings, strict=True)
    ]
    buffers: dict[str, Buffer] = {}
    for buffer in (buffer for trace in fitted for buffer in trace.buffers):
        buffers.setdefault(buffer.name, buffer)
    streams: dict[str, list[Stream]] = {name: [] for name in buffers}
    for (name, cpu), stretches in sorted(_stretches(fitted, pool).items()):
        check_apart(stretches, cpu_name(name, cpu), timescale(traces[0]), pool)
        streams[name].append(end_to_end(stretches, pool))
    merged = traces[0]._replace(
        tracing=tracing,
        cpu_count=max(trace.cpu_count for trace in traces),
        buffers=tuple(
            buffers[name]._replace(streams=tuple(streams[name]))
            for name in sorted(buffers, key=bool)
        ),
        access=reduce(Access.common, (trace.access for trace in traces)),
        dropped_names=None,
    )
    return _with_all_options(merged, traces)


def _check_timelines(traces: Sequence[TraceDat]) -> None:
    agreement = Agreement()
    for trace in traces:
        scale, fix = timescale(trace), correction(trace)
        machine = (last_text(trace, Id.UNAME) or "").split()
        facts: dict[str, object] = {
            "host": machine[1] if len(machine) > 1 and machine[1] != "(none)" else None,
            "kernel": " ".join(machine[2:]) or None,
            "clock": scale.clock,
            "unit of time": "seconds" if scale.in_seconds else "counts",
            "time correction (DATE and OFFSET)": fix.offset,
            "time correction (TSC2NSEC)": (fix.mult, fix.shift),
            **{f"clock for instance {b.name}": b.clock or None for b in trace.buffers if b.name},
        }
        agreement.require(trace.name, facts)
        if fix != correction(traces[0]):
            raise ClashError(
                traces[0].name, trace.name, "their time correction (TIME_SHIFT) differs"
            )


def _renumbered(trace: TraceDat, changes: dict[int, int]) -> TraceDat:
    if not changes:
        return trace
    from tracekit.ftrace.renumber import renumbered

    walker = Walker(trace)
    ids = array("I", (changes.get(kind, kind) for kind in range(1 << 16)))
    big = trace.tracing.byte_order == "big"

    def changed(index: int, _: Buffer, stream: Stream) -> Stream:
        def task(block: Block) -> Block:
            return Memory(renumbered(walker(block, index, stream.cpu), ids, big), block)

        return stream._replace(blocks=lambda pool: map_blocks(pool, task, stream.blocks(pool)))

    return trace.map_streams(changed)


def _stretches(traces: Sequence[TraceDat], pool: Pool) -> dict[tuple[str, int], list[Stretch]]:
    """The stretches of each (buffer, CPU) by time. Ties go by the span of their inputs, and
    then, for the pieces of a split, by their numbers."""
    placed = []
    for trace in traces:
        own = {
            (name, stream.cpu): Stretch.of(trace.name, stream, probe, pool)
            for name, stream, probe in span.probes(trace)
        }
        times = [time for stretch in own.values() for time in stretch.span or ()]
        whole = min(times, default=0), max(times, default=0)
        number = piece_number(trace.name) or 0
        for key, stretch in own.items():
            # Marks alone have the time of the event that followed them, and go before it.
            when = stretch.span or (next(stretch.rows(pool, 1), whole)[0], -1)
            placed.append(((when, whole, number), key, stretch))
    found: dict[tuple[str, int], list[Stretch]] = {}
    for _, key, stretch in sorted(placed, key=lambda each: each[0]):
        found.setdefault(key, []).append(stretch)
    return found


def _with_all_options(merged: TraceDat, traces: Sequence[TraceDat]) -> TraceDat:
    """The first input's options, then those of the others that say something new."""
    seen = set(merged.options)
    more: list[Option] = []
    stats: dict[str, list[bytes]] = {}
    for trace in traces:
        new = [o for o in trace.options if o not in seen and o.id not in _AGREED]
        more += [option for option in new if option.storage != Storage.PRIVATE]
        seen.update(new)
        for name, texts in stats_by_buffer(trace).items():
            known = stats.setdefault(name, [])
            known += [text for text in texts if text not in known]
    merged = merged._replace(options=(*merged.options, *more))
    return merged if stats == stats_by_buffer(merged) else with_stats(merged, stats)
