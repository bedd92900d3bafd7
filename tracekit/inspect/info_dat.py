"""What a trace.dat is, from its headers and the pages at its two ends."""

from tracekit.inspect.sections import Info, section
from tracekit.io.pool import Pool
from tracekit.model.selection import TOP
from tracekit.tracedat import span
from tracekit.tracedat.chunks import ChunkedStream
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Storage, Stream, TraceDat
from tracekit.tracedat.options import last_text, option_name


def facts(trace: TraceDat, pool: Pool) -> Info:
    tracing = trace.tracing
    sections = [
        section(part.label, block.weight or block.size, block.size)
        for part, block in tracing.parts.items()
    ]
    inline = [option for option in trace.options if option.storage == Storage.INLINE]
    sections.append(section("options", sum(len(option.data) for option in inline)))
    for option in trace.options:
        if option.storage != Storage.INLINE:
            sections.append(section(option_name(option), len(option.data)))
    buffers = [_buffer(buffer, pool, sections) for buffer in trace.buffers]
    return {
        "kind": "trace.dat",
        "version": trace.version,
        "compression": trace.compression,
        "machine": last_text(trace, Id.UNAME),
        "recorder": last_text(trace, Id.VERSION),
        "byte_order": tracing.byte_order,
        "long_size": tracing.page_format().long_size,
        "user_long_size": tracing.long_size,
        "cpus": trace.cpu_count,
        "start": span.first_time(trace, pool),
        "end": span.last_time(trace, pool),
        "options": [option.id for option in trace.options],
        "buffers": buffers,
        "sections": sections,
    }


def _buffer(buffer: Buffer, pool: Pool, sections: list[Info]) -> Info:
    sizes = {stream.cpu: _sizes(stream, pool) for stream in buffer.streams}
    name = buffer.name or TOP
    stored, plain = (sum(size[i] for size in sizes.values()) for i in (0, 1))
    sections.append(section(f"buffer {name}", stored, plain, all(s[2] for s in sizes.values())))
    return {
        "name": name,
        "clock": buffer.clock or None,
        "page_size": buffer.page_size,
        "latency_text": buffer.latency,
        "cpus": [
            {"cpu": cpu, "bytes": stored, "plain_bytes": plain}
            for cpu, (stored, plain, _) in sizes.items()
            if plain and not buffer.latency
        ],
    }


def _sizes(stream: Stream, pool: Pool) -> tuple[int, int, bool]:
    """Stored bytes, plain bytes, and whether the latter is exact."""
    blocks = stream.blocks(pool)
    if isinstance(blocks, ChunkedStream):
        return stream.weight, *blocks.plain_size()
    stored = plain = 0
    for block in blocks:
        stored += block.weight or block.size
        plain += block.size
    return stored, plain, True
