"""What each event does to the state.

A format is parsed only when its first event comes. An event may come more than once, from
several buffers or as both a raw and a named syscall; the copies change nothing.
"""

from __future__ import annotations

from array import array

import cython

from tracekit import limits
from tracekit.errors import UnsupportedError
from tracekit.events.fields import make_plan
from tracekit.io.structs import encode
from tracekit.model.batch import LOST, SHORT, column
from tracekit.model.formats import Catalog
from tracekit.state import tables
from tracekit.state.letters import Coding, Letters
from tracekit.state.rules import SPECIAL, Op, Role, Rule, fields_of, rule_of
from tracekit.state.tables import Cpu, Flag, Snapshot, Status, Task, World

if cython.compiled:
    from cython.cimports.tracekit.events.fields import integer, locate, span_size, span_start
    from cython.cimports.tracekit.io.raw import i32s, u8s, u64s
else:
    from tracekit.events.fields import integer, locate, span_size, span_start
    from tracekit.io.raw import i32s, u8s, u64s
    from tracekit.state.tasks import Tasks

NONE = cython.declare(cython.ulonglong, tables.NONE)
U32 = cython.declare(cython.uint, (1 << 32) - 1)
CPU_WORDS = cython.declare(cython.Py_ssize_t, tables.CPU_WORDS)
ROLES = cython.declare(cython.Py_ssize_t, len(Role))
# The kinds that are no format id lie just under 2^32, so adding to a kind wraps them to the front.
WRAP = cython.declare(cython.uint, 16)
KINDS = cython.declare(cython.uint, 16 + 65_536)
CLONE_THREAD = cython.declare(cython.ulonglong, 0x10000)
IRQS_OFF = cython.declare(cython.ulonglong, tables.IRQS_OFF)
PREEMPTED = cython.declare(cython.ulonglong, 0x100)
NUMBERED = cython.declare(cython.int, Coding.NUMBERED)
SHIFTED = cython.declare(cython.int, Coding.SHIFTED)

OTHER = cython.declare(cython.int, Op.OTHER)
SKIP = cython.declare(cython.int, Op.SKIP)
GAP = cython.declare(cython.int, Op.GAP)
NAMED = cython.declare(cython.int, Op.NAMED)
SWITCH = cython.declare(cython.int, Op.SWITCH)
WAKE = cython.declare(cython.int, Op.WAKE)
FORK = cython.declare(cython.int, Op.FORK)
EXEC = cython.declare(cython.int, Op.EXEC)
RENAME = cython.declare(cython.int, Op.RENAME)
FREE = cython.declare(cython.int, Op.FREE)
SYSCALL_ENTRY = cython.declare(cython.int, Op.SYSCALL_ENTRY)
SYSCALL_EXIT = cython.declare(cython.int, Op.SYSCALL_EXIT)
SOFTIRQ_ENTRY = cython.declare(cython.int, Op.SOFTIRQ_ENTRY)
SOFTIRQ_EXIT = cython.declare(cython.int, Op.SOFTIRQ_EXIT)
IRQ_ENTRY = cython.declare(cython.int, Op.IRQ_ENTRY)
ACTOR = cython.declare(cython.int, Role.ACTOR)
SUBJECT = cython.declare(cython.int, Role.SUBJECT)
SUBJECT_NAME = cython.declare(cython.int, Role.NAME)
ACTOR_NAME = cython.declare(cython.int, Role.ACTOR_NAME)
DETAIL = cython.declare(cython.int, Role.DETAIL)
ACTOR_GROUP = cython.declare(cython.int, Role.ACTOR_GROUP)

SCHEDULED = cython.declare(cython.int, World.SCHEDULED)
SYSCALL_EXITS = cython.declare(cython.int, World.SYSCALL_EXITS)
PID = cython.declare(cython.int, Cpu.PID)
DOUBT = cython.declare(cython.int, Cpu.DOUBT)
SEEN = cython.declare(cython.int, Cpu.SEEN)
PREVIOUS = cython.declare(cython.int, Cpu.PREVIOUS)
SWITCH_SOURCE = cython.declare(cython.int, Cpu.SWITCH_SOURCE)
SYSCALL_SOURCE = cython.declare(cython.int, Cpu.SYSCALL_SOURCE)
FLAGS = cython.declare(cython.int, Task.FLAGS)
NAME = cython.declare(cython.int, Task.NAME)
GROUP = cython.declare(cython.int, Task.GROUP)
STATUS = cython.declare(cython.int, Task.STATUS)
USER = cython.declare(cython.int, Task.USER)
SYSCALL = cython.declare(cython.int, Task.SYSCALL)
SOFTIRQ = cython.declare(cython.int, Task.SOFTIRQ)
IRQ = cython.declare(cython.int, Task.IRQ)
UNKNOWN = cython.declare(cython.ulonglong, Status.UNKNOWN)
IN_USER = cython.declare(cython.ulonglong, Flag.IN_USER)
IN_SYSCALL = cython.declare(cython.ulonglong, Flag.IN_SYSCALL)
IN_SOFTIRQ = cython.declare(cython.ulonglong, Flag.IN_SOFTIRQ)
IN_IRQ = cython.declare(cython.ulonglong, Flag.IN_IRQ)
USER_THREAD = cython.declare(cython.ulonglong, Flag.USER_THREAD)
KERNEL_THREAD = cython.declare(cython.ulonglong, Flag.KERNEL_THREAD)
GROUPED = cython.declare(cython.ulonglong, Flag.GROUPED)
EXITING = cython.declare(cython.ulonglong, Flag.EXITING)


class Machine(Tasks):
    def __init__(self, start: Snapshot, catalog: Catalog, letters: Letters) -> None:
        super().__init__(start)
        self.now = start.world[World.NOW]
        self.catalog = catalog
        self.big: int = catalog.big_endian
        self.listed, self.dead, self.coding = letters.listed, letters.dead, letters.coding
        self.rules = {kind: rule_of(*names) for kind, *names in _numbered(catalog)}
        self.rules |= {kind: Rule(op) for kind, (op, _, _) in SPECIAL.items()}
        self.rules |= {LOST: Rule(Op.GAP), SHORT: Rule(Op.SKIP)}
        self.op_table = bytearray(KINDS)
        for kind, rule in self.rules.items():
            self.op_table[(kind + WRAP) & U32] = rule.op
        self.ops = u8s(self.op_table)
        self.start_table = column("i", KINDS, -1)  # by kind: its first field in the plan
        self.starts = i32s(self.start_table)
        self.plan_table = array("i")
        self.label_table = array("Q")  # in step with the plan's fields

    def prepare(self, kind: int, cpu: int) -> None:
        """Do what `apply` cannot, after it has refused an event."""
        if cpu >= limits.CPUS:
            raise UnsupportedError(
                f"{self.catalog.name}: an event is on CPU {cpu}, over the limit of {limits.CPUS}"
            )
        index = (kind + WRAP) & U32
        if self.starts[index] < 0:
            rule = self.rules.get(kind) or rule_of("", "")
            self.starts[index] = len(self.label_table)
            self.label_table += column("Q", ROLES, self.string(encode(rule.label)))
            self.plan_table += make_plan(fields_of(kind, rule, self.catalog.format(kind)))
            self.plan, self.labels = i32s(self.plan_table), u64s(self.label_table)
        self.grow(cpu + 1)

    def apply(
        self,
        data: cython.p_uchar,
        offset: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
        kind: cython.uint,
        pid: cython.int,
        cpu: cython.Py_ssize_t,
        buffer: cython.ulonglong,
        stamp: cython.ulonglong,
    ) -> cython.bint:
        """Follow one row, at the time `now`; or do nothing and give False, to ask for `prepare`.

        `stamp` is where a gap ends. For other rows it is the time as stored.
        """
        index: cython.uint = (kind + WRAP) & U32
        op: cython.int = self.ops[index] if index < KINDS else SKIP
        at: cython.Py_ssize_t = cpu * CPU_WORDS
        actor: cython.ulonglong = pid if pid >= 0 else NONE
        if cpu >= self.cpu_count:
            return op == SKIP
        if op == OTHER and cpu >= 0 and self.cpus[at + PID] == actor and not self.cpus[at + DOUBT]:
            self.cpus[at + SEEN] = self.now
            return True
        if op == SKIP:
            return True
        if self.starts[index] < 0 or not self.has_room():
            return False
        self.data, self.offset, self.size, self.rule = data, offset, size, self.starts[index]
        if SKIP < op < SWITCH:
            self.note(op, pid, cpu, stamp)
            return True
        if cpu < 0:
            return True
        if actor == NONE or actor != self.cpus[at + PID] or op in (SWITCH, FORK):
            # perf's own pid is -1 for a dying task, and another for one in a namespace.
            stated: cython.ulonglong = self.pid_in(ACTOR)
            actor = actor if stated == NONE else stated
            if actor == NONE:
                return True
        if op == OTHER:
            # The kernel reports a switch before it makes it, with interrupts off in between.
            flags: cython.ulonglong = self.number(DETAIL)
            if actor != self.cpus[at + PREVIOUS] or flags == NONE or not flags & IRQS_OFF:
                self.witness(cpu, actor)
        elif op == SWITCH:
            self.switch(cpu, actor, pid, buffer << 32 | kind)
        elif op < SYSCALL_ENTRY:
            self.schedule(op, cpu, actor)
        else:
            self.change_mode(op, cpu, self.witness(cpu, actor), buffer << 32 | kind)
        return True

    def note(
        self, op: cython.int, pid: cython.int, cpu: cython.Py_ssize_t, stamp: cython.ulonglong
    ) -> cython.void:
        """A row that is no event."""
        each: cython.Py_ssize_t
        if op == GAP:
            for each in range(max(cpu, 0), cpu + 1 if cpu >= 0 else self.cpu_count):
                self.gap(each, stamp)
        elif pid > 0:
            if op == NAMED:
                self.set_name(self.get(pid) + NAME, SUBJECT_NAME)
            elif stamp:
                task: cython.Py_ssize_t = self.fork(pid, self.pid_in(DETAIL))
                if not self.world[SCHEDULED]:  # its wakeup may come before any is recorded
                    self.tasks[task + STATUS] = UNKNOWN
            else:  # it was there before the recording
                self.adopt(self.get(pid), self.pid_in(DETAIL))

    def switch(
        self,
        cpu: cython.Py_ssize_t,
        pid: cython.ulonglong,
        sampled: cython.int,
        source: cython.ulonglong,
    ) -> cython.void:
        at: cython.Py_ssize_t = cpu * CPU_WORDS
        following: cython.ulonglong = self.pid_in(SUBJECT)
        if following == NONE or (
            self.cpus[at + PID] == following
            and self.cpus[at + PREVIOUS] == pid
            and self.cpus[at + SWITCH_SOURCE] != source
            and not self.cpus[at + DOUBT]
        ):
            return
        self.world[SCHEDULED] = 1
        self.cpus[at + SWITCH_SOURCE] = source
        task: cython.Py_ssize_t = self.witness(cpu, pid)
        if task >= 0:
            self.set_name(task + NAME, ACTOR_NAME)
            if sampled > 0 and pid == cython.cast(cython.ulonglong, sampled):
                self.set_group(task, self.pid_in(ACTOR_GROUP))
            self.switch_out(task, listed_bits(self.number(DETAIL), self.coding) if pid else 0)
        self.set_name(self.switch_in(cpu, following) + NAME, SUBJECT_NAME)

    def schedule(
        self, op: cython.int, cpu: cython.Py_ssize_t, actor: cython.ulonglong
    ) -> cython.void:
        """An event in the life of a task, other than a switch."""
        self.world[SCHEDULED] = 1
        running: cython.Py_ssize_t = self.witness(cpu, actor)
        pid: cython.ulonglong = self.pid_in(SUBJECT)
        task: cython.Py_ssize_t
        if pid == NONE and op == RENAME:
            pid = actor
        if pid == NONE or not pid:
            return
        if op == FREE:
            self.free(pid)
            return
        if op == WAKE:
            task = self.wake(pid)
            if self.tasks[task + NAME]:
                return  # its switch will tell of any new name
        elif op == FORK:
            if running >= 0:
                self.set_name(running + NAME, ACTOR_NAME)
            task = self.fork(pid, actor)
            flags: cython.ulonglong = self.number(DETAIL)
            if flags != NONE and not flags & CLONE_THREAD:
                self.set_group(task, pid)
            elif flags != NONE and running >= 0:
                group: cython.ulonglong = self.tasks[running + GROUP]
                self.tasks[task + GROUP] = actor if group == NONE else group
                self.tasks[task + FLAGS] |= self.tasks[running + FLAGS] & GROUPED
        elif op == EXEC:
            old_pid: cython.ulonglong = self.pid_in(DETAIL)
            if old_pid != pid and old_pid != NONE and running >= 0:
                self.take_over(cpu, pid, old_pid)
            task = self.get(pid)
            self.set_group(task, pid)
            self.tasks[task + FLAGS] = self.tasks[task + FLAGS] & ~KERNEL_THREAD | USER_THREAD
        else:
            task = self.get(pid)
            self.tasks[task + FLAGS] |= 0 if op == RENAME else EXITING
        self.set_name(task + NAME, SUBJECT_NAME)

    def change_mode(
        self,
        op: cython.int,
        cpu: cython.Py_ssize_t,
        task: cython.Py_ssize_t,
        source: cython.ulonglong,
    ) -> cython.void:
        """An event of one mode also ends the modes that nest inside it."""
        if task < 0:
            return
        flags: cython.ulonglong = self.tasks[task + FLAGS]
        if op == IRQ_ENTRY:
            self.enter(task, IRQ, IN_IRQ)
            return
        self.tasks[task + FLAGS] &= ~IN_IRQ
        if op == SOFTIRQ_ENTRY:
            self.enter(task, SOFTIRQ, IN_SOFTIRQ)
        elif op == SOFTIRQ_EXIT:
            self.tasks[task + FLAGS] &= ~IN_SOFTIRQ
        elif op <= SYSCALL_EXIT and self.cpus[cpu * CPU_WORDS + PID]:
            self.tasks[task + FLAGS] = (
                flags & ~(IN_SYSCALL | IN_SOFTIRQ | IN_IRQ | KERNEL_THREAD) | IN_USER | USER_THREAD
            )
            if op == SYSCALL_EXIT:
                self.world[SYSCALL_EXITS] = 1
                if flags & (IN_USER | IN_SYSCALL) != IN_USER:
                    self.tasks[task + USER] = self.now
            elif (
                flags & IN_SYSCALL
                and self.cpus[cpu * CPU_WORDS + SYSCALL_SOURCE] != source
                and self.tasks[task + SYSCALL + 1] == self.number(SUBJECT)
            ):
                self.tasks[task + FLAGS] |= IN_SYSCALL
                if self.labels[self.rule]:
                    self.tasks[task + SYSCALL + 2] = self.labels[self.rule]
            else:
                if flags & IN_SYSCALL and not self.world[SYSCALL_EXITS]:
                    self.world[SYSCALL_EXITS] = NONE
                if flags & (IN_USER | IN_SYSCALL) != IN_USER:
                    self.tasks[task + USER] = NONE
                self.cpus[cpu * CPU_WORDS + SYSCALL_SOURCE] = source
                self.enter(task, SYSCALL, IN_SYSCALL)

    def enter(
        self, task: cython.Py_ssize_t, frame: cython.Py_ssize_t, flag: cython.ulonglong
    ) -> cython.void:
        self.tasks[task + FLAGS] |= flag
        self.tasks[task + frame] = self.now
        self.tasks[task + frame + 1] = self.number(SUBJECT)
        self.tasks[task + frame + 2] = self.labels[self.rule]
        if frame == IRQ:
            self.set_name(task + frame + 2, SUBJECT_NAME)

    def set_group(self, task: cython.Py_ssize_t, group: cython.ulonglong) -> cython.void:
        if group != NONE:
            self.tasks[task + GROUP] = group
            self.tasks[task + FLAGS] |= GROUPED

    def number(self, role: cython.int) -> cython.ulonglong:
        """`NONE` if the event lacks the field."""
        field: cython.Py_ssize_t = self.rule + role
        span: cython.longlong = locate(
            self.data, self.offset, self.size, self.plan, field, self.big
        )
        if span < 0:
            return NONE
        return integer(self.data, span_start(span), self.plan, field, self.big)

    def pid_in(self, role: cython.int) -> cython.ulonglong:
        pid: cython.ulonglong = self.number(role)
        return NONE if pid >> 31 else pid

    def set_name(self, word: cython.Py_ssize_t, role: cython.int) -> cython.void:
        field: cython.Py_ssize_t = self.rule + role
        span: cython.longlong = locate(
            self.data, self.offset, self.size, self.plan, field, self.big
        )
        if span >= 0:
            at: cython.Py_ssize_t = span_start(span)
            size: cython.Py_ssize_t = span_size(span)
            if size and not self.equals(self.tasks[word], self.data, at, size):
                self.tasks[word] = self.intern(self.data, at, size)


def listed_bits(state: cython.ulonglong, coding: cython.int) -> cython.ulonglong:
    """The `prev_state` of a switch, in the bits that its format lists."""
    one: cython.ulonglong = 1
    if coding == NUMBERED and 0 < state <= 8:
        return one << (state - 1)
    return state >> 1 if coding == SHIFTED and state < PREEMPTED else state


def _numbered(catalog: Catalog) -> list[tuple[int, str, str]]:
    return [each for each in catalog.names() if each[0] + WRAP < KINDS]
