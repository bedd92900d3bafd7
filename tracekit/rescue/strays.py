"""Whole records of a perf.data whose contents cannot be right, such as an id that no event has.

perf stops at the first. They are not samples, and their sizes are sound, so each can be left out
with no cost to its neighbours. A record of an unknown type may be a newer perf's, and stays.
"""

import struct
from collections.abc import Iterator

from tracekit.errors import FormatError
from tracekit.model.blocks import Memory
from tracekit.perfdata.layout import SMALLEST_ATTR, Feature, Record, Sample, label
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.walk import Table, rows_of, trailer_offsets
from tracekit.rescue.features import foreign, require_legible
from tracekit.rescue.findings import Findings, problem
from tracekit.rescue.scrutiny import ownerless_rows
from tracekit.rescue.shapes import shapes

TYPES = (*range(1, 32), *range(64, 96))  # with room for a newer perf's
_UNKNOWN = frozenset(TYPES) - frozenset(Record)
_ENTRY_BYTES = 32  # of ID_INDEX
_UNTIDY = (Record.KSYMBOL, Record.BPF_EVENT, Record.TEXT_POKE)  # kernels leave junk after their ids
_BUILT_IN = (0, 1, 2, 3, 5)  # the types of attr that give no hardware trace
_COUNTS = (Record.STAT, Record.STAT_ROUND)
_BY_HAND = (Record.NAMESPACES, Record.ATTR, Record.AUXTRACE_INFO, Record.FEATURE, *_COUNTS)


class Strays:
    def __init__(self, perf: PerfData, findings: Findings) -> None:
        self._perf = perf
        self._order = perf.byte_order
        self._findings = findings
        self._known = {0, *(key for attr in perf.attrs for key in attr.ids)}
        self._applies = len(perf.attrs) > 1 and not foreign(perf)
        trailer = trailer_offsets(perf.attrs[0]) if perf.attrs else {}
        self._id_back = trailer.get(Sample.IDENTIFIER) or trailer.get(Sample.ID, 0)
        self._listed = any(attr.ids for attr in perf.attrs)
        self._traces = any(attr.type not in _BUILT_IN for attr in perf.attrs)
        self._counts = not all(attr.sample_type & Sample.IP for attr in perf.attrs)  # `perf stat`
        self._shapes = shapes(self._order).records
        self._doubted = (*self._shapes, *_BY_HAND, *_UNKNOWN)
        self._places = struct.Struct(">II" if perf.big_endian else "<II")
        self._cpus = self._threads = 0  # in the maps so far
        self._noted: set[str] = set()

    def find(self, table: Table) -> tuple[tuple[int, int, int], ...]:
        """The type, start and end of each record to look at."""
        rows = set(rows_of(table, self._doubted))
        if self._applies and self._id_back:
            rows.update(row for row in ownerless_rows(table) if table.type[row] not in _UNTIDY)
        return tuple((table.type[row], table.at[row], table.at[row + 1]) for row in sorted(rows))

    def without(self, run: Run, found: tuple[tuple[int, int, int], ...]) -> Run:
        """To be called once for each run, in order: a record is tested against earlier ones."""
        kept, at = [], 0
        for kind, start, end in found:
            try:
                self._test(kind, Memory(run.data[start:end], run, start))
            except FormatError as error:
                self._findings.problems.append(problem(run.error(start, error.cause)))
                kept.append(run.data[at:start])
                at = end
        return run.holding(b"".join([*kept, run.data[at:]])) if kept else run

    def _test(self, kind: int, record: Memory) -> None:
        data = record.load()
        if not all(key in self._known for key in self._ids(kind, data)):
            cause = "names an id of none of the events"
        elif kind in self._shapes:
            cursor = record.cursor()
            cursor.at += 8
            fields = cursor.parse(self._shapes[kind], f"a record of type {label(Record, kind)}")
            self._cpus = max(self._cpus, fields.get("cpus") or 0)
            self._threads = max(self._threads, fields.get("threads") or 0)
            return
        elif kind == Record.FEATURE:
            self._test_feature(self._word(data, 8), Memory(data[16:], record, 16))
            return
        elif kind == Record.NAMESPACES and 24 + 16 * self._word(data, 16) > len(data):
            cause = "counts more namespaces than it holds"
        elif kind == Record.AUXTRACE_INFO and not self._traces:
            cause = "describes a hardware trace, which none of the events gives"
        elif kind == Record.ATTR and not self._holds_attr(data):
            cause = "holds no attr"
        elif kind in _COUNTS and not self._counts:
            cause = "belongs to a counting run, but all the events are sampled"
        elif kind == Record.STAT and not self._is_mapped(*self._places.unpack_from(data, 16)):
            cause = "names a CPU or thread that was not counted"
        else:
            if kind in _UNKNOWN:
                self._note(
                    f"record type {kind} is of no kind that tracekit knows; if perf stops at it, "
                    f"strip --drop record:{kind} leaves it out"
                )
            return
        raise record.error(0, f"a record of type {label(Record, kind)} {cause}")

    def _test_feature(self, bit: int, body: Memory) -> None:
        """One that follows a pipe's opening. An empty one ends the list."""
        if body.size:
            perf = self._perf._replace(features={**self._perf.features, bit: body})
            require_legible(perf, bit)
            if bit == Feature.NRCPUS:
                self._perf = perf

    def _holds_attr(self, data: bytes) -> bool:
        size = int.from_bytes(data[12:16], self._order)
        return SMALLEST_ATTR <= size <= len(data) - 8 and size % 8 == 0

    def _is_mapped(self, cpu: int, thread: int) -> bool:
        if self._cpus and self._threads:
            return cpu < self._cpus and thread < self._threads
        self._note("perf cannot read the counts, since their map of CPUs or threads is lost")
        return True

    def _note(self, fact: str) -> None:
        if fact not in self._noted:
            self._noted.add(fact)
            self._findings.facts.append(fact)

    def _word(self, data: bytes, at: int) -> int:
        fits = 8 <= at <= len(data) - 8
        return int.from_bytes(data[at : at + 8], self._order) if fits else -1

    def _ids(self, kind: int, data: bytes) -> Iterator[int]:
        places = range(0)
        if kind == Record.ID_INDEX and self._listed:
            places = range(16, 16 + _ENTRY_BYTES * self._word(data, 8), _ENTRY_BYTES)
        elif kind in (Record.EVENT_UPDATE, Record.STAT) and self._listed:
            yield self._word(data, 8 if kind == Record.STAT else 16)
        elif kind < Record.ATTR and self._applies and self._id_back:
            yield self._word(data, len(data) - self._id_back)
        yield from (self._word(data, at) for at in places)
