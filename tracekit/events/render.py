"""Named batches to lines, by following a style's steps without the interpreter.

Text that repeats, such as a field's label, a task or a symbol, is made once by the style and then
copied from a store. A renderer learns as it goes, so each thread needs its own.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping

import cython

from tracekit.events.fields import make_plan
from tracekit.events.kinds import Kinds
from tracekit.events.styles import Op, Step, Style
from tracekit.io.structs import decode
from tracekit.model.batch import LOST, Batch, column
from tracekit.model.formats import Shape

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
    from cython.cimports.tracekit.io.raw import copy, i32s, i64s, to_signed, u8s, u32s, u64s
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
    from tracekit.io.raw import copy, i32s, i64s, to_signed, u8s, u32s, u64s

DECIMAL = cython.declare(cython.int, Op.DECIMAL)
HEX = cython.declare(cython.int, Op.HEX)
SYMBOL = cython.declare(cython.int, Op.SYMBOL)
CONSTANT = cython.declare(cython.int, Op.CONSTANT)
STRING = cython.declare(cython.int, Op.STRING)
MESSAGE = cython.declare(cython.int, Op.MESSAGE)
DERIVED = cython.declare(cython.int, Op.DERIVED)
TIME = cython.declare(cython.int, Op.TIME)
SECONDS = cython.declare(cython.int, Op.SECONDS)
TASK = cython.declare(cython.int, Op.TASK)
CPU = cython.declare(cython.int, Op.CPU)
INSTANCE = cython.declare(cython.int, Op.INSTANCE)
MARK = cython.declare(cython.int, Op.MARK)
FAULT = cython.declare(cython.int, Op.FAULT)
KIND = cython.declare(cython.int, len(Op))  # no step: what is remembered is a run of steps
ARRAY = cython.declare(cython.int, Shape.ARRAY)
U32 = cython.declare(cython.ulonglong, (1 << 32) - 1)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)
SLOTS = cython.declare(cython.Py_ssize_t, 1 << 16)
# Room that the output always has after a text is put: for a number and its punctuation.
SPARE = cython.declare(cython.Py_ssize_t, 64)


@cython.final
@cython.cclass
class _Buffer:
    """Bytes that grow."""

    held: bytearray
    data: cython.p_uchar
    at: cython.Py_ssize_t
    room: cython.Py_ssize_t

    def __init__(self) -> None:
        self.held = bytearray()
        self.at = self.room = 0
        self.grow(0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def grow(self, size: cython.Py_ssize_t) -> cython.int:
        with cython.gil:
            self.held += bytes(size + SPARE + self.room // 2)
            self.data = u8s(self.held)
            self.room = len(self.held)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def put(
        self, data: cython.p_uchar, at: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.int:
        if self.at + size + SPARE > self.room:
            self.grow(size)
        if size:
            copy(self.data, self.at, data, at, size)
            self.at += size
        return 0

    @cython.cfunc
    def add(self, text: str) -> cython.longlong:
        """Put a text, and give its span."""
        encoded: bytes = text.encode()
        start: cython.longlong = self.at
        self.put(u8s(encoded), 0, len(encoded))
        return start << 32 | len(encoded)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def byte(self, value: cython.uchar) -> cython.void:
        self.data[self.at] = value
        self.at += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def decimal(self, value: cython.ulonglong, least: cython.Py_ssize_t) -> cython.void:
        digits: cython.Py_ssize_t = 1
        bound: cython.ulonglong = 10
        while value >= bound and digits < 20:
            bound *= 10
            digits += 1
        data: cython.p_uchar = self.data
        start: cython.Py_ssize_t = self.at
        at: cython.Py_ssize_t = start + max(digits, least)
        self.at = at
        while at > start:
            at -= 1
            data[at] = ord("0") + value % 10
            value //= 10

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def hex(self, value: cython.ulonglong) -> cython.void:
        self.byte(ord("0"))
        self.byte(ord("x"))
        shift: cython.int = 60
        while shift and not value >> shift:
            shift -= 4
        while shift >= 0:
            digit: cython.uchar = value >> shift & 15
            self.byte(digit + (ord("0") if digit < 10 else ord("a") - 10))
            shift -= 4


@cython.final
@cython.cclass
class Renderer:
    style: Style
    kinds: Kinds
    big: cython.bint
    quote: cython.uchar
    trims: cython.bint
    derived: dict[int, Callable[[bytes], bytes | None]]  # by kind
    outside: cython.longlong  # a span of `texts`, as the other long longs are
    escapes: cython.p_longlong  # by ASCII code; 0 if it stands for itself
    out: _Buffer
    texts: _Buffer
    # What has been learnt: a hash table from an op and a key to a span.
    ops: cython.p_uchar  # 0 for a free slot
    keys: cython.p_ulonglong
    spans: cython.p_longlong
    filled: cython.Py_ssize_t
    held: list[object]
    all_steps: array[int]  # four numbers each: a text's start and size, an op, a field
    steps: cython.p_int
    all_plans: array[int]
    plan: cython.p_int
    field_count: cython.Py_ssize_t
    # The batch at hand.
    batch: Batch
    marks: Mapping[int, str]
    marked: cython.p_uchar
    data: cython.p_uchar
    faulty: cython.bint

    def __init__(self, style: Style, kinds: Kinds) -> None:
        self.style = style
        self.kinds = kinds
        self.big = style.catalog.big_endian
        self.quote = ord(style.quote or "\0")
        self.trims = style.trims
        self.derived = {}
        self.out, self.texts = _Buffer(), _Buffer()
        self.outside = self.texts.add(style.outside)
        self.held = [column("q", 128), bytearray(SLOTS), column("Q", SLOTS), column("q", SLOTS)]
        self.escapes = i64s(self.held[0])
        self.ops = u8s(self.held[1])
        self.keys = u64s(self.held[2])
        self.spans = i64s(self.held[3])
        for code in range(128):
            if style.escape(chr(code)) != chr(code):
                self.escapes[code] = self.texts.add(style.escape(chr(code)))
        self.all_steps, self.all_plans = array("i"), array("i")
        self.filled = self.field_count = 0

    def learnt(self) -> int:
        """About how many bytes it has come to hold."""
        return self.texts.at + 4 * (len(self.all_steps) + len(self.all_plans))

    def render(self, batch: Batch, marks: Mapping[int, str]) -> tuple[bytes, int]:
        """The lines, and how many of them have a field that lies outside its record."""
        rows: cython.Py_ssize_t = batch.rows
        mask = bytearray(rows)
        for marked in marks:
            mask[marked] = 1
        self.batch, self.marks = batch, marks
        self.marked = u8s(mask)
        self.data = u8s(batch.data)
        time: cython.p_ulonglong = u64s(batch.time)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        pid: cython.p_int = i32s(batch.pid)
        cpu: cython.p_int = i32s(batch.cpu)
        buffer: cython.p_uint = u32s(batch.buffer)
        comm: cython.p_uint = u32s(batch.comm)
        out: _Buffer = self.out
        faults: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        step: cython.Py_ssize_t
        run: cython.longlong
        op: cython.int
        key: cython.ulonglong
        out.at = 0
        with cython.nogil:
            for i in range(rows):
                self.faulty = False
                run = self.recall(KIND, kind[i])
                for step in range(run >> 32, run & U32, 4):
                    op = self.steps[step + 2]
                    if op != FAULT or self.faulty:
                        out.put(self.texts.data, self.steps[step], self.steps[step + 1])
                    if op <= MESSAGE:
                        self.field(op, self.steps[step + 3], offset[i], size[i])
                    elif op == TIME:
                        out.decimal(time[i], 1)
                    elif op == SECONDS:
                        out.decimal(time[i] // 1_000_000_000, 1)
                        out.byte(ord("."))
                        out.decimal(time[i] % 1_000_000_000, 9)
                    elif op == TASK:
                        key = comm[i]
                        self.stored(self.recall(op, key << 32 | pid[i] & U32))
                    elif op == CPU:
                        self.stored(self.recall(op, cpu[i] & U32))
                    elif op == INSTANCE:
                        self.stored(self.recall(op, buffer[i]))
                    elif op == DERIVED or (op == MARK and self.marked[i]):
                        with cython.gil:
                            self.ask(op, i, kind[i], offset[i], size[i])
                faults += self.faulty
        return bytes(memoryview(out.held)[: out.at]), faults

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def field(
        self,
        op: cython.int,
        field: cython.Py_ssize_t,
        start: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
    ) -> cython.int:
        span: cython.longlong = locate(self.data, start, size, self.plan, field, self.big)
        if span < 0:
            self.faulty = True
            return self.stored(self.outside)
        at: cython.Py_ssize_t = span >> 32
        end: cython.Py_ssize_t = at + (span & U32)
        if op >= STRING:
            if op == MESSAGE and end > at and self.data[end - 1] == ord("\n"):
                end -= 1
            return self.string(self.data, at, end)
        if shape_of(self.plan, field) != ARRAY:
            return self.number(op, field, at)
        self.out.byte(ord("["))
        while at < end:
            self.number(op, field, at)
            at += item_size(self.plan, field)
            self.out.put(self.data, 0, 0)
            if at < end:
                self.out.byte(ord(","))
        self.out.byte(ord("]"))
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def number(self, op: cython.int, field: cython.Py_ssize_t, at: cython.Py_ssize_t) -> cython.int:
        value: cython.ulonglong = integer(self.data, at, self.plan, field, self.big)
        if op >= SYMBOL:
            return self.stored(self.recall(op, value))
        if op == HEX:
            self.out.hex(value)
            return 0
        if value >> 63 and is_signed(self.plan, field):
            self.out.byte(ord("-"))
            value = U64 - value + 1
        self.out.decimal(value, 1)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def string(
        self, data: cython.p_uchar, at: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        if self.quote:
            self.out.byte(self.quote)
        plain: cython.Py_ssize_t = at
        while at < end and data[at] < 128:
            if self.escapes[data[at]]:
                self.out.put(data, plain, at - plain)
                self.stored(self.escapes[data[at]])
                plain = at + 1
            at += 1
        self.out.put(data, plain, at - plain)
        if at < end:
            self.not_ascii(data, at, end)
        if self.quote:
            self.out.byte(self.quote)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def not_ascii(
        self, data: cython.p_uchar, at: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.int:
        with cython.gil:
            self.out.add(self.style.escape(decode(_bytes(data, at, end))))
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def stored(self, span: cython.longlong) -> cython.int:
        return self.out.put(self.texts.data, span >> 32, span & U32)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def recall(self, op: cython.int, key: cython.ulonglong) -> cython.longlong:
        slot: cython.Py_ssize_t = self.slot(op, key)
        return self.spans[slot] if self.ops[slot] else self.learn(op, key)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def slot(self, op: cython.int, key: cython.ulonglong) -> cython.Py_ssize_t:
        """Where the key is, or else belongs."""
        mixed: cython.ulonglong = (key ^ key >> 29) & U32
        slot: cython.Py_ssize_t = (mixed * 0x61C88647 >> 16) + op & SLOTS - 1
        while self.ops[slot] and (self.keys[slot] != key or self.ops[slot] != op):
            slot = slot + 1 & SLOTS - 1
        return slot

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def learn(self, op: cython.int, key: cython.ulonglong) -> cython.longlong:
        slot: cython.Py_ssize_t
        if self.filled == SLOTS // 2:
            for slot in range(SLOTS):
                self.ops[slot] = 0
            self.filled = 0
        slot = self.slot(op, key)
        with cython.gil:
            self.spans[slot] = self._compile(key) if op == KIND else self._text(op, key)
        self.ops[slot] = op
        self.keys[slot] = key
        self.filled += 1
        return self.spans[slot]

    def _text(self, op: cython.int, key: cython.ulonglong) -> int:
        style, number = self.style, to_signed(key & U32, 4)
        if op == TASK:
            return self.texts.add(style.task(self.batch.names[key >> 32], number))
        if op == INSTANCE:
            return self.texts.add(style.instance(style.catalog.instances[key]))
        if op == CPU:
            return self.texts.add(style.cpu(number))
        return self.texts.add(style.symbol(key) if op == SYMBOL else style.constant(key))

    def _compile(self, kind: int) -> int:
        """Add a kind's steps, and give where they start and end."""
        start: cython.longlong = len(self.all_steps)
        steps = [Step("", Op.MARK)]
        if kind != LOST:
            described = self.kinds.describe(kind)
            steps = list(self.style.steps(described))
            if described.derived:
                self.derived[kind] = described.derived.compute
        for step in steps:
            span: cython.longlong = self.texts.add(step.before)
            self.all_steps.extend((span_start(span), span_size(span), step.op, self.field_count))
            if step.field:
                self.all_plans += make_plan([step.field])
                self.field_count += 1
        self.steps = i32s(self.all_steps)
        self.plan = i32s(self.all_plans)
        return start << 32 | len(self.all_steps)

    @cython.cfunc
    def ask(
        self,
        op: cython.int,
        row: cython.Py_ssize_t,
        kind: cython.uint,
        start: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
    ) -> None:
        if op == MARK:
            self.out.add(self.marks[row])
            return
        text: bytes | None = self.derived[kind](_bytes(self.data, start, start + size))
        if text is None:
            self.faulty = True
            self.stored(self.outside)
        else:
            self.string(u8s(text), 0, len(text) - (self.trims and text.endswith(b"\n")))


@cython.cfunc
def _bytes(data: cython.p_uchar, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> bytes:
    return bytes(data[start:end])  # type: ignore[index]
