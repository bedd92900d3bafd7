"""Events as Arrow record batches, a table for each type.

Arrays are only ever wrapped around buffers that `columns` filled: any other way of making one
has pyarrow import pandas. A field outside its record is null.
"""

import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from tracekit import containers
from tracekit.containers import Recording
from tracekit.events.gaps import gap_at
from tracekit.export import columns, piles
from tracekit.export.columns import Values
from tracekit.export.extras import needing
from tracekit.export.piles import Pile
from tracekit.export.tables import COMMON, GAPS, Table, Tables
from tracekit.export.text import as_utf8, name_as_utf8
from tracekit.io.pool import Pool
from tracekit.model.batch import Batch
from tracekit.model.formats import Field, Shape

with needing("arrow"):
    import pyarrow as pa

_COMMON_TYPES = (pa.uint64(), pa.int32(), pa.int32(), pa.string(), pa.string())
_GAP_COLUMNS = ("time", "cpu", "instance")
_TYPECODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_AHEAD = 3  # piles being turned into columns


class Converter:
    """One pass over one recording."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._catalog = catalog = containers.catalog(recording)
        self.tables = Tables(catalog)
        self._schemas: dict[str, pa.Schema] = {}
        self._instances = columns.of_items(map(name_as_utf8, catalog.instances))
        self._names: Sequence[bytes] = ()
        self._nulls = 0
        self._metadata = {
            "tracekit.clock": catalog.timescale.clock,
            "tracekit.time_unit": "ns" if catalog.timescale.nanoseconds else "count",
            "tracekit.machine": containers.machine(recording) or "",
        }

    def schema(self, table: Table) -> pa.Schema:
        if table.name not in self._schemas:
            fields = list(zip(COMMON, _COMMON_TYPES, strict=True))
            if table is GAPS:
                fields = [each for each in fields if each[0] in _GAP_COLUMNS]
                fields.append(("events", pa.uint64()))
            else:
                types = [*map(_type_of, table.kind.fields), pa.string()]
                fields += zip(table.field_columns(), types, strict=False)
            metadata = {"tracekit.event": table.name, **self._metadata}
            self._schemas[table.name] = pa.schema(
                fields, {key: name_as_utf8(value) for key, value in metadata.items()}
            )
        return self._schemas[table.name]

    def deal(self, pool: Pool, only: Table | None = None) -> Iterator[Pile]:
        """The piles of each table come in time order."""

        def table_of(kind: int) -> Table | None:
            table = self.tables.of(kind)
            return table if only is None or table is only else None

        named = self._noting_names(containers.ordered(self._recording, pool))
        return piles.deal(named, table_of, piles.PILE_BYTES, piles.ALL_PILES_BYTES, pool)

    def batches(self, dealt: Iterable[Pile], pool: Pool) -> Iterator[tuple[Table, pa.RecordBatch]]:
        def jobs() -> Iterator[tuple[Pile, pa.Schema, Values]]:
            names = columns.of_items(())
            for pile in dealt:
                if len(names.spans) < len(self._names):
                    names = columns.of_items(map(as_utf8, self._names[len(names.spans) :]), names)
                yield pile, self.schema(pile.table), names

        for table, batch, nulls in pool.map(lambda job: self._convert(*job), jobs(), _AHEAD):
            self._nulls += nulls
            yield table, batch

    def notes(self) -> list[str]:
        """What a user should know about the batches so far."""
        nulls = self._nulls
        return [f"fields that lie outside their record are null: {nulls}"] if nulls else []

    def _noting_names(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self._names = batch.names
            yield batch

    def _convert(
        self, pile: Pile, schema: pa.Schema, names: Values
    ) -> tuple[Table, pa.RecordBatch, int]:
        batch, kind = piles.as_batch(pile), pile.table.kind
        assert batch.comm is not None
        rows = range(batch.rows)
        time = _wrap(pa.uint64(), batch.rows, None, batch.time)
        cpu, pid = (_wrap(pa.int32(), batch.rows, None, each) for each in (batch.cpu, batch.pid))
        instance = _strings(columns.chosen(self._instances, batch.buffer))
        if pile.table is GAPS:
            counts = (gap_at(self._catalog, batch, row).events for row in rows)
            lost = columns.of_items(
                None if n is None else array("Q", [n]).tobytes() for n in counts
            )
            events = _wrap(pa.uint64(), batch.rows, columns.validity(lost), columns.fixed(lost, 8))
            return GAPS, pa.RecordBatch.from_arrays([time, cpu, instance, events], schema=schema), 0
        own = [_array(batch, field, self._catalog.big_endian) for field in kind.fields]
        if kind.derived:
            own.append(
                _strings(columns.of_items(map(kind.derived.compute, map(batch.payload, rows))))
            )
        arrays = [time, cpu, pid, _strings(columns.chosen(names, batch.comm)), instance, *own]
        nulls = sum(each.null_count for each in own)
        return pile.table, pa.RecordBatch.from_arrays(arrays, schema=schema), nulls


def _item_type(field: Field) -> pa.DataType:
    size = field.size if field.shape == Shape.INTEGER else field.item_size
    return pa.type_for_alias(f"{'' if field.signed else 'u'}int{8 * size}")


def _type_of(field: Field) -> pa.DataType:
    if field.shape == Shape.STRING:
        return pa.string()
    return pa.list_(_item_type(field)) if field.shape == Shape.ARRAY else _item_type(field)


def _array(batch: Batch, field: Field, big: bool) -> pa.Array:
    values = columns.of_field(batch, field, big)
    if field.shape == Shape.STRING:
        return _strings(values)
    item, valid = _item_type(field), columns.validity(values)
    size = item.byte_width
    if field.shape == Shape.INTEGER:
        return _wrap(item, batch.rows, valid, _native(columns.fixed(values, size), size, big))
    offsets, data = columns.ragged(values, size)
    items = _wrap(item, offsets[-1], None, _native(data, size, big))
    return _wrap(pa.list_(item), batch.rows, valid, offsets, children=[items])


def _native(data: bytearray, size: int, big: bool) -> object:
    if big == (sys.byteorder == "big"):
        return data
    swapped = array(_TYPECODES[size], data)
    swapped.byteswap()
    return swapped


def _strings(values: Values) -> pa.Array:
    offsets, data = columns.ragged(values, 1)
    strings = _wrap(pa.string(), len(values.spans), columns.validity(values), offsets, data)
    with suppress(pa.ArrowInvalid):
        if not data.isascii():
            strings.validate(full=True)
        return strings
    return _strings(columns.of_items(text and as_utf8(text) for text in columns.as_items(values)))


def _wrap(kind: pa.DataType, rows: int, *buffers: object, children: object = None) -> pa.Array:
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(kind, rows, wrapped, children=children)


def all_batches(recording: Recording, pool: Pool) -> Iterator[tuple[str, pa.RecordBatch]]:
    """The pool is closed when they end."""
    with pool:
        converter = Converter(recording)
        for table, batch in converter.batches(converter.deal(pool), pool):
            yield table.name, batch


def all_tables(recording: Recording, pool: Pool) -> dict[str, pa.Table]:
    found: dict[str, list[pa.RecordBatch]] = {}
    for name, batch in all_batches(recording, pool):
        found.setdefault(name, []).append(batch)
    return {name: pa.Table.from_batches(found[name]) for name in sorted(found)}


def reader(recording: Recording, pool: Pool, event: str) -> pa.RecordBatchReader:
    """The batches of one table. The pool is closed when they end."""
    converter = Converter(recording)
    table = converter.tables.named(event)

    def batches() -> Iterator[pa.RecordBatch]:
        with pool:
            yield from (batch for _, batch in converter.batches(converter.deal(pool, table), pool))

    return pa.RecordBatchReader.from_batches(converter.schema(table), batches())
