"""Where the kinds of recording are told apart, for the jobs that only read or write them."""

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar, Union

from tracekit.errors import UnsupportedError
from tracekit.io.output import Outputs
from tracekit.io.pool import Pool
from tracekit.io.source import HEAD_BYTES, Path, Source, open_source
from tracekit.model.times import Timescale
from tracekit.tracedat import reader
from tracekit.tracedat.model import TraceDat

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from tracekit.events.counts import Counts
    from tracekit.ftrace.tracing import TracingData
    from tracekit.model.batch import Batch
    from tracekit.model.formats import Catalog
    from tracekit.perfdata.model import PerfData

T = TypeVar("T")
Recording = Union[TraceDat, "PerfData"]


def is_perf(recording: Recording | None) -> "TypeIs[PerfData]":
    """Tells without importing perf.data's modules, which a job on a trace.dat never needs."""
    return recording is not None and not isinstance(recording, TraceDat)


def read(path: Path, spool_dir: str | None) -> tuple[Recording, list[Source]]:
    """The recording, and the files that must stay open while it is used."""
    if path != "-" and os.path.isdir(path):
        from tracekit.perfdata.reader import read_directory

        return read_directory(path, spool_dir)
    source = open_source(path, recognise, spool_dir)
    try:
        if reader.recognise(source.read(0, min(source.size, HEAD_BYTES))):
            return reader.read(source), [source]
        from tracekit.perfdata import reader as perf_reader

        return perf_reader.read(source), [source]
    except BaseException:
        source.close()
        raise


def recognise(head: bytes) -> bool:
    if reader.recognise(head):
        return True
    from tracekit.perfdata import reader as perf_reader

    return perf_reader.recognise(head)


def write(recording: Recording, outputs: Outputs, target: Path, pool: Pool) -> list[str]:
    """Returns what the user should be told."""
    if is_perf(recording):
        from tracekit.perfdata.writer import write

        return write(recording, outputs, target, pool)
    from tracekit.tracedat import writer

    with outputs.create(target) as sink:
        return writer.write(recording, sink, pool)


def trace_dat(recording: Recording, verb: str) -> TraceDat:
    """The recording, for a job that no other kind allows."""
    if is_perf(recording):
        raise UnsupportedError(f"{recording.name}: only a trace.dat can be {verb}")
    return recording


def require_events(recording: Recording, verb: str) -> None:
    """Fail, with the reason, if it holds something else in their place."""
    if is_perf(recording):
        from tracekit.perfdata.span import require_samples

        require_samples(recording)
    elif any(buffer.latency for buffer in recording.buffers):
        raise UnsupportedError(
            f"{recording.name}: holds a latency tracer's text, not events, so it cannot be {verb}"
        )


def form(recording: Recording) -> str:
    """What kind of file the recording is, in a few words."""
    compression = "" if recording.compression == "none" else f" {recording.compression}"
    if is_perf(recording):
        return f"perf.{'pipe' if recording.form == 'pipe' else 'data'}{compression}"
    return f"trace.dat v{recording.version}{compression}"


def timescale(recording: Recording) -> Timescale:
    if is_perf(recording):
        from tracekit.perfdata.catalog import catalog

        return catalog(recording).timescale
    from tracekit.tracedat import clocks

    return clocks.timescale(recording)


def machine(recording: Recording) -> str | None:
    """Where it was recorded, as `uname -snrm` would print it."""
    if is_perf(recording):
        from tracekit.perfdata.catalog import machine

        return machine(recording)
    from tracekit.tracedat.layout import Id
    from tracekit.tracedat.options import last_text

    return last_text(recording, Id.UNAME)


def tracing_data(recording: Recording) -> "TracingData | None":
    """The formats, symbols and task names; None for a perf.data without tracepoints."""
    if is_perf(recording):
        from tracekit.perfdata.catalog import tracing_data

        return tracing_data(recording)
    return recording.tracing


def first_time(recording: Recording, pool: Pool) -> int | None:
    if is_perf(recording):
        from tracekit.perfdata.span import first_time

        return first_time(recording, pool)
    from tracekit.tracedat import span

    return span.first_time(recording, pool)


def last_time(recording: Recording, pool: Pool) -> int | None:
    if is_perf(recording):
        from tracekit.perfdata.span import last_time

        return last_time(recording, pool)
    from tracekit.tracedat import span

    return span.last_time(recording, pool)


def common_start(recording: Recording, pool: Pool) -> int | None:
    """From when every CPU has events; None if no buffer wrapped."""
    if is_perf(recording):
        from tracekit.perfdata.span import common_start

        return common_start(recording, pool)
    from tracekit.tracedat import span

    return span.common_start(recording, pool)


def has_events(recording: Recording, pool: Pool) -> bool:
    if is_perf(recording):
        from tracekit.perfdata.span import has_events

        return has_events(recording, pool)
    from tracekit.tracedat import span

    return next(span.first_times(recording, pool), None) is not None


def catalog(recording: Recording) -> "Catalog":
    if is_perf(recording):
        from tracekit.perfdata.catalog import catalog

        return catalog(recording)
    from tracekit.tracedat import batches

    return batches.catalog(recording)


def scan(recording: Recording, pool: Pool, task: "Callable[[Batch], T]") -> Iterator[T]:
    """`task`, run on the pool, of every batch in the order of the file."""
    if is_perf(recording):
        from tracekit.perfdata.batches import scan

        return scan(recording, pool, task)
    from tracekit.tracedat import batches

    return batches.scan(recording, pool, task)


def count(recording: Recording, catalog: "Catalog", pool: Pool) -> "Counts":
    from tracekit.events.counts import Counts

    counts = Counts(catalog, catalog.task_names())
    for _ in scan(recording, pool, counts.add):
        pass
    return counts


def ordered(recording: Recording, pool: Pool) -> "Iterator[Batch]":
    """Named batches in time order."""
    if is_perf(recording):
        from tracekit.perfdata.batches import ordered
        from tracekit.perfdata.span import require_samples

        require_samples(recording)
        return ordered(recording, pool)
    from tracekit.tracedat import events

    return events.ordered(recording, pool)


def latency_text(recording: Recording, pool: Pool) -> Iterator[str]:
    """What a latency tracer wrote in place of events, if one did."""
    if is_perf(recording):
        return iter(())
    from tracekit.tracedat import events

    return events.latency_text(recording, pool)
