"""Whole records of a perf.data that name an id which none of its events has.

perf stops at the first. They are not samples, and their sizes are sound, so each can be left out
with no cost to its neighbours.
"""

from collections.abc import Iterator

from tracekit.perfdata.layout import Record, Sample, label
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.walk import Table, rows_of, trailer_offsets
from tracekit.rescue.features import foreign
from tracekit.rescue.findings import Findings, problem
from tracekit.rescue.scrutiny import ownerless_rows

_ENTRY_BYTES = 32  # of ID_INDEX
_UNTIDY = (Record.KSYMBOL, Record.BPF_EVENT, Record.TEXT_POKE)  # kernels leave junk after their ids


class Strays:
    def __init__(self, perf: PerfData, findings: Findings) -> None:
        self._order = perf.byte_order
        self._findings = findings
        self._known = {0, *(key for attr in perf.attrs for key in attr.ids)}
        self._applies = len(perf.attrs) > 1 and not foreign(perf)
        trailer = trailer_offsets(perf.attrs[0]) if perf.attrs else {}
        self._id_back = trailer.get(Sample.IDENTIFIER) or trailer.get(Sample.ID, 0)
        self._listed = any(attr.ids for attr in perf.attrs)

    def find(self, table: Table) -> tuple[tuple[int, int, int], ...]:
        """The type, start and end of each."""
        rows = rows_of(table, (Record.ID_INDEX, Record.EVENT_UPDATE)) if self._listed else []
        if self._applies and self._id_back:
            rows += (row for row in ownerless_rows(table) if table.type[row] not in _UNTIDY)
        known = self._known.__contains__
        strays = (row for row in sorted(rows) if not all(map(known, self._ids(table, row))))
        return tuple((table.type[row], table.at[row], table.at[row + 1]) for row in strays)

    def without(self, run: Run, strays: tuple[tuple[int, int, int], ...]) -> Run:
        if not strays:
            return run
        kept, at = [], 0
        for kind, start, end in strays:
            cause = f"a record of type {label(Record, kind)} names an id of none of the events"
            self._findings.problems.append(problem(run.error(start, cause)))
            kept.append(run.data[at:start])
            at = end
        return run.holding(b"".join([*kept, run.data[at:]]))

    def _ids(self, table: Table, row: int) -> Iterator[int]:
        data, kind = table.record(row), table.type[row]

        def word(at: int) -> int:
            fits = 8 <= at <= len(data) - 8
            return int.from_bytes(data[at : at + 8], self._order) if fits else -1

        if kind == Record.ID_INDEX:
            return map(word, range(16, 16 + _ENTRY_BYTES * word(8), _ENTRY_BYTES))
        return iter([word(16 if kind == Record.EVENT_UPDATE else len(data) - self._id_back)])
