"""What a recording is, from its headers and the pages at its two ends."""

from typing import Any

from tracekit import containers
from tracekit.containers import Recording
from tracekit.io.pool import Pool
from tracekit.io.source import Source
from tracekit.tracedat.chunks import ChunkedStream
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Storage, Stream, TraceDat
from tracekit.tracedat.options import last_text, option_name

Info = dict[str, Any]  # plain data, as `info --json` prints it


def info(recording: Recording, sources: list[Source], pool: Pool) -> Info:
    """`sources` are the recording's files, or empty if it has been changed since it was read."""
    if isinstance(recording, TraceDat):
        facts = _trace_dat(recording, pool)
    else:
        from tracekit.inspect.perf_info import perf_facts

        facts = perf_facts(recording, pool)
        facts["sections"] = [section(*each) for each in facts["sections"]]
    sections = facts["sections"]
    if sources:
        rest = sum(source.size for source in sources) - sum(part["bytes"] for part in sections)
        sections.append(section("headers and padding", max(rest, 0)))
    stored, plain = (sum(part[key] for part in sections) for key in ("bytes", "plain_bytes"))
    scale = containers.timescale(recording)
    return {
        "file": recording.name,
        "wrapper": sources[0].wrapper if sources else None,
        "bytes": stored,
        "plain_bytes": plain,
        "ratio": round(plain / stored, 2) if stored else 1.0,
        "clock": scale.clock,
        "time_unit": "ns" if scale.nanoseconds else "count",
        **facts,
    }


def section(name: str, stored: int, plain: int | None = None, exact: bool = True) -> Info:
    plain = stored if plain is None else plain
    return {"name": name, "bytes": stored, "plain_bytes": plain, "exact": exact}


def _trace_dat(trace: TraceDat, pool: Pool) -> Info:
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
        "start": containers.first_time(trace, pool),
        "end": containers.last_time(trace, pool),
        "options": [option.id for option in trace.options],
        "buffers": buffers,
        "sections": sections,
    }


def _buffer(buffer: Buffer, pool: Pool, sections: list[Info]) -> Info:
    sizes = {stream.cpu: _sizes(stream, pool) for stream in buffer.streams}
    name = buffer.name or "top"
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
