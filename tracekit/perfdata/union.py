"""The events and features of several recordings as one.

Events that were recorded the same way become one. Records change only where they must: an id that
another event has is renumbered, and where ids do not tell the events apart, each record gains one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from tracekit.errors import ClashError
from tracekit.ftrace import union as ftrace
from tracekit.io.pool import Pool
from tracekit.io.source import Access
from tracekit.io.structs import decode
from tracekit.model.agreement import Agreement
from tracekit.perfdata import build_ids
from tracekit.perfdata.catalog import catalog, clock_name, recorded_names, tracing_data
from tracekit.perfdata.convert import convert
from tracekit.perfdata.describe import (
    changed,
    groups,
    id_places,
    with_attrs,
    with_groups,
    with_tracing,
)
from tracekit.perfdata.layout import NO_HOST, TRACEPOINT, Feature, Record, Sample
from tracekit.perfdata.model import Attr, PerfData, Run
from tracekit.perfdata.records import KERNEL, Map, task_records
from tracekit.perfdata.rewrite import Label, Relabeller
from tracekit.perfdata.samples import Samples
from tracekit.perfdata.span import is_sorted_by_perf
from tracekit.perfdata.walk import Table, Walker, rows_of

_FIRST_VENDOR_FEATURE = 128


class Member(NamedTuple):
    """One input, whose records are now as the union's attrs describe them."""

    perf: PerfData
    family: int  # the same for the pieces of one recording


def union(inputs: Sequence[PerfData], pool: Pool) -> tuple[PerfData, list[Member]]:
    """The union, whose records are still the first input's, and the inputs."""
    _check_machines(inputs, pool)
    first = inputs[0]
    inputs = [each if each.form == first.form else convert(each, first.form) for each in inputs]
    merged, formats = _with_features(inputs)
    families: dict[object, int] = {}
    family = [
        families.setdefault(
            (*((_plain(a), a.ids) for a in each.attrs), *ids.items()), len(families)
        )
        for each, ids in zip(inputs, formats, strict=True)
    ]
    if len(families) == 1 and not formats[0]:
        return merged, [Member(each, 0) for each in inputs]
    heads = [family.index(number) for number in range(len(families))]
    _check_joinable([inputs[head] for head in heads])
    events = _Events([inputs[head] for head in heads], [formats[head] for head in heads])
    merged = with_groups(with_attrs(merged, events.attrs, events.names), events.groups)
    pairs = zip(inputs, family, strict=True)
    return merged, [Member(events.relabelled(each, n), n) for each, n in pairs]


def _plain(attr: Attr) -> bytes:
    """An attr apart from its size, which differs between versions of perf."""
    return (attr.data[:4] + attr.data[8:]).rstrip(b"\0")


def _check_machines(inputs: Sequence[PerfData], pool: Pool) -> None:
    agreement = Agreement()
    for perf in inputs:
        host = perf.feature(Feature.HOSTNAME)
        facts = {
            "byte order": perf.byte_order,
            "host": None if host == NO_HOST else host,
            "kernel": perf.feature(Feature.OSRELEASE),
            "architecture": perf.feature(Feature.ARCH),
            "clock": clock_name(perf),
            "boot (the kernel's address)": _kernel_address(perf, pool),
            **{
                f"build id of {_path(e)}": build_ids.padded_id(e).hex()
                for e in build_ids.entries(perf)
            },
        }
        agreement.require(perf.name, {what: value or None for what, value in facts.items()})


def _path(build_id: bytes) -> str:
    return decode(build_ids.path_of(build_id))


def _kernel_address(perf: PerfData, pool: Pool) -> str | None:
    """It is random at each boot, and among the first records. It is 0 where it was hidden."""
    big = perf.big_endian
    table = Walker(perf.attrs, big).table(next(perf.runs(pool), Run(b"")))
    for said in task_records(table, big, Record.MMAP, Record.MMAP2):
        if isinstance(said, Map) and said.pid == KERNEL and said.path.endswith(b"]_text"):
            return hex(said.offset) if said.offset else None
    return None


def _check_joinable(heads: Sequence[PerfData]) -> None:
    """Separate recordings need more than the pieces of one."""
    for perf in heads:
        other = heads[perf is heads[0]].name if len(heads) > 1 else perf.name
        if not is_sorted_by_perf(perf):
            raise ClashError(other, perf.name, f"not every record of {perf.name} has a time")
        if max(perf.features, default=0) >= _FIRST_VENDOR_FEATURE:
            cause = f"perf did not record {perf.name}, so only its own pieces can join it"
            raise ClashError(other, perf.name, cause)


def _with_features(inputs: Sequence[PerfData]) -> tuple[PerfData, list[dict[int, int]]]:
    """The first input with the features of all, and the tracepoint ids that each must change."""
    first = inputs[0]
    order = first.byte_order

    def bodies(bit: int) -> list[bytes]:
        return list(dict.fromkeys(p.features[bit].load() for p in inputs if bit in p.features))

    merged = first._replace(
        features={bit: body for perf in reversed(inputs) for bit, body in perf.features.items()},
        event_types=b"".join(dict.fromkeys(perf.event_types for perf in inputs)),
        access=reduce(Access.common, (perf.access for perf in inputs)),
        companions=next((perf.companions for perf in inputs if perf.companions), ()),
        original=None,
    )
    if not all(Feature.BRANCH_STACK in perf.features for perf in inputs):
        merged = merged.without_features(Feature.BRANCH_STACK)  # it makes reports show only those
    if len(bodies(Feature.BUILD_ID)) > 1:
        entries = {
            (_path(e), build_ids.padded_id(e)): e
            for perf in inputs
            for e in build_ids.entries(perf)
        }
        merged = merged.with_feature(Feature.BUILD_ID, b"".join(entries.values()))
    for bit in (Feature.BPF_PROG_INFO, Feature.BPF_BTF):
        if len(lists := bodies(bit)) > 1:
            count = sum(int.from_bytes(body[:4], order) for body in lists) % 2**32
            merged = merged.with_feature(
                bit, count.to_bytes(4, order) + b"".join(b[4:] for b in lists)
            )
    formats: list[dict[int, int]] = [{} for _ in inputs]
    if len(bodies(Feature.TRACING_DATA)) > 1:
        traced = {at: found for at, perf in enumerate(inputs) if (found := tracing_data(perf))}
        tracing, changes = ftrace.union([(inputs[at].name, each) for at, each in traced.items()])
        merged = with_tracing(merged, tracing)
        for at, each in zip(traced, changes, strict=True):
            formats[at] = each
    return merged, formats


class _Events:
    """The attrs of separate recordings as one list."""

    def __init__(self, heads: Sequence[PerfData], formats: Sequence[dict[int, int]]) -> None:
        self.attrs: list[Attr] = []
        self.names: list[str] = []
        self.groups: list[tuple[str, int, int]] = []
        self._order = heads[0].byte_order
        self._formats = formats
        self._units: dict[object, int] = {}
        self._places = [self._place(*each) for each in zip(heads, formats, strict=True)]
        where = {id_places(attr) for perf in heads for attr in perf.attrs}
        self._marked = len(where) > 1 or (len(self.attrs) > 1 and where == {(0, 0)})
        self._owners: dict[int, int] = {}
        self._ids = [self._number(*each) for each in zip(heads, self._places, strict=True)]
        ids: list[list[int]] = [[] for _ in self.attrs]
        for key, owner in self._owners.items():
            ids[owner].append(key)
        mark = Sample.IDENTIFIER * self._marked
        self.attrs = [
            changed(attr, self._order, sample_type=attr.sample_type | mark)._replace(ids=tuple(own))
            for attr, own in zip(self.attrs, ids, strict=True)
        ]

    def _place(self, perf: PerfData, formats: dict[int, int]) -> list[int]:
        """Take in a recording's events. A group is the same only with the same members."""
        attrs = [
            changed(attr, self._order, config=formats[attr.config])
            if attr.type == TRACEPOINT and attr.config in formats
            else attr
            for attr in perf.attrs
        ]
        known = [
            name if system == "perf" else f"{system}:{name}"
            for _, system, name in catalog(perf).names()
        ]
        names = [own or name for own, name in zip(recorded_names(perf), known, strict=True)]
        led = {leader: (name, members) for name, leader, members in groups(perf)}
        places: list[int] = []
        met: Counter[object] = Counter()
        while (at := len(places)) < len(attrs):
            unit = attrs[at : at + max(led.get(at, ("", 1))[1], 1)]
            unmarked = (a.sample_type & ~Sample.IDENTIFIER for a in unit)
            pairs = zip(unit, unmarked, strict=True)
            key = tuple(_plain(changed(a, self._order, sample_type=bits)) for a, bits in pairs)
            met[key] += 1
            start = self._units.setdefault((key, met[key]), len(self.attrs))
            if start == len(self.attrs):
                self.attrs += unit
                self.names += names[at : at + len(unit)]
                self.groups += [(led[at][0], start, len(unit))] if at in led else []
            places += range(start, start + len(unit))
        return places

    def _number(self, perf: PerfData, places: list[int]) -> tuple[int, list[int]]:
        """Take in a recording's ids. Returns what to add to them, and one of each attr."""
        owners = self._owners
        pairs = list(zip(perf.attrs, places, strict=True))
        clash = any(owners.get(key, place) != place for attr, place in pairs for key in attr.ids)
        shift = max(owners) if clash else 0
        owners.update({(key + shift) % 2**64: place for attr, place in pairs for key in attr.ids})
        firsts = []
        for attr, place in pairs:
            firsts.append((attr.ids[0] + shift) % 2**64 if attr.ids else max(owners, default=0) + 1)
            owners[firsts[-1]] = place
        return shift, firsts

    def relabelled(self, perf: PerfData, family: int) -> PerfData:
        (shift, firsts), formats = self._ids[family], self._formats[family]
        labels = [
            Label(
                first,
                self._marked and not attr.sample_type & Sample.IDENTIFIER,
                formats.get(attr.config, -1) if attr.type == TRACEPOINT else -1,
            )
            for attr, first in zip(perf.attrs, firsts, strict=True)
        ]
        big = perf.big_endian
        walker, samples = Walker(perf.attrs, big), Samples(perf.attrs, big)
        relabeller = Relabeller(perf.attrs, labels, shift, big)

        def task(run: Run) -> Run:
            table = walker.table(run)
            table = table._replace(run=_with_listed_ids(table, shift, perf))
            return relabeller.relabel(table, samples.locate(table))

        def runs(pool: Pool) -> Iterator[Run]:
            return map(task, perf.runs(pool))

        return perf._replace(attrs=tuple(self.attrs), runs=runs)


def _with_listed_ids(table: Table, shift: int, perf: PerfData) -> Run:
    """The run with `shift` added to the ids in perf's own records."""
    rows = rows_of(table, (Record.ID_INDEX, Record.EVENT_UPDATE)) if shift else []
    if not rows:
        return table.run
    data, order = bytearray(table.run.data), perf.byte_order
    for row in rows:
        start = table.at[row] + 16
        listed = table.type[row] == Record.ID_INDEX
        count = int.from_bytes(data[start - 8 : start], order) if listed else 1
        for at in range(start, table.at[row + 1] - 7, 32)[:count]:
            key = int.from_bytes(data[at : at + 8], order)
            data[at : at + 8] = ((key + shift) % 2**64).to_bytes(8, order)
    return table.run.holding(bytes(data))
