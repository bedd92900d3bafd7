"""Reading a trace.dat's headers past damage.

The ordinary readers do the work, with a handler that lets them go on. Where one loses its way,
the next landmark is searched for: a tag in version 6, and a section in version 7.
"""

import re
from contextlib import suppress

from tracekit.errors import FormatError
from tracekit.ftrace.layout import Part
from tracekit.io.source import Source
from tracekit.io.structs import decode
from tracekit.rescue.findings import Findings
from tracekit.rescue.stored import find_all
from tracekit.tracedat.contents import Claim, Contents, Table
from tracekit.tracedat.layout import FLYRECORD_TAG, LATENCY_TAG, OPTIONS_SECTION, OPTIONS_TAG, Id
from tracekit.tracedat.model import Buffer, Option, Storage
from tracekit.tracedat.options import stats_by_buffer, text
from tracekit.tracedat.read_v6 import Pointer, V6Reader
from tracekit.tracedat.read_v7 import SECTION_HEADER, Section, V7Reader
from tracekit.tracedat.reader import reader_of

_PAGE = 4096  # what the data of every real file is aligned to
_BUFFER_LABEL = "buffer flyrecord "


def read_tables(source: Source, findings: Findings) -> Contents:
    """All that the headers still say. A buffer whose table is lost has one with no rows."""
    reader = reader_of(source, findings.fault)
    if isinstance(reader, V6Reader):
        _read_v6(reader, findings)
    else:
        _read_v7(reader, findings)
    with reader.attempt():
        reader.check_overlaps()
    if isinstance(reader, V7Reader):
        with reader.attempt():
            strings = [s for s in reader.stray_sections() if s.id == Id.STRINGS]
            reader.claims += [Claim(s.offset, s.end - s.offset, "the strings") for s in strings]
    return reader


def statistics(contents: Contents) -> dict[str, dict[int, int]]:
    """At most how many events each CPU of each buffer has, as far as the recorder noted that."""
    pattern = r"(?ms)^CPU: (\d{1,9})\nentries: (\d{1,20})$.*^read events: (\d{1,20})$"
    return {
        name: {
            int(match[1]): int(match[2]) + int(match[3])
            for data in payloads
            if (match := re.search(pattern, text(data)))
        }
        for name, payloads in stats_by_buffer(contents.finish([])).items()
    }


def _read_v6(reader: V6Reader, findings: Findings) -> None:
    source, cursor = reader.source, reader.cursor

    def seek(tag: bytes, start: int) -> bool:
        cursor.at = next(find_all(source, tag, start, source.size), source.size)
        return cursor.at < source.size

    start = cursor.at
    listed = False
    try:
        reader.read_parts()
        if reader.is_bare():
            return
        start = cursor.at
        source.require(start, 14, "what follows the metadata")
        if not cursor.peek(14)[4:].startswith((OPTIONS_TAG, FLYRECORD_TAG, LATENCY_TAG)):
            cursor.parse(reader.layout.v6_table(0), "what follows the metadata")
    except FormatError as error:
        findings.fault(error)
        cursor.at = cursor.at - 4 if seek(OPTIONS_TAG, start) else source.size
    with reader.attempt():
        reader.read_options()
        listed = True
    found = listed and cursor.peek(len(FLYRECORD_TAG)) in (FLYRECORD_TAG, LATENCY_TAG)
    if not found:
        if listed:
            with reader.attempt():
                source.require(cursor.at, len(FLYRECORD_TAG), "the table of CPUs")
                raise source.error(cursor.at, "no table of CPUs follows the options")
        _find_v6_tables(reader, start, findings)
        found = cursor.peek(len(FLYRECORD_TAG)) == FLYRECORD_TAG
    with reader.attempt():
        reader.read_buffers(top_table=found)


def _find_v6_tables(reader: V6Reader, start: int, findings: Findings) -> None:
    """The top buffer's table follows the options, and an instance's follows pages."""
    source, cursor = reader.source, reader.cursor
    known = {pointer.offset for pointer in reader.instances}
    tags = [at for at in find_all(source, FLYRECORD_TAG, start, source.size) if at not in known]
    cursor.at = tags.pop(0) if tags and tags[0] % _PAGE else min(start, source.size)
    for at in tags:
        if at % _PAGE == 0:
            name = _unnamed(reader, [pointer.name for pointer in reader.instances], findings, at)
            reader.instances.append(Pointer(at, name))
    if not reader.cpu_count and cursor.peek(len(FLYRECORD_TAG)) == FLYRECORD_TAG:
        reader.cpu_count = _rows(reader, cursor.at + len(FLYRECORD_TAG))


def _rows(reader: Contents, at: int) -> int:
    """How many rows a v6 table has: up to the last whose offset is that of a page."""
    source, count, end = reader.source, 0, reader.source.size
    for row, place in enumerate(range(at, min(at + 16 * _PAGE, end) - 8, 16), 1):
        offset = reader.layout.u64.parse(source.read(place, 8))
        if offset % _PAGE or place >= end:
            break
        if offset:
            count, end = row, min(end, offset)
    return count


def _unnamed(reader: Contents, taken: list[str], findings: Findings, at: int) -> str:
    """A name for an instance that has lost its own. Statistics name them in the order of data."""
    spare = (f"unnamed{number}" for number in range(1, len(taken) + 2))
    name = next(n for n in (*statistics(reader), *spare) if n and n not in taken)
    findings.inferred.append(f"the instance at offset {at} has lost its name, and is called {name}")
    return name


def _read_v7(reader: V7Reader, findings: Findings) -> None:
    before = len(findings.problems)
    with reader.attempt():
        reader.read()
    if len(findings.problems) == before:
        return
    with reader.attempt():
        for section in list(reader.stray_sections()):
            _follow(reader, section.offset, section.id)
        for at in _lost_tables(reader):
            _follow(reader, at, OPTIONS_SECTION)
        _adopt(reader, list(reader.stray_sections()), findings)
        if all(option.storage != Storage.LOOSE_SECTION for option in reader.options):
            reader.take_loose_sections()


def _follow(reader: V7Reader, at: int, section_id: int) -> None:
    if section_id == OPTIONS_SECTION and at not in reader.sections:
        with suppress(FormatError):  # such as the link to a section that is already read
            reader.follow(at)


def _lost_tables(reader: V7Reader) -> list[int]:
    """Where trace-cmd put a buffer's table, after any section that cannot be stepped over."""
    source, layout = reader.source, reader.layout
    stepped = sorted([*reader.sections.values(), *reader.stray_sections()])
    ends = [reader.first_section, *(section.end for section in stepped)]
    starts = [*(section.offset for section in stepped), source.size]
    little = reader.tracing.byte_order == "little"
    # The high bytes of a small size, beside the option's id.
    needle, lead = (bytes(5) + b"\3\0", SECTION_HEADER - 5) if little else (b"\0\3\0\0", 16)
    found = []
    for start, end in zip(ends, starts, strict=True):
        for hit in find_all(source, needle, start + lead, end - 8):
            head = source.read(hit - lead, SECTION_HEADER + 6)
            size = int.from_bytes(head[8:16], reader.tracing.byte_order)
            if not any(head[:4]) and size == layout.u32.parse(head[18:]) + 20:
                found.append(hit - lead)
    return found


def _adopt(reader: V7Reader, strays: list[Section], findings: Findings) -> None:
    """Take the sections whose options are lost."""
    for section in strays:
        with reader.attempt():
            if section.id in set(Part) - set(reader.parts):
                reader.take_part(Part(section.id), section.offset)
            elif section.id in (Id.BTF, Id.MODULES):
                reader.take(Option(section.id, reader.layout.u64.build(section.offset)), 0)
            elif section.id == Id.BUFFER_TEXT and not reader.tables:
                reader.add_text(section.offset)
            elif section.id == Id.BUFFER:
                name = _buffer_name(reader, section, strays, findings)
                reader.section(section.offset, Id.BUFFER, "a buffer's data", claim=False)
                buffer = Buffer(name, "", reader.tracing.page_size, ())
                reader.tables.append(Table(buffer, section.body, section.compressed, {}))
    if not reader.tables:
        # Even the section's header may be gone, but pages can be told by their looks.
        ends = [claim.end for claim in reader.claims if claim.end <= reader.source.size]
        top = Buffer("", "", reader.tracing.page_size, ())
        reader.tables.append(Table(top, max(ends), bool(reader.codec), {}))


def _buffer_name(
    reader: V7Reader, section: Section, strays: list[Section], findings: Findings
) -> str:
    taken = [table.buffer.name for table in reader.tables]
    with suppress(FormatError):
        strings = (reader.body(s, "the strings").load() for s in strays if s.id == Id.STRINGS)
        at = reader.layout.section.parse(reader.source.read(section.offset, SECTION_HEADER)).label
        label = decode(b"".join(strings)[at:].partition(b"\0")[0])
        if label.startswith(_BUFFER_LABEL) and label.removeprefix(_BUFFER_LABEL) not in taken:
            return label.removeprefix(_BUFFER_LABEL)
    # trace-cmd's convert gives a buffer with no events no section, not even the top one.
    counts = {"": {}, **statistics(reader)}
    busy = {name for name, cpus in counts.items() if any(cpus.values())}
    left = sum(each.id == Id.BUFFER and each.offset >= section.offset for each in strays)
    if left <= len(busy.difference(taken)):
        taken += counts.keys() - busy
    return _unnamed(reader, taken, findings, section.offset) if "" in taken else ""
