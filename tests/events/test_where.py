import contextlib
import fnmatch
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit import limits
from tracekit.errors import UsageError
from tracekit.events.match import Matcher
from tracekit.model.selection import Selection

from support.toy_events import row, toy_batch, toy_catalog

CATALOGS = {order: toy_catalog(order) for order in ("little", "big")}
COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": lambda a, b: bool(a & b),
}
RANGES = {
    "s8": (-128, 127),
    "u8": (0, 255),
    "s32": (-(2**31), 2**31 - 1),
    "u32": (0, 2**32 - 1),
    "s64": (-(2**63), 2**63 - 1),
    "u64": (0, 2**64 - 1),
}


def kept(where, rows, order="little", **more):
    matcher = Matcher(CATALOGS[order], Selection.of(where=where, **more))
    return [index for index, keep in enumerate(matcher.mask(toy_batch(rows, order))) if keep]


@given(st.data(), *map(st.sampled_from, (list(RANGES), list(COMPARE), list(CATALOGS))))
def test_integers_compare_as_numbers(data, field, op, order):
    low, high = RANGES[field]
    constant = data.draw(st.integers(low, high))
    values = [low, high, 0, constant, max(constant - 1, low), min(constant + 1, high)]
    spelt = data.draw(st.sampled_from([str, hex]))(constant)
    found = kept(f"{field}{op}{spelt}", [row("numbers", **{field: v}) for v in values], order)
    assert found == [i for i, value in enumerate(values) if COMPARE[op](value, constant)]


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("u32 == -1", True),
        ("s64 == 0xffffffffffffff92", True),
        ("s8 == 0xff", True),
        ("u8 > -1", True),
        ("u8 < 1000", True),
        ("u8 == 264", False),
        ("s32 < 3000000000", True),
        ("u8 == 010", True),
        ("u8 == '8'", True),
        ("s8 & 0x100", False),
        ("u8 & CPUS{1,7-9}", True),
        ("u8 == CPUS{8}", True),
        ("u8 != CPUS{8-9}", True),
    ],
)
def test_numbers_beyond_a_field_and_other_spellings(where, holds):
    assert kept(where, [row("numbers", u32=2**32 - 1, s64=-110, s8=-1, u8=8)]) == [0] * holds


TREES = st.recursive(
    st.sampled_from([1, 2, 4]).map(lambda bit: (f"u8 & {bit}", {v for v in range(8) if v & bit})),
    lambda trees: (
        trees.map(lambda t: (f"!({t[0]})", set(range(8)) - t[1]))
        | st.tuples(trees, trees).map(lambda p: (f"{p[0][0]} || {p[1][0]}", p[0][1] | p[1][1]))
        | st.tuples(trees, trees).map(lambda p: (f"({p[0][0]})&&({p[1][0]})", p[0][1] & p[1][1]))
    ),
    max_leaves=10,
)
BITS = [row("numbers", u8=value) for value in range(8)]


@given(TREES)
def test_logic(tree):
    assert kept(tree[0], BITS) == sorted(tree[1])


def test_not_binds_before_and_before_or():
    assert kept("u8 & 1 || u8 & 2 && !u8 & 4", BITS) == [1, 2, 3, 5, 7]


@given(
    st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]"]), max_size=6),
    st.lists(st.text("abc]", max_size=6), max_size=8),
)
def test_globs(items, texts):
    pattern = "".join(items)
    found = kept(f'text ~ "{pattern}"', [row("words", text=text.encode()) for text in texts])
    assert found == [i for i, text in enumerate(texts) if fnmatch.fnmatchcase(text, pattern)]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("text == kworker/0:1", [0]),
        ("(text ~ kw*)", [0]),
        ("text == 'a b'", [1]),
        ('text == "a*"', [2]),
        (r'text ~ "a\*"', [2]),
        ('text ~ "!a*"', [0, 3, 4, 5]),
        ('text == ""', [3]),
        ("text == é", [4]),
        (f"text == {'x' * 24}", [5]),
        ('text != "a b"', [0, 2, 3, 4, 5]),
    ],
)
def test_strings(where, expected):
    texts = ["kworker/0:1", "a b", "a*", "\0junk", "é", "x" * 24]
    assert kept(where, [row("words", text=text.encode()) for text in texts]) == expected


def test_addresses_stand_for_functions_and_kernel_strings():
    rows = [row("words", label=at) for at in (0x1000, 0x1FFF, 0x2000, 0x5008, 0x1000)]
    assert kept("label.function == alpha", rows) == [0, 1, 4]
    assert kept("label.function != alpha && label.function ~ b*", rows) == [2]
    assert kept("label == End", rows) == kept("label == 0x5008", rows) == [3]


def test_events_that_lack_a_field_are_dropped():
    rows = [row("numbers", u8=1), row("tick"), row("numbers", cut=8), row("words"), row("what")]
    assert kept("!(u8 == 2)", rows) == [0]
    assert kept(["u8 == 1", "text == ''"], rows) == [0, 3]
    assert kept("common_pid == 1", rows) == [0, 1, 2, 3, 4]


def test_generic_fields():
    rows = [row("tick", cpu=2), row("tick", 7, common_flags=9), row("sched_wakeup", comm=b"x")]
    assert kept("CPU == 2", rows) == kept("cpu > 0", rows) == [0]
    assert kept("common_flags & 8", rows) == kept("common_pid == 7", rows) == [1]
    assert kept("comm == x", rows) == [2]


@pytest.mark.parametrize(
    ("where", "column", "cause"),
    [
        ("", 1, "name of a field"),
        ("u8 = 1", 4, "one of =="),
        ("u8 == ", 7, "a number or a string"),
        ("u8 == 1 and s8 == 2", 9, "expected && or"),
        ("u8 == 1 &&", 11, "name of a field"),
        ("(u8 == 1", 1, "never closed"),
        ("u8 == 1)", 8, "closes nothing"),
        ('text == "a', 9, "quote is never closed"),
        ("text == \u201ca\u201d", 9, "curly"),
        ("u8 == 1 && next_pdi == 2", 12, "did you mean next_pid"),
        ("u8 == 1 || text == a", 1, "once for each"),
        ("u8 == 1.5", 7, "is not one"),
        ("u8 == 08", 7, "octal"),
        ("u8 ~ 1", 4, "~ is for strings"),
        ("text < a", 6, "is a string"),
        ("prev_comm == next_comm", 14, "not another field"),
        ("label.ustring == a", 1, "only the pointer"),
        ("__import__('os')", 11, "one of =="),
        ("(" * 10_000, limits.WHERE_DEPTH + 1, "levels of parentheses"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_point_at_the_place(where, column, cause):
    with pytest.raises(UsageError, match=f"column {column}, at .*{cause}") as caught:
        kept(where, [])
    assert where[column - 1 :][:4] in str(caught.value)


def test_deep_and_long_expressions_within_the_limit():
    depth = limits.WHERE_DEPTH
    assert kept("!(u8 > 6 || u8 < 9 && " * depth + "u8 == 3" + ")" * depth, BITS) == [3]
    assert kept(" || ".join(f"u8 == {n}" for n in range(5, 2000)), BITS) == [5, 6, 7]


PIECES = [
    "u8",
    "text",
    "COMM",
    "label",
    ".function",
    "==",
    "~",
    "&",
    "<",
    "&&",
    "||",
    "!",
    "(",
    ")",
]


@given(st.lists(st.sampled_from([*PIECES, *"1-0x\"'*[]\\ \0", "CPUS{", "}"]), max_size=9))
def test_any_text_works_or_is_a_usage_error(pieces):
    with contextlib.suppress(UsageError):
        assert set(kept("".join(pieces), [row("numbers"), row("words"), row("tick")])) <= {0, 1, 2}
