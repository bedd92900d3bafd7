"""Tracing data cut down to what some events use, such that trace-cmd prints them the same."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Container, Sequence

from tracekit.ftrace.aliases import aliases_in, shown, steered
from tracekit.ftrace.formats import identify
from tracekit.ftrace.layout import Part
from tracekit.ftrace.mentions import KINDS, Addresses, mark_kinds
from tracekit.ftrace.symbols import PRINTK_LINE, SYMBOL_LINE, TASK_LINE
from tracekit.ftrace.tracing import TracingData
from tracekit.model.batch import Batch

_BASE = b"_stext"  # some events hold addresses as offsets from this symbol


class Usage:
    """Gathers what events use from their batches, on any number of threads."""

    def __init__(self, tracing: TracingData) -> None:
        self._tracing = tracing
        self._long_size = tracing.page_format().long_size
        self._kinds = bytearray(KINDS)
        self._kallsyms: bytes = tracing.read(Part.KALLSYMS)
        self._symbol_table = _table(SYMBOL_LINE, self._kallsyms)
        self._string_table = _table(PRINTK_LINE, tracing.read(Part.PRINTK))
        self._symbols, self._strings = Addresses(self._symbol_table), Addresses(self._string_table)
        self._ftrace: list[bytes] = tracing.read(Part.FTRACE_FORMATS)
        self._systems = tracing.read(Part.EVENT_FORMATS)
        self._texts = [*self._ftrace, *(text for each in self._systems for text in each.formats)]
        base = re.search(rb"(?m)^([0-9a-f]{1,16}) \w %b$" % _BASE, self._kallsyms)
        self._base = int(base[1], 16) if base else 0
        self._relative = {_kind(text) for text in self._texts if base and _BASE in text}
        self._relative_marks = bytes(
            kind in self._relative for kind in range(KINDS * bool(self._relative))
        )

    def add(self, batch: Batch) -> None:
        big = self._tracing.byte_order == "big"
        mark_kinds(batch, self._kinds)
        self._symbols.mark(batch, self._long_size, big, self._relative_marks, self._base)
        self._strings.mark(batch, self._long_size, big)

    def pruned(self, pids: Container[int]) -> TracingData:
        kinds = {match.start() for match in re.finditer(b"\1", self._kinds)}
        systems = [
            {"name": system.name, "formats": texts}
            for system in self._systems
            if (texts := [text for text in system.formats if _kind(text) in kinds])
        ]
        table, exact = self._string_table, self._strings.exact
        strings = {address for address, used in zip(table, exact, strict=True) if used}
        tracing = self._tracing
        parts = {
            Part.FTRACE_FORMATS: self._ftrace_formats(kinds),
            Part.EVENT_FORMATS: systems,
            Part.KALLSYMS: self._kept_symbols(needs_base=bool(kinds & self._relative)),
            Part.PRINTK: _lines(
                PRINTK_LINE, tracing.read(Part.PRINTK), lambda key: int(key, 16) in strings
            ),
            Part.CMDLINES: _lines(
                TASK_LINE, tracing.read(Part.CMDLINES), lambda key: int(key) in pids
            ),
        }
        for part, contents in parts.items():
            tracing = tracing.replace(part, contents)
        return tracing

    def _ftrace_formats(self, kinds: set[int]) -> list[bytes]:
        if kinds - set(map(_kind, self._texts)):
            return self._ftrace  # trace-cmd makes up the block tracer's format from these
        used = [text for text in self._ftrace if _kind(text) in kinds]
        # Its plugin needs both halves of a call, even to print one.
        graph = [text for text in self._ftrace if text.startswith(b"name: funcgraph_")]
        return [
            text for text in self._ftrace if text in used or (text in graph and {*graph} & {*used})
        ]

    def _kept_symbols(self, needs_base: bool) -> bytes:
        symbols, table = self._symbols, self._symbol_table
        exact, inside = (
            {table[match.start()] for match in re.finditer(b"\1", marks)}
            for marks in (symbols.exact, symbols.inside)
        )
        wanted = exact | inside | ({self._base} if needs_base else set())
        # The last symbol has no length, so the highest one in use must not be last.
        if inside and (after := bisect_left(table, max(inside) + 1)) < len(table):
            wanted.add(table[after])
        aliases = aliases_in(self._kallsyms, wanted)
        kept = {
            address: [first, *(line for line in others if needs_base and line.split()[2] == _BASE)]
            for address, (first, *others) in aliases.items()
        }
        text = steered(kept, {at: shown(table, at, aliases[at]) for at in exact})
        return min(text, self._kallsyms, key=len)


def _kind(text: bytes) -> int | None:
    identity = identify(text)
    return identity[0] if identity else None


def _table(line: bytes, text: bytes) -> Sequence[int]:
    return array("Q", sorted(int(match[1], 16) for match in re.finditer(line, text)))


def _lines(line: bytes, text: bytes, keep: Callable[[bytes], bool]) -> bytes:
    """Lines of another shape stay, since trace-cmd stops reading at them."""
    return re.sub(line + rb"\n?", lambda match: match[0] if keep(match[1]) else b"", text)
