"""Conditions on a row, and the flat program that `sieve` runs for them.

A program is a list of tests, each naming the test to go to if it holds and if it does not. So
`and`, `or` and `not` cost nothing at run time, and no test runs once the answer is known.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from tracekit.events.fields import make_plan
from tracekit.model.formats import Field
from tracekit.model.times import LAST_TIME

U64 = 2**64 - 1
DROP, KEEP = -1, -2  # where a program ends
STAR = 1  # a glob's `*`. Its other items are sets of bytes, as bits; no string holds byte 0.
_ANY_BYTE = 2**256 - 2


class Column(IntEnum):
    CPU = -1
    PID = -2
    BUFFER = -3


class Op(IntEnum):
    AMONG = 0  # `words` are (lowest, highest, from time, to time), in order
    BITS = 1  # `words` is one mask
    GLOB = 2  # `words` are four for each item
    ASK = 3  # `ask` decides, once for each value


class Test(NamedTuple):
    op: Op
    source: Field | Column
    words: bytes = b""
    ask: Callable[[int], bool] | None = None


class Junction(NamedTuple):
    every: bool
    terms: tuple[Condition, ...]
    negated: bool = False


Condition = Test | Junction
ALWAYS = Junction(True, ())


def all_of(terms: Iterable[Condition]) -> Condition:
    return Junction(True, tuple(terms))


def any_of(terms: Iterable[Condition]) -> Condition:
    return Junction(False, tuple(terms))


def negation(term: Condition) -> Condition:
    return Junction(True, (term,), negated=True)


def among(source: Field | Column, ranges: Iterable[range]) -> Test:
    """The ranges do not overlap. Values are compared as 64 bits, so negative ones sort last."""
    signed = isinstance(source, Column) or source.signed
    sides = ((0, 2**63), (-(2**63), 0)) if signed else ((0, 2**64),)
    cut = [range(max(r.start, low), min(r.stop, high)) for r in ranges for low, high in sides]
    rows = sorted((span[0] & U64, span[-1] & U64, 0, LAST_TIME) for span in cut if span)
    return Test(Op.AMONG, source, _words(word for row in rows for word in row))


def during(source: Field | Column, spans: Iterable[tuple[int, int, int]]) -> Test:
    """Each span is a value, and the first and last time at which it matches."""
    rows = sorted((value & U64, value & U64, start, end) for value, start, end in spans)
    return Test(Op.AMONG, source, _words(word for row in rows for word in row))


def has_bits(source: Field | Column, mask: int) -> Test:
    return Test(Op.BITS, source, _words([mask & U64]))


def literal(text: bytes) -> bytes:
    """The glob that only `text` matches."""
    return _glob_words(1 << byte & _ANY_BYTE for byte in text)


def glob(pattern: bytes) -> bytes:
    """The kernel's globs: `*`, `?`, `[a-z]`, `[!a-z]`, and a backslash before a plain byte."""
    items = []
    for token in re.finditer(rb"(?s)\[(!?+)(.[^]]{0,512})\]|\\?(.)", pattern):
        if token[0] == b"*":
            items.append(STAR)
        elif token[0] == b"?":
            items.append(_ANY_BYTE)
        elif token[3]:
            items.append(1 << token[3][0] & _ANY_BYTE)
        else:
            members = 0
            for low, high in re.findall(rb"(?s)(.)(?:-(.))?", token[2]):
                members |= max((2 << (high or low)[0]) - (1 << low[0]), 0)
            items.append((~members if token[1] else members) & _ANY_BYTE)
    return _glob_words(items)


def _glob_words(items: Iterable[int]) -> bytes:
    return _words(item >> shift & U64 for item in items for shift in (0, 64, 128, 192))


def _words(words: Iterable[int]) -> bytes:
    return array("Q", words).tobytes()


class Program:
    """`tests` has six ints a test: op, source, first word, end of words, if true, if false.

    A source is a `Column`, or the index of a field in `plan`. An `ASK` has the index of its
    function in place of its first word.
    """

    def __init__(self) -> None:
        self.tests = array("i")
        self.words = array("Q")
        self.plan = array("i")
        self.asks: list[Callable[[int], bool]] = []
        self._fields: dict[Field, int] = {}
        self._word_spans: dict[bytes, tuple[int, int]] = {}

    def add(self, condition: Condition, yes: int = KEEP, no: int = DROP) -> int:
        """Where the tests of `condition` start. They are laid out last first."""
        if isinstance(condition, Junction):
            if condition.negated:
                yes, no = no, yes
            for term in reversed(condition.terms):
                if condition.every:
                    yes = self.add(term, yes, no)
                else:
                    no = self.add(term, yes, no)
            return yes if condition.every else no
        if yes == no or (condition.op == Op.AMONG and not condition.words):
            return no
        start, end = self._place(condition)
        self.tests.extend((condition.op, self._source(condition.source), start, end, yes, no))
        return len(self.tests) - 6

    def _source(self, source: Field | Column) -> int:
        if isinstance(source, Column):
            return source
        if source not in self._fields:
            self._fields[source] = len(self._fields)
            self.plan += make_plan([source])
        return self._fields[source]

    def _place(self, test: Test) -> tuple[int, int]:
        if test.ask:
            self.asks.append(test.ask)
            return len(self.asks) - 1, 0
        if test.words not in self._word_spans:
            start = len(self.words)
            self.words.frombytes(test.words)
            self._word_spans[test.words] = start, len(self.words)
        return self._word_spans[test.words]
