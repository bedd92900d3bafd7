"""The kernel's event-filter syntax, parsed into a tree by recursive descent.

    any  = all ("||" all)*          one = "!"* ( "(" any ")" | field operator value )
    all  = one ("&&" one)*

A value stays text here: only the field that it meets can tell a number from a bare string.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracekit import limits
from tracekit.errors import UsageError

_SPACE = re.compile(r"\s*")
_FIELD = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_OPERATOR = re.compile(r"==|!=|<=|>=|<|>|~|&(?!&)")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")  # the kernel knows no escapes
_CPU_LIST = re.compile(r"CPUS\s*\{[^}]*\}")
_BARE = re.compile(r"""[^\s()&|"'=<>~][^\s()&|"']*""")
_NUMBER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]{1,32})|(0[0-7]{0,32})|([1-9][0-9]{0,32}))")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"
_SHOWN = 24  # characters from a fault on


class Comparison(NamedTuple):
    field: str
    operator: str
    value: str  # without its quotes
    quoted: bool
    field_at: int
    operator_at: int
    value_at: int

    def number(self) -> int | None:
        """The value as C reads it: hex after `0x`, octal after `0`."""
        match = _NUMBER.fullmatch(self.value)
        if not match:
            return None
        sign, hexadecimal, octal, decimal = match.groups("")
        return int(sign + hexadecimal + octal + decimal, 16 if hexadecimal else 8 if octal else 10)

    def cpu_list(self) -> str | None:
        """What is between the braces of `CPUS{...}`."""
        listed = not self.quoted and _CPU_LIST.fullmatch(self.value)
        return self.value[:-1].partition("{")[2] if listed else None


class Not(NamedTuple):
    term: Node


class Group(NamedTuple):
    every: bool  # `&&`, else `||`
    terms: tuple[Node, ...]


Node = Comparison | Not | Group


def parse(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.any(0)
    parser.end("")
    return tree


def comparisons(node: Node) -> Iterator[Comparison]:
    if isinstance(node, Comparison):
        yield node
    else:
        for term in node.terms if isinstance(node, Group) else (node.term,):
            yield from comparisons(term)


def fault(text: str, at: int, cause: str) -> UsageError:
    """An error that gives the column of character `at`, and what is written there."""
    rest = text[at : at + _SHOWN] + "..." * (len(text) > at + _SHOWN)
    return UsageError(f"--where, column {at + 1}, at {repr(rest) if rest else 'the end'}: {cause}")


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.match(_SPACE)

    def any(self, depth: int) -> Node:
        return self.group("||", lambda: self.group("&&", lambda: self.one(depth)))

    def group(self, joint: str, term: Callable[[], Node]) -> Node:
        terms = [term()]
        while self.take(joint):
            terms.append(term())
        return Group(joint == "&&", tuple(terms)) if len(terms) > 1 else terms[0]

    def one(self, depth: int) -> Node:
        negated = False
        while self.take("!"):
            negated = not negated
        opened = self.at
        if self.take("("):
            if depth == limits.WHERE_DEPTH:
                raise fault(self.text, opened, f"more than {depth} levels of parentheses")
            node = self.any(depth + 1)
            if self.at == len(self.text):
                raise fault(self.text, opened, "this parenthesis is never closed")
            self.end(")")
        else:
            node = self.comparison()
        return Not(node) if negated else node

    def comparison(self) -> Comparison:
        field_at = self.at
        if not (field := self.match(_FIELD)):
            raise self.fault("expected the name of a field")
        operator_at = self.at
        if not (operator := self.match(_OPERATOR)):
            raise self.fault("expected one of == != < <= > >= & ~")
        value_at = self.at
        if quoted := self.match(_QUOTED):
            value = quoted[1:-1]
        elif self.text.startswith(("'", '"'), self.at):
            raise self.fault("this quote is never closed")
        elif self.text.startswith(tuple(_CURLY_QUOTES), self.at):
            raise self.fault("use straight quotes, not curly ones")
        elif not (value := self.match(_CPU_LIST) or self.match(_BARE)):
            raise self.fault("expected a number or a string")
        return Comparison(field, operator, value, bool(quoted), field_at, operator_at, value_at)

    def end(self, closer: str) -> None:
        """Pass the parenthesis that closes a group, or be at the end of the text."""
        if self.take(closer) if closer else self.at == len(self.text):
            return
        if self.text.startswith(")", self.at):
            raise self.fault("this parenthesis closes nothing")
        raise self.fault("expected && or ||; a string with spaces needs quotes")

    def match(self, pattern: re.Pattern[str]) -> str:
        """The token here, or "" if it is not of this kind. Spaces after it are passed."""
        match = pattern.match(self.text, self.at)
        if not match:
            return ""
        spaces = _SPACE.match(self.text, match.end())
        self.at = (spaces or match).end()
        return match[0]

    def take(self, token: str) -> bool:
        return bool(self.match(re.compile(re.escape(token))))

    def fault(self, cause: str) -> UsageError:
        return fault(self.text, self.at, cause)
