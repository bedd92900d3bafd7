"""Small files that ask for much: each goes to a limit, or past it, in a way that mutation cannot.

Each function gives the bytes of a trace.dat, and may write in the current folder.
"""

import struct
from pathlib import Path

import zstandard

import tracekit
from tracekit import limits
from tracekit.ftrace.layout import Part
from tracekit.model.blocks import Memory
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Option, Storage

_TEXT_BYTES = 16 << 20


def saved(recording):
    tracekit.Trace(recording).save("draft", force=True)
    return Path("draft").read_bytes()


def _ticks(busy=1, **machine):
    builder = tracekit.TraceBuilder(**{"compression": "zstd", "cpus": busy} | machine)
    for cpu in range(busy):
        builder.event(1000 + cpu, "sched_switch", {"next_pid": cpu + 1}, cpu)
    return builder


def _with_part(part, stored, trace=None):
    trace = trace or _ticks().build()._recording
    tracing = trace.tracing._replace(parts={**trace.tracing.parts, part: Memory(stored)})
    return saved(trace._replace(tracing=tracing))


def _lines(part, line):
    text = line * (_TEXT_BYTES // len(line))
    trace = _ticks().marker(2000, "x").build()._recording
    return _with_part(part, trace.tracing.replace(part, text).parts[part].load(), trace)


def wrapper_of_zeros():
    """16 GiB."""
    return zstandard.compress(saved(_ticks().build()._recording)) + 1024 * zstandard.compress(
        bytes(16 << 20)
    )


def section_of_zeros():
    return _with_part(Part.KALLSYMS, bytes(2 * limits.EXPANSION_GRACE_BYTES))


def one_section_many_times():
    data = saved(
        _ticks().option("btf", bytes(1 << 20), True).option(999, bytes(14_000)).build()._recording
    )
    pointer = data[data.index(struct.pack("<HI", Id.BTF, 8)) :][:14]
    return data.replace(
        struct.pack("<HI", 999, 14_000) + bytes(14_000), pointer * 1000 + bytes([99, *bytes(5)])
    )


def empty_formats():
    """Each system is within the limit."""
    system = b"s\0" + struct.pack("<I", 60_000) + bytes(8 * 60_000)
    return _with_part(Part.EVENT_FORMATS, struct.pack("<I", 100) + system * 100)


def wide_format():
    field = "\tfield:int f{};\toffset:8;\tsize:4;\tsigned:1;\n"
    text = "name: wide\nID: 900\nformat:\n" + "".join(map(field.format, range(200_000)))
    builder = _ticks().format_text("demo", text[: text.index("\tfield:int f1;")])
    trace = builder.record(2000, struct.pack("<HHii", 900, 0, 1, 2)).build()._recording
    stored = trace.tracing.replace(
        Part.EVENT_FORMATS, [{"name": "demo", "formats": [text.encode()]}]
    )
    return saved(trace._replace(tracing=stored))


def task_lines():
    return _lines(Part.CMDLINES, b"1 ab\n")


def printk_lines():
    return _lines(Part.PRINTK, b"1 : ab\n")


def symbol_lines():
    return _lines(Part.KALLSYMS, b"10 t ab\n")


def statistics_lines():
    return saved(_ticks().option("cpustat", "CPU: 0\n" * 100_000).build()._recording)


def most_cpus():
    return saved(_ticks(cpus=limits.CPUS).build()._recording)


def busy_cpus():
    return saved(_ticks(2048).build()._recording)


def largest_pages():
    """One event in each."""
    trace = _ticks(page_size=4096).build()._recording
    (buffer,) = trace.buffers
    (stream,) = buffer.streams
    page = Memory(next(iter(stream.blocks(None))).load().ljust(limits.PAGE_BYTES, b"\0"))
    streams = tuple(stream._replace(cpu=cpu, blocks=lambda _: [page]) for cpu in range(100))
    return saved(
        trace._replace(
            tracing=trace.tracing._replace(page_size=page.size),
            cpu_count=len(streams),
            buffers=(buffer._replace(page_size=page.size, streams=streams),),
        )
    )


def buffers_and_options():
    builder = _ticks()
    for number in range(2000):
        builder.instance(f"i{number}")
    trace = builder.build()._recording
    carried = [Option(999, b"", Storage.PRIVATE), Option(998, b"")] * 15_000
    return saved(trace._replace(options=(*trace.options, *carried)))


REFUSED = [wrapper_of_zeros, section_of_zeros, one_section_many_times, empty_formats]
ACCEPTED = [wide_format, task_lines, printk_lines, symbol_lines, statistics_lines]
ACCEPTED += [most_cpus, busy_cpus, largest_pages, buffers_and_options]
