"""Tracing data: the machine's byte order and sizes, and the six metadata blocks.

The blocks stay as they are stored until something asks what is in them.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from tracekit import limits
from tracekit.errors import FormatError
from tracekit.ftrace.layout import EMPTY_PARTS, PREAMBLE, Part, part_layouts
from tracekit.ftrace.pages import PageFormat
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.model.blocks import Block, Extent, Memory

ByteOrder = Literal["little", "big"]


class TracingData(NamedTuple):
    byte_order: ByteOrder
    long_size: int  # in the recorder's user space
    page_size: int  # of the top buffer
    parts: Mapping[Part, Block]

    def stored(self, part: Part) -> Block:
        """A block as the file holds it; an empty one if the file has none."""
        if part in self.parts:
            return self.parts[part]
        return self.replace(part, EMPTY_PARTS[part]).parts[part]

    def read(self, part: Part) -> Any:
        """A block's contents, in the shape that `part_layouts` gives it."""
        layout = part_layouts(self.byte_order)[part]
        return self.stored(part).cursor().parse(layout, f"the {part.label}")

    def replace(self, part: Part, contents: Any) -> "TracingData":
        block = Memory(part_layouts(self.byte_order)[part].build(contents))
        return self._replace(parts={**self.parts, part: block})

    def exact(self, part: Part) -> bytes:
        """A block's bytes, checked and without slack, for a file where the next one abuts it."""
        block = self.stored(part)
        data = block.load()
        cursor = Cursor.in_bytes(data, *block.place(0))
        cursor.parse(part_layouts(self.byte_order, skip=True)[part], f"the {part.label}")
        return data[: cursor.at]

    def preamble(self, version: str) -> bytes:
        fields = {"big_endian": self.byte_order == "big", "version": version}
        return bytes(PREAMBLE.build(self._asdict() | fields))

    def page_format(self) -> PageFormat:
        """How the top buffer's pages are laid out."""
        text = self.read(Part.HEADERS).page
        commit = re.search(rb"commit;\s*offset:\d+;\s*size:([48]);", text)
        if text and not commit:
            raise self.stored(Part.HEADERS).error(0, "header_page has no commit of 4 or 8 bytes")
        long_size = int(commit[1]) if commit else self.long_size
        return PageFormat(self.page_size, self.byte_order == "big", long_size, old=not text)


def read_preamble(cursor: Cursor) -> tuple[str, TracingData]:
    """The version, and tracing data with no blocks yet."""
    head = cursor.parse(PREAMBLE, "the file header")
    if head.big_endian > 1:
        raise FormatError(cursor.name, cursor.at - 6, f"byte order {head.big_endian} is not 0 or 1")
    if head.long_size not in (4, 8):
        raise FormatError(cursor.name, cursor.at - 5, f"long size {head.long_size} is not 4 or 8")
    if cause := page_size_fault(head.page_size):
        raise FormatError(cursor.name, cursor.at - 4, cause)
    byte_order: ByteOrder = "big" if head.big_endian else "little"
    return head.version, TracingData(byte_order, head.long_size, head.page_size, {})


def read_parts(
    source: Source, cursor: Cursor, tracing: TracingData, parts: Iterable[Part] = Part
) -> TracingData:
    """Find the blocks that follow each other from `cursor`."""
    found: dict[Part, Block] = {}
    for part in parts:
        start = cursor.at
        cursor.parse(part_layouts(tracing.byte_order, skip=True)[part], f"the {part.label}")
        found[part] = Extent(source, start, cursor.at - start)
    return tracing._replace(parts=found)


def page_size_fault(size: int) -> str | None:
    if 64 <= size <= limits.PAGE_BYTES and size & (size - 1) == 0:
        return None
    return f"page size {size} is not a power of two from 64 to {limits.PAGE_BYTES}"
