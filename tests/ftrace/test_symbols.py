import random

import pytest

from tracekit.ftrace.symbols import Symbols, parse_cmdlines, parse_printk
from tracekit.model.blocks import Memory


def symbols(text):
    return Symbols(Memory(bytes(4) + text.encode()))


def test_finds_the_function_that_holds_an_address():
    found = symbols("8 A percpu\n10 T one\n10 T alias\n18 t $a\n20 t two\t[mod]\n300 T end\n")
    names = [found.find(address) for address in (8, 0x10, 0x1F, 0x20, 0x2FF, 0x300, 0x301)]
    assert names == [None, "one", "one", "two", "two", "end", None]


@pytest.mark.parametrize("text", ["", "\n", "00000000 T hidden\n00000000 T too\n", "no symbols"])
def test_finds_none_without_addresses(text):
    assert symbols(text).find(0xC0001000) is None


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_list_in_any_order(shuffled):
    numbers = list(range(1, 20_000))
    if shuffled:
        random.Random(1).shuffle(numbers)
    found = symbols("".join(f"{n * 16:016x} T function_{n}\n" for n in numbers))
    assert all(found.find(n * 16 + 15) == f"function_{n}" for n in range(1, 19_999))


def test_printk_strings():
    text = b'0xc1 : "a: \\"%s\\"\\t\\n"\nnonsense\n0xc2 : ""\n'
    assert parse_printk(text) == {0xC1: b'a: "%s"\t\n', 0xC2: b""}


def test_task_names():
    assert parse_cmdlines(b"1 a b\nrest\n2 \xff\n1 c\n") == {1: b"a b", 2: b"\xff"}
