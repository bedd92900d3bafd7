"""Where the kinds of recording are told apart, for the jobs that only read or write them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from tracekit.io.output import Outputs
from tracekit.io.pool import Pool
from tracekit.io.source import Path, Source, open_source
from tracekit.model.times import Timescale
from tracekit.tracedat import reader
from tracekit.tracedat.model import TraceDat

if TYPE_CHECKING:
    from tracekit.model.batch import Batch
    from tracekit.model.formats import Catalog

T = TypeVar("T")
Recording = TraceDat


def read(path: Path, spool_dir: str | None) -> tuple[Recording, list[Source]]:
    """The recording, and the files that must stay open while it is used."""
    source = open_source(path, reader.recognise, spool_dir)
    try:
        return reader.read(source), [source]
    except BaseException:
        source.close()
        raise


def write(recording: Recording, outputs: Outputs, target: Path, pool: Pool) -> list[str]:
    """Returns what the user should be told."""
    from tracekit.tracedat import writer

    with outputs.create(target) as sink:
        return writer.write(recording, sink, pool)


def form(recording: Recording) -> str:
    """What kind of file the recording is, in a few words."""
    compression = "" if recording.compression == "none" else f" {recording.compression}"
    return f"trace.dat v{recording.version}{compression}"


def timescale(recording: Recording) -> Timescale:
    from tracekit.tracedat import clocks

    return clocks.timescale(recording)


def first_time(recording: Recording, pool: Pool) -> int | None:
    from tracekit.tracedat import span

    return span.first_time(recording, pool)


def last_time(recording: Recording, pool: Pool) -> int | None:
    from tracekit.tracedat import span

    return span.last_time(recording, pool)


def has_events(recording: Recording, pool: Pool) -> bool:
    from tracekit.tracedat import span

    return next(span.first_times(recording, pool), None) is not None


def catalog(recording: Recording) -> "Catalog":
    from tracekit.tracedat import batches

    return batches.catalog(recording)


def scan(recording: Recording, pool: Pool, task: "Callable[[Batch], T]") -> Iterator[T]:
    """`task`, run on the pool, of every batch in the order of the file."""
    from tracekit.tracedat import batches

    return batches.scan(recording, pool, task)


def ordered(recording: Recording, pool: Pool) -> "Iterator[Batch]":
    """Named batches in time order."""
    from tracekit.tracedat import events

    return events.ordered(recording, pool)


def latency_text(recording: Recording, pool: Pool) -> Iterator[str]:
    """What a latency tracer wrote in place of events, if one did."""
    from tracekit.tracedat import events

    return events.latency_text(recording, pool)
