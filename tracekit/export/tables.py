"""Which table each kind of row goes to, and what its columns are called.

Kinds with one name and the same fields, such as a perf event that was recorded twice, share a
table. If their fields differ, the later tables get `#2` and so on after the name.
"""

from collections import defaultdict
from typing import NamedTuple

from tracekit.errors import UsageError
from tracekit.events.kinds import Kind, Kinds
from tracekit.export.text import name_as_utf8
from tracekit.model.batch import LOST, SHORT
from tracekit.model.formats import Catalog
from tracekit.model.text import suggestion

COMMON = ("time", "cpu", "pid", "comm", "instance")


class Table(NamedTuple):
    name: str  # SYSTEM:NAME
    kind: Kind

    def field_columns(self) -> list[str]:
        """A field whose name is taken gets `field_` before it. SQL engines ignore case."""
        names = [field.name for field in self.kind.fields]
        names += [self.kind.derived.name] if self.kind.derived else []
        own = {name.lower() for name in names}
        taken = set(COMMON)
        columns = []
        for name in names:
            column = name
            while column.lower() in taken or (column != name and column.lower() in own):
                column = f"field_{column}"
            taken.add(column.lower())
            columns.append(name_as_utf8(column).decode())
        return columns


GAPS = Table("tracekit:gaps", Kind("tracekit", "gaps"))


class Tables:
    def __init__(self, catalog: Catalog) -> None:
        self._file = catalog.name
        self._kinds = Kinds(catalog)
        self._namesakes = defaultdict(list, {GAPS.name: [LOST]})
        for kind, system, name in catalog.names():
            self._namesakes[f"{system}:{name}"].append(kind)
        self._tables = {LOST: GAPS}

    def of(self, kind: int) -> Table:
        if kind not in self._tables:
            name = self._kinds.describe(kind).full_name
            shapes: dict[object, Table] = {}
            for each in (*self._namesakes.get(name, ()), kind):
                shown = GAPS.kind if each == LOST else self._kinds.describe(each)
                number = f"#{len(shapes) + 1}" if shapes else ""
                shape = None if each == LOST else shown.fields
                table = self._tables.get(each, Table(name + number, shown))
                self._tables[each] = shapes.setdefault(shape, table)
        return self._tables[kind]

    def named(self, name: str) -> Table:
        """The table that a user means by NAME or SYSTEM:NAME."""
        if not isinstance(name, str):
            raise UsageError(f"give one event's name, not {name!r}; with none, all are given")
        base, _, number = name.rpartition("#")
        base = base if base and number.isdigit() else name
        kinds = [
            kind
            for full, namesakes in self._namesakes.items()
            if base in (full, full.partition(":")[2])
            for kind in namesakes
        ]
        system, _, unknown = name.partition(":")
        if system == "unknown" and (unknown == "short" or unknown.isdecimal()):
            kinds.append(SHORT if unknown == "short" else int(unknown))
        tables = {table.name: table for table in map(self.of, kinds)}
        if name in tables:
            return tables[name]
        found = [full for full in tables if full.partition(":")[2] == name]
        if len(found) == 1:
            return tables[found[0]]
        if found:
            raise UsageError(f"{self._file}: {name!r} could be {' or '.join(found)}")
        known = (full if ":" in name else full.partition(":")[2] for full in self._namesakes)
        raise UsageError(f"{self._file}: no event is called {name!r}{suggestion(name, known)}")
