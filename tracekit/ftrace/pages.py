"""The layout of a ring-buffer page.

    u64 base time | commit: a kernel long | records ... | lost count | zeros

`commit` holds the bytes of records and two flags. A record starts with a u32 that packs its type
with the time since the record before; the type is in the low bits on little-endian machines and
in the high bits on big-endian ones. `walk` and `pack` mirror each other over these facts.
"""

from typing import NamedTuple

LENGTH_MASK = (1 << 27) - 1
EVENTS_LOST = 1 << 31
COUNT_STORED = 1 << 30

DELTA_BITS = 27
LARGEST_SMALL = 28  # types 1 to 28 are events of that many words; 0 has a length word
PADDING = 29
TIME_EXTEND = 30
TIME_STAMP = 31

# Before Linux 2.6.31 the five bits were a type of two and a length of three.
OLD_TIME_EXTEND = 1
OLD_EVENT = 3
OLD_LARGEST_SMALL = 7


class PageFormat(NamedTuple):
    size: int
    big_endian: bool
    long_size: int  # of the kernel
    old: bool = False

    @property
    def header_size(self) -> int:
        return 8 + self.long_size

    @property
    def largest_payload(self) -> int:
        return self.size - self.header_size - 8

    def describe(self) -> bytes:
        """The text of header_page."""
        fields = [
            ("u64 timestamp", 0, 8, 0),
            ("local_t commit", 8, self.long_size, 1),
            ("int overwrite", 8, 1, 1),
            ("char data", self.header_size, self.size - self.header_size, 1),
        ]
        line = "\tfield: {};\toffset:{};\tsize:{};\tsigned:{};\n"
        return "".join(line.format(*field) for field in fields).encode()

    def used(self, page: bytes) -> int:
        """The bytes that a page's header and records take."""
        commit = int.from_bytes(page[8 : self.header_size], "big" if self.big_endian else "little")
        return self.header_size + (commit & LENGTH_MASK)
