"""The features and rare records of a perf.data that only perf interprets.

They are parsed just to see that perf can: it reads no feature after one that fails, and no record
after such a record. Bytes after the last known field are left to a newer perf.
"""

from functools import cache
from typing import Any, NamedTuple

import construct as c

from tracekit import limits
from tracekit.io.structs import Blob, Layout, integers, limited, limited_in_all
from tracekit.perfdata.layout import Feature, Record

_CPUS_UPDATE = 3  # the kind of EVENT_UPDATE


class Shapes(NamedTuple):
    features: dict[int, Layout]  # take the parameter `cpus`, as NRCPUS gives it
    records: dict[int, Layout]  # after their header


class _Skipped(c.Construct):  # type: ignore[misc]
    """As many bytes as `size` makes of the fields before. They must be there, but are not read."""

    def __init__(self, size: Any) -> None:
        super().__init__()
        self._size = size

    def _parse(self, cursor: Any, context: Any, path: str) -> None:
        size = self._size(context)
        cursor.require(size)
        cursor.at += size


class _Sound(c.Adapter):  # type: ignore[misc]
    """A value that passes `test`. The error does not quote it, since it may be long."""

    def __init__(self, layout: Layout, test: Any, cause: str) -> None:
        super().__init__(layout)
        self._test = test
        self._cause = cause

    def _decode(self, value: Any, context: Any, path: str) -> Any:
        if not self._test(value):
            raise c.ValidationError(self._cause)
        return value


@cache
def shapes(byte_order: str) -> Shapes:
    return Shapes(_features(byte_order), _records(byte_order))


def _features(byte_order: str) -> dict[int, Layout]:
    _, u32, u64 = integers(byte_order)

    def many(*fields: Layout, count: Layout = u32) -> Layout:
        return c.PrefixedArray(limited_in_all(count, limits.OPTIONS, "entries"), c.Struct(*fields))

    def version(number: Layout) -> Layout:
        return _Sound(number, lambda value: value == 1, "its version is not 1")

    def if_more(*fields: Layout) -> Layout:
        return c.If(lambda this: this._io.at < this._io.end, c.Struct(*fields))

    def each_cpu(size: int) -> Layout:
        known = _Sound(c.Computed(c.this._params.cpus), bool, "the count of CPUs is lost")
        return c.Struct("cpus" / known, _Skipped(c.this.cpus * size))

    text = _Sound(Blob(u32), lambda data: b"\0" in data, "a string has no end")
    cpu_list = _Sound(Blob(u32), _is_cpu_list, "a list of CPUs is garbled")
    caps = many(text, text)
    dies = if_more(many(text), each_cpu(4))
    bitmap = c.Struct("bits" / u64, _Skipped((c.this.bits + 63) // 64 * 8))
    return {
        Feature.NRCPUS: c.Struct(limited(u32, limits.CPUS, "CPUs"), u32),
        Feature.CPU_TOPOLOGY: c.Struct(many(text), many(text), if_more(each_cpu(8), dies)),
        Feature.NUMA_TOPOLOGY: many(u32, u64, u64, cpu_list),
        Feature.PMU_MAPPINGS: many(u32, text),
        Feature.GROUP_DESC: many(text, "leader" / u32, "members" / u32),
        Feature.CACHE: c.Struct(version(u32), many(c.Bytes(16), text, text, text)),
        Feature.MEM_TOPOLOGY: c.Struct(version(u64), u64, many(u64, u64, bitmap, count=u64)),
        Feature.CLOCKID: u64,
        Feature.BPF_PROG_INFO: many(
            "info" / u32, "data" / u32, u64, _Skipped(c.this.info + c.this.data)
        ),
        Feature.BPF_BTF: many(u32, Blob(u32, skip=True)),
        Feature.CPU_PMU_CAPS: caps,
        Feature.CLOCK_DATA: c.Struct(version(u32), u32, u64, u64),
        Feature.HYBRID_TOPOLOGY: many(text, text),
        Feature.PMU_CAPS: many(caps, text),
    }


def _is_cpu_list(data: bytes) -> bool:
    """Such as 0-3,8. A node that has only memory has an empty one."""
    text, ended, _ = data.partition(b"\0")
    spans = [span.split(b"-") for span in text.strip().split(b",") if span]
    return bool(ended) and all(
        len(ends) <= 2
        and all(end.isdigit() and len(end) <= 5 for end in ends)
        and int(ends[0]) <= int(ends[-1])
        for ends in spans
    )


def _records(byte_order: str) -> dict[int, Layout]:
    u16, _, u64 = integers(byte_order)

    def entries(count: Layout, size: int) -> Layout:
        return c.FocusedSeq("count", "count" / count, _Skipped(c.this.count * size))

    word = _Sound(u16, lambda size: size in (4, 8), "a mask has an impossible size of word")
    mask = c.Struct("words" / u16, "word" / word, _Skipped(c.this.words * c.this.word))
    span = c.Struct("any" / c.Int8ul, c.Padding(1), "first" / u16, "last" / u16)
    span = _Sound(span, lambda span: span.first <= span.last, "a range of CPUs runs backwards")
    # Each form gives at most how many CPUs it names.
    forms = [
        entries(u16, 2),
        c.ExprAdapter(mask, lambda mask, _: 8 * mask.words * mask.word, None),
        c.ExprAdapter(span, lambda span, _: span.last - span.first + 1 + bool(span.any), None),
    ]
    form = _Sound(u16, lambda form: form < len(forms), "a map of CPUs has no known form")
    cpus = c.FocusedSeq(
        "count", "form" / form, "count" / c.Switch(c.this.form, dict(enumerate(forms)))
    )
    return {
        Record.THREAD_MAP: c.Struct("threads" / entries(u64, 24)),
        Record.CPU_MAP: c.Struct("cpus" / cpus),
        Record.STAT_CONFIG: c.Struct(entries(u64, 16)),
        Record.ID_INDEX: c.Struct(entries(u64, 32)),
        Record.EVENT_UPDATE: c.Struct(
            "kind" / u64, u64, "cpus" / c.If(c.this.kind == _CPUS_UPDATE, cpus)
        ),
    }
