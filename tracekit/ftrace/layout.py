"""The tracing-data header: how a trace.dat starts, and what perf.data embeds for tracepoints."""

from enum import IntEnum
from functools import cache

import construct as c

from tracekit import limits
from tracekit.io.structs import Blob, Layout, Text, counted, integers, limited_in_all

MAGIC = b"\x17\x08Dtracing"

PREAMBLE: Layout = c.Struct(
    c.Const(MAGIC),
    "version" / Text,
    "big_endian" / c.Int8ul,
    "long_size" / c.Int8ul,  # in the recorder's user space
    "page_size" / c.IfThenElse(c.this.big_endian, c.Int32ub, c.Int32ul),
)


class Part(IntEnum):
    """The metadata blocks in file order. The values are their section ids in trace.dat v7."""

    HEADERS = 16
    FTRACE_FORMATS = 17
    EVENT_FORMATS = 18
    KALLSYMS = 19
    PRINTK = 20
    CMDLINES = 21

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@cache
def part_layouts(byte_order: str, skip: bool = False) -> dict[Part, Layout]:
    """With `skip`, parsing finds where a block ends without reading its texts."""
    _, u32, u64 = integers(byte_order)
    blob32, blob64 = Blob(u32, skip), Blob(u64, skip)
    formats = c.PrefixedArray(limited_in_all(u32, limits.FORMATS, "formats"), blob64)
    system = c.Struct("name" / Text, "formats" / formats)
    return {
        Part.HEADERS: c.Struct(
            c.Const(b"header_page\0"), "page" / blob64, c.Const(b"header_event\0"), "event" / blob64
        ),
        Part.FTRACE_FORMATS: formats,
        Part.EVENT_FORMATS: counted(u32, system, limits.SYSTEMS, "event systems"),
        Part.KALLSYMS: blob32,
        Part.PRINTK: blob32,
        Part.CMDLINES: blob64,
    }


EMPTY_PARTS: dict[Part, object] = {
    Part.HEADERS: {"page": b"", "event": b""},
    Part.FTRACE_FORMATS: [],
    Part.EVENT_FORMATS: [],
    Part.KALLSYMS: b"",
    Part.PRINTK: b"",
    Part.CMDLINES: b"",
}
