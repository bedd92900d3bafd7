"""The two forms of a line: text and JSON. Each says what a kind's line is made of, step by step.

`render` follows the steps. Whatever it has no step for it asks the style, and remembers.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from tracekit.events.gaps import Gap, gap_at
from tracekit.events.kinds import Kind
from tracekit.io.structs import decode
from tracekit.model.batch import LOST, Batch
from tracekit.model.formats import Catalog, Field, Shape
from tracekit.model.rows import rows_of_kind
from tracekit.model.text import printable

_CODE_ADDRESS = r"(parent_)?ip|func(tion)?|call(er|_site|chain)|__probe_(ip|func|ret_ip)"


_TOO_LONG = ("perf_callchain", "perf_branches")  # for a line of text, as in `perf script -G`


class Op(IntEnum):
    # Of the step's field; for an array, of each item.
    DECIMAL = 0
    HEX = 1
    SYMBOL = 2
    CONSTANT = 3  # the kernel string that it points to
    STRING = 4
    MESSAGE = 5  # a string without its last newline
    # Of the row.
    DERIVED = 6
    TIME = 7
    SECONDS = 8
    TASK = 9
    CPU = 10
    INSTANCE = 11
    MARK = 12  # its note of lost events, if it has one
    FAULT = 13  # only the step's text, and that only if a field lay outside the record
    TEXT = 14


class Step(NamedTuple):
    before: str
    op: Op
    field: Field | None = None


class Style(ABC):
    quote: str  # around a string
    outside: str  # in place of a field that lies outside its record
    trims: bool  # whether derived text loses its last newline

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    @abstractmethod
    def steps(self, kind: Kind) -> Iterator[Step]: ...
    @abstractmethod
    def escape(self, text: str) -> str: ...
    @abstractmethod
    def task(self, comm: bytes, pid: int) -> str: ...
    @abstractmethod
    def cpu(self, cpu: int) -> str: ...
    @abstractmethod
    def instance(self, name: str) -> str: ...
    @abstractmethod
    def marks(self, batch: Batch, before: Mapping[int, Gap]) -> dict[int, str]:
        """Notes of lost events by row, given the gap before each event."""

    def symbol(self, address: int) -> str:
        return self.escape(self.catalog.symbol(address) or f"{address:#x}")

    def constant(self, address: int) -> str:
        text = self.catalog.printk(address)
        return f"{address:#x}" if text is None else self.escape(decode(text))


class Text(Style):
    """Like `trace-cmd report -R -t`."""

    quote = ""
    outside = "<error: outside the record>"
    trims = True

    def steps(self, kind: Kind) -> Iterator[Step]:
        yield Step("", Op.INSTANCE)
        yield Step("", Op.TASK)
        yield Step("", Op.CPU)
        yield Step("", Op.SECONDS if self.catalog.timescale.in_seconds else Op.TIME)
        # Without its format an event's name may be a bare number.
        head = f": {printable(kind.full_name if kind.system == 'unknown' else kind.name)}:"
        for field in kind.fields:
            # What the text was made from says nothing more to a reader.
            if (not kind.derived or field.name == "ip") and field.name not in _TOO_LONG:
                yield Step(f"{head} {printable(field.name)}=", self._op(kind, field), field)
                head = ""
        if kind.derived:
            yield Step(f"{head} {kind.derived.name}=", Op.DERIVED)
            head = ""
        yield Step(f"{head}\n", Op.TEXT)

    def _op(self, kind: Kind, field: Field) -> Op:
        if field.shape == Shape.STRING:
            return Op.MESSAGE if kind.full_name == "ftrace:print" else Op.STRING
        size = field.size if field.shape == Shape.INTEGER else field.item_size
        if field.signed:
            return Op.DECIMAL
        wide = size == 8 or (size == 4 and re.search(r"long|\*", field.declaration))
        if wide and re.fullmatch(_CODE_ADDRESS, field.name):
            return Op.SYMBOL
        if field.declaration == "const char *" and kind.system != "syscalls":
            return Op.CONSTANT
        in_hex = rf"\b{re.escape(field.name)}(=|: ?| )(0x)?%[#0-9.]*[hlLz]*[xXp]"
        if "*" in field.declaration or field.name == "addr" or re.search(in_hex, kind.print_format):
            return Op.HEX
        return Op.DECIMAL

    def escape(self, text: str) -> str:
        return printable(text)

    def task(self, comm: bytes, pid: int) -> str:
        return f"{printable(decode(comm)):>16}-{pid:<5} "

    def cpu(self, cpu: int) -> str:
        return f"[{cpu:03}] " if cpu >= 0 else "[---] "

    def instance(self, name: str) -> str:
        width = max(len(printable(each)) for each in self.catalog.instances)
        return (f"{printable(name)}: " if name else "").rjust(width and width + 2)

    def marks(self, batch: Batch, before: Mapping[int, Gap]) -> dict[int, str]:
        return {
            row: self.gap(gap_at(self.catalog, batch, row)) for row in rows_of_kind(batch, LOST)
        }

    def gap(self, gap: Gap) -> str:
        count = "" if gap.events is None else f"{gap.events} "
        cpu = gap.cpu if gap.cpu >= 0 else "?"
        return f"{self.instance(gap.instance)}CPU:{cpu} [{count}EVENTS DROPPED]\n"


class Json(Style):
    """One object a line, in ASCII. A byte that is not UTF-8 becomes a lone surrogate."""

    quote = '"'
    outside = "null"
    trims = False

    def __init__(self, catalog: Catalog) -> None:
        from json import dumps

        super().__init__(catalog)
        self._dumps = dumps

    def steps(self, kind: Kind) -> Iterator[Step]:
        yield Step('{"time":', Op.TIME)
        yield Step("", Op.CPU)
        yield Step("", Op.TASK)
        yield Step("", Op.INSTANCE)
        head, comma = f',"event":{self._dumps(kind.full_name)},"fields":{{', ""
        for field in kind.fields:
            op = Op.STRING if field.shape == Shape.STRING else Op.DECIMAL
            yield Step(f"{head}{comma}{self._dumps(field.name)}:", op, field)
            head, comma = "", ","
        if kind.derived:
            yield Step(f'{head}{comma}"{kind.derived.name}":', Op.DERIVED)
            head = ""
        yield Step(f"{head}}}", Op.MARK)
        yield Step(',"error":"a field lies outside the record"', Op.FAULT)
        yield Step("}\n", Op.TEXT)

    def escape(self, text: str) -> str:
        return self._dumps(text)[1:-1]

    def task(self, comm: bytes, pid: int) -> str:
        return f',"pid":{pid},"comm":{self._dumps(decode(comm))}'

    def cpu(self, cpu: int) -> str:
        return f',"cpu":{cpu}'

    def instance(self, name: str) -> str:
        return f',"instance":{self._dumps(name)}'

    def marks(self, batch: Batch, before: Mapping[int, Gap]) -> dict[int, str]:
        return {
            row: f',"lost":{{"time":{gap.time},"events":{self._dumps(gap.events)}}}'
            for row, gap in before.items()
        }
