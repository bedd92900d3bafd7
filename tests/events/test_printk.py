import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit.events.printk import WIDEST, Machine, Template

LITTLE = Machine("little", 8, {0x1000: "schedule"}.get)


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        (b"%d %u%% %x\n", struct.pack("<iii", -1, -1, 255), b"-1 4294967295% ff\n"),
        (b"%d %ld %llu", struct.pack("<iqq", 1, -2, 3), b"1 -2 3"),
        (b"%c%hhd %hd %d", struct.pack("<cbhi", b"x", -1, -2, 3), b"x-1 -2 3"),
        (b"%s %d", b"abcd\0..." + struct.pack("<i", 5), b"abcd 5"),
        (b"%-4s|%4.2s|%s", b"a\0bcd\0\0", b"a   |  bc|"),
        (b"%05d|%-3d|%+d", struct.pack("<iii", -7, 7, 7), b"-0007|7  |+7"),
        (b"%#06x %#o %5.3X", struct.pack("<iii", 10, 8, 10), b"0x000a 010   00A"),
        (b"%*d|%.*s", struct.pack("<iii", -3, 1, 2) + b"abc\0", b"1  |ab"),
        (b"%ps %pS %p", struct.pack("<QQQ", 0x1000, 0x20, 0x1000), b"schedule 0x20 0x1000"),
        (b"%pI4 %d", b"10.0.0.1\0..." + struct.pack("<i", 1), b"10.0.0.1 1"),
        (b"%pI4", struct.pack("<Q", 0xFFFF8000_000000F0), b"0xffff8000000000f0"),
        (b"100%! %n", b"", b"100%! %n"),
        (b"%d %d", bytes(7), None),
        (b"%s", b"no end", None),
    ],
)
def test_conversions(text, arguments, expected):
    assert Template(text, LITTLE).fill(arguments) == expected


def test_longs_are_the_kernels():
    template = Template(b"%lx %lld", Machine("big", 4, LITTLE.symbol))
    assert template.fill(struct.pack(">Iq", 0xAB, -5)) == b"ab -5"


@pytest.mark.parametrize("text", [b"%999999999d", b"%.999999999d", b"%*d", b"%.*d", b"%99999s"])
def test_widths_are_bounded(text):
    assert len(Template(text, LITTLE).fill(struct.pack("<ii", 2**31 - 1, 1))) == WIDEST


@given(st.text("%-+ #019*.hlzpScdsuxI", max_size=12), st.binary(max_size=24))
def test_any_format_gives_short_text_or_none(text, arguments):
    assert len(Template(text.encode(), LITTLE).fill(arguments) or b"") <= 4 * WIDEST
