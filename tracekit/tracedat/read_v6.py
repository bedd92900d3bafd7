"""Version 6, from the metadata blocks on. The mirror of `write_v6`."""

from typing import NamedTuple

from tracekit import limits
from tracekit.errors import TruncatedError
from tracekit.ftrace.layout import Part
from tracekit.ftrace.tracing import TracingData, read_parts
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.tracedat.contents import Claim, Contents, OnFault, Table, cpu_name
from tracekit.tracedat.layout import FLYRECORD_TAG, LATENCY_TAG, OPTIONS_TAG, Id
from tracekit.tracedat.model import Buffer
from tracekit.tracedat.options import active_clock


class Pointer(NamedTuple):
    """Where a buffer's table is."""

    offset: int
    name: str = ""
    position: int | None = None  # among the options


class V6Reader(Contents):
    version = 6

    def __init__(
        self, source: Source, cursor: Cursor, tracing: TracingData, on_fault: OnFault, label: str
    ) -> None:
        super().__init__(source, tracing, on_fault)
        self.cursor = cursor
        self.instances: list[Pointer] = []
        self._label = label  # the version, as the file gives it

    def read(self) -> None:
        self.read_parts()
        if not self.is_bare():
            self.read_options()
            self.read_buffers()

    def read_parts(self) -> None:
        for part in Part:
            if self._label != "0.5" or part != Part.CMDLINES:
                self.parts.update(read_parts(self.source, self.cursor, self.tracing, [part]).parts)

    def is_bare(self) -> bool:
        """Whether this is only tracing data: perf's, which may be padded, or a v6 header alone."""
        rest = self.cursor.peek(8)
        return not rest or (self._label != "6" and not any(rest))

    def read_options(self) -> None:
        """The count of CPUs, and the options if there are any."""
        layout, cursor = self.layout, self.cursor
        self.cpu_count = cursor.parse(layout.cpu_count, "the CPU count")
        listed = self._skip(OPTIONS_TAG)
        while listed and not self._skip(b"\0\0"):
            offset = cursor.at
            option = self.next_option(cursor)
            self.within(len(self.options), limits.OPTIONS, "options", offset)
            if option.id != Id.BUFFER:
                self.add_option(option, offset)
                continue
            body = Cursor.in_bytes(option.data, cursor.name, offset)
            instance = body.parse(layout.v6_instance, "an instance")
            # trace-cmd's split leaves options that it never filled in.
            if instance.offset:
                self.instances.append(Pointer(instance.offset, instance.name, len(self.options)))
                self.within(len(self.instances), limits.BUFFERS, "instances", offset)

    def read_buffers(self, top_table: bool = True) -> None:
        """Without `top_table`, the top buffer's is known to be lost, and gets no rows."""
        cursor = self.cursor
        streams = self.cpu_count * len(self.instances)
        self.within(streams, limits.STREAMS, "buffers times CPUs", cursor.at)
        self.claim([Claim(0, cursor.at, "the metadata")])
        if self._skip(LATENCY_TAG):
            clocks = [active_clock(o.data) for o in self.options if o.id == Id.TRACECLOCK]
            buffer = Buffer("", "".join(clocks[-1:]), self.tracing.page_size, (), latency=True)
            text = Claim(cursor.at, self.source.size - cursor.at, "the latency text")
            self.tables.append(Table(buffer, cursor.at, False, {0: text}))
            return
        for pointer in (Pointer(cursor.at), *self.instances):
            buffer = Buffer(pointer.name, "", self.tracing.page_size, (), position=pointer.position)
            self.tables.append(Table(buffer, pointer.offset, False, {}))
            if top_table or len(self.tables) > 1:
                with self.attempt():
                    self._read_table(buffer, pointer.offset)

    def _skip(self, tag: bytes) -> bool:
        found = self.cursor.peek(len(tag)) == tag
        self.cursor.at += len(tag) * found
        return found

    def _read_table(self, buffer: Buffer, start: int) -> None:
        cursor, name = self.cursor, buffer.name
        cursor.seek(start)
        what = f"the table of instance {name}" if name else "the table of CPUs"
        found = cursor.peek(len(FLYRECORD_TAG))
        if len(found) == len(FLYRECORD_TAG) and found != FLYRECORD_TAG:
            raise self.source.error(start, f"{what} should start here, but {found!r} does")
        rows = cursor.parse(self.layout.v6_table(self.cpu_count), what).cpus
        claims = {
            cpu: Claim(row.offset, row.size, cpu_name(name, cpu))
            for cpu, row in enumerate(rows)
            if row.size
        }
        table = self.tables[-1] = Table(buffer, cursor.at, False, claims)
        self.claim([Claim(start, cursor.at - start, what)])
        with self.attempt():
            self.require(claims.values())
        self.tables[-1] = table._replace(buffer=buffer._replace(clock=self._clock()))
        # A row is filled in once its pages are written, and only padding can follow the last.
        end = max([cursor.at, *(claim.offset + claim.size for claim in claims.values())])
        last = all(pointer.offset <= start for pointer in self.instances)
        if last and rows and not rows[-1].offset and self.source.size - end >= 2 * buffer.page_size:
            cause = f"the recording was not finished: {what} does not list the data from here on"
            raise TruncatedError(self.source.name, end, cause)

    def _clock(self) -> str:
        """The clock string after a table. Old files have padding there instead."""
        size = int.from_bytes(self.cursor.peek(8), self.tracing.byte_order)
        if not 0 < size <= limits.NAME_BYTES:
            return ""
        return active_clock(self.cursor.parse(self.layout.v6_clock, "the clock's name"))
