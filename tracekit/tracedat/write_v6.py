"""Version 6. The mirror of `read_v6`."""

from tracekit.ftrace.layout import Part
from tracekit.io.structs import encode
from tracekit.tracedat.blockwriter import BlockWriter
from tracekit.tracedat.layout import LATENCY_TAG, OPTIONS_TAG, Id
from tracekit.tracedat.model import Buffer, Option, TraceDat
from tracekit.tracedat.options import interleave, top_clock


def write_v6(trace: TraceDat, writer: BlockWriter) -> None:
    sink, layout = writer.sink, writer.layout
    top, *instances = trace.buffers

    def options(offsets: list[int]) -> list[dict[str, object]]:
        pointers = [
            (
                buffer,
                Option(Id.BUFFER, layout.v6_instance.build({"offset": at, "name": buffer.name})),
            )
            for buffer, at in zip(instances, offsets, strict=True)
        ]
        return [option._asdict() for option in interleave(trace.options, pointers)]

    sink.write(trace.tracing.preamble("6"))
    for part in Part:
        sink.write(trace.tracing.exact(part))
    sink.write(layout.cpu_count.build(trace.cpu_count))
    # Even with no options: trace-cmd's convert refuses a file that lacks the block.
    sink.write(OPTIONS_TAG)
    with sink.reserve(layout.options, options([0] * len(instances))) as slot:
        sink.write(layout.u16.build(Id.DONE))
        if top.latency:
            sink.write(LATENCY_TAG)
            writer.write_text(top)
        else:
            _write_buffer(trace, top, writer)
        slot.value = options([_write_buffer(trace, buffer, writer) for buffer in instances])


def _write_buffer(trace: TraceDat, buffer: Buffer, writer: BlockWriter) -> int:
    """Returns the offset of the buffer's table."""
    sink, layout = writer.sink, writer.layout
    clock = buffer.clock or (top_clock(trace) if trace.payloads(Id.TRACECLOCK) else "")
    with sink.reserve(layout.v6_table(trace.cpu_count), {"cpus": writer.empty_table()}) as table:
        sink.write(layout.v6_clock.build(encode(f"[{clock}]") if clock else b""))
        sink.align(buffer.page_size)  # even with no pages: trace-cmd's dump reads on
        table.value = {"cpus": writer.write_pages(buffer)}
    return table.start
