"""Every structure of a trace.dat after its tracing data, declared once for reader and writer.

v6: preamble, blocks, CPU count, options, table, pages, then each instance's table and pages
v7: preamble, file header, then sections, which are found through a chain of options
"""

import struct
from enum import IntEnum
from functools import cache

import construct as c

from tracekit import limits
from tracekit.io.structs import Blob, Layout, Text, counted, integers, limited

OPTIONS_TAG = b"options  \0"
LATENCY_TAG = b"latency  \0"
FLYRECORD_TAG = b"flyrecord\0"
PRIVATE_MAGIC = b"tracekit"
COMPRESSED = 1  # in a section's flags


class Id(IntEnum):
    """Option ids. A section has the id of the option that points to it; 16 to 21 are `Part`."""

    DONE = 0
    DATE = 1
    CPUSTAT = 2
    BUFFER = 3
    TRACECLOCK = 4
    UNAME = 5
    HOOK = 6
    OFFSET = 7
    CPUCOUNT = 8
    VERSION = 9
    PROCMAPS = 10
    TRACEID = 11
    TIME_SHIFT = 12
    GUEST = 13
    TSC2NSEC = 14
    STRINGS = 15
    BUFFER_TEXT = 22
    BTF = 23
    LAST_BOOT_INFO = 24
    MODULES = 25
    PRIVATE = 0x746B
    STATE = 0x746C  # only inside the private option


OPTIONS_SECTION = Id.DONE


class Layouts:
    def __init__(self, byte_order: str) -> None:
        u16, u32, u64 = integers(byte_order)
        self.u16: Layout = u16
        self.u32: Layout = u32
        self.u64: Layout = u64
        self.cpu_count = limited(u32, limits.CPUS, "CPUs")
        self.option = c.Struct("id" / u16, "data" / Blob(u32))
        # Its id and size, for a reader that must get through as many as the limit allows.
        self.option_head = struct.Struct(">HI" if byte_order == "big" else "<HI")
        self.options = c.GreedyRange(self.option)

        # Version 6
        self.v6_instance = c.Struct("offset" / u64, "name" / Text)
        self._v6_cpu = c.Struct("offset" / u64, "size" / u64)
        self.v6_clock = Blob(u64)

        # Version 7
        self.file_header = c.Struct("compression" / Text, "version" / Text, "options" / u64)
        self.section = c.Struct("id" / u16, "flags" / u16, "label" / u32, "size" / u64)
        self.text_buffer = c.Struct("offset" / u64, "name" / Text, "clock" / Text)
        cpu = c.Struct(
            "cpu" / limited(u32, limits.CPUS - 1, "as a CPU"), "offset" / u64, "size" / u64
        )
        self.buffer = c.Struct(
            *self.text_buffer.subcons,
            "page_size" / u32,
            "cpus" / counted(u32, cpu, limits.CPUS, "CPUs"),
        )
        # Stored size and plain size. Chunks are too many to go through construct.
        self.chunk = struct.Struct(">II" if byte_order == "big" else "<II")

        # Inside options
        self.tsc2nsec = c.Struct("mult" / u32, "shift" / u32, "offset" / u64)
        self.time_shift = c.Struct("peer" / u64, "flags" / u32, "cpus" / self.cpu_count)
        carried = c.Struct(
            "position" / u32,
            "id" / u16,
            "storage" / c.Int8ul,
            "displaces" / c.Flag,
            "data" / Blob(u32),
        )
        self.private = c.Struct(
            c.Const(PRIVATE_MAGIC),
            "version" / u16,
            "carried" / counted(u32, carried, limits.OPTIONS, "carried options"),
        )

    def v6_table(self, cpus: int) -> Layout:
        return c.Struct(c.Const(FLYRECORD_TAG), "cpus" / c.Array(cpus, self._v6_cpu))


@cache
def layouts(byte_order: str) -> Layouts:
    return Layouts(byte_order)
