"""What a recording is, without reading all of it."""

from tracekit import containers
from tracekit.containers import Recording, is_perf
from tracekit.inspect.sections import Info, section
from tracekit.io.pool import Pool
from tracekit.io.source import Source


def info(recording: Recording, sources: list[Source], pool: Pool) -> Info:
    """`sources` are the recording's files, or empty if it has been changed since it was read."""
    if is_perf(recording):
        from tracekit.inspect import info_perf

        facts = info_perf.facts(recording, pool)
    else:
        from tracekit.inspect import info_dat

        facts = info_dat.facts(recording, pool)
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
