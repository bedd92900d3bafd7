"""Rows to protobuf, by following steps.

Perfetto wants kernel events in bundles of one CPU, so each CPU has its own output, which becomes
a bundle when the batch ends. The loop keeps the interpreter lock, since many steps ask Python for
a value that is already encoded.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import cython

from tracekit.events.fields import make_plan
from tracekit.export.pftrace.steps import Op, Program
from tracekit.export.text import as_utf8
from tracekit.model.batch import Batch, column
from tracekit.model.formats import Field, Shape

if cython.compiled:
    from cython.cimports.tracekit.events.fields import (
        integer,
        is_signed,
        item_size,
        locate,
        shape_of,
    )
    from cython.cimports.tracekit.io.raw import copy, i32s, i64s, load64, to_signed, u8s, u32s, u64s
else:
    from tracekit.events.fields import integer, is_signed, item_size, locate, shape_of
    from tracekit.io.raw import copy, i32s, i64s, load64, to_signed, u8s, u32s, u64s

OPEN = cython.declare(cython.int, Op.OPEN)
CLOSE = cython.declare(cython.int, Op.CLOSE)
TIME = cython.declare(cython.int, Op.TIME)
PID = cython.declare(cython.int, Op.PID)
CPU = cython.declare(cython.int, Op.CPU)
ROW = cython.declare(cython.int, Op.ROW)
TOTAL = cython.declare(cython.int, Op.TOTAL)
EACH = cython.declare(cython.int, Op.EACH)
STRING = cython.declare(cython.int, Op.STRING)
SHAPE_INTEGER = cython.declare(cython.int, Shape.INTEGER)
SHAPE_STRING = cython.declare(cython.int, Shape.STRING)
U32 = cython.declare(cython.longlong, (1 << 32) - 1)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)
HIGH_BITS = cython.declare(cython.ulonglong, 0x8080_8080_8080_8080)
SLOTS = cython.declare(cython.Py_ssize_t, 1 << 14)


@cython.final
@cython.cclass
class _Wire:
    """Bytes that grow. After a `put` there is always room for a varint or two."""

    held: bytearray
    data: cython.p_uchar
    at: cython.Py_ssize_t
    room: cython.Py_ssize_t

    def __init__(self) -> None:
        self.held = bytearray()
        self.at = self.room = 0

    def take(self) -> bytearray:
        taken = self.held
        del taken[self.at :]
        self.held = bytearray()
        self.at = self.room = 0
        return taken

    @cython.cfunc
    @cython.inline
    def put(
        self, source: cython.p_uchar, start: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.void:
        if self.at + size + 32 > self.room:
            self.held += bytes(size + 1024 + self.room)
            self.data, self.room = u8s(self.held), len(self.held)
        if size == 1:
            self.data[self.at] = source[start]
        elif size:
            copy(self.data, self.at, source, start, size)
        self.at += size

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def varint(self, value: cython.ulonglong) -> cython.void:
        data: cython.p_uchar = self.data
        at: cython.Py_ssize_t = self.at
        while value > 127:
            data[at] = value & 127 | 128
            value >>= 7
            at += 1
        data[at] = value
        self.at = at + 1

    @cython.cfunc
    @cython.inline
    def close(self, start: cython.Py_ssize_t) -> cython.void:
        """Put the length of the message at `start` before it, where one byte was left."""
        size: cython.Py_ssize_t = self.at - start
        if size < 128:
            self.data[start - 1] = size
            return
        body = self.held[start : self.at]
        self.at = start - 1
        self.varint(size)
        self.put(u8s(body), 0, size)


@cython.final
@cython.cclass
class _Code:
    """A program as flat arrays."""

    held: tuple[bytes, array[int], array[int]]
    text: cython.p_uchar
    steps: cython.p_int  # four numbers each: the start and size of its text, its op, its field
    plan: cython.p_int
    count: cython.Py_ssize_t
    asks: list[Any]
    bundled: cython.bint
    fallback: _Code | None

    def __init__(self, program: Program) -> None:
        text, steps = b"", array("i")
        fields: list[Field] = []
        for step in program.steps:
            steps.extend((len(text), len(step.before), step.op, len(fields)))
            text += step.before
            if step.field:
                fields.append(step.field)
        self.held = text, steps, make_plan(fields)
        self.text, self.steps, self.plan = u8s(text), i32s(steps), i32s(self.held[2])
        self.count = len(program.steps)
        self.asks = [step.ask for step in program.steps]
        self.bundled = program.bundled
        self.fallback = _Code(program.fallback) if program.fallback else None


@cython.final
@cython.cclass
class _Route:
    """What is done with the rows of one kind, buffer and CPU."""

    kind: cython.uint
    buffer: cython.uint
    cpu: cython.int
    codes: list[_Code]
    bundle: _Wire
    total: cython.ulonglong


@cython.final
@cython.cclass
class Encoder:
    """`programs(kind, buffer, cpu)` says what to write for a row, and is asked once for each.

    `meet(batch, row)` is called for a task's first row under each name, and maybe for others.
    """

    faults = cython.declare(cython.Py_ssize_t, visibility="readonly")  # values left out
    programs: Callable[[int, int, int], Sequence[Program]]
    meet: Callable[[Batch, int], None]
    big: cython.bint
    codes: dict[int, tuple[Program, _Code]]  # by the program's id
    routes: dict[tuple[int, int, int], _Route]
    recent: list[_Route | None]
    tasks: array[int]
    opened: array[int]
    starts: cython.p_longlong
    bundles: dict[int, _Wire]
    packets: _Wire
    # The row at hand.
    batch: Batch
    taken: _Route
    data: cython.p_uchar
    row: cython.Py_ssize_t
    start: cython.Py_ssize_t
    size: cython.Py_ssize_t
    time: cython.ulonglong
    pid: cython.int
    cpu: cython.int

    def __init__(
        self,
        programs: Callable[[int, int, int], Sequence[Program]],
        meet: Callable[[Batch, int], None],
        big: bool,
    ) -> None:
        self.programs, self.meet, self.big = programs, meet, big
        self.faults = 0
        self.codes, self.routes, self.bundles = {}, {}, {}
        self.recent = [None] * SLOTS
        self.tasks = column("q", SLOTS, -1)
        self.opened = column("q", 8)  # no program nests deeper
        self.starts = i64s(self.opened)
        self.packets = _Wire()

    def encode(self, batch: Batch) -> tuple[bytearray, dict[int, bytearray]]:
        """Whole packets, and each CPU's events."""
        self.batch, self.data = batch, u8s(batch.data)
        rows: cython.Py_ssize_t = batch.rows
        time: cython.p_ulonglong = u64s(batch.time)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        pid: cython.p_int = i32s(batch.pid)
        cpu: cython.p_int = i32s(batch.cpu)
        buffer: cython.p_uint = u32s(batch.buffer)
        comm: cython.p_uint = u32s(batch.comm)
        tasks: cython.p_longlong = i64s(self.tasks)
        i: cython.Py_ssize_t
        task: cython.longlong
        route: _Route
        code: _Code
        for i in range(rows):
            if time[i] >> 63:
                raise OverflowError(time[i])
            if pid[i] > 0:
                task = comm[i]
                task = task << 32 | pid[i]
                if tasks[pid[i] & SLOTS - 1] != task:
                    tasks[pid[i] & SLOTS - 1] = task
                    self.meet(batch, i)
            self.row, self.start, self.size = i, offset[i], size[i]
            self.time, self.pid, self.cpu = time[i], pid[i], cpu[i]
            self.taken = route = self.route(kind[i], buffer[i], cpu[i])
            for code in route.codes:
                self.run(code, route.bundle if code.bundled else self.packets)
        wire: _Wire
        bundles = {}
        for number, wire in self.bundles.items():
            if wire.at:
                bundles[number] = wire.take()
        return self.packets.take(), bundles

    @cython.cfunc
    def route(self, kind: cython.uint, buffer: cython.uint, cpu: cython.int) -> _Route:
        slot: cython.Py_ssize_t = (kind + 1021 * (cpu & 0xFFFF) + 4093 * buffer) & SLOTS - 1
        found: _Route | None = self.recent[slot]
        if found is None or found.kind != kind or found.cpu != cpu or found.buffer != buffer:
            found = self.routes.get((kind, buffer, cpu)) or self.new_route(kind, buffer, cpu)
            self.recent[slot] = found
        return found

    def new_route(self, kind: int, buffer: int, cpu: int) -> _Route:
        route: _Route = _Route()
        route.kind, route.buffer, route.cpu = kind, buffer, cpu
        route.codes, route.total = [], 0
        for program in self.programs(kind, buffer, cpu):
            if id(program) not in self.codes:
                self.codes[id(program)] = program, _Code(program)
            route.codes.append(self.codes[id(program)][1])
        route.bundle = self.bundles.setdefault(max(cpu, 0), _Wire())
        self.routes[kind, buffer, cpu] = route
        return route

    @cython.cfunc
    def run(self, code: _Code, out: _Wire) -> cython.void:
        begun: cython.Py_ssize_t = out.at
        depth: cython.Py_ssize_t = 0
        step: cython.Py_ssize_t
        op: cython.int
        for step in range(code.count):
            op = code.steps[4 * step + 2]
            if op == CLOSE:
                depth -= 1
                out.close(self.starts[depth])
            elif op < ROW:
                out.put(code.text, code.steps[4 * step], code.steps[4 * step + 1])
                if op == OPEN:
                    out.at += 1
                    self.starts[depth] = out.at
                    depth += 1
                elif op == TIME:
                    out.varint(self.time)
                elif op == PID:
                    out.varint(self.pid & U32)
                elif op == CPU:
                    out.varint(max(self.cpu, 0))
            elif not self.value(code, step, op, out):
                if code.fallback is not None:
                    out.at = begun
                    self.run(code.fallback, out)
                    return
                self.faults += 1

    @cython.cfunc
    @cython.inline
    def value(
        self, code: _Code, step: cython.Py_ssize_t, op: cython.int, out: _Wire
    ) -> cython.bint:
        """Write a step that can fail, unless it does."""
        if op == ROW:
            return _put_answer(out, code.asks[step](self.batch, self.row))
        data: cython.p_uchar = self.data
        field: cython.Py_ssize_t = code.steps[4 * step + 3]
        span: cython.longlong = locate(data, self.start, self.size, code.plan, field, self.big)
        if span < 0:
            return False
        at: cython.Py_ssize_t = span >> 32
        end: cython.Py_ssize_t = at + (span & U32)
        if op <= EACH:
            while at < end:
                out.put(code.text, code.steps[4 * step], code.steps[4 * step + 1])
                number: cython.ulonglong = integer(data, at, code.plan, field, self.big)
                if op == TOTAL:
                    self.taken.total = number = (self.taken.total + number) & U64
                out.varint(number)
                at = at + item_size(code.plan, field) if op == EACH else end
            return True
        if op != STRING:
            return _put_answer(out, code.asks[step](self.read(code, field, at, end)))
        out.put(code.text, code.steps[4 * step], code.steps[4 * step + 1])
        plain: cython.Py_ssize_t = at
        while plain + 8 <= end and not load64(data, plain, False) & HIGH_BITS:
            plain += 8
        while plain < end and data[plain] < 128:
            plain += 1
        if plain < end:
            text = as_utf8(bytes(self.batch.data[at:end]))
            out.varint(len(text))
            return _put_answer(out, text)
        out.varint(end - at)
        out.put(data, at, end - at)
        return True

    @cython.cfunc
    def read(
        self, code: _Code, field: cython.Py_ssize_t, at: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> object:
        shape: cython.int = shape_of(code.plan, field)
        if shape == SHAPE_STRING:
            return bytes(self.batch.data[at:end])
        items: list[object] = []
        while at < end:
            value: cython.ulonglong = integer(self.data, at, code.plan, field, self.big)
            item: object = value
            if value >> 63 and is_signed(code.plan, field):
                item = to_signed(value, 8)
            if shape == SHAPE_INTEGER:
                return item
            items.append(item)
            at += item_size(code.plan, field)
        return items


@cython.cfunc
def _put_answer(out: _Wire, answer: bytes | None) -> cython.bint:
    if answer is None:
        return False
    out.put(u8s(answer), 0, len(answer))
    return True
