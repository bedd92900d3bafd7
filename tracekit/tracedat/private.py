"""The private option, which carries what the target file has no working slot for.

`stow` turns a trace's options into ones that trace-cmd reads right in the target, and `restore`
undoes it. Each carried option records its position, and whether a stand-in holds that position
in the meantime. docs/formats.md has the layout.
"""

from collections import deque
from collections.abc import Sequence

from tracekit.errors import FormatError
from tracekit.ftrace.layout import Part
from tracekit.io.structs import Cursor, encode
from tracekit.tracedat.layout import PRIVATE_MAGIC, Id, Layouts, layouts
from tracekit.tracedat.model import Option, Storage, TraceDat
from tracekit.tracedat.options import SECONDS_CLOCKS, top_clock

_VERSION = 1
# A v6 file may use these ids for anything. In v7 they would be taken for pointers.
_V7_POINTERS = {*Part, Id.BUFFER_TEXT, Id.BTF, Id.MODULES}


def stow(trace: TraceDat) -> tuple[TraceDat, list[Option]]:
    """The trace with the options that its file will have, and the ones that are carried."""
    placed = [_stand_in(option, trace) for option in trace.options]
    moved = [(i, option) for i, option in enumerate(trace.options) if placed[i] is not option]
    if not moved:
        return trace, []
    carried = [
        option._asdict() | {"position": i, "displaces": placed[i] is not None}
        for i, option in moved
    ]
    layout = layouts(trace.tracing.byte_order).private
    data = layout.build({"version": _VERSION, "carried": carried})
    return trace.with_options([*placed, Option(Id.PRIVATE, data)]), [option for _, option in moved]


def _stand_in(option: Option, trace: TraceDat) -> Option | None:
    v6 = trace.version == 6
    if option.storage == Storage.PRIVATE:
        return None
    if option.storage != Storage.INLINE:
        # trace-cmd 3.4 prints nothing for a file whose BTF or modules are not compressed.
        needs_codec = option.id in (Id.BTF, Id.MODULES)
        return None if v6 or (needs_codec and trace.compression == "none") else option
    if option.id == Id.CPUCOUNT:
        if len(option.data) != 4:
            return None  # a vendor's own use of the id, which no trace-cmd survives
        # In v6 the option sets the length of every table.
        count = trace.cpu_count.to_bytes(4, trace.tracing.byte_order)
        return option._replace(data=count) if v6 and option.data != count else option
    if option.id == Id.TRACECLOCK and v6 and any(buffer.latency for buffer in trace.buffers):
        return None  # trace-cmd would take the text's first 8 bytes for a clock string's length
    if option.id == Id.TRACECLOCK and not option.data and not v6:
        # An empty option sends a v6 reader to the clock string, which v7 does not have.
        clock = top_clock(trace)
        if not clock.startswith(SECONDS_CLOCKS):
            return option._replace(data=encode(f"[{clock}]\0"))
    return None if not v6 and option.id in _V7_POINTERS else option


def is_private(option: Option) -> bool:
    return option.id == Id.PRIVATE and option.data.startswith(PRIVATE_MAGIC)


def restore(options: Sequence[Option], private: Cursor, layout: Layouts) -> list[Option]:
    """`options`, which lack the private one, with what `private` carries back in place."""
    private.seek(0)  # a rescue finishes one reader more than once
    contents = private.parse(layout.private, "tracekit's private option")
    if contents.version != _VERSION or any(e.storage > max(Storage) for e in contents.carried):
        cause = f"its private option (version {contents.version}) needs a newer tracekit"
        raise FormatError(private.name, private.origin, cause)
    restored: list[Option] = []
    rest = deque(options)
    for entry in contents.carried:
        while rest and len(restored) < entry.position:
            restored.append(rest.popleft())
        if entry.displaces and rest and rest[0].id == entry.id:
            rest.popleft()
        restored.append(Option(entry.id, entry.data, Storage(entry.storage)))
    return [*restored, *rest]
