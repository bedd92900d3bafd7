"""What the options that hold text say. The options themselves are always kept as raw bytes."""

import re
from collections.abc import Mapping, Sequence

from tracekit.io.structs import decode, encode
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, Option, Storage, TraceDat

# trace-cmd prints these as seconds, and any other clock as a bare integer.
SECONDS_CLOCKS = ("local", "global", "uptime", "perf", "mono", "tai", "tsc2nsec")


def text(data: bytes) -> str:
    return decode(data.partition(b"\0")[0])


def last_text(trace: TraceDat, option_id: int) -> str | None:
    found = trace.payloads(option_id)
    return text(found[-1]) if found else None


def option_name(option: Option) -> str:
    """How `info` and `--drop` call an option."""
    if option.storage == Storage.SECTION and option.id in (Id.BTF, Id.MODULES):
        return Id(option.id).name.lower()
    return f"option:{option.id}"


def interleave(
    options: Sequence[Option], pointers: Sequence[tuple[Buffer, Option]]
) -> list[Option]:
    """The options, with each buffer's own where the input had it, and the buffers in order."""
    merged = list(options)
    latest = len(options)
    for buffer, pointer in reversed(pointers):
        latest = min(latest, len(options) if buffer.position is None else buffer.position)
        merged.insert(latest, pointer)
    return merged


def active_clock(clocks: bytes) -> str:
    """The bracketed name in a list such as "[local] global counter"; empty if there is none."""
    match = re.search(r"(?:^| )\[([^\]\s]+)", text(clocks))
    return match[1] if match else ""


def top_clock(trace: TraceDat) -> str:
    """The clock that the file names for display, or else the first buffer's label."""
    named = [active_clock(data) for data in trace.payloads(Id.TRACECLOCK)]
    labels = [buffer.clock for buffer in trace.buffers]
    return next(filter(None, [*reversed(named), *labels]), "local")


def stats_by_buffer(trace: TraceDat) -> dict[str, list[bytes]]:
    """The CPUSTAT options. A marker among them is all that ties those after it to an instance."""
    stats: dict[str, list[bytes]] = {}
    name = ""
    for data in trace.payloads(Id.CPUSTAT):
        marker = re.fullmatch(r"\nBuffer: (.*)\n+", text(data))
        name = marker[1] if marker else name
        stats.setdefault(name, []).extend(() if marker else (data,))
    return stats


def with_stats(trace: TraceDat, stats: Mapping[str, list[bytes]]) -> TraceDat:
    payloads = []
    for name in sorted(stats, key=bool):
        payloads += [encode(f"\nBuffer: {name}\n\n\0")] * bool(name) + stats[name]
    others = [None if option.id == Id.CPUSTAT else option for option in trace.options]
    return trace.with_options([*others, *(Option(Id.CPUSTAT, data) for data in payloads)])


def overrun_cpus(trace: TraceDat) -> set[tuple[str, int]]:
    """The (buffer, CPU) pairs whose statistics count overwritten events."""
    return {
        (name, int(match[1]))
        for name, payloads in stats_by_buffer(trace).items()
        for data in payloads
        if re.search(rb"(?m)^overrun: 0*[1-9]", data)
        if (match := re.search(rb"(?m)^CPU: (\d{1,9})$", data))
    }
