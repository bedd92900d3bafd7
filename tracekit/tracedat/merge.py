"""Joining trace.dat files by time.

The inputs may not overlap on any CPU of any buffer, so each stream of the result is theirs end
to end, and pages are moved unless their event ids or their size must change.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain, pairwise
from typing import NamedTuple

from tracekit.errors import ClashError
from tracekit.ftrace.union import union
from tracekit.io.pool import Pool
from tracekit.io.source import Access
from tracekit.model.blocks import Block, Memory, joined, map_blocks
from tracekit.tracedat import span
from tracekit.tracedat.batches import Walker
from tracekit.tracedat.clocks import correction, timescale
from tracekit.tracedat.contents import cpu_name
from tracekit.tracedat.fit import repage
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Option, Storage, Stream, TraceDat
from tracekit.tracedat.options import last_text, stats_by_buffer, with_stats

# The inputs were checked to agree on these, and a repeat would add up or override.
_AGREED = {Id.DATE, Id.OFFSET, Id.TSC2NSEC, Id.TIME_SHIFT, Id.TRACECLOCK, Id.CPUCOUNT, Id.CPUSTAT}


class _Stretch(NamedTuple):
    """One input's part of a stream."""

    first: int | None  # None if it has only marks
    last: int | None
    file: str
    stream: Stream


def merge(traces: Sequence[TraceDat], pool: Pool) -> TraceDat:
    _check_timelines(traces)
    traces = [trace.without_state() for trace in traces]
    tracing, renumberings = union([(trace.name, trace.tracing) for trace in traces])
    sizes = {"": tracing.page_size}
    for buffer in (buffer for trace in traces for buffer in trace.buffers):
        sizes[buffer.name] = max(sizes.get(buffer.name, 0), buffer.page_size)
    buffers: dict[str, Buffer] = {}
    inputs: list[dict[tuple[str, int], _Stretch]] = []
    for trace, changes in zip(traces, renumberings, strict=True):
        walker = Walker(trace)
        fitted = repage(_renumbered(trace, walker, changes), lambda buffer: sizes[buffer.name])
        for buffer in fitted.buffers:
            buffers.setdefault(buffer.name, buffer)
        inputs.append({})
        for (index, buffer, stream), (_, _, final) in zip(
            trace.streams(), fitted.streams(), strict=True
        ):
            probe = span.Probe(walker, index, stream.cpu)
            first, last = probe.first(stream.blocks(pool)), probe.last(stream.blocks(pool))
            inputs[-1][buffer.name, stream.cpu] = _Stretch(first, last, trace.name, final)
    inputs.sort(key=_extent)
    streams: dict[str, list[Stream]] = {name: [] for name in buffers}
    for key in sorted({key for stretches in inputs for key in stretches}):
        ordered = _in_order([each for each in inputs if key in each], key, traces[0])
        streams[key[0]].append(_end_to_end(key[1], ordered))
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
    stated: dict[str, tuple[str, object]] = {}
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
        for what, value in facts.items():
            if value is not None:
                file, known = stated.setdefault(what, (trace.name, value))
                if known != value:
                    raise ClashError(file, trace.name, f"their {what} differs: {known} and {value}")
        if fix != correction(traces[0]):
            raise ClashError(
                traces[0].name, trace.name, "their time correction (TIME_SHIFT) differs"
            )


def _renumbered(trace: TraceDat, walker: Walker, changes: dict[int, int]) -> TraceDat:
    if not changes:
        return trace
    from tracekit.ftrace.renumber import renumbered

    ids = array("I", (changes.get(kind, kind) for kind in range(1 << 16)))
    big = trace.tracing.byte_order == "big"

    def changed(index: int, _: Buffer, stream: Stream) -> Stream:
        def task(block: Block) -> Block:
            return Memory(renumbered(walker(block, index, stream.cpu), ids, big), block)

        return stream._replace(blocks=lambda pool: map_blocks(pool, task, stream.blocks(pool)))

    return trace.map_streams(changed)


def _extent(stretches: dict[tuple[str, int], _Stretch]) -> tuple[int, int]:
    times = [time for each in stretches.values() for time in each[:2] if isinstance(time, int)]
    return min(times, default=0), max(times, default=0)


def _in_order(
    inputs: list[dict[tuple[str, int], _Stretch]], key: tuple[str, int], first: TraceDat
) -> list[Stream]:
    """The stretches of one stream by time. Ties keep the order of their inputs."""

    def when(stretches: dict[tuple[str, int], _Stretch]) -> tuple[int, int]:
        start, end, _, _ = stretches[key]
        return _extent(stretches) if start is None or end is None else (start, end)

    ordered = [stretches[key] for stretches in sorted(inputs, key=when)]
    timed = [
        (s.first, s.last, s.file) for s in ordered if s.first is not None and s.last is not None
    ]
    for (_, end, before), (start, last, after) in pairwise(timed):
        if start < end:
            show = timescale(first).show
            overlap = f"from {show(start)} to {show(min(end, last))}"
            raise ClashError(before, after, f"they overlap on {cpu_name(*key)}, {overlap}")
    return [stretch.stream for stretch in ordered]


def _end_to_end(cpu: int, streams: list[Stream]) -> Stream:
    def blocks(pool: Pool) -> Iterable[Block]:
        runs = [stream.blocks(pool) for stream in streams]
        sequences = [run for run in runs if isinstance(run, Sequence)]
        return joined(*sequences) if len(sequences) == len(runs) else chain(*runs)

    return Stream(cpu, blocks, sum(stream.weight for stream in streams))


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
