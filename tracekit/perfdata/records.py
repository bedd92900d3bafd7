"""The few records that say what samples mean: maps, names and forks."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tracekit.io.pool import Pool
from tracekit.perfdata.batches import tables
from tracekit.perfdata.layout import Misc, Record
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.walk import Table, rows_of

KERNEL = -1  # the pid of the kernel's maps
TASK_RECORDS = (Record.MMAP, Record.MMAP2, Record.COMM, Record.FORK)


class Map(NamedTuple):
    time: int  # 0 if it was there from the start
    pid: int
    start: int
    length: int
    offset: int  # of `start` in the file
    path: bytes
    build_id: bytes  # empty unless the record itself has it


class Comm(NamedTuple):
    time: int
    pid: int
    tid: int
    name: bytes


class Fork(NamedTuple):
    """A new process starts with its parent's maps, and any new task with its parent's name."""

    time: int
    pid: int
    tid: int
    parent_pid: int
    parent_tid: int


def task_records(table: Table, big: bool, *types: int) -> Iterator[Map | Comm | Fork]:
    """What a table's records of some of the `TASK_RECORDS` types say."""
    order = ">" if big else "<"
    for row in rows_of(table, types):
        data, kind, time = table.record(row), table.type[row], table.time[row]
        try:
            if kind == Record.FORK:
                pid, parent_pid, tid, parent_tid = struct.unpack_from(f"{order}4i", data, 8)
                yield Fork(time, pid, tid, parent_pid, parent_tid)
            elif kind == Record.COMM:
                pid, tid = struct.unpack_from(f"{order}ii", data, 8)
                yield Comm(time, pid, tid, data[16:].partition(b"\0")[0])
            else:
                misc, pid, start, length, offset = struct.unpack_from(f"{order}H2xi4x3Q", data, 4)
                newer = kind == Record.MMAP2
                path = data[72 if newer else 40 :].partition(b"\0")[0]
                known = newer and misc & Misc.MMAP_BUILD_ID and len(data) >= 64
                build_id = data[44:64][: data[40]] if known else b""
                yield Map(time, pid, start, length, offset, path, build_id)
        except struct.error:
            cause = f"a {Record(kind).name} record has the impossible size {len(data)}"
            raise table.run.error(table.at[row], cause) from None


def history(perf: PerfData, pool: Pool, *types: int) -> Iterator[Map | Comm | Fork]:
    """One pass for `task_records`, in file order. A stable sort by `time` gives perf's order."""
    for table in tables(perf, pool):
        yield from task_records(table, perf.big_endian, *types)


def maps(perf: PerfData, pool: Pool) -> Iterator[Map | Comm | Fork]:
    """The maps, with the forks that copy them and the names."""
    return history(perf, pool, *TASK_RECORDS)
