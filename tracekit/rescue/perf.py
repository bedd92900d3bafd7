"""Salvage of a perf.data: where its records end, which features are left, and then the records."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import reduce

from tracekit.containers import Recording
from tracekit.errors import FormatError, TruncatedError
from tracekit.ftrace.layout import MAGIC
from tracekit.io.pool import Pool
from tracekit.io.source import Access, Source
from tracekit.model.blocks import Extent
from tracekit.perfdata.convert import convert
from tracekit.perfdata.framing import stored_runs
from tracekit.perfdata.layout import PIPE_HEADER_BYTES, TRACEPOINT, Feature, Record
from tracekit.perfdata.model import Run
from tracekit.perfdata.reader import Head, read_head, with_records
from tracekit.perfdata.walk import header
from tracekit.rescue.attrs import with_sound_attrs
from tracekit.rescue.features import features_left, made_good, table_is_at
from tracekit.rescue.findings import Findings, Salvage
from tracekit.rescue.records import Records
from tracekit.rescue.stored import find_all


def salvage(
    name: str,
    sources: Sequence[Source],
    companions: tuple[tuple[str, Source], ...],
    donor: Recording | None,
    findings: Findings,
) -> Salvage:
    """`sources` are the file, or the `data` and `data.N` files of a directory."""
    source, *parts = sources
    head = _head(source)
    if head.recording.form == "file":
        head = _with_true_end(source, head, findings)
    perf = with_sound_attrs(features_left(source, head, findings), findings)
    perf = made_good(perf, head.bits, donor, findings)
    if perf.feature(Feature.DIR_FORMAT) and not parts:
        raise source.error(0, "its samples lie in data.N files: name the directory that has them")
    stretches = [Extent(source, head.start, head.end - head.start)]
    stretches += [Extent(part, 0, part.size) for part in parts]
    perf = with_records(perf, stretches)
    if Feature.COMPRESSED in head.bits and Feature.COMPRESSED not in perf.features:
        perf = perf._replace(compression="zstd")
    records = Records(perf, findings)
    reopened = perf.form == "pipe" and bool(head.bits)
    late = {run.offset for run in head.late or ()}

    def runs(pool: Pool) -> Iterator[Run]:
        for stretch in stretches:
            for run in records.runs(stretch, pool):
                if run.verbatim and run.offset in late:
                    continue
                # In a pipe whose opening is damaged, that record has been searched for and tested.
                kind = header(run.data, 0, perf.big_endian)[0] if run.size else None
                if not (reopened and kind == Record.TRACING_DATA):
                    yield run

    findings.unchecked["the header and features"] = None
    if perf.compression == "none":
        findings.unchecked["the records"] = None
    access = reduce(Access.common, (each.access for each in sources))
    perf = perf.with_runs(runs)._replace(name=name, access=access, companions=companions)
    return Salvage(convert(perf, perf.form))


def has_data(source: Source) -> bool:
    return _head(source).start < source.size


def _head(source: Source) -> Head:
    # A pipe may describe events after other records, as that of `perf inject --itrace` does.
    with suppress(FormatError):
        head = read_head(source, look_ahead=True)
        big = head.recording.big_endian
        if any(header(run.data, 0, big)[0] == Record.ATTR for run in head.late or ()):
            return head
    try:
        head = read_head(source)
    except FormatError as error:
        # A pipe's opening records end where another comes, and that one may be the damaged one.
        if error.offset > PIPE_HEADER_BYTES:
            opening = copy(source)
            opening.size = min(error.offset, source.size)
            with suppress(FormatError):
                if (head := read_head(opening)).recording.form == "pipe":
                    return _reopened(head._replace(end=source.size))
        raise
    # Damage can also pass for a record, and so end the opening before its tracing data.
    if head.recording.form == "pipe" and Feature.TRACING_DATA not in head.recording.features:
        reopened = _reopened(head)
        if reopened.bits and any(find_all(source, MAGIC, head.start, source.size)):
            return reopened
    return head


def _reopened(head: Head) -> Head:
    traced = any(attr.type == TRACEPOINT for attr in head.recording.attrs)
    return head._replace(bits=(Feature.TRACING_DATA,) * traced)


def _with_true_end(source: Source, head: Head, findings: Findings) -> Head:
    """With the end of the records that are there."""
    if head.start > source.size:
        source.require(head.start, 1, "the records")
    if head.start < head.end <= source.size and table_is_at(source, head):
        return head
    reached = head.start
    with suppress(FormatError):
        for run in stored_runs(source, head.start, source.size, head.recording.big_endian):
            reached += run.weight
    if head.bits and reached != head.end and table_is_at(source, head._replace(end=reached)):
        findings.fault(source.error(48, f"the records end at {reached}, not at {head.end}"))
        return head._replace(end=reached)
    if head.end == head.start:
        cause = "the recording was killed, or is still running: its header gives the data no size"
        findings.fault(TruncatedError(source.name, head.start, cause))
        return head._replace(end=source.size)
    try:
        source.require(head.start, head.end - head.start, "the records")
    except TruncatedError as error:
        findings.fault(error)
    return head._replace(end=min(head.end, source.size))
