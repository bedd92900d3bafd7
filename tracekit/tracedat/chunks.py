"""Compressed data in a v7 file: chunks of a stored size, a plain size and a frame.

A compressed section is one chunk. A CPU's data is a count and then that many, with no index, so
finding a place means hopping from header to header. `ChunkedStream` hops only as far as it is
asked to, and remembers one place per block, not per chunk.
"""

import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracekit import limits
from tracekit.errors import LimitError
from tracekit.io.codecs import Codec, CodecError
from tracekit.io.source import Source
from tracekit.model.blocks import BLOCK_BYTES, Block, Lazy

# Larger chunks gain little, and trace-cmd 3.4 inflates a chunk again for each of its pages.
CHUNK_BYTES = 1 << 17
_HEADER = 8
_QUICK_CHUNKS = 16_384  # a stream of more is too long to hop through for a mere summary


class Framing(NamedTuple):
    """How to read the chunks of one stream or section."""

    source: Source
    codec: Codec
    header: struct.Struct
    what: str
    unit: int = 1  # chunks hold whole multiples of this, but for the last
    limit: int = limits.CHUNK_BYTES

    def sizes(self, at: int) -> tuple[int, int]:
        """The checked stored and plain size of the chunk at `at`."""
        return next(self.chain(at))

    def chain(self, at: int) -> Iterator[tuple[int, int]]:
        """`sizes` of each chunk from `at` on. A trim's time is mostly spent in this loop."""
        source, _, header, what, _, limit = self
        unpack, fd, end = header.unpack, source.fileno(), source.size
        while True:
            try:
                stored, plain = unpack(os.pread(fd, _HEADER, at))
            except (OSError, OverflowError, struct.error):
                stored, plain = unpack(source.read(at, _HEADER, what))  # which names the fault
            if plain > limit or stored > limit * 2:
                cause = f"a chunk of {stored} bytes that unpacks to {plain} is over the limit of"
                raise LimitError(source.name, at, f"{what}: {cause} {limit}")
            if plain and not stored:
                raise source.error(at, f"{what}: an empty chunk claims to hold {plain} bytes")
            at += _HEADER + stored
            if at > end:
                source.require(at - stored, stored, what)
            yield stored, plain


class Chunks(Block):
    """Chunks that lie side by side. `weight` is their stored size, headers included."""

    def __init__(self, framing: Framing, offset: int, weight: int, plain: int, count: int) -> None:
        self.framing = framing
        self.offset = offset
        self.weight = weight
        self.count = count
        self.padding = -plain % framing.unit  # completes a short last page
        self.size = plain + self.padding

    def load(self) -> bytes:
        framing = self.framing
        data = memoryview(framing.source.read(self.offset, self.weight))
        pieces = []
        at = 0
        while at + _HEADER <= len(data):
            stored, plain = framing.header.unpack_from(data, at)
            try:
                frame = data[at + _HEADER : at + _HEADER + stored]
                pieces.append(framing.codec.decompress(frame, min(plain, self.size)))
            except CodecError as error:
                cause = f"{framing.what}: a {framing.codec.name} chunk is damaged: {error}"
                raise framing.source.error(self.offset + at, cause) from None
            at += _HEADER + stored
        return b"".join(pieces).ljust(self.size, b"\0")

    def parts(self, unit: int) -> Sequence[Block]:
        return list(self._each())

    def _each(self) -> Iterator["Chunks"]:
        at = self.offset
        for _ in range(self.count):
            chunk = one_chunk(self.framing, at)
            yield chunk
            at += chunk.weight

    def place(self, at: int) -> tuple[str, int]:
        for chunk in self._each():
            at -= chunk.size
            if at < 0:
                break
        return self.framing.source.name, chunk.offset


def one_chunk(framing: Framing, offset: int) -> Chunks:
    stored, plain = framing.sizes(offset)
    return Chunks(framing, offset, _HEADER + stored, plain, 1)


class ChunkedStream(Lazy[Block]):
    """The blocks of `count` chunks from `offset`, which the file says end at `end`.

    That end is only a hint: trace-cmd before 3.2 wrote it four bytes short.
    """

    def __init__(self, framing: Framing, offset: int, count: int, end: int) -> None:
        super().__init__(0, self._block)
        self._framing = framing
        self._count = count
        self._end = end
        # Running totals at the start of each block found so far, and after the last.
        self._offsets = array("Q", (offset,))
        self._plain = array("Q", (0,))
        self._chunks = array("Q", (0,))

    def __len__(self) -> int:
        while self._hop():
            pass
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Block]:
        index = 0
        while index + 1 < len(self._offsets) or self._hop():
            yield self._block(index)
            index += 1

    def __reversed__(self) -> Iterator[Block]:
        last = self._last_chunk() if self._count > _QUICK_CHUNKS else None
        if last:
            yield last
        for index, block in enumerate(super().__reversed__()):
            yield from block.parts(1)[-2::-1] if last and index == 0 else (block,)

    def resumed(self, offset: int, before: int) -> "ChunkedStream":
        """The stream from the chunk at `offset`, which has so many chunks before it."""
        return ChunkedStream(self._framing, offset, max(self._count - before, 0), self._end)

    def plain_size(self) -> tuple[int, bool]:
        """The bytes that the stream unpacks to, and whether that is exact or an estimate."""
        while self._chunks[-1] <= _QUICK_CHUNKS and self._hop():
            pass
        seen = self._chunks[-1]
        return self._plain[-1] * self._count // max(seen, 1), seen == self._count

    def _block(self, index: int) -> Block:
        offsets, plain, chunks = self._offsets, self._plain, self._chunks
        return Chunks(
            self._framing,
            offsets[index],
            offsets[index + 1] - offsets[index],
            plain[index + 1] - plain[index],
            chunks[index + 1] - chunks[index],
        )

    def _hop(self) -> bool:
        """Find one more block, if there is one."""
        framing, count = self._framing, self._count
        at, done, size = self._offsets[-1], self._chunks[-1], 0
        if done == count:
            self._check_end(at)
            return False
        unit = framing.unit
        for stored, plain in framing.chain(at):
            done += 1
            if not plain or (plain % unit and done < count):
                cause = f"chunk {done} of {count} holds {plain} bytes"
                raise framing.source.error(at, f"{framing.what}: {cause}, which is not whole pages")
            at += _HEADER + stored
            size += plain
            if size >= BLOCK_BYTES or done == count:
                break
        self._offsets.append(at)
        self._plain.append(self._plain[-1] + size)
        self._chunks.append(done)
        return True

    def _check_end(self, at: int) -> None:
        """Refuse a count that leaves chunks unread."""
        framing = self._framing
        if at + _HEADER < self._end:
            stored, plain = framing.header.unpack(framing.source.read(at, _HEADER))
            if stored and plain and at + _HEADER + stored <= self._end + 4:
                cause = f"the count says {self._count} chunks, but more follow"
                raise framing.source.error(at, f"{framing.what}: {cause}")

    def _last_chunk(self) -> Block | None:
        """The last chunk, found from the end: the one whose header says that it ends there."""
        framing = self._framing
        start = max(self._offsets[0], self._end - 2 * CHUNK_BYTES)
        tail = framing.source.read(start, self._end - start)
        magic = framing.source.read(self._offsets[0] + _HEADER, 2)
        at = len(tail)
        while (at := tail.rfind(magic, _HEADER, at)) >= 0:
            stored, plain = framing.header.unpack_from(tail, at - _HEADER)
            if at + stored - len(tail) in (0, 4) and plain and plain % framing.unit == 0:
                return one_chunk(framing, start + at - _HEADER)
        return None


def encode_chunks(data: bytes, step: int, codec: Codec, header: struct.Struct, text: bool) -> bytes:
    """`data` as chunks of `step` plain bytes."""
    view = memoryview(data)
    pieces: list[bytes] = []
    for at in range(0, len(data), step):
        plain = view[at : at + step]
        frame = codec.compress(plain, text)
        pieces += (header.pack(len(frame), len(plain)), frame)
    return b"".join(pieces)
