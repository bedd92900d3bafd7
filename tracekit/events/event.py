"""Events as Python objects.

An event holds a copy of its own payload, so keeping one does not keep its batch. Its fields are
decoded when they are first asked for. Only derived text is made at once, since it needs the file,
which may be closed by then.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import cython

from tracekit.errors import FieldError
from tracekit.events.fields import make_plan
from tracekit.events.gaps import Gap, Gaps, gap_at
from tracekit.events.kinds import Kind, Kinds
from tracekit.io.structs import decode
from tracekit.model import batch as model
from tracekit.model.batch import Batch
from tracekit.model.formats import Catalog, Shape

if cython.compiled:
    from cython.cimports.tracekit.events.fields import (
        integer,
        is_signed,
        item_size,
        locate,
        shape_of,
        span_size,
        span_start,
    )
    from cython.cimports.tracekit.io.raw import i32s, to_signed, u8s, u32s, u64s
else:
    from tracekit.events.fields import (
        integer,
        is_signed,
        item_size,
        locate,
        shape_of,
        span_size,
        span_start,
    )
    from tracekit.io.raw import i32s, to_signed, u8s, u32s, u64s

LOST = cython.declare(cython.uint, model.LOST)
INTEGER = cython.declare(cython.int, Shape.INTEGER)
STRING = cython.declare(cython.int, Shape.STRING)


def events(catalog: Catalog, batches: Iterable[Batch]) -> Iterator[Event]:
    """The events of named batches. Each tells of any that were lost just before it."""
    return _iterate(catalog, batches, False)


def events_and_gaps(catalog: Catalog, batches: Iterable[Batch]) -> Iterator[Event | Gap]:
    """The same, with every gap also as an item of its own, even one that no event follows."""
    return _iterate(catalog, batches, True)


def _iterate(catalog: Catalog, batches: Iterable[Batch], with_gaps: cython.bint) -> Iterator[Any]:
    kinds, gaps = Kinds(catalog), Gaps(catalog)
    decoders: dict[int, _Decoder] = {}
    names: list[str] = []
    instances: list[str] = list(catalog.instances)
    i: cython.Py_ssize_t
    for batch in batches:
        names.extend(map(decode, batch.names[len(names) :]))
        lost: dict[int, Gap] = gaps.before(batch)
        data: bytes = bytes(batch.data)
        time: cython.p_ulonglong = u64s(batch.time)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        pid: cython.p_int = i32s(batch.pid)
        cpu: cython.p_int = i32s(batch.cpu)
        buffer: cython.p_uint = u32s(batch.buffer)
        comm: cython.p_uint = u32s(batch.comm)
        rows: cython.Py_ssize_t = batch.rows
        for i in range(rows):
            if kind[i] == LOST:
                if with_gaps:
                    yield gap_at(catalog, batch, i)
                continue
            decoder: _Decoder | None = decoders.get(kind[i])
            if decoder is None:
                decoder = decoders[kind[i]] = _Decoder(kinds.describe(kind[i]), catalog)
            event: Event = Event.__new__(Event)
            event.time = time[i]
            event.cpu = cpu[i]
            event.pid = pid[i]
            event.comm = names[comm[i]]
            event.instance = instances[buffer[i]]
            event.payload = data[offset[i] : offset[i] + size[i]]
            event._lost = lost.get(i) if lost else None
            event._decoder = decoder
            event._fields = None
            if decoder.derived is not None:
                event._text = decoder.derived.compute(event.payload)
            yield event


@cython.final
@cython.cclass
class _Decoder:
    """Reads the fields of one kind."""

    kind: Kind
    system: str
    name: str
    file: str
    names: list[str]
    blank: dict[str, Any]  # copying a dict is faster than growing one
    derived: Any
    held: array[int]
    plan: cython.p_int
    big: cython.bint

    def __init__(self, kind: Kind, catalog: Catalog) -> None:
        self.kind = kind
        self.system = kind.system
        self.name = kind.name
        self.file = catalog.name
        self.names = [field.name for field in kind.fields]
        self.blank = dict.fromkeys(self.names)
        self.derived = kind.derived
        self.held = make_plan(kind.fields)
        self.plan = i32s(self.held)
        self.big = catalog.big_endian

    @cython.cfunc
    def read(self, event: Event) -> dict[str, Any]:
        payload: bytes = event.payload
        data: cython.p_uchar = u8s(payload)
        size: cython.Py_ssize_t = len(payload)
        values: dict[str, Any] = self.blank.copy()
        field: cython.Py_ssize_t
        for field in range(len(self.names)):
            span: cython.longlong = locate(data, 0, size, self.plan, field, self.big)
            if span < 0:
                raise self.fault(event, self.names[field])
            at: cython.Py_ssize_t = span_start(span)
            shape: cython.int = shape_of(self.plan, field)
            if shape == INTEGER:
                values[self.names[field]] = self.number(data, at, field)
                continue
            end: cython.Py_ssize_t = at + span_size(span)
            if shape == STRING:
                values[self.names[field]] = payload[at:end].decode("utf-8", "surrogateescape")
                continue
            items: list[object] = []
            while at < end:
                items.append(self.number(data, at, field))
                at += item_size(self.plan, field)
            values[self.names[field]] = items
        if self.derived is not None:
            if event._text is None:
                raise self.fault(event, self.derived.name)
            values[self.derived.name] = decode(event._text)
        return values

    @cython.cfunc
    def number(
        self, data: cython.p_uchar, at: cython.Py_ssize_t, field: cython.Py_ssize_t
    ) -> object:
        value: cython.ulonglong = integer(data, at, self.plan, field, self.big)
        if value >> 63 and is_signed(self.plan, field):
            return to_signed(value, 8)
        return value

    def fault(self, event: Event, field: str) -> FieldError:
        return FieldError(
            f"{self.file}: {self.kind.full_name} on CPU {event.cpu} at time {event.time}: "
            f"the field {field} lies outside the record's {len(event.payload)} bytes"
        )


@cython.final
@cython.cclass
class Event:
    """One event of a trace."""

    time = cython.declare(cython.ulonglong, visibility="readonly")
    cpu = cython.declare(cython.int, visibility="readonly")
    pid = cython.declare(cython.int, visibility="readonly")
    comm = cython.declare(str, visibility="readonly")
    instance = cython.declare(str, visibility="readonly")
    payload = cython.declare(bytes, visibility="readonly")
    _lost: Gap | None
    _text: bytes | None
    _decoder: _Decoder
    _fields: dict[str, Any] | None

    def __init__(self) -> None:
        raise TypeError("events come from Trace.events(); to make one, use TraceBuilder")

    @property
    def system(self) -> str:
        return self._decoder.system

    @property
    def name(self) -> str:
        return self._decoder.name

    @property
    def lost(self) -> Gap | None:
        """The events lost on this CPU since the event before, if any were."""
        return self._lost

    @property
    def fields(self) -> dict[str, Any]:
        """Integers, strings and lists of integers by name. Raises `FieldError` if damaged."""
        if self._fields is None:
            self._fields = self._decoder.read(self)
        return self._fields

    def __repr__(self) -> str:
        task = f"pid={self.pid} comm={self.comm!r}"
        return f"<Event {self._decoder.kind.full_name!r} time={self.time} cpu={self.cpu} {task}>"
