"""An event's format text, as the kernel writes it, to a `Format`.

Offsets and sizes are trusted. The C type only says how to read the bytes: plain `char` arrays are
strings, and any other array, `u8` included, is a list of integers, so that no byte is lost.
"""

import re

from tracekit import limits
from tracekit.io.structs import decode
from tracekit.model.formats import Field, Format, Place, Shape

STACKS = ("kernel_stack", "user_stack")  # of the ftrace system

_HEAD = re.compile(rb"\s*name:[ \t]*(\S+)\s+ID:[ \t]*([0-9]{1,9})\s")
_FIELD = re.compile(
    r"field(?: special)?:([^;]{1,1024});\s*offset:\s*([0-9]{1,9});\s*size:\s*([0-9]{1,9});"
    r"(?:\s*signed:\s*([0-9]))?"
)
_SIZES = {"char": 1, "bool": 1, "short": 2, "int": 4, "unsigned": 4, "pid_t": 4}
_MOST_STRINGS = 64  # in a probe's array, as in the kernel
_LONGS = {"long", "size_t", "ssize_t", "cpumask_t", "*"}
_PLACES = {"__data_loc": Place.DATA_LOC, "__rel_loc": Place.REL_LOC}


def identify(text: bytes) -> tuple[int, str] | None:
    """A format's id and name, if it starts as one should."""
    head = _HEAD.match(text)
    return (int(head[2]), decode(head[1])) if head else None


def parse_format(system: str, text: bytes, long_size: int) -> Format | None:
    """None if the text is not a format. `long_size` is the kernel's."""
    identity = identify(text)
    if not identity:
        return None
    kind, name = identity
    body, _, print_format = decode(text).partition("\nprint fmt:")
    fields: list[Field] = []
    for line in map(str.strip, body.split("\n")):
        if line.startswith("field"):
            match = _FIELD.match(line)
            field = match and _field(match, long_size)
            if not field or len(fields) >= limits.FIELDS:
                return None
            fields += _apart(_corrected(name, field, fields) if system == "ftrace" else field)
    return Format(kind, system, name, tuple(fields), print_format.strip())


def _field(match: re.Match[str], long_size: int) -> Field | None:
    declaration, offset, size = match[1].strip(), int(match[2]), int(match[3])
    bounds = re.findall(r"\[([^][]*)\]", declaration)
    bare = re.sub(r"\[.*\]|__attribute__\s*\(\(.*\)\)", " ", declaration)
    words = re.findall(r"[\w.]+|\*", bare)
    if not words:
        return None
    name = words.pop()
    before, _, after = declaration.rpartition(name)
    c_type = before.strip() + after if after[:1] in ("", "[") else " ".join(words)
    signed = match[4] != "0" if match[4] else _looks_signed(words)
    words = [word for word in words if word not in ("const", "volatile")]

    if words and words[0] in _PLACES:
        if size != 2 and (size % 4 or not 0 < size <= 4 * _MOST_STRINGS):
            return None
        place = _PLACES[words.pop(0)]
        words = words or ["char"]  # the first kernels to have it gave no type
    elif size == 0:
        place = Place.TAIL
    elif bounds or size not in (1, 2, 4, 8):
        place = Place.FIXED
    else:
        return Field(name, Shape.INTEGER, Place.FIXED, offset, size, signed, size, c_type)

    if words == ["char"]:
        return Field(name, Shape.STRING, place, offset, size, False, 1, c_type)
    item = _item_size(words, long_size)
    if place == Place.FIXED:
        count = bounds[0].strip() if len(bounds) == 1 else ""
        if re.fullmatch("[1-9][0-9]{0,8}", count) and size / int(count) in (1, 2, 4, 8):
            item = size // int(count)
        elif size % item:
            item = 1
    return Field(name, Shape.ARRAY, place, offset, size, signed, item, c_type)


def _apart(field: Field) -> list[Field]:
    """A probe's array of strings is a row of locations: the fields `name[0]`, `name[1]`, ..."""
    if field.place not in _PLACES.values() or field.size <= 4:
        return [field]
    return [
        field._replace(name=f"{field.name}[{index}]", offset=field.offset + 4 * index, size=4)
        for index in range(field.size // 4)
    ]


def _corrected(event: str, field: Field, earlier: list[Field]) -> Field:
    """The tracer's own events whose declarations are not what their records hold."""
    if event in STACKS and field.name == "caller" and field.shape == Shape.ARRAY:
        # Older kernels leave stale entries after those that `size` counts.
        counts = (each.offset for each in earlier[:16] if (each.name, each.size) == ("size", 4))
        return field._replace(place=Place.TAIL, used=next(counts, -1))
    if event == "raw_data" and field.name == "buf":
        return field._replace(shape=Shape.ARRAY, signed=False)
    return field


def _item_size(words: list[str], long_size: int) -> int:
    if words.count("long") == 2 and "*" not in words:
        return 8
    if _LONGS.intersection(words):
        return long_size
    if bits := re.fullmatch(r"_*(?:[us]|u?int|[lb]e)(8|16|32|64)(?:_t)?", " ".join(words)):
        return int(bits[1]) // 8
    return min((_SIZES[word] for word in words if word in _SIZES), default=1)


def _looks_signed(words: list[str]) -> bool:
    """For kernels too old to say."""
    return bool(re.fullmatch(r"(signed |int ?|long ?|short ?)+|pid_t|s\d+", " ".join(words)))
