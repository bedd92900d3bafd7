"""Compressed records, both ways.

perf writes one zstd frame that never ends, sliced into records, so its files unpack serially and
an inner record may straddle two slices. We write a whole frame a record: perf reads that the same,
and such frames are packed and unpacked on the pool. perf's own records stay plain and in place,
but for the ends of rounds, which can come so often that frames between them would be tiny.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain

from tracekit import limits
from tracekit.errors import LimitError, TruncatedError
from tracekit.io.codecs import Codec, Zstd
from tracekit.io.pool import Pool
from tracekit.model.blocks import BLOCK_BYTES
from tracekit.perfdata.framing import PACKED, measure, split
from tracekit.perfdata.layout import LARGEST_RECORD, RECORD_HEADER_BYTES, Record
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.walk import frame, header, type_set

READER_BUFFER = 528_384  # what perf is told to unpack into: its own default
_SURE_BYTES = 60_000  # fit a record even if they do not shrink
_AIM_BYTES = 52_000  # of a frame, which leaves room for a worse ratio than the last one's
_JOINED_BYTES = BLOCK_BYTES // 2  # short enough that our own frames are never copied to join
_LEFT_PLAIN = type_set(range(64)) & ~type_set([Record.FINISHED_ROUND])
_STEP = 2048  # of input; the output of one step has no other bound


def codec_of(perf: PerfData) -> Codec | None:
    level = 1 if perf.level is None else perf.level  # as `perf record -z`
    return Zstd(level) if perf.compression == "zstd" else None


def pack(run: Run, codec: Codec, big: bool) -> Run:
    """The run with the kernel's records compressed, in frames as long as a record can hold."""
    data, view = run.data, memoryview(run.data)
    head = struct.Struct(">IHH" if big else "<IHH")
    pieces: list[bytes | memoryview] = []
    at, want = 0, _SURE_BYTES
    while at < len(data):
        kind, size = header(data, at, big)
        end = max(frame(data, at, at + want, big, _LEFT_PLAIN), at + size)
        if kind >= Record.ATTR and kind != Record.FINISHED_ROUND:
            pieces.append(view[at:end])
            at = end
            continue
        # Only a single record can be longer than was wanted. It may straddle two frames.
        frames = [codec.compress(view[i : min(i + want, end)]) for i in range(at, end, want)]
        longest = max(map(len, frames))
        want = min(max(_AIM_BYTES * (end - at) // longest, _SURE_BYTES), READER_BUFFER)
        if head.size + longest <= LARGEST_RECORD:
            for packed in frames:
                pieces += head.pack(Record.COMPRESSED, 0, head.size + len(packed)), packed
            at = end
    return run if run.payload else run.holding(b"".join(pieces))


def unpack(stored: Iterable[Run], big: bool, pool: Pool) -> Iterator[Run]:
    """One file's runs with every compressed record replaced by what it holds."""
    runs = iter(stored)
    for run in runs:
        if header(run.data, 0, big)[0] not in PACKED:
            yield run
        elif (unpacker := Unpacker(big)).declared_size(run):
            yield from _gathered(unpacker.runs(chain([run], runs), pool))
        else:
            yield from pool.ahead(_gathered(unpacker.runs(chain([run], runs), Pool(1))))


def _gathered(runs: Iterable[Run]) -> Iterator[Run]:
    """Small neighbours joined, since every job pays a little for each run."""
    held: list[Run] = []
    size = 0
    for run in runs:
        if held and (run.payload or held[0].payload or size + run.size > _JOINED_BYTES):
            yield _joined(held)
            held, size = [], 0
        held.append(run)
        size += run.size
    if held:
        yield _joined(held)


def _joined(runs: list[Run]) -> Run:
    data = b"".join([run.data for run in runs])
    weight = sum(run.weight for run in runs)
    return Run(data, runs[0].file, runs[0].offset, weight, runs[0].payload)


_Slice = tuple[Run, memoryview | None, int]  # a run, its zstd bytes, and the size they declare


class Unpacker:
    """With `eager`, each compressed record gives runs of its own, so that a fault costs no more."""

    def __init__(self, big: bool, eager: bool = False) -> None:
        import zstandard

        self._eager = eager
        self._zstd = zstandard
        self._big = big
        self._decoder = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        self._frame: zstandard.ZstdDecompressionObj | None = None  # the one that is under way
        self._held: list[bytes] = []
        self._size = self._weight = 0
        self._need = 0  # bytes that must be held before the next record is whole
        self._from = self._last = Run(b"")  # where the first and last bytes held came from

    def runs(self, stored: Iterable[Run], pool: Pool) -> Iterator[Run]:
        for group in pool.map(self._whole_frames, self._groups(stored)):
            for run, packed, plain in group:
                if packed is None:
                    yield from self._release()
                    yield run
                    continue
                self._weight += run.weight
                for piece in (plain,) if plain and not self._frame else self._stream(run, packed):
                    if self._size + len(piece) > _JOINED_BYTES:
                        yield from self._release()
                    if not self._size:
                        self._from = run
                    self._held.append(piece)
                    self._size += len(piece)
                    self._last = run
                if self._eager:
                    yield from self._release()
        yield from self._release()
        if self._size:
            cause = "truncated: the compressed data ends inside a record"
            raise TruncatedError(*self._last.place(0), cause)

    def _groups(self, stored: Iterable[Run]) -> Iterator[list[_Slice]]:
        group: list[_Slice] = []
        size = 0
        for run in stored:
            declared = self.declared_size(run)
            group.append((run, self._packed(run), declared))
            size += run.size + declared
            if size >= BLOCK_BYTES:
                yield group
                group, size = [], 0
        yield group

    def declared_size(self, run: Run) -> int:
        """What a compressed record unpacks to, if it starts a short frame that says so; else 0."""
        packed = self._packed(run)
        if packed is None or packed[:4] != self._zstd.FRAME_HEADER:
            return 0
        try:
            size = self._zstd.frame_content_size(packed)
        except self._zstd.ZstdError:
            return 0
        return size if 0 < size <= BLOCK_BYTES else 0

    def _packed(self, run: Run) -> memoryview | None:
        kind = header(run.data, 0, self._big)[0]
        body = memoryview(run.data)[RECORD_HEADER_BYTES:]
        if kind != Record.COMPRESSED2:
            return body if kind == Record.COMPRESSED else None
        size = int.from_bytes(body[:8], "big" if self._big else "little")
        if 8 + size > len(body):
            raise run.error(0, f"a compressed record of {run.size} bytes claims to hold {size}")
        return body[8 : 8 + size]

    def _whole_frames(self, group: list[_Slice]) -> list[tuple[Run, memoryview | None, bytes]]:
        """Unpack what stands alone. The rest, damaged or not, is left to the serial decoder."""
        decoder = self._zstd.ZstdDecompressor()

        def attempt(packed: memoryview) -> bytes:
            try:
                return decoder.decompress(packed, allow_extra_data=False)
            except self._zstd.ZstdError:
                return b""

        return [(run, data, attempt(data) if data and size else b"") for run, data, size in group]

    def _stream(self, run: Run, packed: memoryview) -> Iterator[bytes]:
        for at in range(0, len(packed), _STEP):
            data: bytes | memoryview = packed[at : at + _STEP]
            while data:
                decoder = self._frame = self._frame or self._decoder.decompressobj()
                try:
                    plain = decoder.decompress(data)
                except self._zstd.ZstdError as error:
                    raise run.error(0, f"the zstd stream is broken: {error}") from None
                data = b""
                if decoder.eof:
                    data, self._frame = decoder.unused_data, None
                yield plain

    def _release(self) -> Iterator[Run]:
        """The records whose last byte has come."""
        if not self._size or self._size < self._need:
            return
        held = Run(b"".join(self._held), *self._from.place(0))
        done = 0
        for run in split(held, self._big):
            if header(run.data, 0, self._big)[0] in PACKED:
                raise held.error(0, "a compressed record holds another")
            done += run.size + (run.payload.size if run.payload else 0)
            run.weight, self._weight = self._weight, 0
            yield run
        self._need = sum(measure(held, done, self._big))
        if self._need > limits.CHUNK_BYTES:
            cause = f"a record of {self._need} bytes is over the limit of {limits.CHUNK_BYTES}"
            raise LimitError(*held.place(0), cause)
        self._held = [held.data[done:]] if done < held.size else []
        self._size = held.size - done
        self._from = self._last
