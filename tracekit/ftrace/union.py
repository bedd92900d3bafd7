"""The tracing data of several recordings as one.

A block that is the same in all of them, as it is in the pieces of one recording, is not parsed.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracekit.errors import ClashError
from tracekit.ftrace.formats import identify
from tracekit.ftrace.layout import Part
from tracekit.ftrace.symbols import PRINTK_LINE, SYMBOL_LINE, TASK_LINE
from tracekit.ftrace.tracing import TracingData
from tracekit.io.structs import decode

Named = Sequence[tuple[str, TracingData]]  # each with its file's name
Renumbering = dict[int, int]
_FIRST_ID = 64  # above the fixed ids of the tracers
_LAST_ID = 0xFFFF


def union(named: Named) -> tuple[TracingData, list[Renumbering]]:
    """The union, and for each input the event ids that must change."""
    first_name, first = named[0]
    for name, other in named[1:]:
        for (what, ours), theirs in zip(
            _traits(first).items(), _traits(other).values(), strict=True
        ):
            if ours != theirs:
                raise ClashError(first_name, name, f"their {what} differs: {ours} and {theirs}")
    merged = max((tracing for _, tracing in named), key=lambda tracing: tracing.page_size)
    merged = merged._replace(parts={**first.parts, Part.HEADERS: merged.stored(Part.HEADERS)})
    for part, join in ((Part.KALLSYMS, _symbols), (Part.PRINTK, _strings), (Part.CMDLINES, _tasks)):
        if not _same(named, part):
            merged = merged.replace(part, join((name, t.read(part)) for name, t in named))
    if _same(named, Part.FTRACE_FORMATS) and _same(named, Part.EVENT_FORMATS):
        return merged, [{} for _ in named]
    return _with_formats(merged, named)


def _traits(tracing: TracingData) -> dict[str, object]:
    form = tracing.page_format()
    return {
        "byte order": tracing.byte_order,
        "long size": form.long_size,
        "recorder's long size": tracing.long_size,
        "page format": "old" if form.old else "current",
    }


def _same(named: Named, part: Part) -> bool:
    first = named[0][1].stored(part).load()
    return all(tracing.stored(part).load() == first for _, tracing in named[1:])


def _symbols(texts: Iterable[tuple[str, bytes]]) -> bytes:
    """Stripped tables hold different symbols, so only what two tables both state can clash."""
    names_at: dict[int, tuple[str, set[bytes]]] = {}
    globals_at: dict[bytes, tuple[str, set[int]]] = {}
    lines = []
    for file, text in texts:
        here: dict[int, set[bytes]] = {}
        exported: dict[bytes, set[int]] = {}
        for match in re.finditer(SYMBOL_LINE + rb".*", text):
            address = int(match[1], 16)
            here.setdefault(address, set()).add(match[2])
            if match[0].split()[1].isupper():
                exported.setdefault(match[2], set()).add(address)
            if address not in names_at:
                lines.append(match[0] + b"\n")
        for name, addresses in exported.items():
            other, known = globals_at.setdefault(name, (file, addresses))
            if not known & addresses:
                cause = f"{decode(name)} is at {min(known):#x} and at {min(addresses):#x}"
                raise ClashError(other, file, f"their symbols clash: {cause}")
        for address, names in here.items():
            other, held = names_at.setdefault(address, (file, names))
            if not held & names:
                cause = f"{address:#x} is {decode(min(held))} and {decode(min(names))}"
                raise ClashError(other, file, f"their symbols clash: {cause}")
    return b"".join(lines)


def _strings(texts: Iterable[tuple[str, bytes]]) -> bytes:
    lines: dict[int, tuple[str, re.Match[bytes]]] = {}
    for file, text in texts:
        for match in re.finditer(PRINTK_LINE, text):
            other, known = lines.setdefault(int(match[1], 16), (file, match))
            if known[2] != match[2] and known.string is not text:
                cause = f"0x{decode(match[1])} is {decode(known[2])!r} and {decode(match[2])!r}"
                raise ClashError(other, file, f"their printk strings clash: {cause}")
    return b"".join(match[0] + b"\n" for _, match in lines.values())


def _tasks(texts: Iterable[tuple[str, bytes]]) -> bytes:
    """A file has one name for a pid, so the first stands."""
    lines: dict[int, bytes] = {}
    for _, text in texts:
        for match in re.finditer(TASK_LINE, text):
            lines.setdefault(int(match[1]), match[0] + b"\n")
    return b"".join(lines.values())


def _formats(tracing: TracingData) -> Iterator[tuple[str | None, bytes]]:
    """Each format with its system, which is None for the tracer's own block."""
    yield from ((None, text) for text in tracing.read(Part.FTRACE_FORMATS))
    for system in tracing.read(Part.EVENT_FORMATS):
        yield from ((system.name, text) for text in system.formats)


def _with_formats(merged: TracingData, named: Named) -> tuple[TracingData, list[Renumbering]]:
    """Formats that are equal but for their id share one. Another keeps its id if that is free."""
    formats = [[(*each, identify(each[1])) for each in _formats(tracing)] for _, tracing in named]
    claimed = {identity[0] for listed in formats for _, _, identity in listed if identity}
    spare = (kind for kind in range(_FIRST_ID, _LAST_ID + 1) if kind not in claimed)
    systems: dict[str | None, list[bytes]] = {None: []}
    ids: dict[tuple[str | None, bytes], int] = {}
    taken: set[int] = set()
    renumberings = []
    for (file, _), listed in zip(named, formats, strict=True):
        changes = {}
        for system, text, identity in listed:
            old = identity[0] if identity else -1
            key = system, _numbered(text, 0)
            if key not in ids:
                ids[key] = next(spare, -1) if identity and old in taken else old
                if identity and ids[key] < 0:
                    raise ClashError(named[0][0], file, "they have more formats than there are ids")
                taken.add(ids[key])
                systems.setdefault(system, []).append(
                    text if ids[key] == old else _numbered(text, ids[key])
                )
            if ids[key] != old:
                changes[old] = ids[key]
        renumberings.append(changes)
    merged = merged.replace(Part.FTRACE_FORMATS, systems.pop(None))
    others: list[Any] = [{"name": name, "formats": texts} for name, texts in systems.items()]
    return merged.replace(Part.EVENT_FORMATS, others), renumberings


def _numbered(text: bytes, kind: int) -> bytes:
    return re.sub(rb"(?m)^ID:[ \t]*[0-9]+", b"ID: %d" % kind, text, count=1)
