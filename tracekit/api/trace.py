"""`open`, `merge` and `Trace`.

The layers below are imported where they are used, since a short job's time is mostly start-up.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple, Self, overload

from tracekit import containers
from tracekit.errors import UsageError
from tracekit.io.output import Outputs, spool_directory
from tracekit.io.pool import Pool, Progress
from tracekit.io.sink import require_binary
from tracekit.io.source import Path, Source, path_text
from tracekit.model.blocks import Lazy
from tracekit.transforms.convert import Form, convert, to_container, usual

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

    import pyarrow as pa

    from tracekit.containers import Recording
    from tracekit.events.event import Event
    from tracekit.events.gaps import Gap
    from tracekit.model.batch import Batch
    from tracekit.model.selection import Ids, Names
    from tracekit.model.times import Time, Timescale
    from tracekit.state.answer import State
    from tracekit.state.history import History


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
    directory = None if spool_dir is None else path_text(spool_dir)
    recording, sources = containers.read(path_text(path), directory)
    return Trace(recording, _Origin(recording, sources, [], directory, threads))


def merge(traces: Iterable[Trace]) -> Trace:
    """Pieces or recordings joined by time, in the first one's version and compression."""
    from tracekit.transforms.merge import merge

    inputs = list(traces)
    if not inputs or not all(isinstance(trace, Trace) for trace in inputs):
        raise UsageError("merge takes one or more traces from tracekit.open")
    origins = [trace._origin for trace in inputs]
    sources = [source for origin in origins for source in (*origin.sources, *origin.spools)]
    with inputs[0]._pool() as pool:
        merged = merge([trace._recording for trace in inputs], pool)
    return Trace(merged, origins[0]._replace(recording=merged, sources=[], spools=sources))


class _Origin(NamedTuple):
    """What traces made from one another share."""

    recording: Recording  # as it was read, built or merged
    sources: list[Source]  # the files that hold just that recording
    spools: list[Source]  # any others to close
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
        self._origin = origin or _Origin(recording, [], [])
        self._form = form or Form()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Trace {self._recording.name!r}: {containers.form(self._recording)}>"

    def close(self) -> None:
        for source in (*self._origin.sources, *self._origin.spools):
            source.close()

    @property
    def container(self) -> Literal["trace.dat", "perf.data"]:
        return "perf.data" if containers.is_perf(self._recording) else "trace.dat"

    @property
    def timescale(self) -> Timescale:
        """The clock, and `show(time)`, which prints a time as the real tools do."""
        return containers.timescale(self._recording)

    # Transforms

    def convert(self, version: int | None = None, *, to: str | None = None) -> Trace:
        """The trace in another file version, or as a "perf.data", "perf.pipe" or "trace.dat".

        It keeps its compression, unless the version is 6. With no argument, the usual form: a
        trace.dat v7 with zstd, or a plain perf.data file. Later calls can change any of these.
        A perf.data that becomes a trace.dat is read at once, and gets zstd.
        """
        with self._pool() as pool:
            if version is None and to is None:
                return self._derive(usual(self._recording, self._form, pool))
            trace = self if to is None else self._derive(to_container(self._recording, to, pool))
        return trace._in_form(Form(version=version, to=to))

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
        aux: str | None = None,
        keep_state: bool = False,
    ) -> Trace:
        """The events of a window of time, both ends included.

        `aux` is "keep" or "drop", for a perf.data's hardware trace, which cannot be cut.
        `keep_state` replays up to the window, so that `state_at` answers as it does on the whole.
        """
        from tracekit.model.window import WindowRequest
        from tracekit.transforms.trim import trim

        request = WindowRequest(start, end, duration, last, common_span)
        with self._pool() as pool:
            history = self._history(pool) if keep_state else None
            return self._derive(trim(self._recording, request, pool, allow_empty, aux, history))

    def manicure(
        self,
        start: Time = 0,
        begin: Time | None = None,
        end: Time | None = None,
        *,
        allow_empty: bool = False,
        aux: str | None = None,
    ) -> Trace:
        """`trim` for a perf.data, in nanoseconds of the profiled program's own clock.

        That read `start` at the first COMM record with a time. The window ends 1 ms after `end`.
        """
        from tracekit.transforms.manicure import manicure

        with self._pool() as pool:
            cut = manicure(self._recording, start, begin, end, pool, allow_empty, aux)
        return self._derive(cut)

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
        aux: str | None = None,
    ) -> Trace:
        """The events that match every argument. Each takes one value, or several alternatives.

        Unless `allow_empty`, this reads as far as the first match. `aux` is as for `trim`.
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
            return self._derive(filter(self._recording, selection, pool, allow_empty, whole, aux))

    def strip(self, drop: Names = (), *, progress: Progress | None = None) -> Trace:
        """The trace without the metadata that no event uses, nor the parts named in `drop`.

        Every event is read to find out.
        """
        from tracekit.transforms.strip import strip

        trace = self.drop(drop)
        with self._pool(progress) as pool:
            return self._derive(strip(trace._recording, pool))

    def drop(self, *parts: Names) -> Trace:
        """The trace without parts such as "kallsyms", "hostname" or "option:9"."""
        from tracekit.transforms.strip import drop

        names = [name for part in parts for name in ([part] if isinstance(part, str) else part)]
        return self._derive(drop(self._recording, names))

    def rename(self, names: Mapping[str, str]) -> Trace:
        """The trace with buffers renamed from each key to its value. Either may be "top"."""
        from tracekit.tracedat.rename import rename

        return self._derive(rename(containers.trace_dat(self._recording, "renamed"), names))

    def split(
        self,
        every: Time | None = None,
        *,
        every_events: int | None = None,
        every_bytes: int | str | None = None,
        by: Literal["cpu", "instance"] | None = None,
        aux: str | None = None,
        keep_state: bool = False,
        progress: Progress | None = None,
    ) -> Pieces:
        """Pieces that stand alone, by one of the four rules. Each event is in exactly one.

        `aux` and `keep_state` are as for `trim`. The latter takes one replay for all pieces.
        """
        from tracekit.model.pieces import SplitRequest
        from tracekit.transforms.split import split

        request = SplitRequest(every, every_events, every_bytes, by)
        if keep_state and by:
            raise UsageError(f"--keep-state is for cuts in time, and --by {by} makes none")
        with self._pool(progress) as pool:
            pieces, notes, spools = split(self._recording, request, pool, aux)
            self._origin.spools.extend(spools)
            pieces = self._history(pool).keep_in_pieces(pieces) if keep_state else pieces
        return Pieces(len(pieces), lambda index: self._derive(pieces[index]), notes)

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
        return _save([self], [path_text(path)], force, threads, progress)

    def info(self) -> dict[str, Any]:
        """What `tracekit info --json` prints."""
        from tracekit.inspect.info import info

        with self._pool() as pool:
            return info(self._recording, self._own_files(), pool)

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

        require_binary(file)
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

    def state_at(
        self,
        time: Time,
        *,
        cpus: Ids | None = None,
        pids: Ids | None = None,
        tids: Ids | None = None,
        comms: Names | None = None,
        progress: Progress | None = None,
    ) -> State:
        """What `tracekit state --json` prints: each CPU and task, after the events up to `time`."""
        from tracekit.model.selection import Selection

        selection = Selection.of(cpus=cpus, pids=pids, tids=tids, comms=comms)
        with self._pool(progress) as pool:
            return self._history(pool).state_at(time, selection)

    def index(
        self,
        *,
        every_events: int | None = None,
        force: bool = False,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Save checkpoints beside the file, for `state_at`. Returns what `index --json` prints.

        An earlier index is replaced. `force` also replaces a file of that name that is none.
        """
        with self._pool(progress) as pool:
            return self._history(pool).write_index(every_events, force)

    def _history(self, pool: Pool) -> History:
        from tracekit.state.history import History

        return History(self._recording, self._own_files(), pool)

    def _own_files(self) -> list[Source]:
        """The files that hold just this recording; none once it has been changed."""
        return self._origin.sources if self._recording is self._origin.recording else []

    @overload
    def to_arrow(self, event: None = None) -> dict[str, pa.Table]: ...
    @overload
    def to_arrow(self, event: str) -> pa.Table: ...
    def to_arrow(self, event: str | None = None) -> pa.Table | dict[str, pa.Table]:
        """The table of one event, given as NAME or SYSTEM:NAME; or every table, by SYSTEM:NAME."""
        if event is not None:
            return self.arrow_reader(event).read_all()
        from tracekit.export.arrow import all_tables

        return all_tables(self._recording, self._pool())

    def arrow_reader(self, event: str) -> pa.RecordBatchReader:
        """The table of one event, a batch at a time."""
        from tracekit.export.arrow import reader

        return reader(self._recording, self._pool(), event)

    def arrow_batches(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Every table in one pass: batches with their SYSTEM:NAME, each table's in time order."""
        from tracekit.export.arrow import all_batches

        return all_batches(self._recording, self._pool())

    def export(
        self,
        path: Path,
        *,
        to: Literal["parquet", "perfetto"] | None = None,
        force: bool = False,
        progress: Progress | None = None,
    ) -> Saved:
        """Write a folder of Parquet files or a Perfetto trace; by default, as the suffix says."""
        from tracekit.export.targets import export

        name = path_text(path)
        with Pool(self._origin.threads, progress, spool_directory(name)) as pool:
            return Saved([name], *export(self._recording, name, to, force, pool))

    def _pool(self, progress: Progress | None = None) -> Pool:
        return Pool(self._origin.threads, progress, self._origin.spool_dir)

    def _derive(self, recording: Recording) -> Trace:
        return Trace(recording, self._origin, self._form)

    def _in_form(self, later: Form) -> Trace:
        form = self._form.then(later)
        return Trace(convert(self._recording, form), self._origin, form)


class Pieces(Lazy[Trace]):
    """What `Trace.split` gives: a sequence of traces, which can be saved as one set."""

    def __init__(self, count: int, piece: Callable[[int], Trace], notes: list[str]) -> None:
        super().__init__(count, piece)
        self._notes = notes

    @overload
    def __getitem__(self, index: int) -> Trace: ...
    @overload
    def __getitem__(self, index: slice) -> Pieces: ...
    def __getitem__(self, index: int | slice) -> Trace | Pieces:
        chosen = super().__getitem__(index)
        return chosen if isinstance(chosen, Trace) else Pieces(len(chosen), chosen.__getitem__, [])

    def strip(self) -> Pieces:
        """Each piece with only the metadata that its own events use."""
        return Pieces(len(self), lambda index: self[index].strip(), self._notes)

    def save(
        self,
        stem: Path,
        *,
        force: bool = False,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Saved:
        """Write STEM.0001 and so on: all of them, or none."""
        from tracekit.transforms.split import piece_paths

        paths = piece_paths(path_text(stem), len(self), force)
        saved = _save(self, paths, force, threads, progress)
        return saved._replace(notes=self._notes + saved.notes)


def _save(
    traces: Sequence[Trace],
    paths: list[str],
    force: bool,
    threads: int | None,
    progress: Progress | None,
) -> Saved:
    first = traces[0]
    notes: list[str] = []
    index = 0

    def overall(done: int, total: int) -> None:
        if progress:
            progress(index * total + done, len(paths) * total)

    with (
        Pool(threads or first._origin.threads, overall, spool_directory(paths[0])) as pool,
        Outputs(first._recording.access, force) as outputs,
    ):
        for index, path in enumerate(paths):
            trace = traces[index] if index else first
            notes += containers.write(trace._recording, outputs, path, pool)
    form = containers.form(first._recording)
    return Saved(paths, outputs.size, form, list(dict.fromkeys(notes)))
