"""What the `prev_state` of a switch means, which has changed several times.

    before 4.14         the task's own bits, several at once; the format's text lists them
    4.14 to 4.14.101    by a bug, the number of the bit that the text lists
    4.15 to 4.19.8      by another, that bit shifted up by one
    since               one bit, as the text says

Any bit above those listed marks a task that was preempted.
"""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from tracekit.model.formats import Format

_TODAY = {1 << bit: letter for bit, letter in enumerate("SDTtXZPI")}
_EARLY = {1 << bit: letter for bit, letter in enumerate("SDTtZXxKWPN")}
_ENTRY = r'\{\s*(0x[0-9a-fA-F]{1,8}|[0-9]{1,9})\s*,\s*"(\w{1,8})"\s*\}'


class Coding(IntEnum):
    BITS = 0
    NUMBERED = 1
    SHIFTED = 2


class Letters(NamedTuple):
    by_bit: dict[int, str] = _TODAY
    coding: Coding = Coding.BITS

    @property
    def listed(self) -> int:
        return sum(self.by_bit)

    @property
    def dead(self) -> int:
        return sum(bit for bit, letter in self.by_bit.items() if letter in ("x", "X", "Z"))

    def show(self, bits: int) -> str:
        if bits & ~self.listed:
            return "R+"
        return "|".join(letter for bit, letter in self.by_bit.items() if bits & bit) or "R"


def listed_in(print_format: str) -> dict[int, str]:
    """By bit, the letters that a switch's format lists."""
    entries = {int(n, 16 if "x" in n else 10): name for n, name in re.findall(_ENTRY, print_format)}
    return {bit: name for bit, name in entries.items() if bit.bit_count() == 1}


def preempted_in(print_format: str) -> int | None:
    """The bit that a switch's format prints as "+": a number, or else the one above its letters."""
    if found := re.search(r'& \(?(0x[0-9a-fA-F]{1,8}|[0-9]{1,9})\)? \? "\+"', print_format):
        return int(found[1], 16 if "x" in found[1] else 10)
    return 2 * max(listed_in(print_format), default=0) if '"+"' in print_format else None


def letters_of(
    switch: Format | None, release: str, first_switches: Callable[[], Iterable[tuple[int, int]]]
) -> Letters:
    """`first_switches` gives some `prev_pid` and `prev_state`, and is asked only in doubt."""
    text = switch.print_format if switch else ""
    found = re.search(r"(?:^| )([0-9]{1,3})\.([0-9]{1,3})(?:\.([0-9]{1,4}))?", release)
    version = tuple(map(int, found.groups("0"))) if found else None
    by_bit = listed_in(text) or (_EARLY if version and version < (4, 14) else _TODAY)
    if by_bit.get(0x80) != "I":
        return Letters(by_bit)
    if preempted_in(text) == 0x1000 or (version and (4, 14) <= version < (4, 14, 102)):
        return Letters(by_bit, Coding.NUMBERED)
    suspect = version is not None and (4, 15) <= version < (4, 19, 9)
    if suspect or (not version and "{ 0x01," in text):
        # Distributions took the fix into old releases. Under the bug, no state is 0, and the idle
        # task, which never sleeps, has 1.
        seen = set(first_switches())
        if all(state for _, state in seen) and (suspect or (0, 1) in seen):
            return Letters(by_bit, Coding.SHIFTED)
    return Letters(by_bit)
