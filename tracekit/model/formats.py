"""What the payloads of a trace mean, in terms that serve both containers."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from tracekit.model.times import Timescale


class Shape(IntEnum):
    INTEGER = 0
    STRING = 1  # bytes up to the first NUL, if there is one
    ARRAY = 2  # integers of `item_size` bytes


class Place(IntEnum):
    FIXED = 0  # `size` bytes at `offset`
    TAIL = 1  # from `offset` to the end of the record
    DATA_LOC = 2  # `offset` holds a length and a position in the record
    REL_LOC = 3  # the same, counted from the end of this field


class Field(NamedTuple):
    name: str
    shape: Shape
    place: Place
    offset: int
    size: int
    signed: bool = False
    item_size: int = 1
    declaration: str = ""  # its C type
    # Where the payload holds a (u32 start, u32 size) pair that marks out this field's record
    # within it; -1 if the record is the whole payload. A perf sample carries its tracepoint
    # record and its call chain this way.
    frame: int = -1
    # Where the record holds a u32 that says how many of an array's items are in use; -1 if all are.
    used: int = -1


class Format(NamedTuple):
    id: int
    system: str
    name: str
    fields: tuple[Field, ...]  # the `common_` ones too
    print_format: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.system}:{self.name}"

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)


class Catalog(Protocol):
    """All that is needed to make sense of one trace's batches. Parts are parsed on first use."""

    name: str  # of the file, for errors
    big_endian: bool
    timescale: Timescale
    instances: Sequence[str]  # by `Batch.buffer`; "" is the top buffer

    @property
    def long_size(self) -> int:
        """Of the kernel."""

    @property
    def user_long_size(self) -> int: ...

    def names(self) -> Iterable[tuple[int, str, str]]:
        """The id, system and name of every format, without parsing its fields."""

    def format(self, kind: int) -> Format | None:
        """None if the trace has no usable format of this id."""

    def task_names(self) -> Mapping[int, bytes]:
        """The name that the recording lists for each thread, without regard to time."""

    def symbol(self, address: int) -> str | None:
        """The kernel function that holds `address`."""

    def printk(self, address: int) -> bytes | None:
        """The kernel string at `address`."""
