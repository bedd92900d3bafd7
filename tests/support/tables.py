"""What exported tables must hold, and the readers that users read them with."""

from importlib import import_module

import tracekit

from .trace_processor import need_package


def package(name):
    need_package(name.partition(".")[0])
    return import_module(name)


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


def pandas_rows(path):
    pandas = package("pandas")
    frame = pandas.read_parquet(path)
    # Lists come as numpy arrays, and integers with nulls among them as floats.
    columns = (
        [cell.tolist() if hasattr(cell, "tolist") else cell if cell == cell else None for cell in c]
        for c in (frame[name].tolist() for name in frame)
    )
    return list(zip(*columns, strict=True))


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
