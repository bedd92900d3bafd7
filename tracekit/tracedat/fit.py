"""Changes to a trace's buffers without which trace-cmd would misread the target file."""

from collections.abc import Callable, Iterator

from tracekit.errors import UnsupportedError
from tracekit.io.pool import Pool
from tracekit.model.blocks import Block, Memory, map_blocks
from tracekit.tracedat.model import Buffer, Stream, TraceDat
from tracekit.tracedat.options import top_clock


def fit(trace: TraceDat) -> tuple[TraceDat, list[str]]:
    """The trace as its version can hold it, and notes on what had to change."""
    sizes = {buffer.page_size for buffer in trace.buffers if buffer.streams and not buffer.latency}
    largest = max(sizes | {trace.tracing.page_size})
    if trace.version == 7:
        if trace.compression != "none" and largest > trace.tracing.page_size:
            trace = _pad_top(_with_top(trace), largest)
        return trace, []
    trace = _with_top(trace)
    if len(trace.buffers) > 1 and any(buffer.latency for buffer in trace.buffers):
        raise UnsupportedError(
            f"{trace.name}: version 6 cannot hold latency text beside other buffers; "
            "use --file-version 7"
        )
    notes = [f"repaged to {largest} bytes, as v6 has one page size"] if sizes - {largest} else []
    return repage(trace, lambda _: largest), notes


def _with_top(trace: TraceDat) -> TraceDat:
    if trace.buffers and not trace.buffers[0].name:
        return trace
    top = Buffer("", top_clock(trace), trace.tracing.page_size, ())
    return trace._replace(buffers=(top, *trace.buffers))


def repage(trace: TraceDat, size_for: Callable[[Buffer], int]) -> TraceDat:
    """Every buffer with pages of the size given for it, repacked where they have another."""

    def repacked(_: int, buffer: Buffer, stream: Stream) -> Stream:
        page_size = size_for(buffer)
        if buffer.page_size == page_size:
            return stream
        from tracekit.ftrace.pack import pack
        from tracekit.ftrace.walk import walk

        form = trace.tracing.page_format()._replace(size=buffer.page_size)

        def blocks(pool: Pool) -> Iterator[Block]:
            walked = map_blocks(pool, lambda b: walk(b, form, stream.cpu), stream.blocks(pool))
            return pack(walked, form._replace(size=page_size))

        return stream._replace(blocks=blocks)

    buffers = tuple(b._replace(page_size=size_for(b)) for b in trace.map_streams(repacked).buffers)
    top = next((b.page_size for b in buffers if not b.name), trace.tracing.page_size)
    return trace._replace(tracing=trace.tracing._replace(page_size=top), buffers=buffers)


def _pad_top(trace: TraceDat, unit: int) -> TraceDat:
    """Add empty pages to the top buffer, so that it ends one page short of a multiple of `unit`.

    trace-cmd numbers a compressed instance's pages on from there, and stops at the first whose
    number is not aligned to that instance's page size.
    """
    top = trace.buffers[0]
    if top.latency:
        return trace
    streams = top.streams or (Stream(0, lambda _: ()),)
    total = top.page_size

    def counted(stream: Stream) -> Stream:
        def blocks(pool: Pool) -> Iterator[Block]:
            nonlocal total
            for block in stream.blocks(pool):
                total += block.size
                yield block
            if stream is streams[-1] and total % unit:
                yield Memory(bytes(-total % unit))

        return stream._replace(blocks=blocks)

    padded = top._replace(streams=tuple(map(counted, streams)))
    return trace._replace(buffers=(padded, *trace.buffers[1:]))
