"""Runs a `conditions.Program` over a batch, and ties each stack event to its owner.

A stack's owner is the last other event of its stream, passing over those of interrupts that came
between the two. So a stream has one fate for each context (task, softirq, hardirq, NMI): what
became of the event that a stack in that context would belong to.
"""

from __future__ import annotations

from array import array

import cython

from tracekit.events import conditions
from tracekit.events.conditions import Column, Op, Program
from tracekit.model import batch as batches
from tracekit.model.batch import Batch, column

if cython.compiled:
    from cython.cimports.tracekit.events.fields import integer, locate, span_size, span_start
    from cython.cimports.tracekit.io.raw import i32s, u8s, u32s, u64s
else:
    from tracekit.events.fields import integer, locate, span_size, span_start
    from tracekit.io.raw import i32s, u8s, u32s, u64s

DROP = cython.declare(cython.int, conditions.DROP)
KEEP = cython.declare(cython.int, conditions.KEEP)
STAR = cython.declare(cython.ulonglong, conditions.STAR)
AMONG = cython.declare(cython.int, Op.AMONG)
BITS = cython.declare(cython.int, Op.BITS)
GLOB = cython.declare(cython.int, Op.GLOB)
CPU = cython.declare(cython.int, Column.CPU)
PID = cython.declare(cython.int, Column.PID)
LOST = cython.declare(cython.uint, batches.LOST)
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)
ANSWERS = cython.declare(cython.Py_ssize_t, 4093)  # slots for what `Op.ASK` has learnt

# Roles of stack events.
FOLLOWS = cython.declare(cython.uchar, 1)
ALSO_ALONE = cython.declare(cython.uchar, 2)  # it also stays if it matches by itself
EXCLUDED = cython.declare(cython.uchar, 3)
ROLES = (FOLLOWS, ALSO_ALONE, EXCLUDED)

# Fates, besides 0 and 1 for dropped and kept.
NO_OWNER = cython.declare(cython.uchar, 2)  # the stack is judged by itself
EARLIER = cython.declare(cython.uchar, 3)  # the owner is in an earlier batch
FIRST_FATES = bytes([NO_OWNER] * 4)


def sift(batch: Batch, program: Program, entries: array[int], big_endian: bool) -> bytearray:
    """The mask of a batch. `entries` has where each kind starts, then any other, then `LOST`."""
    return _Sieve(batch, program, big_endian).run(entries, batch.rows)


def follow(batch: Batch, mask: bytearray, roles: bytes) -> tuple[bytes, bool]:
    """Give stacks their owners' fates. Returns the last fates, and whether `settle` is needed.

    A stack whose owner is in an earlier batch gets `2 + 2 * context + its own verdict`.
    """
    data: cython.p_uchar = u8s(batch.data)
    offset: cython.p_uint = u32s(batch.offset)
    size: cython.p_uint = u32s(batch.size)
    kind: cython.p_uint = u32s(batch.kind)
    keep: cython.p_uchar = u8s(mask)
    role_of: cython.p_uchar = u8s(roles)
    known: cython.uint = len(roles)
    rows: cython.Py_ssize_t = batch.rows
    fates: cython.ulonglong = EARLIER * 0x01010101  # a byte each
    fate: cython.ulonglong
    shift: cython.int
    role: cython.uchar
    unsettled: cython.bint = False
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if kind[i] == LOST:
                fates = NO_OWNER * 0x01010101
                continue
            shift = 8 * _context(data[offset[i] + 2]) if size[i] > 2 else 0
            role = role_of[kind[i]] if kind[i] < known else 0
            if not role:
                # An event ends the contexts above its own.
                fate = keep[i] * 0x01010101
                fates ^= (fates ^ fate) >> shift << shift
            elif role == FOLLOWS or (role == ALSO_ALONE and not keep[i]):
                fate = fates >> shift & 0xFF
                if fate == EARLIER:
                    keep[i] += 2 + (shift >> 2)
                    unsettled = True
                elif fate != NO_OWNER:
                    keep[i] = fate
    return int(fates).to_bytes(4, "little"), bool(unsettled)


def settle(mask: bytearray, before: bytes) -> bytearray:
    """The mask that `follow` left, given the fates at the end of the batch before."""
    decided = [own if fate == NO_OWNER else fate for fate in before for own in (0, 1)]
    return mask.translate(bytes([0, 1, *decided]).ljust(256))


def carry(before: bytes, after: bytes) -> bytes:
    """The fates of a stream, once it has passed a batch for which `follow` gave `after`."""
    return bytes([before[i] if after[i] == EARLIER else after[i] for i in range(4)])


def matches(glob: bytes, text: bytes) -> bool:
    words = array("Q", glob)
    return bool(_glob(u64s(words), 0, len(words), u8s(text), 0, len(text)))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _context(flags: cython.uchar) -> cython.int:
    """From `common_flags`."""
    return 3 if flags & 0x40 else 2 if flags & 0x08 else flags >> 4 & 1


@cython.final
@cython.cclass
class _Sieve:
    big: cython.bint
    data: cython.p_uchar
    time: cython.p_ulonglong
    offset: cython.p_uint
    size: cython.p_uint
    kind: cython.p_uint
    pid: cython.p_int
    cpu: cython.p_int
    buffer: cython.p_uint
    tests: cython.p_int
    words: cython.p_ulonglong
    plan: cython.p_int
    program: Program
    held: object
    answers: cython.p_ulonglong  # a value, then twice (its question + 1) plus the answer

    def __init__(self, batch: Batch, program: Program, big_endian: bool) -> None:
        self.big = big_endian
        self.data = u8s(batch.data)
        self.time = u64s(batch.time)
        self.offset = u32s(batch.offset)
        self.size = u32s(batch.size)
        self.kind = u32s(batch.kind)
        self.pid = i32s(batch.pid)
        self.cpu = i32s(batch.cpu)
        self.buffer = u32s(batch.buffer)
        self.tests = i32s(program.tests)
        self.words = u64s(program.words)
        self.plan = i32s(program.plan)
        self.program = program
        self.held = column("Q", 2 * ANSWERS if program.asks else 0)
        self.answers = u64s(self.held)

    def run(self, entries: array[int], rows: cython.Py_ssize_t) -> bytearray:
        mask = bytearray(rows)
        keep: cython.p_uchar = u8s(mask)
        entry: cython.p_int = i32s(entries)
        known: cython.uint = len(entries) - 2
        kinds: cython.p_uint = self.kind
        kind: cython.uint
        at: cython.int
        row: cython.Py_ssize_t
        with cython.nogil:
            for row in range(rows):
                kind = kinds[row]
                at = entry[kind if kind < known else known + (kind == LOST)]
                while at >= 0:
                    at = self.step(at, row)
                keep[row] = at == KEEP
        return mask

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-3, check=False)
    def step(self, at: cython.int, row: cython.Py_ssize_t) -> cython.int:
        """Run one test; return the next."""
        tests: cython.p_int = self.tests
        op: cython.int = tests[at]
        source: cython.int = tests[at + 1]
        first: cython.int = tests[at + 2]
        end: cython.int = tests[at + 3]
        value: cython.ulonglong
        span: cython.longlong
        holds: cython.int
        if source >= 0:
            span = locate(self.data, self.offset[row], self.size[row], self.plan, source, self.big)
            if span < 0:
                return DROP
            if op == GLOB:
                holds = _glob(self.words, first, end, self.data, span_start(span), span_size(span))
                return tests[at + 5 - holds]
            value = integer(self.data, span_start(span), self.plan, source, self.big)
        elif source == PID:
            value = self.pid[row] & U64
        elif source == CPU:
            value = self.cpu[row] & U64
        else:
            value = self.buffer[row]
        if op == AMONG:
            holds = _among(self.words, first, end, value, self.time[row])
        elif op == BITS:
            holds = (value & self.words[first]) != 0
        else:
            holds = self.ask(first, value)
        return tests[at + 5 - holds]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def ask(self, question: cython.ulonglong, value: cython.ulonglong) -> cython.int:
        slot: cython.Py_ssize_t = 2 * ((value ^ question) % ANSWERS)
        if self.answers[slot] != value or self.answers[slot + 1] >> 1 != question + 1:
            with cython.gil:
                self.answers[slot + 1] = 2 * (question + 1) + self.program.asks[question](value)
            self.answers[slot] = value
        return self.answers[slot + 1] & 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _among(
    words: cython.p_ulonglong,
    at: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
    value: cython.ulonglong,
    time: cython.ulonglong,
) -> cython.int:
    left: cython.Py_ssize_t = (end - at) >> 2
    half: cython.Py_ssize_t
    while left > 1:
        half = left >> 1
        at += 4 * half if words[at + 4 * half - 3] < value else 0
        left -= half
    while at < end and words[at] <= value <= words[at + 1]:
        if words[at + 2] <= time <= words[at + 3]:
            return 1
        at += 4
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _glob(
    words: cython.p_ulonglong,
    item: cython.Py_ssize_t,
    last: cython.Py_ssize_t,
    data: cython.p_uchar,
    at: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
) -> cython.int:
    """On a mismatch only the latest star takes one more byte, so no pattern is exponential."""
    end: cython.Py_ssize_t = at + size
    after_star: cython.Py_ssize_t = -1
    resume: cython.Py_ssize_t = 0
    while at < end:
        if item < last and words[item] == STAR:
            item += 4
            after_star = item
            resume = at
        elif item < last and words[item + (data[at] >> 6)] >> (data[at] & 63) & 1:
            item += 4
            at += 1
        elif after_star >= 0:
            item = after_star
            resume += 1
            at = resume
        else:
            return 0
    while item < last and words[item] == STAR:
        item += 4
    return item == last
