"""What exported tables must hold, and the readers that users read them with."""

import os
from importlib import import_module

import tracekit

from .trace_processor import need_package


def package(name):
    need_package(name.partition(".")[0])
    return import_module(name)


def some_of(names, *wanted):
    """The corpus files for a slow judge: those wanted, or all if TRACEKIT_WHOLE_CORPUS is set."""
    names = [name for name in names if "stat-record" not in name]  # it holds no events
    if os.environ.get("TRACEKIT_WHOLE_CORPUS"):
        return names
    return [name for name in names if any(part in name for part in wanted)] or names[:1]


def as_stored(value):
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return value


def expected_rows(trace):
    """By table, each row as a tuple."""
    tables = {}
    for event in trace.events(gaps=True):
        if isinstance(event, tracekit.Gap):
            name, row = "tracekit:gaps", event
        else:
            name = f"{event.system}:{event.name}"
            common = event.time, event.cpu, event.pid, event.comm, event.instance
            row = *common, *event.fields.values()
        tables.setdefault(name, []).append(tuple(map(as_stored, row)))
    return tables


def arrow_rows(table):
    table.validate(full=True)
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def as_each_reader_sees(path, schema):
    """A file as each library loads it, brought back to Arrow by casts that lose no value."""
    frame = package("pandas").read_parquet(path)
    loaded = {
        "pandas": package("pyarrow").Table.from_pandas(frame, schema),
        "polars": package("polars").read_parquet(path).to_arrow(),
        "duckdb": package("pyarrow").table(package("duckdb").read_parquet(str(path))),
    }
    return {name: table.cast(schema) for name, table in loaded.items()}


def polars_rows(path):
    return package("polars").read_parquet(path).rows()


def duckdb_rows(path):
    return package("duckdb").execute("from read_parquet(?)", [str(path)]).fetchall()


def table_files(folder):
    """Each file of an export, by the name of its table."""
    parquet = package("pyarrow.parquet")
    return {
        parquet.read_metadata(file).metadata[b"tracekit.event"].decode(): file
        for file in folder.iterdir()
    }
