"""Blocks: stretches of a trace that are read only when asked for.

A block knows how it is stored, so a writer can move it without loading it.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeVar, overload

from tracekit.errors import FormatError
from tracekit.io.pool import Pool
from tracekit.io.source import Source
from tracekit.io.structs import Cursor

T = TypeVar("T")

BLOCK_BYTES = 1 << 20  # what one task handles
PART_BYTES = 1 << 16  # what a job holds of each stream when it reads many at once


class Block:
    size: int  # plain bytes
    weight = 0  # bytes of the input file that it stands for, to count progress

    def load(self) -> bytes:
        """The plain bytes. Safe to call from any thread, any number of times."""
        raise NotImplementedError

    def parts(self, unit: int) -> Sequence["Block"]:
        """The same bytes as the smallest blocks that load cheaply, cut at multiples of `unit`."""
        return (self,)

    def place(self, at: int) -> tuple[str, int]:
        """The file and offset to report for byte `at`."""
        return "the trace", at

    def error(self, at: int, cause: str) -> FormatError:
        return FormatError(*self.place(at), cause)

    def cursor(self) -> Cursor:
        return Cursor.in_bytes(self.load(), *self.place(0))


class Memory(Block):
    """Bytes at hand. If they were cut from a block, errors still point into its file."""

    def __init__(self, data: bytes, origin: Block | None = None, at: int = 0) -> None:
        self.data = data
        self.size = len(data)
        self._origin = origin
        self._at = at

    def load(self) -> bytes:
        return self.data

    def place(self, at: int) -> tuple[str, int]:
        return self._origin.place(self._at + at) if self._origin else super().place(at)


class Extent(Block):
    """Bytes that lie in a file as they are."""

    def __init__(self, source: Source, offset: int, size: int) -> None:
        self.source = source
        self.offset = offset
        self.size = self.weight = size

    def load(self) -> bytes:
        return self.source.read(self.offset, self.size)

    def parts(self, unit: int) -> Sequence[Block]:
        return self.cut(max(unit, PART_BYTES))

    def cut(self, step: int) -> Sequence[Block]:
        def piece(index: int) -> Block:
            at = index * step
            return Extent(self.source, self.offset + at, min(step, self.size - at))

        return Lazy(-(-self.size // step), piece)

    def place(self, at: int) -> tuple[str, int]:
        return self.source.name, self.offset + at


class Lazy(Sequence[T]):
    """A sequence whose items are made on demand, so that its length costs no memory."""

    def __init__(self, length: int, item: Callable[[int], T]) -> None:
        self._length = length
        self._item = item

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._item(chosen)
        return Lazy(len(chosen), lambda i: self._item(chosen[i]))


def joined(*runs: Sequence[T]) -> Sequence[T]:
    """Sequences end to end, none of them copied."""
    starts = list(accumulate(map(len, runs), initial=0))

    def item(index: int) -> T:
        run = bisect_right(starts, index) - 1
        return runs[run][index - starts[run]]

    return Lazy(starts[-1], item)


def map_blocks(pool: Pool, task: Callable[[Block], T], blocks: Iterable[Block]) -> Iterator[T]:
    """`Pool.map`, counting each block as progress."""
    for weight, result in pool.map(lambda block: (block.weight, task(block)), blocks):
        pool.advance(weight)
        yield result
