"""Giving buffers other names, which can make an instance the top buffer or the reverse."""

from collections.abc import Mapping

from tracekit.errors import UnsupportedError, UsageError
from tracekit.model.selection import TOP
from tracekit.model.text import suggestion
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.options import stats_by_buffer, with_stats


def rename(trace: TraceDat, names: Mapping[str, str]) -> TraceDat:
    """A buffer with no data gives way to one that takes its name."""
    held = [buffer.name or TOP for buffer in trace.buffers]
    for old, new in names.items():
        if old not in held:
            known = f"it has {', '.join(held)}{suggestion(old, held)}"
            raise UsageError(f"{trace.name}: no buffer {old!r} to rename: {known}")
        if not new or not new.isprintable() or "/" in new or len(new.encode()) > 255:
            raise UsageError(f"{new!r} cannot be the name of an instance")
        if TOP in (old, new) and old != new and trace.payloads(Id.TIME_SHIFT):
            raise UnsupportedError(
                f"{trace.name}: its TIME_SHIFT option corrects only the top buffer, "
                "so another top buffer would change the times"
            )
    stats = stats_by_buffer(trace)
    kept = [
        (names.get(name, name), buffer)
        for name, buffer in zip(held, trace.buffers, strict=True)
        if buffer.streams or name in names or name not in names.values()
    ]
    taken = [name for name, _ in kept]
    if clash := next((name for name in names.values() if taken.count(name) > 1), None):
        raise UsageError(f"{trace.name}: two buffers would be named {clash}; --instance keeps one")
    kept = sorted((("" if name == TOP else name, b) for name, b in kept), key=lambda b: bool(b[0]))
    buffers = tuple(buffer._replace(name=name) for name, buffer in kept)
    tracing = trace.tracing
    if buffers and not buffers[0].name:
        tracing = tracing._replace(page_size=buffers[0].page_size)
    renamed = trace._replace(tracing=tracing, buffers=buffers)
    return with_stats(renamed, {name: stats[b.name] for name, b in kept if b.name in stats})
