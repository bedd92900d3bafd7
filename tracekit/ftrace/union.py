"""The tracing data of several recordings as one.

A block that is the same in all of them, as it is in the pieces of one recording, is not parsed.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from tracekit.errors import ClashError
from tracekit.ftrace.aliases import Aliases, aliases_in, shown, steered
from tracekit.ftrace.formats import identify
from tracekit.ftrace.layout import Part
from tracekit.ftrace.symbols import PRINTK_LINE, TASK_LINE
from tracekit.ftrace.tracing import TracingData
from tracekit.io.structs import decode
from tracekit.model.agreement import Agreement

Named = Sequence[tuple[str, TracingData]]  # each with its file's name
PidsOf = Callable[[int], Container[int]]  # the tasks that have events in the input of this index
Renumbering = dict[int, int]
_FIRST_ID = 64  # above the fixed ids of the tracers
_LAST_ID = 0xFFFF


def union(named: Named, pids_of: PidsOf = lambda _: ()) -> tuple[TracingData, list[Renumbering]]:
    """The union, and for each input the event ids that must change.

    `pids_of` is asked only where two inputs name one pid differently.
    """
    agreement = Agreement()
    for name, tracing in named:
        agreement.require(name, _traits(tracing))
    first = named[0][1]
    merged = max((tracing for _, tracing in named), key=lambda tracing: tracing.page_size)
    merged = merged._replace(parts={**first.parts, Part.HEADERS: merged.stored(Part.HEADERS)})
    joins: dict[Part, Callable[[Iterable[tuple[str, bytes]]], bytes]] = {
        Part.KALLSYMS: _symbols,
        Part.PRINTK: _strings,
        Part.CMDLINES: lambda texts: _tasks(texts, pids_of),
    }
    for part, join in joins.items():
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
    merged: Aliases = {}
    files: dict[int, str] = {}
    choices: dict[int, bytes] = {}
    globals_at: dict[bytes, tuple[str, set[int]]] = {}
    for file, text in texts:
        aliases = aliases_in(text)
        table = sorted(address for address, lines in aliases.items() for _ in lines)
        exported: dict[bytes, set[int]] = {}
        for address, lines in aliases.items():
            for _, kind, name, *_ in map(bytes.split, lines):
                if kind.isupper():
                    exported.setdefault(name, set()).add(address)
            known = merged.setdefault(address, list(dict.fromkeys(lines)))
            other = files.setdefault(address, file)
            ours, theirs = ({line.split()[2] for line in each} for each in (known, lines))
            if not ours & theirs:
                cause = f"{address:#x} is {decode(min(ours))} and {decode(min(theirs))}"
                raise ClashError(other, file, f"their symbols clash: {cause}")
            if len(lines) > 1:
                choices.setdefault(address, shown(table, address, lines))
        for name, addresses in exported.items():
            other, places = globals_at.setdefault(name, (file, addresses))
            if not places & addresses:
                cause = f"{decode(name)} is at {min(places):#x} and at {min(addresses):#x}"
                raise ClashError(other, file, f"their symbols clash: {cause}")
    return steered(merged, choices)


def _strings(texts: Iterable[tuple[str, bytes]]) -> bytes:
    lines: dict[int, tuple[str, re.Match[bytes]]] = {}
    for file, text in texts:
        for match in re.finditer(PRINTK_LINE, text):
            other, known = lines.setdefault(int(match[1], 16), (file, match))
            if known[2] != match[2] and known.string is not text:
                cause = f"0x{decode(match[1])} is {decode(known[2])!r} and {decode(match[2])!r}"
                raise ClashError(other, file, f"their printk strings clash: {cause}")
    return b"".join(match[0] + b"\n" for _, match in lines.values())


def _tasks(texts: Iterable[tuple[str, bytes]], pids_of: PidsOf) -> bytes:
    """A file has one name for a pid: the first that comes from an input with events of it."""
    names: dict[int, tuple[int, re.Match[bytes]]] = {}
    for index, (_, text) in enumerate(texts):
        for match in re.finditer(TASK_LINE, text):
            pid = int(match[1])
            owner, known = names.setdefault(pid, (index, match))
            if known[2] != match[2] and pid not in pids_of(owner) and pid in pids_of(index):
                names[pid] = index, match
    return b"".join(match[0] + b"\n" for _, match in names.values())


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
    ids: dict[tuple[str | None, bytes, bool], int] = {}
    taken: set[int] = set()
    renumberings = []
    for (file, _), listed in zip(named, formats, strict=True):
        changes = {}
        for system, text, identity in listed:
            old = identity[0] if identity and identity[0] <= _LAST_ID else -1  # -1: of no event
            key = system, _numbered(text, 0), old < 0
            if key not in ids:
                ids[key] = next(spare, -1) if old >= 0 and old in taken else old
                if ids[key] < 0 <= old:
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
