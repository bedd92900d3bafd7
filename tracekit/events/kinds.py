"""What an event of each kind shows: its name, its own fields, and text that is worked out.

`Event.fields`, the text and JSON lines, and the exports all take it from here, so they agree.
"""

from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from tracekit.events.fields import find, make_plan
from tracekit.model.batch import SHORT
from tracekit.model.formats import Catalog, Field, Format


class Derived(NamedTuple):
    """A string field that comes after the declared ones."""

    name: str
    compute: Callable[[bytes], bytes | None]  # of the payload; None if it lies outside the record


class Kind(NamedTuple):
    system: str
    name: str
    fields: tuple[Field, ...] = ()  # without the `common_` ones
    derived: Derived | None = None
    print_format: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.system}:{self.name}"


_RAW = Derived("raw", lambda payload: payload.hex().encode())


class Kinds:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.describe = cache(self._describe)

    def _describe(self, kind: int) -> Kind:
        form = None if kind == SHORT else self._catalog.format(kind)
        if form is None:
            system, name = self._names.get(kind, ("unknown", "short" if kind == SHORT else kind))
            return Kind(system, str(name), derived=_RAW)
        fields = tuple(field for field in form.fields if not field.name.startswith("common_"))
        derived = _message(form, self._catalog) if form.system == "ftrace" else None
        return Kind(form.system, form.name, fields, derived, form.print_format)

    @cached_property
    def _names(self) -> dict[int, tuple[str, str]]:
        return {kind: (system, name) for kind, system, name in self._catalog.names()}


def _message(form: Format, catalog: Catalog) -> Derived | None:
    """The text of a `trace_printk` or `trace_puts`, whose record holds only an address for it."""
    names = {"bprint": ("fmt", "buf"), "bputs": ("str",)}.get(form.name, ())
    fields = [field for field in map(form.field, names) if field]
    if not names or len(fields) < len(names):
        return None
    from tracekit.events.printk import Machine, Template

    plan, big = make_plan(fields), catalog.big_endian
    symbol = lru_cache(1 << 14)(catalog.symbol)
    machine = Machine("big" if big else "little", catalog.long_size, symbol)

    @lru_cache(1 << 14)
    def filler(pointer: bytes) -> Callable[[bytes], bytes | None]:
        address = int.from_bytes(pointer[:8], machine.byte_order)
        text = catalog.printk(address)
        if text is not None and form.name == "bprint":
            return Template(text, machine).fill
        return lambda _: b"<no string at %#x>" % address if text is None else text

    def compute(payload: bytes) -> bytes | None:
        pointer, arguments = find(payload, plan, 0, big), find(payload, plan, len(fields) - 1, big)
        return None if pointer is None or arguments is None else filler(pointer)(arguments)

    return Derived("text", compute)
