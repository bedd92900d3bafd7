"""A `--where` expression meets the formats of a trace, and becomes a condition for each.

As in the kernel, it applies only to events that have all its fields, of types that fit. If no
selected event does, the nearest miss is reported.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

from tracekit.errors import UsageError
from tracekit.events import conditions, where
from tracekit.events.conditions import Column, Condition, Op, Test, among, negation
from tracekit.events.roster import Roster
from tracekit.events.sieve import matches
from tracekit.events.where import Comparison, Node
from tracekit.io.structs import encode
from tracekit.model.formats import Catalog, Field, Format, Shape
from tracekit.model.selection import Selection
from tracekit.model.text import suggestion

# What every event has. None is the name of its task.
_GENERIC = {
    "CPU": Column.CPU,
    "common_cpu": Column.CPU,
    "common_pid": Column.PID,
    "COMM": None,
    "common_comm": None,
}
# Many events have fields of these names. They are generic only if no selected event does.
_FALLBACK = {"cpu": Column.CPU, "comm": None}
_FAR = 2**128  # beyond any number that parses

Sources = Mapping[str, Field | Column | None]


class Expression:
    """`conditions` has one for each kind that it applies to."""

    def __init__(
        self, text: str, catalog: Catalog, formats: Mapping[int, Format | None], roster: Roster
    ) -> None:
        self._text, self._catalog, self._roster = text, catalog, roster
        tree = where.parse(text)
        self._used = {c.field.removesuffix(".function"): c for c in where.comparisons(tree)}
        self.needs_names = False
        self._tests: dict[tuple[Comparison, Field | Column | None], Condition] = {}
        own = {k: {f.name: f for f in form.fields} if form else {} for k, form in formats.items()}
        known = {name for fields in own.values() for name in fields}
        generic = {n: source for n, source in _FALLBACK.items() if n not in known} | _GENERIC

        self.conditions: dict[int, Condition] = {}
        misfit = None
        for kind, fields in own.items():
            sources = {**fields, **generic}
            if self._used.keys() <= sources.keys():
                try:
                    self.conditions[kind] = self._bind(tree, sources)
                except UsageError as error:
                    misfit = misfit or error
        if not self.conditions:
            raise misfit or self._missing(known | generic.keys())

    def _missing(self, known: set[str]) -> UsageError:
        for name, comparison in self._used.items():
            if name not in known:
                cause = f"no selected event of {self._catalog.name} has a field {name!r}"
                if name.endswith(".ustring"):
                    return self._fault(comparison.field_at, "a trace holds only the pointer")
                return self._fault(comparison.field_at, cause + suggestion(name, known))
        return self._fault(
            0,
            f"no selected event has all of the fields {', '.join(self._used)}; "
            "to match different events, give --where once for each",
        )

    def _bind(self, node: Node, sources: Sources) -> Condition:
        if isinstance(node, where.Not):
            return negation(self._bind(node.term, sources))
        if isinstance(node, where.Group):
            terms = tuple(self._bind(term, sources) for term in node.terms)
            return conditions.Junction(node.every, terms)
        source = sources[node.field.removesuffix(".function")]
        other = None if node.quoted else sources.get(node.value)
        if isinstance(other, Field) and isinstance(source, Field) and other.shape == source.shape:
            cause = "a field is compared with a constant, not another field; quote a string"
            raise self._fault(node.value_at, cause)
        if (node, source) not in self._tests:
            self._tests[node, source] = self._compare(node, source)
        return self._tests[node, source]

    def _compare(self, node: Comparison, source: Field | Column | None) -> Condition:
        if isinstance(source, Column):
            return self._number(node, source)
        if source is None:
            self.needs_names = True
            return self._string(node, self._task_named)
        if source.shape == Shape.ARRAY and source.item_size != 1:
            raise self._fault(node.field_at, f"{source.name} is an array, which cannot be compared")
        if source.shape != Shape.INTEGER:
            text = source._replace(shape=Shape.STRING)
            return self._string(node, lambda glob: Test(Op.GLOB, text, glob))
        if node.field != source.name:
            return self._string(node, lambda glob: _pointed(source, glob, self._function))
        if "char *" in source.declaration and node.number() is None:
            return self._string(node, lambda glob: _pointed(source, glob, self._catalog.printk))
        return self._number(node, source)

    def _task_named(self, glob: bytes) -> Condition:
        return conditions.during(Column.PID, self._roster.named(cache(lambda n: matches(glob, n))))

    def _function(self, address: int) -> bytes | None:
        name = self._catalog.symbol(address)
        return None if name is None else encode(name)

    def _string(self, node: Comparison, test: Callable[[bytes], Condition]) -> Condition:
        value = encode(node.value)
        if node.operator == "~":
            found = test(conditions.glob(value.removeprefix(b"!")))
            return negation(found) if value.startswith(b"!") else found
        if node.operator not in ("==", "!="):
            raise self._fault(node.operator_at, f"{node.field} is a string: use ==, != or ~")
        found = test(conditions.literal(value))
        return found if node.operator == "==" else negation(found)

    def _number(self, node: Comparison, source: Field | Column) -> Condition:
        if node.operator == "~":
            raise self._fault(node.operator_at, f"{node.field} is a number, and ~ is for strings")
        if (listed := node.cpu_list()) is not None:
            return self._cpus(node, source, listed)
        value = node.number()
        if value is None:
            octal = "; a leading 0 means octal" if node.value.startswith("0") else ""
            cause = f"{node.field} is a number, and {node.value!r} is not one"
            raise self._fault(node.value_at, cause + octal * node.value.isdigit())
        bits, signed = (
            (32, True) if isinstance(source, Column) else (8 * source.size, source.signed)
        )
        if node.operator == "&":
            return conditions.has_bits(source, value & (2**bits - 1))
        # Reports show a field's bits now signed and now not, so either spelling of them is equal.
        same_bits = node.operator in ("==", "!=") or (bits == 64 and signed)
        if same_bits and -(2 ** (bits - 1)) <= value < 2**bits:
            lowest = -(2 ** (bits - 1)) if signed else 0
            value = (value - lowest) % 2**bits + lowest
        below, above = range(-_FAR, value), range(value + 1, _FAR)
        ranges = {"<": [below], ">": [above], "!": [below, above], "=": []}[node.operator[0]]
        if node.operator in ("==", "<=", ">="):
            ranges.append(range(value, value + 1))
        return among(source, ranges)

    def _cpus(self, node: Comparison, source: Field | Column, listed: str) -> Condition:
        try:
            cpus = Selection.of(cpus=listed).cpus
        except UsageError:
            raise self._fault(node.value_at, "write a list of CPUs like CPUS{0-3,7}") from None
        if node.operator == "&":
            return among(source, cpus)
        if node.operator not in ("==", "!="):
            raise self._fault(node.operator_at, "a list of CPUs takes &, == or !=")
        equal = among(source, cpus if sum(map(len, cpus)) == 1 else ())
        return equal if node.operator == "==" else negation(equal)

    def _fault(self, at: int, cause: str) -> UsageError:
        return where.fault(self._text, at, cause)


def _pointed(field: Field, glob: bytes, look_up: Callable[[int], bytes | None]) -> Condition:
    """A test of the text that an address stands for."""

    def ask(address: int) -> bool:
        text = look_up(address)
        return text is not None and matches(glob, text)

    return Test(Op.ASK, field._replace(signed=False), ask=ask)
