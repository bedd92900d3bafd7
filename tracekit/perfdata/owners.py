"""The names, maps and build ids that some tasks need: theirs, their ancestors' and the kernel's."""

from collections.abc import Iterable

from tracekit.ftrace.layout import Part
from tracekit.ftrace.symbols import parse_cmdlines
from tracekit.perfdata import build_ids
from tracekit.perfdata.catalog import tracing_data
from tracekit.perfdata.describe import with_tracing
from tracekit.perfdata.dialects import without_symbols
from tracekit.perfdata.layout import Feature, Misc, Mode, Record
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.records import KERNEL
from tracekit.perfdata.tasks import Tasks
from tracekit.perfdata.walk import Table, rows_of

_MAPS = (Record.MMAP, Record.MMAP2)
_OF_THREADS = (Record.COMM, Record.FORK, Record.EXIT, Record.NAMESPACES)
_KERNEL_MODES = (Mode.KERNEL, Mode.GUEST_KERNEL)


class Owners:
    def __init__(
        self, perf: PerfData, tasks: Tasks, ids: Iterable[int], all_names: bool = False
    ) -> None:
        """`ids` are of threads and processes. With `all_names`, the others keep their names."""
        self._order = perf.byte_order
        self.kept = tasks.with_ancestors(ids) | {KERNEL}
        self._paths = tasks.paths(self.kept)
        self._other_paths = tasks.all_paths() - self._paths
        self._types = (*_MAPS, Record.BUILD_ID, *(() if all_names else _OF_THREADS))

    def judge(self, table: Table, mask: bytearray) -> bytearray:
        """Clear the bytes of `mask` for what only other tasks need."""
        for row in rows_of(table, self._types):
            if table.type[row] in _OF_THREADS:
                mask[row] = table.tid[row] in self.kept
            elif table.type[row] == Record.BUILD_ID:
                mask[row] = self._is_needed(table.record(row))
            elif table.pid[row] not in self.kept:
                mask[row] = self._is_of_kernel(table.record(row))
        return mask

    def with_build_ids(self, perf: PerfData) -> PerfData:
        """With only the build ids that are needed, and likewise simpleperf's symbols."""
        perf = without_symbols(perf, self._other_paths)
        if Feature.BUILD_ID not in perf.features:
            return perf
        needed = filter(self._is_needed, build_ids.entries(perf))
        return perf.with_feature(Feature.BUILD_ID, b"".join(needed))

    def _is_of_kernel(self, record: bytes) -> bool:
        return int.from_bytes(record[4:6], self._order) & Misc.MODE in _KERNEL_MODES

    def _is_needed(self, build_id: bytes) -> bool:
        return self._is_of_kernel(build_id) or build_ids.path_of(build_id) in self._paths


def with_saved_names(perf: PerfData, tids: set[int]) -> PerfData:
    """The tracing data lists tasks too."""
    tracing = tracing_data(perf)
    if not tracing or Part.CMDLINES not in tracing.parts:
        return perf
    saved = parse_cmdlines(tracing.read(Part.CMDLINES))
    lines = (b"%d %s\n" % (tid, name) for tid, name in saved.items() if tid in tids)
    return with_tracing(perf, tracing.replace(Part.CMDLINES, b"".join(lines)))
