"""Naming the task of each row, from saved names and from the scheduler's events.

As in `trace-cmd report`, a saved name stands, and else the first that a switch or a wakeup gives.
Other events that name a task fill in until then, where trace-cmd would show `<...>`.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping

import cython

from tracekit.events.fields import make_plan
from tracekit.model.batch import Batch, column
from tracekit.model.formats import Catalog, Field, Shape

if cython.compiled:
    from cython.cimports.tracekit.events.fields import integer, locate, span_size, span_start
    from cython.cimports.tracekit.io.raw import i32s, u8s, u32s
else:
    from tracekit.events.fields import integer, locate, span_size, span_start
    from tracekit.io.raw import i32s, u8s, u32s

UNKNOWN = b"<...>"
IDLE = b"<idle>"

# Whether the name is final, and the fields that hold a pid and its name.
_PAIR = (("pid", "comm"),)
NAMING = {
    "sched:sched_switch": (True, (("prev_pid", "prev_comm"), ("next_pid", "next_comm"))),
    "sched:sched_wakeup": (True, _PAIR),
    "sched:sched_wakeup_new": (True, _PAIR),
    "sched:sched_waking": (False, _PAIR),
    "sched:sched_migrate_task": (False, _PAIR),
    "sched:sched_stat_runtime": (False, _PAIR),
    "sched:sched_process_exit": (False, _PAIR),
    "sched:sched_process_fork": (
        False,
        (("parent_pid", "parent_comm"), ("child_pid", "child_comm")),
    ),
    "task:task_newtask": (False, _PAIR),
    "task:task_rename": (False, (("pid", "newcomm"),)),
}
_KERNEL_PIDS = 1 << 22


@cython.final
@cython.cclass
class Namer:
    """Names the batches of one pass, which must come in time order.

    `more` finds further names. It is called at most once, when a task first lacks one.
    """

    names: list[bytes]
    indexes: dict[bytes, int]
    # A task's entry is twice its name's index, plus 1 if that is final.
    entries: array[int]  # by pid
    entry: cython.p_uint
    known: cython.uint  # the length of `entries`
    strays: dict[int, int]  # the entries of pids that no kernel gives out
    rules: array[int]  # by kind: its first field in `plan`, the one past its last, and if final
    plan: array[int]  # a pid's field, then its name's
    big: cython.bint
    more: Callable[[], Mapping[int, bytes]] | None

    def __init__(
        self,
        catalog: Catalog,
        saved: Mapping[int, bytes],
        more: Callable[[], Mapping[int, bytes]] | None = None,
    ) -> None:
        self.more = more
        self.names = [UNKNOWN]
        self.indexes = {UNKNOWN: 0}
        self.entries = array("I")
        self.known = 0
        self.strays = {}
        for pid, name in {**saved, 0: IDLE}.items():
            self._learn(pid, name, True)
        self.big = catalog.big_endian
        self.rules = array("i")
        fields: list[Field] = []
        for kind, system, event in catalog.names():
            rule = NAMING.get(f"{system}:{event}")
            if rule and kind <= 0xFFFF and (form := catalog.format(kind)):
                first = len(fields)
                for pair in rule[1]:
                    task, comm = map(form.field, pair)
                    if task and comm and (task.shape, comm.shape) == (Shape.INTEGER, Shape.STRING):
                        fields += task, comm
                self.rules += column("i", 3 * kind + 3 - len(self.rules))
                self.rules[3 * kind : 3 * kind + 3] = array("i", (first, len(fields), rule[0]))
        self.plan = make_plan(fields)

    def name(self, batch: Batch) -> Batch:
        """The batch with `comm` and `names`."""
        rows: cython.Py_ssize_t = batch.rows
        result = column("I", rows)
        comm: cython.p_uint = u32s(result)
        data: cython.p_uchar = u8s(batch.data)
        offset: cython.p_uint = u32s(batch.offset)
        size: cython.p_uint = u32s(batch.size)
        kind: cython.p_uint = u32s(batch.kind)
        pid: cython.p_int = i32s(batch.pid)
        plan: cython.p_int = i32s(self.plan)
        rules: cython.p_int = i32s(self.rules)
        kinds: cython.uint = len(self.rules) // 3
        i: cython.Py_ssize_t
        field: cython.Py_ssize_t
        span: cython.longlong
        task: cython.ulonglong
        with cython.nogil:
            for i in range(rows):
                if kind[i] < kinds:
                    for field in range(rules[3 * kind[i]], rules[3 * kind[i] + 1], 2):
                        span = locate(data, offset[i], size[i], plan, field, self.big)
                        if span < 0:
                            continue
                        task = integer(data, span_start(span), plan, field, self.big)
                        if task >> 31 or (task < self.known and self.entry[task] & 1):
                            continue
                        span = locate(data, offset[i], size[i], plan, field + 1, self.big)
                        if span >= 0 and span_size(span):
                            with cython.gil:
                                self._learn(task, _bytes(batch, span), rules[3 * kind[i] + 2])
                if pid[i] >= 0:
                    task = pid[i]
                    if task < self.known:
                        comm[i] = self.entry[task] >> 1
                    elif task >> 22:
                        with cython.gil:
                            comm[i] = self.strays.get(task, 0) >> 1
        if self.more is not None:
            for i in range(rows):
                if pid[i] >= 0 and not comm[i]:
                    found, self.more = self.more(), None
                    for number, name in found.items():
                        if number >= self.known or not self.entry[number] & 1:
                            self._learn(number, name, True)
                    return self.name(batch)
        return batch._replace(comm=result, names=self.names)

    def _learn(self, pid: int, name: bytes, final: cython.bint) -> None:
        if name not in self.indexes:
            self.indexes[name] = len(self.names)
            self.names.append(name)
        entry = 2 * self.indexes[name] + final
        if pid < _KERNEL_PIDS:
            if pid >= self.known:
                self.entries += column("I", (1 << pid.bit_length()) - self.known)
                self.entry = u32s(self.entries)
                self.known = len(self.entries)
            self.entry[pid] = entry
        elif not self.strays.get(pid, 0) & 1:
            self.strays[pid] = entry


def _bytes(batch: Batch, span: cython.longlong) -> bytes:
    return bytes(batch.data[span_start(span) : span_start(span) + span_size(span)])
