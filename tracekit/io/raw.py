"""Unchecked access to buffers, for the compiled loops.

Compiled, `u8s` and its kin give a C pointer; interpreted, the buffer itself. Indexing works the
same on both, so a loop is written once. The caller checks bounds, and keeps the buffer alive and
unresized while it uses the pointer. This is the only module that knows which way it runs.
"""

from __future__ import annotations

from typing import Any

import cython

if cython.compiled:
    from cython.cimports.cpython.buffer import (
        PyBUF_SIMPLE,
        PyBuffer_Release,
        PyObject_GetBuffer,
    )

COMPILED: bool = cython.compiled


def u8s(buffer: object) -> cython.p_uchar:
    if cython.compiled:
        view = cython.declare(Py_buffer)  # noqa: F821
        PyObject_GetBuffer(buffer, cython.address(view), PyBUF_SIMPLE)
        start = cython.cast(cython.p_uchar, view.buf)
        PyBuffer_Release(cython.address(view))
        return start
    return buffer  # type: ignore[return-value]


def i32s(buffer: object) -> cython.p_int:
    return cython.cast(cython.p_int, u8s(buffer)) if cython.compiled else u8s(buffer)


def u32s(buffer: object) -> cython.p_uint:
    return cython.cast(cython.p_uint, u8s(buffer)) if cython.compiled else u8s(buffer)


def i64s(buffer: object) -> cython.p_longlong:
    return cython.cast(cython.p_longlong, u8s(buffer)) if cython.compiled else u8s(buffer)


def u64s(buffer: object) -> cython.p_ulonglong:
    return cython.cast(cython.p_ulonglong, u8s(buffer)) if cython.compiled else u8s(buffer)


if not cython.compiled:  # raw.pxd has these in C

    def load16(data: cython.p_uchar, at: int, big: int) -> int:
        a, b = data[at], data[at + 1]
        return a << 8 | b if big else b << 8 | a

    def load32(data: Any, at: int, big: int) -> int:
        a, b, c, d = data[at : at + 4]
        return int(a << 24 | b << 16 | c << 8 | d if big else d << 24 | c << 16 | b << 8 | a)

    def load64(data: Any, at: int, big: int) -> int:
        return load(data, at, 8, big)

    def load(data: Any, at: int, size: int, big: int) -> int:
        """An unsigned integer of 1, 2, 4 or 8 bytes."""
        data[at + size - 1]  # a slice alone would hide a read past the end
        return int.from_bytes(data[at : at + size], "big" if big else "little")

    def to_signed(value: int, size: int) -> int:
        """An unsigned integer of `size` bytes, read as two's complement."""
        sign = 1 << size * 8 - 1
        return (value ^ sign) - sign

    def store(data: Any, at: int, size: int, value: int, big: int) -> None:
        """Write the low `size` bytes of `value`."""
        data[at : at + size] = (value % (1 << 8 * size)).to_bytes(size, "big" if big else "little")

    def copy(target: Any, to: int, source: Any, at: int, size: int) -> None:
        target[to : to + size] = source[at : at + size]

    def same(left: Any, left_at: int, right: Any, right_at: int, size: int) -> bool:
        return bool(left[left_at : left_at + size] == right[right_at : right_at + size])

    def until_nul(data: Any, at: int, size: int) -> int:
        """How many of `size` bytes come before the first zero."""
        return len(bytes(data[at : at + size]).partition(b"\0")[0])
