"""Time correction over a column, in the 64-bit arithmetic that trace-cmd uses.

Everything is unsigned and masked, so that the interpreted loops wrap as the compiled ones do.
"""

from __future__ import annotations

from array import array

import cython

if cython.compiled:
    from cython.cimports.tracekit.io.raw import u64s
else:
    from tracekit.io.raw import u64s

U64 = cython.declare(cython.ulonglong, (1 << 64) - 1)


def rescale(
    times: array[int], mult: cython.ulonglong, shift: cython.uint, offset: cython.ulonglong
) -> None:
    """In place: (t * mult) >> shift, unless `mult` is 0, plus `offset`."""
    time: cython.p_ulonglong = u64s(times)
    count: cython.Py_ssize_t = len(times)
    i: cython.Py_ssize_t
    t: cython.ulonglong
    with cython.nogil:
        for i in range(count):
            t = time[i]
            if mult:
                # In two halves, since the product needs 96 bits.
                t = ((t & U64 >> 32) * mult >> (shift & 63)) + (
                    (t >> 32) * mult << (32 - shift & 63)
                )
            time[i] = (t + offset) & U64


def to_host(times: array[int], samples: array[int], interpolate: cython.bint) -> None:
    """In place: guest time to host time. `samples` is (time, offset, scale, fraction), sorted."""
    time: cython.p_ulonglong = u64s(times)
    sample: cython.p_ulonglong = u64s(samples)
    count: cython.Py_ssize_t = len(times)
    last: cython.Py_ssize_t = len(samples) // 4 - 1
    i: cython.Py_ssize_t
    a: cython.Py_ssize_t
    t: cython.ulonglong
    offset: cython.ulonglong
    span: cython.ulonglong
    with cython.nogil:
        for i in range(count):
            t = time[i]
            if last == 0:
                time[i] = (t + sample[1]) & U64
                continue
            a = 4 * _at_or_before(sample, last - 1, t)
            offset = sample[a + 1]
            if interpolate:
                span = sample[a + 4] - sample[a]
                offset += _divide((t - sample[a]) * (sample[a + 5] - offset) + (span >> 1), span)
            time[i] = (((t * sample[a + 2] & U64) >> (sample[a + 3] & 63)) + offset) & U64


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _at_or_before(
    sample: cython.p_ulonglong, high: cython.Py_ssize_t, time: cython.ulonglong
) -> cython.Py_ssize_t:
    low: cython.Py_ssize_t = 0
    middle: cython.Py_ssize_t
    while low < high:
        middle = (low + high + 1) >> 1
        if sample[4 * middle] <= time:
            low = middle
        else:
            high = middle - 1
    return low


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _divide(value: cython.ulonglong, divisor: cython.ulonglong) -> cython.ulonglong:
    """Two's complement division that rounds towards zero."""
    value &= U64
    if value >> 63:
        return (0 - ((0 - value) & U64) // divisor) & U64
    return value // divisor
