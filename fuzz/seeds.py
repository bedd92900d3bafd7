"""Small whole recordings to start from: the samples, the suite, and cuts of our own recordings.

Where a seed's structures lie is learnt by watching the reader, so no layout is repeated here.
"""

import lzma
import re
import shutil
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import tracekit
from tracekit import containers
from tracekit.fixtures.cases import cases
from tracekit.io.pool import Pool
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.perfdata.batches import tables
from tracekit.perfdata.model import PerfData
from tracekit.tracedat.contents import Contents
from tracekit.tracedat.model import Option

from support.corpus import CORPUS
from support.needs import SAMPLES

_CASES = re.compile(
    r"v6-none-(big-32|little-64)|v7-(none-big-64|zstd-little-64|zlib-big-32|lz4-little-32)"
    r"|old-pages|(time-extend|time-stamp|padding|lost-64)-little|(record-sizes|lost-32)-big"
    r"|option-(date|tsc2nsec|time-shift-(scaled|interpolated)|descriptive)-v7|clock-(tai|counter)-v7"
    r"|(instances|latency|scheduler)-v.|option-(sections|descriptive-v6)|latency-zstd|many-chunks"
)
_RECORDED = [
    "s390x-callchain-tracepoints.perf.data",
    "s390x-pipe.perf.data",
    "x86_64-group-leader.perf.data",
    "x86_64-many-sample-fields.perf.data",
    "x86_64-pipe-tracepoints.perf.data",
    "x86_64-pipe-zstd.perf.data",
    "x86_64-sched-record.perf.data",
    "x86_64-switch-namespaces.perf.data",
    "x86_64-zstd.perf.data",
    "s390x-function-graph-stacks.v7zstd.dat",
    "x86_64-kprobe-strings.v7.dat",
    "x86_64-trace-printk.v6.dat",
]
_WHOLE = ["x86_64-stat-record.perf.data", "x86_64-no-timestamp.perf.data"]
_EVENTS = 40  # of each recording


class Seed:
    def __init__(self, path):
        self.path = path
        self.data = path.read_bytes()

    @cached_property
    def recording(self):
        return containers.read(self.path, None)[0]

    @property
    def is_perf(self):
        return self.data.startswith((b"PERFILE2", b"2ELIFREP"))

    @property
    def order(self):
        return (self.recording if self.is_perf else self.recording.tracing).byte_order

    @cached_property
    def structures(self):
        """The (offset, size) of each header field, table, section, chunk, page and record."""
        found = set()

        def watched(read, offset_of):
            def watcher(self, *args):
                offset = offset_of(self, *args)
                data = read(self, *args)
                found.add((offset, len(data)))
                return data

            return watcher

        with (
            patch.object(Cursor, "read", watched(Cursor.read, lambda c, *_: c.origin)),
            patch.object(Source, "read", watched(Source.read, lambda _, at, *rest: at)),
            patch.object(Contents, "next_option", _option_field_by_field),
            tracekit.open(self.path) as trace,
        ):
            found.update(_data_structures(trace._recording))
        return sorted(found)

    @cached_property
    def fields(self):
        return [(at, size) for at, size in self.structures if size in (1, 2, 4, 8)]


def _option_field_by_field(reader, cursor):
    option = cursor.parse(reader.layout.option, "an option")
    return Option(option.id, option.data)


def _data_structures(recording):
    pool = Pool(1)
    if isinstance(recording, PerfData):
        for table in tables(recording, pool):
            at = 0
            for row in range(min(table.rows, 4 * _EVENTS)):
                start = table.run.place(at)[1]
                yield from ((start, 4), (start + 6, 2))
                at += len(table.record(row))
        return
    for _, buffer, stream in recording.streams():
        for block in stream.blocks(pool):
            for at in range(0, block.size, buffer.page_size):
                start = block.place(at)[1]
                yield from ((start, 8), (start + 8, 4), (start + 12, 4), (start + 16, 4))


def load(folder: Path):
    """The seeds in `folder`, which are made if it is missing."""
    if not folder.exists():
        draft = folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _make(draft)
        draft.rename(folder)
    return [Seed(path) for path in sorted(folder.iterdir())]


def _make(folder):
    for path in (*SAMPLES.glob("*.dat"), *SAMPLES.glob("*.data")):
        if path.stat().st_size < 32_000:
            shutil.copy(path, folder)
    for name, _, builder in cases():
        if _CASES.fullmatch(name):
            builder.build().save(folder / f"{name}.dat")
    with tracekit.open(folder / "scheduler-v7.dat") as trace:
        middle = list(trace.events())[150].time
        trace.trim(middle, keep_state=True).save(folder / "scheduler-kept.dat")
    for name in (*_RECORDED, *_WHOLE):
        packed, path = CORPUS / "recorded" / f"{name}.xz", folder / name
        if not packed.exists():
            continue
        path.write_bytes(lzma.decompress(packed.read_bytes()))
        if name in _RECORDED:
            with tracekit.open(path) as trace:
                pieces = trace.split(every_events=_EVENTS)
                pieces[len(pieces) // 2].strip().save(path, force=True)
