"""How a row becomes protobuf: steps, which `plans` and `samples` lay out and `encode` follows."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from tracekit.model.formats import Field


class Op(IntEnum):
    """What a step writes after its `before`."""

    OPEN = 0  # the length of what follows, up to the matching CLOSE
    CLOSE = 1
    TIME = 2
    PID = 3
    CPU = 4
    NOTHING = 5
    ROW = 6  # `ask(batch, row)`
    INTEGER = 7  # from here on, the step has a field
    TOTAL = 8  # the field's sum over the rows of this kind and CPU so far
    EACH = 9  # an array's items, each after `before`
    STRING = 10
    VALUE = 11  # `ask(value)`, of an int, bytes or a list


class Step(NamedTuple):
    before: bytes
    op: Op
    field: Field | None = None
    ask: Callable[..., Any] | None = None  # gives whole fields, with no `before`; or None


CLOSE = Step(b"", Op.CLOSE)


class Program(NamedTuple):
    """Writes one message for a row.

    If a field lies outside its record, or an `ask` cannot answer, `fallback` is run instead.
    Without one, that value is left out.
    """

    steps: Sequence[Step]
    bundled: bool = True  # an event for its CPU's bundle; else a whole packet
    fallback: "Program | None" = None
