"""What the options say about time: how to show it, and how to correct it."""

import re
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from tracekit.errors import UnsupportedError
from tracekit.io.structs import Cursor
from tracekit.model.times import LAST_TIME, Timescale
from tracekit.tracedat import correct
from tracekit.tracedat.layout import Id, layouts
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.options import SECONDS_CLOCKS, text, top_clock

_SIGN = 1 << 63


def timescale(trace: TraceDat) -> Timescale:
    clock = top_clock(trace)
    converted = bool(trace.payloads(Id.TSC2NSEC))
    named = bool(trace.payloads(Id.TRACECLOCK))
    in_seconds = converted or not named or clock.startswith(SECONDS_CLOCKS)
    return Timescale("tsc2nsec" if converted else clock, in_seconds or clock == "boot", in_seconds)


def is_ordered(trace: TraceDat) -> bool:
    """Whether nothing in the metadata lets a CPU's displayed time step backwards."""
    clocks = {top_clock(trace), *(buffer.clock for buffer in trace.buffers)}
    return "tai" not in clocks and not trace.payloads(Id.TIME_SHIFT)


class Correction(NamedTuple):
    """From raw to displayed time: TIME_SHIFT, then TSC2NSEC, then DATE and OFFSET."""

    samples: Sequence["array[int]"]  # by CPU: time, offset, scale and fraction of each
    interpolate: bool
    mult: int
    shift: int
    offset: int

    def apply(self, raw: "array[int]", top: bool, cpu: int) -> "array[int]":
        samples = self.samples[cpu] if top and cpu < len(self.samples) else None
        if not (samples or self.mult or self.offset):
            return raw
        times = raw[:]
        if samples:
            correct.to_host(times, samples, self.interpolate)
        correct.rescale(times, self.mult, self.shift, self.offset)
        return times


def correction(trace: TraceDat) -> Correction:
    layout = layouts(trace.tracing.byte_order)
    mult = shift = 0
    for data in trace.payloads(Id.TSC2NSEC):
        if len(data) >= layout.tsc2nsec.sizeof():
            factors = layout.tsc2nsec.parse(data)
            mult, shift = factors.mult, factors.shift
    offset = 1000 * sum(map(_c_integer, trace.payloads(Id.DATE)))
    offset += sum(map(_c_integer, trace.payloads(Id.OFFSET)))
    shifts = [data for data in trace.payloads(Id.TIME_SHIFT) if len(data) >= 16]
    samples, interpolate = _time_shift(trace, shifts[-1]) if shifts else ([], False)
    return Correction(samples, interpolate, mult, shift, offset & LAST_TIME)


def _c_integer(data: bytes) -> int:
    """As strtoll reads it: hex, octal or decimal, up to the first other character."""
    match = re.match(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([0-9]{1,99}))", text(data))
    if not match:
        return 0
    value = int(match[1] + match[match.lastindex or 0], (16, 8, 10)[(match.lastindex or 0) - 2])
    return max(-_SIGN, min(value, _SIGN - 1))


def _time_shift(trace: TraceDat, data: bytes) -> tuple[list["array[int]"], bool]:
    import struct

    layout = layouts(trace.tracing.byte_order)
    order = layout.chunk.format[0]
    cursor = Cursor.in_bytes(data, trace.name, 0)

    def numbers(code: str, count: int) -> tuple[int, ...]:
        size = struct.calcsize(code) * count
        if cursor.at + size > cursor.end:
            raise UnsupportedError(
                f"{trace.name}: times cannot be worked out: the TIME_SHIFT option ends at byte "
                f"{cursor.end}, inside its samples; --drop option:12 leaves it out"
            )
        return struct.unpack(f"{order}{count}{code}", cursor.read(size))

    head = cursor.parse(layout.time_shift, "the TIME_SHIFT option")
    cpus = []
    for _ in range(head.cpus):
        (count,) = numbers("I", 1)
        cpus.append([numbers("Q", count) for _ in ("times", "offsets", "scales")])
    has_fractions = cursor.at < cursor.end
    tables = []
    for times, offsets, scales in cpus:
        fractions = numbers("Q", len(times)) if has_fractions else (0,) * len(times)
        rows = zip(times, offsets, scales, fractions, strict=True)
        first_at = {row[0]: row for row in reversed(list(rows))}
        tables.append(array("Q", (n for time in sorted(first_at) for n in first_at[time])))
    return tables, bool(head.flags & 1)
