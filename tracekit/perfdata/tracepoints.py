"""The loop that turns rows of tracepoint samples into rows of ring-buffer events, by CPU.

A sample's raw record is such an event already. Its call chain becomes the one or two stack events
that the kernel's own tracer would have put after it.
"""

from __future__ import annotations

import cython

from tracekit import limits
from tracekit.errors import UnsupportedError
from tracekit.model import batch as batches
from tracekit.model.batch import COLUMN_TYPES, Batch, blank_batch, column
from tracekit.perfdata import head

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, i32s, load32, load64, store, u8s, u32s, u64s
else:
    from tracekit.io.raw import copy, i32s, load32, load64, store, u8s, u32s, u64s

LOST = cython.declare(cython.uint, batches.LOST)
HEAD_TGID = cython.declare(cython.int, head.TGID.offset)
HEAD_CHAIN = cython.declare(cython.int, head.CALLCHAIN.frame)
HEAD_RAW = cython.declare(cython.int, head.RAW.frame)
CONTEXT = cython.declare(cython.ulonglong, head.CONTEXT)
CONTEXT_KERNEL = cython.declare(cython.ulonglong, head.CONTEXT_KERNEL)
CONTEXT_USER = cython.declare(cython.ulonglong, head.CONTEXT_USER)
SHOWN = cython.declare(cython.int, 8)  # a stack's format prints this many, so it holds as many
CPUS = cython.declare(cython.int, limits.CPUS)


@cython.final
@cython.cclass
class Unwrapper:
    """Takes the named batches of one pass, in order."""

    comms = cython.declare(dict, visibility="readonly")  # by the pid in the records: its last name
    name: str
    big: cython.bint
    long_size: cython.Py_ssize_t
    kernel_stack: cython.uint
    user_stack: cython.uint

    def __init__(self, name: str, big: bool, long_size: int, stacks: tuple[int, int]) -> None:
        """`stacks` are the ids of the formats of kernel and user stacks."""
        self.name = name
        self.big = big
        self.long_size = long_size
        self.kernel_stack, self.user_stack = stacks
        self.comms = {}

    def by_cpu(self, batch: Batch) -> dict[int, Batch]:
        rows: cython.Py_ssize_t = batch.rows
        data: cython.p_uchar = u8s(batch.data)
        time: cython.p_ulonglong = u64s(batch.time)
        offset: cython.p_uint = u32s(batch.offset)
        length: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        cpu: cython.p_int = i32s(batch.cpu)
        cpus = self._survey(batch)
        # Each CPU gets room for three rows a sample, and is cut to those that it used.
        starts = column("I", cpus + 1)
        start: cython.p_uint = u32s(starts)
        i: cython.Py_ssize_t
        size: cython.Py_ssize_t = 0
        for i in range(rows):
            start[max(cpu[i], 0) + 1] += 3
            if kind[i] == LOST:
                size += length[i]
            else:
                size += load32(data, offset[i] + HEAD_RAW + 4, self.big)
                size += load32(data, offset[i] + HEAD_CHAIN + 4, self.big) + 2 * (16 + 8 * SHOWN)
        for i in range(cpus):
            start[i + 1] += start[i]
        ends = starts[:]
        end: cython.p_uint = u32s(ends)
        events = blank_batch(bytearray(size), 3 * rows)
        out: cython.p_uchar = u8s(events.data)
        out_time: cython.p_ulonglong = u64s(events.raw_time)
        out_offset: cython.p_uint = u32s(events.offset)
        out_size: cython.p_uint = u32s(events.size)
        out_kind: cython.p_uint = u32s(events.kind)
        to: cython.Py_ssize_t = 0
        part: cython.int
        row: cython.Py_ssize_t
        raw: cython.Py_ssize_t
        with cython.nogil:
            for i in range(rows):
                for part in range(1 if kind[i] == LOST else 3):
                    if part:
                        size = self.stack(out, to, data, offset[i], part == 2)
                    else:
                        raw, size = offset[i], length[i]
                        if kind[i] != LOST:
                            raw += load32(data, offset[i] + HEAD_RAW, self.big)
                            size = load32(data, offset[i] + HEAD_RAW + 4, self.big)
                        copy(out, to, data, raw, size)
                    if size or not part:
                        row = end[max(cpu[i], 0)]
                        end[max(cpu[i], 0)] += 1
                        out_time[row], out_offset[row], out_size[row] = time[i], to, size
                        out_kind[row] = kind[i]
                        to += size
        found = {}
        for i in range(cpus):
            if start[i] < end[i]:
                columns = [getattr(events, name)[start[i] : end[i]] for name in COLUMN_TYPES]
                found[i] = Batch._make((events.data, *columns, None, ()))
        return found

    def _survey(self, batch: Batch) -> int:
        """Check the rows, and note their tasks' names. Returns one more than the highest CPU."""
        data: cython.p_uchar = u8s(batch.data)
        offset: cython.p_uint = u32s(batch.offset)
        kind: cython.p_uint = u32s(batch.kind)
        cpu: cython.p_int = i32s(batch.cpu)
        tid: cython.p_int = i32s(batch.pid)
        comm: cython.p_uint = u32s(batch.comm)
        i: cython.Py_ssize_t
        raw: cython.Py_ssize_t
        highest: cython.int = 0
        pid: cython.longlong
        last_pid: cython.longlong = -1
        last_comm: cython.uint = 0
        for i in range(batch.rows):
            highest = max(highest, cpu[i])
            if kind[i] == LOST:
                continue
            if cpu[i] < 0 or load32(data, offset[i] + HEAD_RAW + 4, self.big) < 8:
                lack = "a CPU" if cpu[i] < 0 else "its tracepoint's record"
                raise UnsupportedError(
                    f"{self.name}: the sample at {batch.time[i]} ns lacks {lack}, which a "
                    "trace.dat needs"
                )
            # In a pid namespace the record's pid is not the sample's tid, yet it is the same task.
            raw = offset[i] + load32(data, offset[i] + HEAD_RAW, self.big)
            pid = load32(data, raw + 4, self.big)
            if (pid != last_pid or comm[i] != last_comm) and tid[i] > 0:
                last_pid, last_comm = pid, comm[i]
                self.comms[pid] = batch.names[comm[i]]
        if highest >= CPUS:
            raise UnsupportedError(f"{self.name}: CPU {highest} is over the limit of {CPUS}")
        return highest + 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def stack(
        self,
        out: cython.p_uchar,
        to: cython.Py_ssize_t,
        data: cython.p_uchar,
        row: cython.Py_ssize_t,
        user: cython.bint,
    ) -> cython.Py_ssize_t:
        """Write one part of a row's chain as an event; returns its size, or 0 if it is empty."""
        at: cython.Py_ssize_t = row + load32(data, row + HEAD_CHAIN, self.big)
        end: cython.Py_ssize_t = at + load32(data, row + HEAD_CHAIN + 4, self.big)
        callers: cython.Py_ssize_t = 8 + self.long_size
        count: cython.Py_ssize_t = 0
        marked: cython.bint = False
        inside: cython.bint = False
        address: cython.ulonglong
        while at < end:
            address = load64(data, at, self.big)
            if address >= CONTEXT:
                marked, inside = True, address == (CONTEXT_USER if user else CONTEXT_KERNEL)
            elif inside if marked else (address >> 63 == 0) == user:  # the kernel lies high
                store(out, to + callers + count * self.long_size, self.long_size, address, self.big)
                count += 1
            at += 8
        if not count:
            return 0
        copy(out, to, data, row + load32(data, row + HEAD_RAW, self.big), 8)
        store(out, to, 2, self.user_stack if user else self.kernel_stack, self.big)
        store(out, to + 8, 4, load32(data, row + HEAD_TGID, self.big) if user else count, self.big)
        return callers + max(count, SHOWN) * self.long_size
