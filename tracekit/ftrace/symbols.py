"""The kernel's symbols, its printk strings and its saved task names.

kallsyms can be larger than the events, which name few of its symbols. So it is only skimmed for
the range of addresses in each stretch of text, and a stretch is parsed when an address needs it.
"""

from __future__ import annotations

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property, partial
from itertools import accumulate

from tracekit.io.structs import decode
from tracekit.model.blocks import Block, Extent

_STRETCH_BYTES = 1 << 17
_LENGTH_WORD = 4
# Absolute symbols are per-CPU offsets, and ARM's `$a` and `$d` mark no function.
SYMBOL_LINE = rb"(?m)^([0-9a-fA-F]{1,16})[ \t]+[^Aa\s][ \t]+([^$\s]\S*)"
PRINTK_LINE = rb'(?m)^(?:0x)?([0-9a-fA-F]{1,16}) *: "?(.*?)"?$'
TASK_LINE = rb"(?m)^[ \t]*([0-9]{1,10}) (.+)$"
_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"'}


class Symbols:
    """Finds the function that holds an address, in a kallsyms block as it is stored."""

    def __init__(self, block: Block) -> None:
        read = _reader(block)
        self._stretches: list[_Stretch] = []
        at = _LENGTH_WORD
        while at < block.size:
            text = read(at, min(_STRETCH_BYTES, block.size - at))
            if at + len(text) < block.size:
                text = text[: text.rfind(b"\n") + 1] or text
            self._stretches.append(_Stretch(text, partial(read, at, len(text))))
            at += len(text)

    def find(self, address: int) -> str | None:
        """None outside the symbols; the last one has no known length."""
        best, name = -1, b""
        below = (stretch for stretch in self._stretches if stretch.low <= address)
        for stretch in sorted(below, key=lambda stretch: -min(stretch.high, address)):
            if stretch.high <= best:
                break
            if (found := stretch.at_or_below(address))[0] > best:
                best, name = found
        return decode(name) if best == address or (name and address < self._last) else None

    @cached_property
    def _last(self) -> int:
        last = -1
        for stretch in sorted(self._stretches, key=lambda stretch: -stretch.high):
            if stretch.high > last:
                last = max(last, stretch.at_or_below(stretch.high)[0])
        return last


class _Stretch:
    """Whole lines of kallsyms, all of whose addresses are from `low` to `high`."""

    def __init__(self, text: bytes, reread: Callable[[], bytes]) -> None:
        self._reread = reread
        text = text.rstrip(b"\n")
        width = text.find(b" ")
        if 0 < width <= 16 and not re.search(rb"\n(?![0-9a-f]{%d} )" % width, b"\n" + text):
            lines = text.split(b"\n")  # of one width, so they compare as their addresses do
            self.low, self.high = int(min(lines)[:width], 16), int(max(lines)[:width], 16)
        else:
            addresses = self._table[0]
            self.low, self.high = (addresses[0], addresses[-1]) if addresses else (0, -1)

    def at_or_below(self, address: int) -> tuple[int, bytes]:
        addresses, starts, names = self._table
        index = bisect_right(addresses, address) - 1
        if index < 0:
            return -1, b""
        index = bisect_left(addresses, addresses[index])  # the first of several aliases
        return addresses[index], names[starts[index] : starts[index + 1]]

    @cached_property
    def _table(self) -> tuple[array[int], array[int], bytes]:
        found = [
            (int(address, 16), name) for address, name in re.findall(SYMBOL_LINE, self._reread())
        ]
        found.sort(key=lambda symbol: symbol[0])
        names = [name for _, name in found]
        starts = array("I", accumulate(map(len, names), initial=0))
        return array("Q", [address for address, _ in found]), starts, b"".join(names)


def _reader(block: Block) -> Callable[[int, int], bytes]:
    if isinstance(block, Extent):
        return lambda at, size: block.source.read(block.offset + at, size)
    data = block.load()
    return lambda at, size: data[at : at + size]


def parse_printk(text: bytes) -> dict[int, bytes]:
    """Each kernel string by its address, with the kernel's escapes undone."""
    strings = {line[1]: line[2] for line in re.finditer(PRINTK_LINE, text)}
    return {
        int(address, 16): re.sub(rb'\\([nt"])', lambda escape: _ESCAPES[escape[1]], string)
        for address, string in strings.items()
    }


def parse_cmdlines(text: bytes) -> dict[int, bytes]:
    """Each task's name by its pid. Of two names for one pid the first stands."""
    names: dict[int, bytes] = {}
    for line in re.finditer(TASK_LINE, text):
        names.setdefault(int(line[1]), line[2])
    return names
