"""Blocks into a file, each at the least cost: moved as stored, or coded on the pool."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tracekit.io.codecs import CODECS
from tracekit.io.pool import Pool
from tracekit.io.sink import Sink
from tracekit.model.blocks import BLOCK_BYTES, Block, Extent
from tracekit.tracedat.chunks import CHUNK_BYTES, Chunks, encode_chunks
from tracekit.tracedat.layout import layouts
from tracekit.tracedat.model import Buffer, TraceDat


class Coded(NamedTuple):
    """A block as the output wants it: bytes at hand, or a stretch of the input to copy."""

    stored: bytes | Extent
    chunks: int
    weight: int


def as_stored(block: Block, trace: TraceDat) -> Coded | None:
    """The block as it lies in the input, if that is how `trace` is to be written."""
    if isinstance(block, Extent) and trace.compression == "none":
        return Coded(block, 0, block.weight)
    if isinstance(block, Chunks) and trace.level is None and not block.padding:
        framing = block.framing
        same_order = framing.header is layouts(trace.tracing.byte_order).chunk
        if framing.codec.name == trace.compression and same_order:
            stored = Extent(framing.source, block.offset, block.weight)
            return Coded(stored, block.count, block.weight)
    return None


class BlockWriter:
    def __init__(self, trace: TraceDat, sink: Sink, pool: Pool) -> None:
        self.sink = sink
        self.pool = pool
        self.layout = layouts(trace.tracing.byte_order)
        codec = CODECS.get(trace.compression)
        self.codec = codec(trace.level) if codec else None
        self._trace = trace

    def encode(self, block: Block, step: int, text: bool) -> Coded:
        """`block` in its stored form, in chunks of `step` bytes if there is a codec."""
        if moved := as_stored(block, self._trace):
            stored = moved.stored
            assert isinstance(stored, Extent)
            # Where bytes must really be copied, reading them beside the writer is quicker.
            in_kernel = stored.size > 4 * BLOCK_BYTES or self.sink.shares_blocks(stored.source)
            return moved if in_kernel else moved._replace(stored=stored.load())
        data = block.load()
        if not self.codec:
            return Coded(data, 0, block.weight)
        chunks = encode_chunks(data, step, self.codec, self.layout.chunk, text)
        return Coded(chunks, -(-len(data) // step), block.weight)

    def put(self, coded: Coded) -> None:
        if isinstance(coded.stored, Extent):
            self.sink.copy(coded.stored.source, coded.stored.offset, coded.stored.size)
        else:
            self.sink.write(coded.stored)

    def write_text(self, buffer: Buffer) -> None:
        self._write_stream(coded for _, coded in self._coded(buffer))

    def write_pages(self, buffer: Buffer) -> Sequence[dict[str, int]]:
        """Write each CPU's pages. Returns the table, which lists empty CPUs too."""
        sink = self.sink
        # Leaving out an empty CPU makes trace-cmd's convert drop CPU 0.
        table = self.empty_table()
        for cpu, group in groupby(self._coded(buffer), key=lambda pair: pair[0]):
            if not self.codec:
                sink.align(buffer.page_size)
            start = sink.tell()
            self._write_stream(coded for _, coded in group)
            table[cpu].update(offset=start, size=sink.tell() - start)
        return table

    def empty_table(self) -> list[dict[str, int]]:
        return [{"cpu": cpu, "offset": 0, "size": 0} for cpu in range(self._trace.cpu_count)]

    def _coded(self, buffer: Buffer) -> Iterator[tuple[int, Coded]]:
        """One run of tasks for all CPUs, so that the threads never drain between them."""
        step = max(CHUNK_BYTES, buffer.page_size)
        blocks = (
            (stream.cpu, block) for stream in buffer.streams for block in stream.blocks(self.pool)
        )
        return self.pool.map(lambda at: (at[0], self.encode(at[1], step, buffer.latency)), blocks)

    def _write_stream(self, stream: Iterable[Coded]) -> None:
        if not self.codec:
            self._put_all(stream)
            return
        with self.sink.reserve(self.layout.u32, 0) as count:
            count.value = self._put_all(stream)

    def _put_all(self, stream: Iterable[Coded]) -> int:
        chunks = 0
        for coded in stream:
            self.put(coded)
            self.pool.advance(coded.weight)
            chunks += coded.chunks
        return chunks
