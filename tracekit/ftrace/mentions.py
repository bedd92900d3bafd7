"""Which formats and kernel addresses a batch refers to.

Print formats, plugins and printk arguments can show almost any word as a symbol or a string, so
every aligned word counts as an address. That may keep a symbol too many, and never one too few.
Marks are only ever set, so threads can share them.
"""

from __future__ import annotations

from collections.abc import Sequence

import cython

from tracekit.model.batch import Batch

if cython.compiled:
    from cython.cimports.tracekit.io.raw import load, load32, to_signed, u8s, u32s, u64s
else:
    from tracekit.io.raw import load, load32, to_signed, u8s, u32s, u64s

KINDS = 1 << 16
U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)


def mark_kinds(batch: Batch, used: bytearray) -> None:
    """Set `used[kind]` for each row whose kind it has room for."""
    kind: cython.p_uint = u32s(batch.kind)
    mark: cython.p_uchar = u8s(used)
    room: cython.Py_ssize_t = len(used)
    rows: cython.Py_ssize_t = batch.rows
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rows):
            if kind[i] < room and not mark[kind[i]]:
                mark[kind[i]] = 1


@cython.final
@cython.cclass
class Addresses:
    """A sorted array of u64. `exact` marks the entries that a word equals, and `inside` those
    that are the last below a word. Among equal entries, the last is marked."""

    held: object
    exact = cython.declare(bytearray, visibility="readonly")
    inside = cython.declare(bytearray, visibility="readonly")
    entry: cython.p_ulonglong
    equals: cython.p_uchar
    follows: cython.p_uchar
    count: cython.Py_ssize_t

    def __init__(self, table: Sequence[int]) -> None:
        self.held = table
        self.count = len(table)
        self.exact, self.inside = bytearray(self.count), bytearray(self.count)
        self.entry, self.equals, self.follows = u64s(table), u8s(self.exact), u8s(self.inside)

    def mark(
        self,
        batch: Batch,
        long_size: cython.Py_ssize_t,
        big: cython.bint,
        relative: bytes = b"",
        base: cython.ulonglong = 0,
    ) -> None:
        """In kinds that `relative` marks, a 32-bit word is also an offset from `base`."""
        data: cython.p_uchar = u8s(batch.data)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        is_relative: cython.p_uchar = u8s(relative)
        kinds: cython.Py_ssize_t = len(relative)
        rows: cython.Py_ssize_t = batch.rows if self.count else 0
        i: cython.Py_ssize_t
        at: cython.Py_ssize_t
        end: cython.Py_ssize_t
        with cython.nogil:
            for i in range(rows):
                at = offset[i]
                end = at + size[i]
                while at + 4 <= end:
                    if at + long_size <= end:
                        self.note(load(data, at, long_size, big))
                    if kind[i] < kinds and is_relative[kind[i]]:
                        self.note((base + to_signed(load32(data, at, big), 4)) & U64)
                    at += 4

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def note(self, word: cython.ulonglong) -> cython.void:
        low: cython.Py_ssize_t = 0
        span: cython.Py_ssize_t = self.count
        half: cython.Py_ssize_t
        if word < self.entry[0] or word > self.entry[span - 1]:
            return
        while span > 1:
            half = span >> 1
            low += half if self.entry[low + half] <= word else 0
            span -= half
        marks: cython.p_uchar = self.equals if self.entry[low] == word else self.follows
        if not marks[low]:
            marks[low] = 1
