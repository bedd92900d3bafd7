"""The text of a `trace_printk`, from its format and the arguments as the kernel packed them.

Each argument lies at the next multiple of its size, or of 4 if it is wider. A string lies inline
with its NUL, unaligned, and so does what a `%p` extension such as `%pI4` made of its pointer.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import cython

from tracekit.io.structs import encode

if cython.compiled:
    from cython.cimports.tracekit.io.raw import load, to_signed, u8s
else:
    from tracekit.io.raw import load, to_signed, u8s

WIDEST = 256  # a larger width or precision is cut to this

_CONVERSION = re.compile(
    rb"%([-+ #0]*+)(\*|[0-9]{0,9})(?:\.(\*|[0-9]{0,9}))?(hh|ll|[hlLzZt]?)"
    rb"(p[0-9A-Za-z]*|[%cdiosuxX])"
)
_SIZES = {b"": 4, b"hh": 1, b"h": 2, b"ll": 8, b"L": 8}  # any other is a long
_SYMBOLIC = (b"ps", b"pS", b"pf", b"pF", b"pB")
_BY_VALUE = (b"p", b"px", b"pK", b"pe", b"ps", b"pS", b"pf", b"pF")


class Machine(NamedTuple):
    byte_order: Literal["little", "big"]
    long_size: int
    symbol: Callable[[int], str | None]


@cython.final
@cython.cclass
class Template:
    """A parsed format. Python's `%` does all that it does as C would, which is most."""

    machine: Machine
    big: cython.bint
    conversions: list[_Conversion]
    text: bytes

    def __init__(self, text: bytes, machine: Machine) -> None:
        self.machine = machine
        self.big = machine.byte_order == "big"
        self.conversions = []
        parts: list[bytes] = []
        at = 0
        for match in _CONVERSION.finditer(text):
            each: _Conversion = _Conversion(match, machine.long_size)
            self.conversions.append(each)
            parts += text[at : match.start()].replace(b"%", b"%%"), each.spelling
            at = match.end()
        self.text = b"".join(parts) + text[at:].replace(b"%", b"%%")

    def fill(self, arguments: bytes) -> bytes | None:
        """None if the arguments end too soon."""
        reader: _Reader = _Reader.__new__(_Reader)
        reader.held, reader.data, reader.at, reader.big = arguments, u8s(arguments), 0, self.big
        values: list[object] = []
        each: _Conversion
        try:
            for each in self.conversions:
                if each.is_number:
                    values.append(reader.integer(each.size, each.has_sign))
                elif each.is_string:
                    values.append(reader.string())
                else:
                    values.append(_convert(each, reader, self.machine))
        except EOFError:
            return None
        return self.text % tuple(values)


@cython.final
@cython.cclass
class _Conversion:
    flags: bytes
    width: int | None  # None if an argument gives it
    precision: int | None  # likewise; -1 if there is none
    size: cython.Py_ssize_t
    has_sign: cython.bint
    code: bytes
    spelling: bytes  # for Python, which is given a number, a string, or else the finished text
    is_number: cython.bint
    is_string: cython.bint

    def __init__(self, match: re.Match[bytes], long_size: int) -> None:
        self.flags, width, precision, length, self.code = match.groups()
        self.width = _bound(width)
        self.precision = -1 if precision is None else _bound(precision)
        self.size = _SIZES.get(length, long_size)
        self.has_sign = self.code in b"di"
        plain = self.flags in (b"", b"0", b"-") and width != b"*" and precision is None
        self.is_number = plain and self.code in b"diuxX"
        self.is_string = plain and self.code == b"s"
        self.spelling = b"%b"
        if self.is_number or self.is_string:
            self.spelling = b"%" + self.flags + (b"%d" % self.width if self.width else b"")
            self.spelling += self.code


@cython.final
@cython.cclass
class _Reader:
    held: bytes
    data: cython.p_uchar
    at: cython.Py_ssize_t
    big: cython.bint

    @cython.cfunc
    def integer(self, size: cython.Py_ssize_t, has_sign: cython.bint) -> int:
        start: cython.Py_ssize_t = self.at + (-self.at & min(size, 4) - 1)
        self.at = start + size
        if self.at > len(self.held):
            raise EOFError
        if has_sign:
            return to_signed(load(self.data, start, size, self.big), size)
        return load(self.data, start, size, self.big)

    @cython.cfunc
    def string(self) -> bytes:
        start: cython.Py_ssize_t = self.at
        self.at = self.held.find(b"\0", start) + 1
        if not self.at:
            raise EOFError
        return self.held[start : self.at - 1]

    def at_text(self) -> bool:
        """Older kernels kept just the pointer for every `%p`, and a file does not say which."""
        text, ended, _ = self.held[self.at :].partition(b"\0")
        return bool(ended) and text.isascii() and text.decode().isprintable()


def _bound(number: bytes) -> int | None:
    return None if number == b"*" else min(int(number or 0), WIDEST)


@cython.cfunc
def _convert(each: _Conversion, reader: _Reader, machine: Machine) -> bytes:
    flags, width, precision, code = each.flags, each.width, each.precision, each.code
    if width is None:
        width = reader.integer(4, True)
        flags += b"-" if width < 0 else b""
        width = min(abs(width), WIDEST)
    if precision is None:
        precision = max(reader.integer(4, True), 0)
    if code == b"%":
        return code
    if code == b"s":
        text = reader.string()
        text = text if precision < 0 else text[:precision]
    elif code == b"c":
        text = bytes([reader.integer(1, False)])
    elif not code.startswith(b"p"):
        value = reader.integer(each.size, each.has_sign)
        text = _number(value, flags, width, min(precision, WIDEST), code)
    elif (code[:2] not in _BY_VALUE or code.startswith(b"pfw")) and reader.at_text():
        return reader.string()  # the kernel has applied the width
    else:
        address = reader.integer(machine.long_size, False)
        name = machine.symbol(address) if code[:2] in _SYMBOLIC else None
        text = encode(name) if name else b"%#x" % address
    return text.ljust(width) if b"-" in flags else text.rjust(width)


def _number(value: int, flags: bytes, width: int, precision: int, code: bytes) -> bytes:
    prefix = b""
    if code in b"di":
        prefix = b"-" if value < 0 else b"+" if b"+" in flags else b" " if b" " in flags else b""
    elif b"#" in flags and value and code != b"u":
        prefix = b"0" if code == b"o" else b"0" + code
    if b"0" in flags and b"-" not in flags:
        precision = max(precision, width - len(prefix))
    return prefix + ((b"%" + code) % abs(value)).zfill(precision)
