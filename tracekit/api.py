"""`open`, and `Trace`: a thin front whose methods call the layers below.

Those layers are imported where they are used, since a short job's time is mostly start-up.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, Self, overload

from tracekit import containers
from tracekit.io.output import Outputs, spool_directory
from tracekit.io.pool import Pool, Progress
from tracekit.io.source import Path, Source
from tracekit.transforms.convert import Form, convert

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tracekit.containers import Recording
    from tracekit.events.event import Event
    from tracekit.events.gaps import Gap
    from tracekit.model.batch import Batch
    from tracekit.model.selection import Ids, Names
    from tracekit.model.times import Time, Timescale


class Saved(NamedTuple):
    """What a job wrote."""

    paths: list[str]
    size: int  # bytes in all
    form: str  # such as "trace.dat v7 zstd"
    notes: list[str]  # what a user should know about it


def open(path: Path, *, spool_dir: Path | None = None, threads: int | None = None) -> Trace:
    """Open a recording; "-" is standard input. Only its headers are read.

    A wrapped or piped file is first copied to a scratch file in `spool_dir`, or else in TMPDIR.
    `threads` is for every job on this trace and on those made from it.
    """
    Pool(threads)  # refuses a bad number before anything is spooled
    directory = None if spool_dir is None else os.fspath(spool_dir)
    recording, sources = containers.read(path, directory)
    return Trace(recording, _Origin(recording, sources, directory, threads))


class _Origin(NamedTuple):
    """What traces made from one another share."""

    recording: Recording | None = None  # as it was read
    sources: list[Source] = []  # noqa: RUF012
    spool_dir: str | None = None
    threads: int | None = None


class Trace:
    """A recording. It is immutable: each transform returns a new one, and reads next to nothing.

    Traces made from one another share the open file, and closing any of them closes it.
    """

    def __init__(
        self, recording: Recording, origin: _Origin | None = None, form: Form | None = None
    ) -> None:
        self._recording = recording
        self._origin = origin or _Origin()
        self._form = form or Form()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Trace {self._recording.name!r}: {containers.form(self._recording)}>"

    def close(self) -> None:
        for source in self._origin.sources:
            source.close()

    @property
    def timescale(self) -> Timescale:
        """The clock, and `show(time)`, which prints a time as the real tools do."""
        return containers.timescale(self._recording)

    # Transforms

    def convert(self, version: int | None = None) -> Trace:
        """The trace in another file version, which keeps its compression unless that is 6.

        With no argument, the usual form: version 7 with zstd. Later calls can change either.
        """
        if version is None:
            return self._derive(convert(self._recording, Form(compression="any").then(self._form)))
        return self._in_form(Form(version=version))

    def compress(self, compression: str | None = "zstd", level: int | None = None) -> Trace:
        """The trace under "zstd", "zlib", "lz4" or "none"; None keeps what it has."""
        return self._in_form(Form(compression=compression, level=level))

    def trim(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        duration: Time | None = None,
        last: Time | None = None,
        common_span: bool = False,
        allow_empty: bool = False,
    ) -> Trace:
        """The events of a window of time, both ends included."""
        from tracekit.model.window import WindowRequest
        from tracekit.transforms.trim import trim

        request = WindowRequest(start, end, duration, last, common_span)
        with self._pool() as pool:
            return self._derive(trim(self._recording, request, pool, allow_empty))

    def filter(
        self,
        events: Names | None = None,
        *,
        exclude_events: Names | None = None,
        cpus: Ids | None = None,
        pids: Ids | None = None,
        tids: Ids | None = None,
        comms: Names | None = None,
        instances: Names | None = None,
        where: Names | None = None,
        allow_empty: bool = False,
    ) -> Trace:
        """The events that match every argument. Each takes one value, or several alternatives.

        Unless `allow_empty`, this reads as far as the first match.
        """
        from tracekit.model.selection import Selection
        from tracekit.transforms.filter import filter

        selection = Selection.of(
            events=events,
            exclude_events=exclude_events,
            cpus=cpus,
            pids=pids,
            tids=tids,
            comms=comms,
            instances=instances,
            where=where,
        )
        with self._pool() as pool:
            whole = self._origin.recording
            return self._derive(filter(self._recording, selection, pool, allow_empty, whole))

    # Jobs

    def save(
        self,
        path: Path,
        *,
        force: bool = False,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Saved:
        """Write the trace, whole or not at all; "-" is standard output.

        `progress` is called with the bytes of input done and in all.
        """
        recording = self._recording
        with (
            Pool(threads or self._origin.threads, progress, spool_directory(path)) as pool,
            Outputs(recording.access, force) as outputs,
        ):
            notes = containers.write(recording, outputs, path, pool)
        return Saved([os.fspath(path)], outputs.size, containers.form(recording), notes)

    def info(self) -> dict[str, Any]:
        """What `tracekit info --json` prints."""
        from tracekit.inspect.info import info

        unchanged = self._recording is self._origin.recording
        with self._pool() as pool:
            return info(self._recording, self._origin.sources if unchanged else [], pool)

    @overload
    def events(self, *, gaps: Literal[False] = False) -> Iterator[Event]: ...
    @overload
    def events(self, *, gaps: bool) -> Iterator[Event | Gap]: ...
    def events(self, *, gaps: bool = False) -> Iterator[Event | Gap]:
        """Each event in time order. With `gaps`, also a `Gap` wherever events were lost."""
        from tracekit.events.event import events, events_and_gaps

        read = events_and_gaps if gaps else events
        return read(containers.catalog(self._recording), self._ordered())

    def write_events(
        self, file: BinaryIO, *, json: bool = False, progress: Progress | None = None
    ) -> list[str]:
        """Write what `tracekit events` prints. Returns what a user should know about it."""
        from tracekit.events.lines import write_lines, write_text

        recording = self._recording
        with self._pool(progress) as pool:
            is_text = not json and write_text(containers.latency_text(recording, pool), file)
            if is_text and not containers.has_events(recording, pool):
                return []
            batches = containers.ordered(recording, pool)
            return write_lines(containers.catalog(recording), batches, pool, file, json)

    def _ordered(self) -> Iterator[Batch]:
        with self._pool() as pool:
            yield from containers.ordered(self._recording, pool)

    def stats(self, *, progress: Progress | None = None) -> dict[str, Any]:
        """Counts by event, CPU, task and time: the "stats" of `tracekit info --stats --json`."""
        from tracekit.inspect.stats import stats

        with self._pool(progress) as pool:
            return stats(self._recording, pool)

    def _pool(self, progress: Progress | None = None) -> Pool:
        return Pool(self._origin.threads, progress, self._origin.spool_dir)

    def _derive(self, recording: Recording) -> Trace:
        return Trace(recording, self._origin, self._form)

    def _in_form(self, later: Form) -> Trace:
        form = self._form.then(later)
        return Trace(convert(self._recording, form), self._origin, form)
