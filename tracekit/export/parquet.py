"""A folder with a Parquet file for each table.

Hundreds of tables may grow at once, and a process may have few descriptors. So all files are
written into one spool, a row group at a time, and copied out one after another at the end.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO
from threading import Lock

from tracekit.containers import Recording
from tracekit.export.arrow import Converter
from tracekit.export.extras import needing
from tracekit.export.tables import GAPS
from tracekit.io.output import Outputs, check_directory
from tracekit.io.pool import Pool
from tracekit.io.sink import Sink
from tracekit.io.source import Source
from tracekit.io.spool import open_spool

with needing("arrow"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_FILE_KEY = b"tracekit.file"
_LONGEST_PART = 100  # characters of a system's or event's name; a file's may have 255 bytes
_AHEAD = 4  # row groups being encoded


class _File:
    """Any thread may encode its next row group, but only one at a time."""

    def __init__(self, schema: pa.Schema) -> None:
        self.waiting: deque[pa.RecordBatch] = deque()
        self.extents: list[tuple[int, int]] = []  # in the spool
        self._lock = Lock()
        self._encoded: deque[bytes] = deque()
        self._buffer = BytesIO()
        self._writer = pq.ParquetWriter(
            self._buffer,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=schema.names[1:],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
            write_statistics=[field.name for field in schema if pa.types.is_integer(field.type)],
        )

    def encode(self) -> "_File":
        with self._lock:
            self._writer.write_batch(self.waiting.popleft())
            self._encoded.append(self._drained())
        return self

    def spill(self, spool: Sink) -> None:
        while self._encoded:
            data = self._encoded.popleft()
            self.extents.append((spool.tell(), len(data)))
            spool.write(data)

    def finish(self, name: str) -> bytes:
        """The bytes after the extents."""
        self._writer.add_key_value_metadata({_FILE_KEY: name})
        self._writer.close()
        return self._drained()

    def _drained(self) -> bytes:
        data = self._buffer.getvalue()
        self._buffer.seek(0)  # pyarrow counts its own position
        self._buffer.truncate()
        return data


def write(recording: Recording, outputs: Outputs, path: str, pool: Pool) -> list[str]:
    """Returns what the user should be told."""
    converter = Converter(recording)
    files = {GAPS.name: _File(converter.schema(GAPS))}

    def jobs() -> Iterator[_File]:
        for table, batch in converter.batches(pool):
            if table.name not in files:
                files[table.name] = _File(batch.schema)
            files[table.name].waiting.append(batch)
            yield files[table.name]

    with open_spool(pool.spool_dir) as scratch:
        spool = Sink(scratch.fileno(), path)
        for file in pool.map(_File.encode, jobs(), min(pool.threads, _AHEAD)):
            file.spill(spool)
        spool.flush()
        source = Source(scratch, path)
        folder = outputs.directory(path, partial(_is_ours, path))
        for table, name in file_names(files).items():
            file = files.pop(table)
            with folder.create(name) as sink:
                for extent in file.extents:
                    sink.copy(source, *extent)
                sink.write(file.finish(name))
    return converter.notes()


def file_names(tables: Iterable[str]) -> dict[str, str]:
    """By table, a name that means nothing to a shell or a path, and is unique whatever its case.

    It never starts with `_` or `.`, which readers of folders take as a sign to skip the file.
    """
    stems = {}
    for table in tables:
        parts = (re.sub(r"[^\w-]", "_", part, flags=re.ASCII) for part in table.split(":", 1))
        stem = ".".join(part[:_LONGEST_PART] for part in parts)
        stems[table] = stem if stem[0].isalnum() else f"x{stem}"
    names: dict[str, str] = {}
    taken: set[str] = set()
    # A table whose name needed no change has the first claim to it.
    for table in sorted(stems, key=lambda table: (stems[table] != table.replace(":", "."), table)):
        stem, number = stems[table], 1
        while stem.lower() in taken:
            number += 1
            stem = f"{stems[table]}-{number}"
        taken.add(stem.lower())
        names[table] = f"{stem}.parquet"
    return names


def check_folder(path: str, force: bool) -> None:
    check_directory(path, force, partial(_is_ours, path))


def _is_ours(folder: str, member: str) -> bool:
    """Our files hold their own name. A user's table that was made from one does not."""
    path = os.path.join(folder, member)
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            metadata = pq.read_metadata(file).metadata or {}
    except (OSError, pa.ArrowException):
        return False
    return metadata.get(_FILE_KEY) == os.fsencode(member)
