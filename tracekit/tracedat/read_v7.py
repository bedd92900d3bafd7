"""Version 7, from the file header on. The mirror of `write_v7`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tracekit import limits
from tracekit.errors import LimitError, TruncatedError, UnsupportedError
from tracekit.ftrace.layout import Part
from tracekit.ftrace.tracing import TracingData, page_size_fault
from tracekit.io.codecs import CODECS
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.model.blocks import Block, Extent
from tracekit.tracedat.chunks import Framing, one_chunk
from tracekit.tracedat.contents import Claim, Contents, OnFault, Table, cpu_name
from tracekit.tracedat.layout import COMPRESSED, OPTIONS_SECTION, Id
from tracekit.tracedat.model import Buffer, Option, Storage

SECTION_HEADER = 16
_PARTS = frozenset(Part)
_KNOWN = {*Id, *Part}


class Section(NamedTuple):
    offset: int
    id: int
    compressed: bool
    size: int

    @property
    def body(self) -> int:
        return self.offset + SECTION_HEADER

    @property
    def end(self) -> int:
        return self.body + self.size


class V7Reader(Contents):
    version = 7

    def __init__(
        self, source: Source, cursor: Cursor, tracing: TracingData, on_fault: OnFault
    ) -> None:
        super().__init__(source, tracing, on_fault)
        start = cursor.at
        self.header = cursor.parse(self.layout.file_header, "the file header")
        self.first_section = cursor.at
        name = self.header.compression
        if name != "none" and name not in CODECS:
            raise UnsupportedError(f"{source.name}: offset {start}: unknown compression {name!r}")
        self.codec = CODECS[name]() if name in CODECS else None
        self.sections: dict[int, Section] = {}
        self._streams = 0
        self._promised: list[Claim] = []  # by the tables so far, and not yet looked for
        self._opened: set[int] = set()
        self._allowance = limits.EXPANSION_GRACE_BYTES  # plain bytes that sections may yet give
        self.claim([Claim(0, cursor.at, "the file header")])

    def read(self) -> None:
        self.follow(self.header.options)
        if Part.HEADERS not in self.parts:
            raise self.source.error(self.header.options, "no option points to the headers section")
        self.take_loose_sections()

    def follow(self, at: int) -> None:
        """Take every option of the chain that starts at `at`."""
        try:
            self._take_chain(at)
        finally:
            # Only now, so that one error tells what a cut has cost every buffer.
            promised, self._promised = self._promised, []
            with self.attempt():
                self.require(promised)

    def _take_chain(self, at: int) -> None:
        for offset, option in self.option_chain(at):
            # A count ahead of all else is the writer's, for a trace that had no such option.
            stands_in = not self.parts and not self.options and len(option.data) == 4
            with self.attempt():
                if stands_in and option.id == Id.CPUCOUNT:
                    self.count_cpus(option, offset)
                else:
                    self.take(option, offset)
            self.within(len(self.tables), limits.BUFFERS, "buffers", offset)

    def option_chain(self, at: int) -> Iterator[tuple[int, Option]]:
        """Each option with its offset, but for those that link the chain."""
        links = count = 0
        if not at:
            raise self.source.error(self.first_section - 8, "the header points to no options")
        while at:
            if at in self.sections:
                raise self.source.error(at, "the chain of options leads back to a section again")
            links += 1
            self.within(links, limits.OPTION_SECTIONS, "option sections", at)
            what = "the options" if links == 1 else "later options, which list the CPUs' data"
            section = self.section(at, OPTIONS_SECTION, what)
            cursor = self.body(section, "the options").cursor()
            while True:
                offset = section.body + (0 if section.compressed else cursor.at)
                option = self.next_option(cursor)
                count += 1
                self.within(count, limits.OPTIONS, "options", offset)
                if option.id == Id.DONE:
                    break
                yield offset, option
            at = self.parse(option, offset, self.layout.u64)

    def take(self, option: Option, offset: int) -> None:
        if option.id in _PARTS:
            self.take_part(Part(option.id), self.parse(option, offset, self.layout.u64))
        elif option.id == Id.BUFFER:
            self.take_pages(option, offset)
        elif option.id == Id.BUFFER_TEXT:
            self.take_text(option, offset)
        elif pointed := self.pointed_to(option, offset):
            data = self.body(pointed, f"section {option.id}").load()
            self.options.append(Option(option.id, data, Storage.SECTION))
        else:
            self.count_cpus(option, offset)
            self.add_option(option, offset)

    def take_part(self, part: Part, at: int) -> None:
        what = f"the {part.label}"
        section = self.section(at, part, what)
        # trace-cmd leaves the size at 0 if the kernel has no such file.
        if section.size:
            self.parts[part] = self.body(section, what)

    def count_cpus(self, option: Option, offset: int) -> None:
        if option.id == Id.CPUCOUNT and len(option.data) == 4:
            self.cpu_count = max(self.cpu_count, self.parse(option, offset, self.layout.cpu_count))

    def parse(self, option: Option, offset: int, layout: Any) -> Any:
        cursor = Cursor.in_bytes(option.data, self.source.name, offset)
        return cursor.parse(layout, f"option {option.id}")

    def peek_section(self, offset: int) -> Section:
        header = self.layout.section.parse(self.source.read(offset, SECTION_HEADER, "a section"))
        return Section(offset, header.id, bool(header.flags & COMPRESSED), header.size)

    def section(self, offset: int, section_id: int, what: str, claim: bool = True) -> Section:
        if offset + SECTION_HEADER > self.source.size:
            missing = offset + SECTION_HEADER - self.source.size
            cause = f"truncated: the file ends here, at least {missing} bytes before {what}"
            raise TruncatedError(self.source.name, self.source.size, cause)
        section = self.peek_section(offset)
        if section.id != section_id:
            cause = f"{what} should be here, in a section of id {section_id}, not {section.id}"
            raise self.source.error(offset, cause)
        if section.compressed and not self.codec:
            raise self.source.error(offset, f"{what}: compressed, but the file names no codec")
        if offset not in self.sections:
            self.claim([Claim(offset, SECTION_HEADER + section.size * claim, what)])
        self.sections[offset] = section
        return section

    def body(self, section: Section, what: str) -> Block:
        if not (section.compressed and self.codec):
            self.within(section.size, limits.SECTION_BYTES, f"bytes of {what}", section.offset)
            return self._allowed(section, Extent(self.source, section.body, section.size), 1)
        framing = Framing(self.source, self.codec, self.layout.chunk, what, 1, limits.SECTION_BYTES)
        chunk = one_chunk(framing, section.body)
        if chunk.weight > section.size:
            raise self.source.error(section.body, f"{what}: a chunk is larger than its section")
        return self._allowed(section, chunk, limits.EXPANSION)

    def _allowed(self, section: Section, body: Block, expansion: int) -> Block:
        """Sections are held whole. Each earns room once, however many options point to it."""
        if section.offset not in self._opened:
            self._opened.add(section.offset)
            self._allowance += body.weight * expansion
        if body.size > self._allowance:
            cause = f"the sections expand over the limit of {limits.EXPANSION} to 1"
            raise LimitError(self.source.name, section.offset, cause)
        self._allowance -= body.size
        return body

    def pointed_to(self, option: Option, offset: int) -> Section | None:
        """The section of an option like BTF's, including one from a newer trace-cmd."""
        known = option.id in (Id.BTF, Id.MODULES)
        if len(option.data) != 8 or (option.id in _KNOWN and not known):
            return None
        at = self.parse(option, offset, self.layout.u64)
        # trace-cmd's convert keeps such options and drops their sections, so a miss is no error.
        if not self.first_section <= at <= self.source.size - SECTION_HEADER:
            return None
        found = self.peek_section(at)
        if found.id != option.id or (found.end > self.source.size and not known):
            return None
        return self.section(at, option.id, f"section {option.id}")

    def take_pages(self, option: Option, offset: int) -> None:
        table = self.parse(option, offset, self.layout.buffer)
        page_size = table.page_size if table.name else self.tracing.page_size
        if cause := page_size_fault(page_size):
            raise self.source.error(offset, f"instance {table.name}: {cause}")
        rows = {row.cpu: row for row in table.cpus if row.size}
        if len(rows) < sum(1 for row in table.cpus if row.size):
            raise self.source.error(offset, "a buffer lists one CPU twice")
        self.cpu_count = max([self.cpu_count, *(row.cpu + 1 for row in table.cpus)])
        self.within(self._streams, limits.STREAMS * 2, "streams", offset)
        self._streams += len(rows)
        claims = {
            cpu: Claim(row.offset, row.size, cpu_name(table.name, cpu))
            for cpu, row in sorted(rows.items())
        }
        self._promised += claims.values()
        compressed = bool(self.codec)
        if table.offset + SECTION_HEADER <= self.source.size:
            with self.attempt():
                section = self.section(table.offset, Id.BUFFER, "a buffer's data", claim=False)
                compressed = section.compressed
        elif all(claim.end <= self.source.size for claim in claims.values()):
            what = f"the header of instance {table.name}" if table.name else "a buffer's header"
            self._promised.append(Claim(table.offset, SECTION_HEADER, what))
        buffer = Buffer(table.name, table.clock, page_size, (), position=len(self.options))
        self.tables.append(Table(buffer, table.offset + SECTION_HEADER, compressed, claims))

    def take_text(self, option: Option, offset: int) -> None:
        table = self.parse(option, offset, self.layout.text_buffer)
        self.add_text(table.offset, table.name, table.clock)

    def add_text(self, at: int, name: str = "", clock: str = "") -> None:
        what = "the latency text"
        section = self.section(at, Id.BUFFER_TEXT, what, claim=False)
        claim = Claim(section.body, section.size, what)
        with self.attempt():
            self.claim([claim] * bool(claim.size))
        buffer = Buffer(name, clock, self.tracing.page_size, (), True, len(self.options))
        self.tables.append(Table(buffer, section.body, section.compressed, {0: claim}))

    def take_loose_sections(self) -> None:
        """Keep the sections of unknown ids that nothing points to."""
        last = None
        for last in self.stray_sections():
            if last.id not in _KNOWN:
                data = self.body(last, f"section {last.id}").load()
                self.options.append(Option(last.id, data, Storage.LOOSE_SECTION))
        # A recorder lists a buffer after it has written the data.
        if last and last.id == Id.BUFFER and self._is_last(last):
            cause = "the recording was not finished: no table lists the data from here on"
            raise TruncatedError(self.source.name, last.offset, cause)

    def _is_last(self, section: Section) -> bool:
        return max(self.sections, default=0) < section.body < self.source.size

    def stray_sections(self) -> Iterator[Section]:
        """The sections that nothing has pointed to, found by stepping over the others."""
        size = self.source.size
        starts = sorted(self.sections)
        gaps = zip(
            [self.first_section, *(self.sections[at].end for at in starts)],
            [*starts, size],
            strict=True,
        )
        found = 0
        for at, end in gaps:
            while at < end:
                found += 1
                self.within(found, limits.SECTIONS, "sections", at)
                section = self.peek_section(at) if at + SECTION_HEADER <= end else None
                # A buffer's section may be empty, unfinished or cut, and the others not.
                whole = section and section.size and section.end <= end
                if not section or not (whole or section.id in (Id.BUFFER, Id.BUFFER_TEXT)):
                    if end == size:
                        self.check_strings(at, section)
                    break  # a gap, which the format allows
                yield section
                at = section.end

    def check_strings(self, at: int, section: Section | None) -> None:
        """Strings come last in a recording. They are only labels, but a cut there is a cut."""
        start = self.source.read(at, min(2, self.source.size - at))
        if self.layout.u16.build(Id.STRINGS).startswith(start) and any(start):
            size = SECTION_HEADER + (section.size if section else 0)
            with self.attempt():
                self.claim([Claim(at, size, "the strings")])
