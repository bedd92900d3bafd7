"""Version 7. The mirror of `read_v7`.

All options go in one section ahead of the data, patched at the end. So a copy that is cut short
still says where each CPU was, and latency text, which trace-cmd reads to the end of the file,
can come last.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tracekit.ftrace.layout import Part
from tracekit.io.structs import encode
from tracekit.model.blocks import Block, Memory
from tracekit.tracedat.blockwriter import BlockWriter
from tracekit.tracedat.layout import COMPRESSED, OPTIONS_SECTION, Id
from tracekit.tracedat.model import Buffer, Option, Storage, TraceDat
from tracekit.tracedat.options import interleave

# The labels are trace-cmd's, since its `dump` prints them.
_LABELS: dict[int, str] = {
    OPTIONS_SECTION: "options",
    Id.STRINGS: "strings",
    Part.HEADERS: "headers",
    Part.FTRACE_FORMATS: "ftrace events",
    Part.EVENT_FORMATS: "events format",
    Part.KALLSYMS: "kallsyms",
    Part.PRINTK: "printk",
    Part.CMDLINES: "command lines",
    Id.BUFFER_TEXT: "buffer latency",
    Id.BTF: "BTF",
    Id.MODULES: "modules",
}


def write_v7(trace: TraceDat, writer: BlockWriter) -> None:
    _V7Writer(trace, writer).write()


class _V7Writer:
    def __init__(self, trace: TraceDat, writer: BlockWriter) -> None:
        self.trace = trace
        self.writer = writer
        self.sink = writer.sink
        self.layout = writer.layout
        self.strings = bytearray()
        self.labels: dict[str, int] = {}
        for label in (*_LABELS.values(), "unknown", *map(_buffer_label, trace.buffers)):
            if label not in self.labels:
                self.labels[label] = len(self.strings)
                self.strings += encode(label) + b"\0"

    def write(self) -> None:
        trace, sink, layout, codec = self.trace, self.sink, self.layout, self.writer.codec
        header = {"compression": trace.compression, "version": codec.version() if codec else ""}
        sink.write(trace.tracing.preamble("7"))
        with sink.reserve(layout.file_header, header | {"options": 0}) as slot:
            pointers, options = self.write_metadata()
            slot.value = header | {"options": sink.tell()}

        if not trace.payloads(Id.CPUCOUNT):
            # KernelShark finds no events without a count. The reader knows ours by its place.
            pointers.insert(0, Option(Id.CPUCOUNT, layout.u32.build(trace.cpu_count)))

        def all_options(tables: Sequence[Option]) -> list[dict[str, object]]:
            listed = list(zip(trace.buffers, tables, strict=True))
            done = Option(Id.DONE, layout.u64.build(0))
            return [o._asdict() for o in (*pointers, *interleave(options, listed), done)]

        blank = [self.describe(buffer, 0, self.writer.empty_table()) for buffer in trace.buffers]
        # Never compressed: trace-cmd's convert and dump would fail.
        size = len(layout.options.build(all_options(blank)))
        sink.write(layout.section.build(self.header(OPTIONS_SECTION, False, size)))
        with sink.reserve(layout.options, all_options(blank)) as slot:
            order = sorted(range(len(blank)), key=lambda index: trace.buffers[index].latency)
            written = {index: self.write_buffer(trace.buffers[index]) for index in order}
            slot.value = all_options([written[index] for index in sorted(written)])

    def write_metadata(self) -> tuple[list[Option], list[Option]]:
        """Write the sections. Returns the pointers to the blocks, and the trace's options."""
        trace = self.trace
        sections: list[tuple[int, Block]] = [(part, trace.tracing.stored(part)) for part in Part]
        sections += [(o.id, Memory(o.data)) for o in trace.options if o.storage != Storage.INLINE]
        sections.append((Id.STRINGS, Memory(bytes(self.strings))))
        bodies = self.writer.pool.map(
            lambda block: self.writer.encode(block, block.size or 1, text=True),
            (block for _, block in sections),
        )
        found = []
        for (section_id, block), body in zip(sections, bodies, strict=True):
            found.append(Option(section_id, self.layout.u64.build(self.sink.tell())))
            with self.section(section_id, compressed=block.size > 0):
                self.writer.put(body)
        later = iter(found[len(Part) :])
        placed = [(o, o if o.storage == Storage.INLINE else next(later)) for o in trace.options]
        options = [stored for option, stored in placed if option.storage != Storage.LOOSE_SECTION]
        return found[: len(Part)], options

    def write_buffer(self, buffer: Buffer) -> Option:
        offset = self.sink.tell()
        table: Sequence[object] = ()
        with self.section(Id.BUFFER_TEXT if buffer.latency else Id.BUFFER, _buffer_label(buffer)):
            if buffer.latency:
                self.writer.write_text(buffer)
            else:
                table = self.writer.write_pages(buffer)
        return self.describe(buffer, offset, table)

    def describe(self, buffer: Buffer, offset: int, table: Sequence[object]) -> Option:
        """The option that stands for a buffer."""
        fields = buffer._asdict() | {"offset": offset, "cpus": table}
        if buffer.latency:
            return Option(Id.BUFFER_TEXT, self.layout.text_buffer.build(fields))
        return Option(Id.BUFFER, self.layout.buffer.build(fields))

    def header(self, section_id: int, compressed: bool, size: int, label: str = "") -> object:
        label_id = self.labels[label or _LABELS.get(section_id, "unknown")]
        flags = COMPRESSED if compressed and self.writer.codec else 0
        return {"id": section_id, "flags": flags, "label": label_id, "size": size}

    @contextmanager
    def section(self, section_id: int, label: str = "", compressed: bool = True) -> Iterator[None]:
        with self.sink.reserve(self.layout.section, self.header(section_id, False, 0)) as slot:
            yield
            slot.value = self.header(section_id, compressed, self.sink.tell() - slot.end, label)


def _buffer_label(buffer: Buffer) -> str:
    return _LABELS[Id.BUFFER_TEXT] if buffer.latency else f"buffer flyrecord {buffer.name}"
