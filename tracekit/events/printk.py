"""The text of a `trace_printk`, from its format and the arguments as the kernel packed them.

Each argument lies at the next multiple of its size, or of 4 if it is wider. A string lies inline
with its NUL, unaligned, and so does what a `%p` extension such as `%pI4` made of its pointer.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from tracekit.io.structs import encode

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


class _Conversion(NamedTuple):
    before: bytes
    flags: bytes
    width: int | None  # None if an argument gives it
    precision: int | None  # likewise; -1 if there is none
    size: int
    code: bytes
    plain: bytes  # for an integer that Python formats as C does, the way to ask for it


class Template:
    """A parsed format."""

    def __init__(self, text: bytes, machine: Machine) -> None:
        self._machine = machine
        self._conversions = []
        at = 0
        for match in _CONVERSION.finditer(text):
            flags, width, precision, length, code = match.groups()
            plain = code in b"diuxX" and precision is None and flags in (b"", b"0", b"-")
            self._conversions.append(
                _Conversion(
                    text[at : match.start()],
                    flags,
                    _bound(width),
                    -1 if precision is None else _bound(precision),
                    1 if code == b"c" else _SIZES.get(length, machine.long_size),
                    code,
                    b"%%%b%d%b" % (flags, _bound(width) or 1, code)
                    if plain and width != b"*"
                    else b"",
                )
            )
            at = match.end()
        self._rest = text[at:]

    def fill(self, arguments: bytes) -> bytes | None:
        """None if the arguments end too soon."""
        reader = _Reader(arguments, self._machine)
        parts = []
        try:
            for each in self._conversions:
                parts.append(each.before)
                if each.plain:
                    parts.append(each.plain % reader.integer(each.size, each.code in b"di"))
                else:
                    parts.append(_convert(each, reader))
        except EOFError:
            return None
        return b"".join(parts) + self._rest


class _Reader:
    def __init__(self, data: bytes, machine: Machine) -> None:
        self.data = data
        self.machine = machine
        self.at = 0

    def integer(self, size: int, signed: bool = False) -> int:
        start = self.at + -self.at % (size if size < 4 else 4)
        self.at = start + size
        if self.at > len(self.data):
            raise EOFError
        return int.from_bytes(self.data[start : self.at], self.machine.byte_order, signed=signed)

    def string(self) -> bytes:
        start, self.at = self.at, self.data.find(0, self.at) + 1
        if not self.at:
            raise EOFError
        return self.data[start : self.at - 1]

    def at_text(self) -> bool:
        """Before Linux 4.16 every `%p` kept just its pointer, and a file does not say which."""
        text, ended, _ = self.data[self.at :].partition(b"\0")
        return bool(ended) and text.isascii() and text.decode().isprintable()


def _bound(number: bytes) -> int | None:
    return None if number == b"*" else min(int(number or 0), WIDEST)


def _convert(each: _Conversion, reader: _Reader) -> bytes:
    _, flags, width, precision, size, code, _ = each
    if width is None:
        width = reader.integer(4, signed=True)
        flags += b"-" if width < 0 else b""
        width = min(abs(width), WIDEST)
    if precision is None:
        precision = max(reader.integer(4, signed=True), 0)
    if code == b"%":
        return code
    if code == b"s":
        text = reader.string()[: None if precision < 0 else precision]
    elif code == b"c":
        text = bytes([reader.integer(1)])
    elif code[:1] != b"p":
        value = reader.integer(size, code in b"di")
        text = _number(value, flags, width, min(precision, WIDEST), code)
    elif (code[:2] not in _BY_VALUE or code.startswith(b"pfw")) and reader.at_text():
        return reader.string()  # the kernel has applied the width
    else:
        address = reader.integer(reader.machine.long_size)
        name = reader.machine.symbol(address) if code[:2] in _SYMBOLIC else None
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
