"""`check` and `repair`: one salvage, drained or written."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from tracekit import containers
from tracekit.containers import Recording
from tracekit.errors import FormatError, NotATraceError, TraceError, UnsupportedError, UsageError
from tracekit.io.output import Outputs, check_target
from tracekit.io.pool import Pool
from tracekit.io.source import HEAD_BYTES, Path, Source, open_source
from tracekit.model.times import Timescale
from tracekit.perfdata.reader import directory_members, read
from tracekit.rescue import cpu_files
from tracekit.rescue.findings import Findings, Report, Salvage
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.reader import recognise
from tracekit.transforms.convert import Form, convert


class _Files(ExitStack):
    """The inputs of one job."""

    def __init__(self) -> None:
        super().__init__()
        self._sources: list[Source] = []

    def keep(self, source: Source) -> Source:
        self._sources.append(source)
        return self.enter_context(closing(source))

    def require_unshrunk(self) -> None:
        """Salvage takes a failed read for damage, which this is not."""
        for source in self._sources:
            source.read(max(source.size - 1, 0), min(source.size, 1))


def check(path: Path, pool: Pool) -> Report:
    findings = Findings()
    with _Files() as opened:
        try:
            salvage = _salvage(os.fspath(path), None, findings, pool, opened)
        except NotATraceError:
            raise
        except FormatError as error:
            findings.fault(error)
            findings.facts.append("the events could not be read")
            return findings.report(error.file, "unreadable", Timescale())
        recording = salvage.recording
        pool.begin(recording.weight())
        if isinstance(recording, TraceDat):
            streams = (stream for buffer in recording.buffers for stream in buffer.streams)
            weights = (block.weight for stream in streams for block in stream.blocks(pool))
        else:
            weights = (run.weight for run in recording.runs(pool))
        for weight in weights:
            pool.advance(weight)
        return _report(salvage, findings, opened)


def repair(
    paths: Sequence[Path], target: Path, donor: Path | None, form: Form, force: bool, pool: Pool
) -> tuple[Report, int, str, list[str]]:
    """Returns what was found, the bytes written, their form, and the writer's notes."""
    names = [os.fspath(path) for path in paths]
    if not names:
        raise UsageError("there is nothing to repair: give at least one input")
    if donor == "-" and "-" in names:
        raise UsageError("only one of the inputs can be standard input")
    findings = Findings()
    parts = _cpu_files(names, findings)
    if parts and cpu_files.is_cpu_file(os.fspath(target)):  # a glob, with no output after it
        raise UsageError(f"{target}: is named like one of the inputs; give the output after them")
    if not os.path.isdir(names[0]):  # else the output may be a directory too
        check_target(os.fspath(target), force)
    with _Files() as opened:
        lent = None if donor is None else _metadata(os.fspath(donor), pool, opened)
        if parts:
            if not isinstance(lent, TraceDat):
                raise UsageError(
                    f"{parts[0]}: holds bare pages, so --metadata-from must name a trace.dat of "
                    "the same machine, such as `trace-cmd restore -c` writes"
                )
            sources = [opened.keep(open_source(part, None)) for part in parts]
            salvage = cpu_files.salvage(sources, lent, findings, pool)
        else:
            salvage = _salvage(names[0], lent, findings, pool, opened)
        result = convert(salvage.recording, form)
        access = result.access
        with Outputs(access.common(lent.access) if lent else access, force) as outputs:
            notes = containers.write(result, outputs, target, pool)
            report = _report(salvage, findings, opened)
    return report, outputs.size, containers.form(result), notes


def would_help(error: FormatError) -> bool:
    """Whether the file of `error` has data after headers that can be read. Reads only those."""
    if isinstance(error, NotATraceError) or not os.path.isfile(error.file):
        return False
    folder, name = os.path.split(error.file)
    if re.fullmatch(r"data\.[0-9]+", name) and os.path.isfile(os.path.join(folder, "data")):
        return True
    with _Files() as opened, suppress(TraceError):
        source = _open(error.file, Findings(), Pool(), opened)
        if recognise(_head(source)):
            from tracekit.rescue.dat import has_data
        else:
            from tracekit.rescue.perf import has_data
        return has_data(source)
    return False


def _cpu_files(names: list[str], findings: Findings) -> list[str]:
    """The per-CPU files that `names` stand for, if they do."""
    first = names[0]
    if len(names) > 1 or (cpu_files.is_cpu_file(first) and not _is_recording(first)):
        return names
    left = cpu_files.beside(first)
    if left and os.path.exists(first) and os.path.getsize(first):
        findings.facts.append(f"{left[0]} lies beside it; to join such files, name them instead")
        return []
    return left


def _is_recording(path: str) -> bool:
    with closing(open_source(path, None)) as source:
        return containers.recognise(_head(source))


def _head(source: Source) -> bytes:
    return source.read(0, min(source.size, HEAD_BYTES))


def _open(path: str, findings: Findings, pool: Pool, opened: _Files) -> Source:
    source = open_source(path, containers.recognise, pool.spool_dir, salvage=True)
    opened.keep(source)
    if source.flaw:
        if not containers.recognise(_head(source)):
            raise source.flaw
        findings.fault(source.flaw)
    return source


def _metadata(path: str, pool: Pool, opened: _Files) -> Recording:
    if not os.path.isdir(path):
        source = _open(path, Findings(), pool, opened)
        if recognise(_head(source)):
            from tracekit.rescue.dat import metadata_of

            return metadata_of(source)
        return read(source)
    recording, sources = containers.read(path, pool.spool_dir)
    for source in sources:
        opened.keep(source)
    return recording


def _salvage(
    path: str, lent: Recording | None, findings: Findings, pool: Pool, opened: _Files
) -> Salvage:
    def bare(name: str) -> Source:
        return opened.keep(open_source(os.path.join(path, name), None))

    folder = path != "-" and os.path.isdir(path)
    names, others = directory_members(path) if folder else ([], [])
    source = _open(os.path.join(path, "data") if folder else path, findings, pool, opened)
    is_dat = not folder and recognise(_head(source))
    if is_dat:
        from tracekit.rescue import dat

        if lent and not isinstance(lent, TraceDat):
            raise UnsupportedError(f"{lent.name}: a perf.data has too little to lend a trace.dat")
        return dat.salvage(source, lent, findings, pool)
    from tracekit.rescue import perf

    parts = [bare(name) for name in names]
    companions = tuple((name, bare(name)) for name in others)
    name = path if folder else source.name
    return perf.salvage(name, [source, *parts], companions, lent, findings)


def _report(salvage: Salvage, findings: Findings, opened: _Files) -> Report:
    opened.require_unshrunk()
    salvage.finish()
    recording = salvage.recording
    form, timescale = containers.form(recording), containers.timescale(recording)
    return findings.report(recording.name, form, timescale)
