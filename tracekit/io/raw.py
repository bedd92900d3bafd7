"""Unchecked access to buffers, for the compiled loops.

Compiled, `u8s` and its kin give a C pointer; interpreted, the buffer itself. Indexing works the
same on both, so a loop is written once. The caller checks bounds, and keeps the buffer alive and
unresized while it uses the pointer. This is the only module that knows which way it runs.
"""

from __future__ import annotations

import cython

if cython.compiled:
    from cython.cimports.cpython.buffer import (
        PyBUF_SIMPLE,
        PyBuffer_Release,
        PyObject_GetBuffer,
    )
    from cython.cimports.libc.string import memcmp, memcpy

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


def load16(data: cython.p_uchar, at: cython.Py_ssize_t, big: cython.bint) -> cython.uint:
    a: cython.uint = data[at]
    b: cython.uint = data[at + 1]
    return a << 8 | b if big else b << 8 | a


def load32(data: cython.p_uchar, at: cython.Py_ssize_t, big: cython.bint) -> cython.uint:
    a: cython.uint = data[at]
    b: cython.uint = data[at + 1]
    c: cython.uint = data[at + 2]
    d: cython.uint = data[at + 3]
    return a << 24 | b << 16 | c << 8 | d if big else d << 24 | c << 16 | b << 8 | a


def load64(data: cython.p_uchar, at: cython.Py_ssize_t, big: cython.bint) -> cython.ulonglong:
    a: cython.ulonglong = load32(data, at, big)
    b: cython.ulonglong = load32(data, at + 4, big)
    return a << 32 | b if big else b << 32 | a


def load(
    data: cython.p_uchar, at: cython.Py_ssize_t, size: cython.Py_ssize_t, big: cython.bint
) -> cython.ulonglong:
    """An unsigned integer of 1, 2, 4 or 8 bytes."""
    if size == 4:
        return load32(data, at, big)
    if size == 8:
        return load64(data, at, big)
    return load16(data, at, big) if size == 2 else data[at]


def to_signed(value: cython.ulonglong, size: cython.Py_ssize_t) -> cython.longlong:
    """An unsigned integer of `size` bytes, read as two's complement."""
    sign: cython.ulonglong = 1
    sign <<= size * 8 - 1
    return (value ^ sign) - sign


def store(
    data: cython.p_uchar,
    at: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
    value: cython.ulonglong,
    big: cython.bint,
) -> cython.void:
    """Write the low `size` bytes of `value`."""
    i: cython.Py_ssize_t
    for i in range(size):
        data[at + (size - 1 - i if big else i)] = value & 0xFF
        value >>= 8


def copy(
    target: cython.p_uchar,
    to: cython.Py_ssize_t,
    source: cython.p_uchar,
    at: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
) -> cython.void:
    if cython.compiled:
        memcpy(target + to, source + at, size)
    else:
        target[to : to + size] = source[at : at + size]  # type: ignore[index]


def same(
    left: cython.p_uchar,
    left_at: cython.Py_ssize_t,
    right: cython.p_uchar,
    right_at: cython.Py_ssize_t,
    size: cython.Py_ssize_t,
) -> cython.bint:
    if cython.compiled:
        return memcmp(left + left_at, right + right_at, size) == 0
    return left[left_at : left_at + size] == right[right_at : right_at + size]  # type: ignore
