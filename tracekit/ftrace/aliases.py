"""Which of several symbols at one address trace-cmd prints, and tables that keep its choice.

For an address inside the function it prints the first in the file. For the very address it prints
whichever a binary search meets first, with equal addresses in reverse file order, and that
changes with the length of the table. In a table of 2^k - 1 lines the search meets, of any run,
the line whose number has the most trailing zeros. So a line or two of repeats can steer it.
"""

import re
from bisect import bisect_left
from collections.abc import Container, Mapping, Sequence

from tracekit.ftrace.symbols import SYMBOL_LINE

Aliases = dict[int, list[bytes]]  # the lines of kallsyms at each address, in file order


def aliases_in(kallsyms: bytes, wanted: Container[int] | None = None) -> Aliases:
    aliases: Aliases = {}
    for match in re.finditer(SYMBOL_LINE + rb".*", kallsyms):
        address = int(match[1], 16)
        if wanted is None or address in wanted:
            aliases.setdefault(address, []).append(match[0] + b"\n")
    return aliases


def shown(table: Sequence[int], address: int, lines: Sequence[bytes]) -> bytes:
    """The one of `lines` that is printed for `address`. `table` has every line's, sorted."""
    low, high = 0, len(table)
    while table[middle := (low + high) // 2] != address:
        low, high = (middle + 1, high) if table[middle] < address else (low, middle)
    return lines[-1 - (middle - bisect_left(table, address))]


def steered(aliases: Aliases, choices: Mapping[int, bytes]) -> bytes:
    """A kallsyms of these lines, in which each address of `choices` prints that line."""
    lines: list[bytes] = []
    steering = False
    for address, own in sorted(aliases.items()):
        choice, repeats = choices.get(address), 0
        if choice and set(own) != {choice}:
            steering = True
            # The repeats come last in the file, so first in the table.
            while (
                _met_first(len(lines) + 1, len(lines) + repeats + len(own)) > len(lines) + repeats
            ):
                repeats += 1
        lines += own + [choice or b""] * repeats
    if steering:
        # Repeats of the last line move no other. With enough of them, the search meets one first.
        padding = choice or lines[-1]
        lines += [padding] * ((1 << (len(lines) + 2 * len(own)).bit_length()) - 1 - len(lines))
    return b"".join(lines)


def _met_first(first: int, last: int) -> int:
    """The number from `first` to `last` that has the most trailing zeros."""
    zeros = ((first - 1) ^ last).bit_length() - 1
    return last >> zeros << zeros
