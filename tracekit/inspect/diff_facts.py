"""A difference, and comparing metadata as facts: bytes under a name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tracekit.ftrace.formats import identify
from tracekit.ftrace.layout import Part
from tracekit.ftrace.tracing import TracingData
from tracekit.io.structs import decode, encode
from tracekit.model.text import printable

_SHOWN = 240  # characters of one value


class Difference(NamedTuple):
    """One thing that two traces disagree on. A side that lacks it is None."""

    what: str
    a: str | None
    b: str | None
    time: int | None = None  # None for metadata

    def __str__(self) -> str:
        sides = [f"{sign} {text}" for sign, text in (("<", self.a), (">", self.b)) if text]
        return "\n".join(map(printable, [f"{self.what}:", *sides]))


def tracing_facts(tracing: TracingData) -> dict[str, bytes]:
    headers = tracing.read(Part.HEADERS)
    found = {
        "byte order": encode(tracing.byte_order),
        "size of the recorder's long": b"%d" % tracing.long_size,
        "header_page": headers.page,
        "header_event": headers.event,
    }
    systems = [("ftrace", tracing.read(Part.FTRACE_FORMATS))]
    systems += [(each.name, each.formats) for each in tracing.read(Part.EVENT_FORMATS)]
    formats = defaultdict(list)
    for system, texts in systems:
        for text in texts:
            formats[f"format {system}:{(identify(text) or (0, '?'))[1]}"].append(text)
    for name, texts in formats.items():
        found |= numbered(name, texts)
    texts = (Part.KALLSYMS, Part.PRINTK, Part.CMDLINES)
    return found | {part.label: text for part in texts if (text := tracing.read(part))}


def compare_facts(a: Mapping[str, bytes], b: Mapping[str, bytes]) -> Iterator[Difference]:
    """The named pieces of metadata that differ, each at its first line or byte that does."""
    for name in {**a, **b}:
        left, right = a.get(name), b.get(name)
        if left is None or right is None:
            yield Difference(name, *map(_summary, (left, right)))  # type: ignore[arg-type]
        elif left != right and (_is_text(left) and _is_text(right)):
            yield _lines(name, left, right)
        elif left != right:
            yield Difference(name, *excerpts(left, right))


def _first_mismatch(a: bytes, b: bytes) -> int:
    """The length of what both start with."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def _is_text(data: bytes) -> bool:
    return b"\0" not in data[:-1]


def _summary(data: bytes | None) -> str | None:
    if data is None:
        return None
    one_line = data and _is_text(data) and b"\n" not in data
    return clipped(decode(data.rstrip(b"\0"))) if one_line else f"{len(data)} bytes"


def _lines(name: str, a: bytes, b: bytes) -> Difference:
    start = a.rfind(b"\n", 0, _first_mismatch(a, b)) + 1
    lines = [side[start : start + 4 * _SHOWN].partition(b"\n")[0].rstrip(b"\0") for side in (a, b)]
    left, right = (clipped(decode(line)) for line in lines)
    if left == right:
        return Difference(name, *excerpts(a, b))
    if b"\n" in a or b"\n" in b:
        name += ", line " + str(a.count(b"\n", 0, start) + 1)
    return Difference(name, left.expandtabs(1) or None, right.expandtabs(1) or None)


def excerpts(a: bytes, b: bytes, skip: int = 0) -> tuple[str, str]:
    at = skip + _first_mismatch(a[skip:], b[skip:])

    def excerpt(data: bytes) -> str:
        return f"{len(data)} bytes; from byte {at}: {data[at : at + 16].hex(' ') or 'none'}"

    return excerpt(a), excerpt(b)


def clipped(text: str) -> str:
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


def numbered(name: str, values: list[bytes]) -> dict[str, bytes]:
    """Facts of one name, told apart by their order."""
    return {f"{name} #{i + 1}" if i else name: value for i, value in enumerate(values)}
