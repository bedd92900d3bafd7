"""A folder with a Parquet file for each table.

Several files grow at once, and a process may have few descriptors. So all are written into one
spool, a row group at a time, and copied out one after another at the end.
"""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from io import BytesIO
from threading import Lock

from tracekit.containers import Recording
from tracekit.export.arrow import Converter
from tracekit.export.extras import needing
from tracekit.export.shelf import Shelf
from tracekit.export.tables import GAPS
from tracekit.io.output import Outputs, check_directory
from tracekit.io.pool import Pool
from tracekit.io.scratch import Scratch
from tracekit.io.sink import Sink

with needing("arrow"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_FILE_KEY = b"tracekit.file"
_LONGEST_PART = 100  # characters of a system's or event's name; a file's may have 255 bytes
_THREADS = 4  # more only wait for the one that reads, and each holds on to memory


class _File:
    """Any thread may encode what waits next, but only one at a time."""

    def __init__(self, schema: pa.Schema) -> None:
        self.rows = 0
        self._waiting: deque[pa.RecordBatch | str] = deque()  # the file's name comes last
        self.extents: list[tuple[int, int]] = []  # in the spool
        self._lock = Lock()
        self._encoded: deque[bytes] = deque()
        self._buffer = BytesIO()
        self._writer = pq.ParquetWriter(
            self._buffer,
            schema,
            memory_pool=pa.system_memory_pool(),  # the default holds on to more, for each thread
            compression="zstd",
            compression_level=1,
            use_dictionary=schema.names[1:],
            column_encoding={"time": "DELTA_BINARY_PACKED"},
            write_statistics=[field.name for field in schema if pa.types.is_integer(field.type)],
        )

    def given(self, item: pa.RecordBatch | str) -> "_File":
        """Each item needs one call of `encode`."""
        self._waiting.append(item)
        return self

    def encode(self) -> "_File":
        with self._lock:
            item = self._waiting.popleft()
            if isinstance(item, str):
                self._writer.add_key_value_metadata({_FILE_KEY: item})
                self._writer.close()
                del self._writer  # it would keep its buffers
            else:
                self._writer.write_batch(item)
            self._encoded.append(self._buffer.getvalue())
            self._buffer.seek(0)  # pyarrow counts its own position
            self._buffer.truncate()
        return self

    def spill(self, spool: Sink) -> None:
        while self._encoded:
            data = self._encoded.popleft()
            self.extents.append((spool.tell(), len(data)))
            spool.write(data)


def write(recording: Recording, outputs: Outputs, path: str, pool: Pool) -> list[str]:
    """Returns what the user should be told."""
    pool.threads = min(pool.threads, _THREADS)
    converter = Converter(recording)
    files = {GAPS.name: _File(converter.schema(GAPS))}
    names = cache(lambda: file_names({GAPS.name, *shelf.rows}))  # once the shelf is complete

    def jobs() -> Iterator[_File]:
        unfinished = dict(files)
        for table, batch in converter.batches(shelf.arrange(converter.deal(pool)), pool):
            if table.name not in files:
                files[table.name] = unfinished[table.name] = _File(batch.schema)
            file = files[table.name]
            file.rows += batch.num_rows
            yield file.given(batch)
            if shelf.complete and file.rows == shelf.rows[table.name]:
                yield unfinished.pop(table.name).given(names()[table.name])
        for name, file in unfinished.items():
            yield file.given(names()[name])

    with closing(Scratch(pool.spool_dir, path)) as encoded:
        with closing(Scratch(pool.spool_dir, path)) as shelved:
            shelf = Shelf(shelved)
            for file in pool.map(_File.encode, jobs(), pool.threads):
                file.spill(encoded.sink)
        encoded.flush()
        folder = outputs.directory(path, partial(_is_ours, path))
        for table, name in names().items():
            with folder.create(name) as sink:
                for extent in files[table].extents:
                    sink.copy(encoded, *extent)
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
