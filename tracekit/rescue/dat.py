"""Salvage of a trace.dat: headers, then metadata, then the places of the CPUs, then their pages."""

import re
from functools import partial

from tracekit.errors import FormatError, TraceError
from tracekit.ftrace.layout import Part
from tracekit.ftrace.pages import PageFormat
from tracekit.io.pool import Pool
from tracekit.io.source import Source
from tracekit.rescue import stored
from tracekit.rescue.findings import Findings, Problem, Salvage
from tracekit.rescue.infer import Inference
from tracekit.rescue.metadata import FORMATS, STAND_IN, borrowed, vetted
from tracekit.rescue.streams import Stored, Streams
from tracekit.rescue.tables import read_tables, statistics
from tracekit.tracedat.clocks import correction
from tracekit.tracedat.contents import Claim, Contents, Table
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Option, TraceDat
from tracekit.tracedat.options import text, top_clock

_KNOWN_OPTIONS = frozenset(Id)
# [system:]event,field[,pid]/[system:]event,field[,flags]
_HOOK = r"[^:,]+(:[^,]+)?,[^,/]+(,[^/]+)?/[^:,]+(:[^,]+)?,[^,]+(,.+)?"


def metadata_of(source: Source) -> TraceDat:
    """What a file can lend. It may be damaged itself, as long as its metadata is not."""
    contents = read_tables(source, Findings())
    tracing, _ = vetted(contents.tracing, Findings())
    if Part.HEADERS not in tracing.parts:
        raise source.error(0, "its metadata is damaged, so it has none to lend")
    return contents.finish([table.buffer for table in contents.tables])._replace(tracing=tracing)


def has_data(source: Source) -> bool:
    contents = read_tables(source, Findings())
    starts = [claim.offset for table in contents.tables for claim in table.claims.values()]
    if len(contents.parts) == len(Part):  # so the file does not end inside them
        starts += [table.start for table in contents.tables if not table.claims]
    return any(start < source.size for start in starts)


def salvage(source: Source, donor: TraceDat | None, findings: Findings, pool: Pool) -> Salvage:
    contents = read_tables(source, findings)
    formats_lost = _settle_metadata(contents, donor, findings)
    form = contents.tracing.page_format()
    tables = _complete_tables(contents, form, findings, pool)
    trace = _with_usable_times(contents.finish([table.buffer for table in tables]), findings)
    trace = _with_usable_options(_with_usable_state(trace, findings), findings)
    clock = top_clock(trace) if trace.version == 7 else ""
    buffers = tuple(buffer._replace(clock=buffer.clock or clock) for buffer in trace.buffers)
    unknown = sorted({option.id for option in trace.options} - _KNOWN_OPTIONS)
    findings.facts += [f"option {number} is of no kind that tracekit knows" for number in unknown]
    feeds = [
        {
            cpu: (_stored(contents, table, claim, form, findings), claim.size)
            for cpu, claim in table.claims.items()
        }
        for table in tables
    ]
    streams = Streams(trace._replace(buffers=buffers), feeds, findings, pool)
    return streams.salvage(formats_lost, donor.name if donor and formats_lost else None)


def _settle_metadata(contents: Contents, donor: TraceDat | None, findings: Findings) -> bool:
    """Returns whether any format was lost."""
    absent = set(Part) - contents.parts.keys() if findings.problems else set()
    tracing, lost = vetted(contents.tracing, findings)
    lost |= absent
    plain = [part.label for part, block in tracing.parts.items() if not stored.has_checksum(block)]
    names = ["the metadata"] if len(plain) == len(tracing.parts) else [f"the {p}" for p in plain]
    findings.unchecked |= dict.fromkeys(["the options and tables", *names])
    if donor:
        lost |= {part for part in FORMATS if not tracing.read(part) and donor.tracing.read(part)}
        if STAND_IN in tracing.stored(Part.EVENT_FORMATS).load():
            lost |= FORMATS
        tracing = borrowed(tracing, lost, donor.tracing, donor.name, findings)
    elif lost:
        labels = ", ".join(part.label for part in sorted(lost))
        findings.facts.append(f"--metadata-from can make good what is lost of: {labels}")
    if Part.HEADERS not in tracing.parts:
        at = findings.problems[0].offset if findings.problems else 0
        cause = "the layout of its pages is lost; --metadata-from can borrow that from another file"
        raise contents.source.error(at, cause)
    contents.tracing = tracing
    return bool(lost & FORMATS)


def _complete_tables(
    contents: Contents, form: PageFormat, findings: Findings, pool: Pool
) -> list[Table]:
    """The top buffer's first, as in a `TraceDat`."""
    tables = list(contents.tables)
    if findings.cut:
        # An instance that lay wholly in the lost end is still named by its statistics.
        missing = statistics(contents).keys() - {table.buffer.name for table in tables}
        blank = (Buffer(name, "", form.size, ()) for name in sorted(missing))
        tables += [Table(buffer, contents.source.size, False, {}) for buffer in blank]
    inference = Inference(contents, form, findings, pool)
    completed = [inference.completed(table) for table in tables]
    if findings.cut:
        completed = [
            new if old.claims else inference.unreached(new)
            for old, new in zip(tables, completed, strict=True)
        ]
    return sorted(completed, key=lambda table: bool(table.buffer.name))


def _with_usable_times(trace: TraceDat, findings: Findings) -> TraceDat:
    try:
        correction(trace)
    except TraceError:
        cause = "the TIME_SHIFT option is garbled, so times stay those of the guest"
        findings.fault(FormatError(trace.name, 0, cause))
        return trace.with_options([None if o.id == Id.TIME_SHIFT else o for o in trace.options])
    return trace


def _with_usable_options(trace: TraceDat, findings: Findings) -> TraceDat:
    """trace-cmd crashes on empty statistics, and on a hook that it cannot parse."""

    def garbled(option: Option) -> bool:
        if option.id == Id.HOOK:
            return not re.fullmatch(_HOOK, text(option.data))
        return option.id == Id.CPUSTAT and not option.data

    kinds = sorted({option.id for option in trace.options if garbled(option)})
    findings.problems += [
        Problem(trace.name, 0, f"a {Id(k).name} option is garbled") for k in kinds
    ]
    return (
        trace.with_options([None if garbled(o) else o for o in trace.options]) if kinds else trace
    )


def _with_usable_state(trace: TraceDat, findings: Findings) -> TraceDat:
    if any(option.id == Id.STATE for option in trace.options):
        from tracekit.state.kept import kept_in

        try:
            kept_in(trace)
        except FormatError as error:
            findings.fault(FormatError(trace.name, 0, f"the state kept from a cut: {error.cause}"))
            return trace.without_state()
    return trace


def _stored(
    contents: Contents, table: Table, claim: Claim, form: PageFormat, findings: Findings
) -> Stored:
    if table.compressed:
        framing = contents.framing(table, claim.what)
        return lambda: stored.joined(stored.chunked(framing, claim, findings.fault))
    if table.buffer.latency:
        return partial(stored.plain_text, contents.source, claim)
    form = form._replace(size=table.buffer.page_size)
    return partial(stored.plain_pages, contents.source, claim, form)
