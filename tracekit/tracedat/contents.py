"""What the readers of both versions gather, and the checks that they share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tracekit import limits
from tracekit.errors import LimitError, TruncatedError
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.tracing import TracingData
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.model.blocks import BLOCK_BYTES, Block, Extent, Memory, joined
from tracekit.tracedat.layout import layouts
from tracekit.tracedat.model import Buffer, Option, Stream, TraceDat
from tracekit.tracedat.private import is_private, restore


class Claim(NamedTuple):
    """A stretch of the file that something says is its own."""

    offset: int
    size: int
    what: str


def cpu_name(buffer: str, cpu: int) -> str:
    return f"CPU {cpu} of instance {buffer}" if buffer else f"CPU {cpu}"


class Contents:
    def __init__(self, source: Source, tracing: TracingData) -> None:
        self.source = source
        self.tracing = tracing
        self.layout = layouts(tracing.byte_order)
        self.options: list[Option] = []
        self.buffers: list[Buffer] = []
        self.claims: list[Claim] = []
        self._private: Cursor | None = None

    def within(self, count: int, limit: int, what: str, offset: int) -> None:
        if count > limit:
            raise LimitError(self.source.name, offset, f"more {what} than the limit of {limit}")

    def add_option(self, option: Option, offset: int) -> None:
        if is_private(option) and not self._private:
            self._private = Cursor.in_bytes(option.data, self.source.name, offset)
        else:
            self.options.append(option)

    def claim(self, claims: Sequence[Claim]) -> None:
        """Note these stretches. If the file is too short for them, say what is missing."""
        self.claims += claims
        end = self.source.size
        short = [claim for claim in claims if claim.size and claim.offset + claim.size > end]
        if short:
            lacks = [f"{min(c.size, c.offset + c.size - end)} bytes of {c.what}" for c in short]
            if len(lacks) > 8:
                lacks[7:] = [f"all of {len(lacks) - 7} more"]
            cause = f"truncated: the file ends here, and is missing {', '.join(lacks)}"
            raise TruncatedError(self.source.name, end, cause)

    def plain_stream(self, cpu: int, claim: Claim, page_size: int) -> Stream:
        """The uncompressed pages of a CPU."""
        source = self.source
        if claim.offset % min(page_size, 4096):
            raise source.error(claim.offset, f"the data of {claim.what} does not start on a page")
        whole = claim.size - claim.size % page_size
        blocks = Extent(source, claim.offset, whole).cut(max(BLOCK_BYTES, page_size))
        if whole < claim.size:
            form = self.tracing.page_format()._replace(size=page_size)
            last = Extent(source, claim.offset + whole, claim.size - whole)
            blocks = joined(blocks, [_completed(last, form, claim.what)])
        return Stream(cpu, lambda _: blocks, claim.size)

    def text_stream(self, offset: int, size: int) -> Stream:
        return Stream(0, lambda _: Extent(self.source, offset, size).cut(BLOCK_BYTES), size)

    def finish(self, cpu_count: int, version: int, compression: str = "none") -> TraceDat:
        source = self.source
        for before, after in pairwise(sorted(claim for claim in self.claims if claim.size)):
            if before.offset + before.size > after.offset:
                raise source.error(after.offset, f"{after.what} overlaps {before.what}")
        self.within(cpu_count * len(self.buffers), limits.STREAMS, "buffers times CPUs", 0)
        options, buffers = self.options, sorted(self.buffers, key=lambda b: bool(b.name))
        if self._private:
            options = restore(options, self._private, self.layout)
            buffers = [_moved_past(buffer, self.options, options) for buffer in buffers]
        return TraceDat(
            source.name,
            self.tracing,
            cpu_count,
            tuple(options),
            tuple(buffers),
            version,
            compression,
            access=source.access,
        )


def _moved_past(buffer: Buffer, stored: list[Option], restored: list[Option]) -> Buffer:
    """The buffer with its position counted among the restored options."""
    if buffer.position is None or buffer.position == len(stored):
        return buffer._replace(position=None)
    following = stored[buffer.position]
    found = (i for i, option in enumerate(restored) if option is following)
    return buffer._replace(position=next(found, buffer.position))


def _completed(last: Block, form: PageFormat, what: str) -> Block:
    """A short last page, which trace-cmd accepts, filled up with zeros."""
    data = last.load()
    if form.used(data) > len(data):
        cause = f"truncated: the last page of {what} is missing {form.used(data) - len(data)} bytes"
        raise TruncatedError(*last.place(0), cause)
    return Memory(data.ljust(form.size, b"\0"), last)
