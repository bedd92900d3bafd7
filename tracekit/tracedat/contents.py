"""What the readers of both versions gather, and the checks that they share.

A fault that the rest of the file does not depend on goes to a handler. The usual one raises it;
one that returns gets whatever else can be read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import ClassVar, NamedTuple

from tracekit import limits
from tracekit.errors import FormatError, LimitError, TruncatedError
from tracekit.ftrace.layout import Part
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.tracing import TracingData
from tracekit.io.codecs import Codec
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.model.blocks import BLOCK_BYTES, Block, Extent, joined
from tracekit.tracedat.chunks import ChunkedStream, Framing
from tracekit.tracedat.layout import layouts
from tracekit.tracedat.model import Buffer, Option, Stream, TraceDat
from tracekit.tracedat.private import is_private, restore

OnFault = Callable[[FormatError], None]
_LISTED = 32  # stretches that one message names


def refuse(error: FormatError) -> None:
    raise error


class Claim(NamedTuple):
    """A stretch of the file that something says is its own."""

    offset: int
    size: int
    what: str

    @property
    def end(self) -> int:
        return self.offset + self.size


class Table(NamedTuple):
    """Where a buffer's data is said to lie."""

    buffer: Buffer  # without its streams
    start: int  # of the room for that data
    compressed: bool
    claims: dict[int, Claim]  # by CPU, for those that have data


def cpu_name(buffer: str, cpu: int) -> str:
    return f"CPU {cpu} of instance {buffer}" if buffer else f"CPU {cpu}"


class Contents:
    version: ClassVar[int]

    def __init__(self, source: Source, tracing: TracingData, on_fault: OnFault) -> None:
        self.source = source
        self.parts: dict[Part, Block] = {}
        self.tracing = tracing._replace(parts=self.parts)
        self.layout = layouts(tracing.byte_order)
        self.codec: Codec | None = None
        self.cpu_count = 0
        self.options: list[Option] = []
        self.tables: list[Table] = []
        self.claims: list[Claim] = []  # all but those of the CPUs
        self.on_fault = on_fault
        self._private: Cursor | None = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A fault ends this block and goes to the handler."""
        try:
            yield
        except FormatError as error:
            self.on_fault(error)

    def within(self, count: int, limit: int, what: str, offset: int) -> None:
        if count > limit:
            raise LimitError(self.source.name, offset, f"more {what} than the limit of {limit}")

    def next_option(self, cursor: Cursor) -> Option:
        head = self.layout.option_head
        if len(start := cursor.peek(head.size)) == head.size:
            number, size = head.unpack(start)
            if size <= min(cursor.end - cursor.at - head.size, limits.SECTION_BYTES):
                cursor.at += head.size
                return Option(number, cursor.read(size))
        # The layout words the error.
        option = cursor.parse(self.layout.option, "an option")
        return Option(option.id, option.data)

    def add_option(self, option: Option, offset: int) -> None:
        if is_private(option) and not self._private:
            self._private = Cursor.in_bytes(option.data, self.source.name, offset)
        else:
            self.options.append(option)

    def claim(self, claims: Sequence[Claim]) -> None:
        """Note these stretches, which must lie in the file."""
        self.claims += claims
        self.require(claims)

    def require(self, claims: Iterable[Claim]) -> None:
        """If the file is too short for these, say what it lacks of each."""
        end = self.source.size
        short = [(min(c.size, c.end - end), c.what) for c in claims if c.end > end]
        if len(short) > _LISTED:
            rest = short[_LISTED - 1 :]
            short[_LISTED - 1 :] = [(sum(size for size, _ in rest), f"{len(rest)} more")]
        if short:
            lacks = ", ".join(f"{size} bytes of {what}" for size, what in short)
            cause = f"truncated: the file ends here, and is missing {lacks}"
            raise TruncatedError(self.source.name, end, cause)

    def check_overlaps(self) -> None:
        pages = [table for table in self.tables if not table.buffer.latency]
        claims = [*self.claims, *(claim for table in pages for claim in table.claims.values())]
        for before, after in pairwise(sorted(claims)):
            if before.end > after.offset:
                raise self.source.error(after.offset, f"{after.what} overlaps {before.what}")

    def buffer(self, table: Table) -> Buffer:
        streams = (self._stream(table, *row) for row in table.claims.items())
        return table.buffer._replace(streams=tuple(streams))

    def framing(self, table: Table, what: str) -> Framing:
        assert self.codec
        unit = 1 if table.buffer.latency else table.buffer.page_size
        return Framing(self.source, self.codec, self.layout.chunk, what, unit)

    def _stream(self, table: Table, cpu: int, claim: Claim) -> Stream:
        blocks: Sequence[Block]
        if table.compressed:
            count = self.layout.u32.parse(self.source.read(claim.offset, 4, claim.what))
            framing = self.framing(table, claim.what)
            blocks = ChunkedStream(framing, claim.offset + 4, count, claim.end)
        elif table.buffer.latency:
            blocks = Extent(self.source, claim.offset, claim.size).cut(BLOCK_BYTES)
        else:
            blocks = self._pages(claim, table.buffer.page_size)
        return Stream(cpu, lambda _: blocks, claim.size)

    def _pages(self, claim: Claim, page_size: int) -> Sequence[Block]:
        source = self.source
        if claim.offset % min(page_size, 4096):
            raise source.error(claim.offset, f"the data of {claim.what} does not start on a page")
        whole = claim.size - claim.size % page_size
        blocks = Extent(source, claim.offset, whole).cut(max(BLOCK_BYTES, page_size))
        if whole < claim.size:
            form = self.tracing.page_format()._replace(size=page_size)
            last = Extent(source, claim.offset + whole, claim.size - whole)
            blocks = joined(blocks, [_completed(last, form, claim.what)])
        return blocks

    def finish(self, buffers: Sequence[Buffer]) -> TraceDat:
        self.within(self.cpu_count * len(buffers), limits.STREAMS, "buffers times CPUs", 0)
        options, buffers = self.options, sorted(buffers, key=lambda b: bool(b.name))
        if self._private:
            self._private.seek(0)
            with self.attempt():
                options = restore(options, self._private, self.layout)
            places = {id(option): at for at, option in enumerate(options)}
            buffers = [_moved_past(buffer, self.options, places) for buffer in buffers]
        return TraceDat(
            self.source.name,
            self.tracing,
            self.cpu_count,
            tuple(options),
            tuple(buffers),
            self.version,
            self.codec.name if self.codec else "none",
            access=self.source.access,
        )


def _moved_past(buffer: Buffer, stored: list[Option], places: dict[int, int]) -> Buffer:
    """The buffer with its position among the restored options, whose places are by identity."""
    if buffer.position is None or buffer.position == len(stored):
        return buffer._replace(position=None)
    return buffer._replace(position=places.get(id(stored[buffer.position]), buffer.position))


def _completed(last: Block, form: PageFormat, what: str) -> Block:
    """A short last page, which trace-cmd accepts, filled up with zeros."""
    missing = form.used(last.load()) - last.size
    if missing > 0:
        cause = f"truncated: the last page of {what} is missing {missing} bytes"
        raise TruncatedError(*last.place(0), cause)
    return _Padded(last, form.size)


class _Padded(Block):
    """The zeros are added at each load: held from the start, they would be a page for each CPU."""

    def __init__(self, short: Block, size: int) -> None:
        self._short = short
        self.size = size

    def load(self) -> bytes:
        return self._short.load().ljust(self.size, b"\0")

    def place(self, at: int) -> tuple[str, int]:
        return self._short.place(at)
