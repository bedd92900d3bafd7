"""The life of tasks, and who runs where.

Every event bears the pid that was running, so each is a witness. One that contradicts the last
switch proves that switches are missing. Then its CPU is known only at its events until the next
switch, and what was known of tasks that were not running is void, as it is after lost events.
"""

from __future__ import annotations

import cython

from tracekit.state import tables
from tracekit.state.tables import Cpu, Flag, Status, Task, World

if not cython.compiled:
    from tracekit.state.store import Store

NONE = cython.declare(cython.ulonglong, tables.NONE)
IDLE = cython.declare(cython.ulonglong, tables.IDLE)
CPU_WORDS = cython.declare(cython.Py_ssize_t, tables.CPU_WORDS)
TASK_WORDS = cython.declare(cython.Py_ssize_t, tables.TASK_WORDS)
KTHREADD = cython.declare(cython.ulonglong, 2)  # the parent of every kernel thread
KEPT_DEAD = cython.declare(cython.ulonglong, 16_384)  # exited tasks, where none is seen freed
LAPSE = cython.declare(cython.ulonglong, tables.LAPSE)

UNSURE = cython.declare(cython.int, World.UNSURE)
DEATHS = cython.declare(cython.int, World.DEATHS)
PID = cython.declare(cython.int, Cpu.PID)
DOUBT = cython.declare(cython.int, Cpu.DOUBT)
SEEN = cython.declare(cython.int, Cpu.SEEN)
PREVIOUS = cython.declare(cython.int, Cpu.PREVIOUS)
BLIND_FROM = cython.declare(cython.int, Cpu.BLIND_FROM)
BLIND = cython.declare(cython.int, Cpu.BLIND)
WAS_UNSURE = cython.declare(cython.int, Cpu.WAS_UNSURE)
LAPSES = cython.declare(cython.int, Cpu.LAPSES)
FLAGS = cython.declare(cython.int, Task.FLAGS)
NAME = cython.declare(cython.int, Task.NAME)
PARENT = cython.declare(cython.int, Task.PARENT)
BORN = cython.declare(cython.int, Task.BORN)
STATUS = cython.declare(cython.int, Task.STATUS)
LETTERS = cython.declare(cython.int, Task.LETTERS)
SINCE = cython.declare(cython.int, Task.SINCE)
TOLD = cython.declare(cython.int, Task.TOLD)
CPU = cython.declare(cython.int, Task.CPU)
COUNTED = cython.declare(cython.int, Task.COUNTED)
CPU_TIME = cython.declare(cython.int, Task.CPU_TIME)
DEATH = cython.declare(cython.int, Task.DEATH)
USER = cython.declare(cython.int, Task.USER)
SYSCALL = cython.declare(cython.int, Task.SYSCALL)

UNKNOWN = cython.declare(cython.ulonglong, Status.UNKNOWN)
NEW = cython.declare(cython.ulonglong, Status.NEW)
RUNNABLE = cython.declare(cython.ulonglong, Status.RUNNABLE)
RUNNING = cython.declare(cython.ulonglong, Status.RUNNING)
BLOCKED = cython.declare(cython.ulonglong, Status.BLOCKED)
EXITED = cython.declare(cython.ulonglong, Status.EXITED)
IN_CALL = cython.declare(cython.ulonglong, Flag.IN_USER | Flag.IN_SYSCALL)
IN_SOFTIRQ = cython.declare(cython.ulonglong, Flag.IN_SOFTIRQ)
IN_IRQ = cython.declare(cython.ulonglong, Flag.IN_IRQ)
USER_THREAD = cython.declare(cython.ulonglong, Flag.USER_THREAD)
KERNEL_THREAD = cython.declare(cython.ulonglong, Flag.KERNEL_THREAD)
CREATED = cython.declare(cython.ulonglong, Flag.CREATED)
EXITING = cython.declare(cython.ulonglong, Flag.EXITING)
CONTESTED = cython.declare(cython.ulonglong, Flag.CONTESTED)
ELUSIVE = cython.declare(cython.ulonglong, Flag.ELUSIVE)
FOLLOWED = cython.declare(cython.ulonglong, Flag.FOLLOWED)
SUCCESSOR = cython.declare(cython.ulonglong, Flag.SUCCESSOR)


def key_of(pid: cython.ulonglong, cpu: cython.Py_ssize_t) -> cython.ulonglong:
    return pid if pid else IDLE + cpu


class Tasks(Store):
    now: int
    listed: int  # the bits of `prev_state` that have a letter
    dead: int  # those of a task's last switch

    def get(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        """A task, made if it is not known, and without what missing events have made void."""
        task: cython.Py_ssize_t = self.find(key)
        if task < 0:
            task = self.add(key)
            self.tasks[task + BORN] = self.now
        elif self.tasks[task + TOLD] < min(self.world[UNSURE], self.now) and (
            self.tasks[task + STATUS] != RUNNING and self.tasks[task + STATUS] != EXITED
        ):
            self.tasks[task + STATUS] = UNKNOWN
            self.tasks[task + FLAGS] &= ~(IN_CALL | IN_SOFTIRQ | IN_IRQ)
        return task

    def alive(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        """As `get`, but a task that has exited gives way to a new one of its pid."""
        task: cython.Py_ssize_t = self.get(key)
        if self.tasks[task + STATUS] == EXITED:
            self.renew(task)
        return task

    def renew(self, task: cython.Py_ssize_t) -> cython.void:
        self.clear(task)
        self.tasks[task + BORN] = self.now
        self.tasks[task + FLAGS] = SUCCESSOR

    def become(self, task: cython.Py_ssize_t, status: cython.ulonglong) -> cython.void:
        self.tasks[task + STATUS] = status
        self.tasks[task + SINCE] = self.tasks[task + TOLD] = self.now

    def charge(self, task: cython.Py_ssize_t, until: cython.ulonglong) -> cython.void:
        if until > self.tasks[task + COUNTED]:
            spent: cython.ulonglong = until - self.tasks[task + COUNTED]
            self.tasks[task + CPU_TIME] = (self.tasks[task + CPU_TIME] + spent) & NONE
            self.tasks[task + COUNTED] = until

    def occupy(self, cpu: cython.Py_ssize_t, task: cython.Py_ssize_t) -> cython.void:
        other: cython.ulonglong = self.tasks[task + CPU]
        if self.tasks[task + STATUS] == RUNNING and other < cython.cast(
            cython.ulonglong, self.cpu_count
        ):
            # The switch that took it off there is missing, or has this time and is yet to come.
            self.charge(task, self.cpus[other * CPU_WORDS + SEEN])
            self.cpus[other * CPU_WORDS + DOUBT] = 1
            if self.cpus[other * CPU_WORDS + SEEN] == self.now:
                self.tasks[task + FLAGS] |= CONTESTED
        self.become(task, RUNNING)
        self.tasks[task + CPU] = cpu
        self.tasks[task + COUNTED] = self.cpus[cpu * CPU_WORDS + SEEN] = self.now

    def vacate(self, cpu: cython.Py_ssize_t) -> cython.void:
        """The task that ran here has stopped, at some time since it was last seen."""
        at: cython.Py_ssize_t = cpu * CPU_WORDS
        pid: cython.ulonglong = self.cpus[at + PID]
        task: cython.Py_ssize_t = self.find(key_of(pid, cpu))
        if (
            task >= 0
            and self.tasks[task + STATUS] == RUNNING
            and self.tasks[task + CPU] == cython.cast(cython.ulonglong, cpu)
        ):
            self.charge(task, self.cpus[at + SEEN])
            self.tasks[task + STATUS] = UNKNOWN
            self.tasks[task + TOLD] = 0
        self.cpus[at + PREVIOUS] = pid
        self.cpus[at + PID] = NONE

    def witness(self, cpu: cython.Py_ssize_t, pid: cython.ulonglong) -> cython.Py_ssize_t:
        """An event shows `pid` running. Gives the task, or -1 if the event is behind the times."""
        at: cython.Py_ssize_t = cpu * CPU_WORDS
        key: cython.ulonglong = key_of(pid, cpu)
        task: cython.Py_ssize_t = self.find(key) if self.cpus[at + PID] == pid else -1
        if task >= 0 and self.tasks[task + CPU] == cython.cast(cython.ulonglong, cpu):
            if self.tasks[task + STATUS] == RUNNING:
                self.cpus[at + SEEN] = self.now
                return task
        elif task >= 0 and self.tasks[task + TOLD] == self.now:
            # On a coarse clock, its arrival on a lower CPU is replayed before it leaves this one.
            self.tasks[task + COUNTED] = min(self.cpus[at + SEEN], self.now)
            self.charge(task, self.now)
            self.cpus[at + SEEN] = self.now
            return -1
        stranger: cython.bint = self.cpus[at + PID] != NONE
        if not stranger:
            self.cpus[at + DOUBT] = self.now < self.cpus[at + BLIND]
        else:
            task = self.find(key_of(self.cpus[at + PID], cpu))
            if task >= 0 and self.tasks[task + SINCE] != NONE:  # it came by a switch
                self.tasks[task + FLAGS] |= ELUSIVE
                self.cpus[at + LAPSES] = min(self.cpus[at + LAPSES], LAPSE) + LAPSE
            self.vacate(cpu)
            self.cpus[at + DOUBT] = 1
            self.cpus[at + WAS_UNSURE] = self.world[UNSURE]
            self.world[UNSURE] = max(self.world[UNSURE], self.now)
        task = self.alive(key)
        self.occupy(cpu, task)
        self.tasks[task + SINCE] = NONE
        self.tasks[task + FLAGS] |= ELUSIVE if stranger else 0
        self.tasks[task + FLAGS] &= ~(IN_CALL | IN_SOFTIRQ | IN_IRQ)
        self.cpus[at + PID] = pid
        return task

    def gap(self, cpu: cython.Py_ssize_t, end: cython.ulonglong) -> cython.void:
        """Events of this CPU are lost from now until `end`."""
        if end > self.cpus[cpu * CPU_WORDS + BLIND]:  # else it is known already
            self.vacate(cpu)
            self.cpus[cpu * CPU_WORDS + BLIND_FROM] = self.now
            self.cpus[cpu * CPU_WORDS + BLIND] = end
            self.world[UNSURE] = max(self.world[UNSURE], end)

    def switch_out(self, task: cython.Py_ssize_t, bits: cython.ulonglong) -> cython.void:
        self.charge(task, self.now)
        self.tasks[task + LETTERS] = bits
        self.tasks[task + FLAGS] |= FOLLOWED if self.tasks[task + SINCE] != NONE else 0
        self.tasks[task + FLAGS] &= ~(IN_SOFTIRQ | IN_IRQ)
        if bits == NONE:
            self.become(task, UNKNOWN)
        elif not bits or bits & ~self.listed:
            self.become(task, RUNNABLE)
        elif bits & self.dead:
            self.become(task, EXITED)
            self.world[DEATHS] = self.tasks[task + DEATH] = (self.world[DEATHS] + 1) & NONE
            if self.world[DEATHS] % KEPT_DEAD == 0:
                self.sweep()
        else:
            self.become(task, BLOCKED)
        if self.tasks[task + FLAGS] & CONTESTED and not bits & self.dead:
            self.hand_back(task)

    def hand_back(self, task: cython.Py_ssize_t) -> cython.void:
        """On a coarse clock, a task's visit to a higher CPU is replayed after it has moved on."""
        cpu: cython.Py_ssize_t
        self.tasks[task + FLAGS] &= ~CONTESTED
        for cpu in range(
            min(self.tasks[task + CPU], cython.cast(cython.ulonglong, self.cpu_count))
        ):
            at: cython.Py_ssize_t = cpu * CPU_WORDS
            if self.cpus[at + PID] == self.tasks[task] and self.cpus[at + SEEN] == self.now:
                self.occupy(cpu, task)
                self.cpus[at + DOUBT] = 0

    def switch_in(self, cpu: cython.Py_ssize_t, pid: cython.ulonglong) -> cython.Py_ssize_t:
        at: cython.Py_ssize_t = cpu * CPU_WORDS
        task: cython.Py_ssize_t = self.alive(key_of(pid, cpu))
        self.occupy(cpu, task)
        self.cpus[at + PREVIOUS] = self.cpus[at + PID]
        self.cpus[at + PID] = pid
        self.cpus[at + DOUBT] = 0
        self.cpus[at + LAPSES] -= self.cpus[at + LAPSES] > 0
        return task

    def wake(self, pid: cython.ulonglong) -> cython.Py_ssize_t:
        task: cython.Py_ssize_t = self.get(pid)
        if self.tasks[task + STATUS] == EXITED and self.tasks[task + TOLD] < self.now:
            self.renew(task)
        status: cython.ulonglong = self.tasks[task + STATUS]
        if status == BLOCKED or status <= NEW:  # tasks that never slept are woken too
            self.become(task, RUNNABLE)
            self.tasks[task + LETTERS] = 0
        return task

    def fork(self, pid: cython.ulonglong, parent: cython.ulonglong) -> cython.Py_ssize_t:
        """Several events tell of one fork, and on a coarse clock the child's own may come first."""
        task: cython.Py_ssize_t = self.find(pid)
        creator: cython.Py_ssize_t = self.find(parent)
        word: cython.Py_ssize_t
        if task < 0:
            task = self.get(pid)
        elif self.tasks[task + STATUS] == NEW:
            return task
        elif self.tasks[task + BORN] != self.now:
            self.renew(task)
        self.adopt(task, parent)
        self.tasks[task + FLAGS] |= CREATED
        if self.tasks[task + STATUS] == UNKNOWN:
            self.become(task, NEW)
            if creator >= 0:  # the child's first act is to return from its parent's syscall
                self.tasks[task + NAME] = self.tasks[creator + NAME]
                self.tasks[task + FLAGS] |= self.tasks[creator + FLAGS] & IN_CALL
                self.tasks[task + USER] = self.tasks[task + SYSCALL] = self.now
                for word in range(SYSCALL + 1, SYSCALL + 3):
                    self.tasks[task + word] = self.tasks[creator + word]
        return task

    def adopt(self, task: cython.Py_ssize_t, parent: cython.ulonglong) -> cython.void:
        self.tasks[task + PARENT] = parent
        if not self.tasks[task + FLAGS] & USER_THREAD and parent != NONE:
            in_kernel: cython.bint = parent == KTHREADD or self.tasks[task] == KTHREADD
            self.tasks[task + FLAGS] |= KERNEL_THREAD if in_kernel else USER_THREAD

    def take_over(
        self, cpu: cython.Py_ssize_t, pid: cython.ulonglong, old_pid: cython.ulonglong
    ) -> cython.void:
        """A thread has called exec, and has been given the pid of its dead leader.

        That happened a little before this event, so it may have been witnessed as a stranger.
        """
        at: cython.Py_ssize_t = cpu * CPU_WORDS
        old: cython.Py_ssize_t = self.find(old_pid)
        task: cython.Py_ssize_t = self.get(pid)
        word: cython.Py_ssize_t
        if old < 0:
            return
        stranger: cython.bint = self.cpus[at + DOUBT] and self.cpus[at + PREVIOUS] == old_pid
        if stranger and self.world[UNSURE] == self.tasks[task + TOLD]:
            self.world[UNSURE] = self.cpus[at + WAS_UNSURE]
        if stranger:
            self.tasks[old + FLAGS] &= ~ELUSIVE
            self.cpus[at + LAPSES] -= min(self.cpus[at + LAPSES], LAPSE)
        if stranger or self.cpus[at + PID] == old_pid:
            self.cpus[at + DOUBT] = 0
        else:  # it has been switched since, under its new pid
            if self.tasks[task + FLAGS] & SUCCESSOR:
                spent: cython.ulonglong = self.tasks[old + CPU_TIME] + self.tasks[task + CPU_TIME]
                self.tasks[old + CPU_TIME] = spent & NONE
            self.tasks[old + SINCE] = self.tasks[task + SINCE]
            self.tasks[old + COUNTED] = self.tasks[task + COUNTED]
        if self.cpus[at + PID] == pid:
            self.tasks[old + NAME] = self.tasks[task + NAME] or self.tasks[old + NAME]
        for word in range(1, TASK_WORDS):
            self.tasks[task + word] = self.tasks[old + word]
        self.tasks[task + FLAGS] |= SUCCESSOR
        self.tasks[task + STATUS] = RUNNING
        self.tasks[task + CPU] = cpu
        self.cpus[at + PID] = pid
        self.remove(old)

    def free(self, pid: cython.ulonglong) -> cython.void:
        task: cython.Py_ssize_t = self.find(pid)
        if task < 0:
            return
        flags: cython.ulonglong = self.tasks[task + FLAGS]
        if flags & SUCCESSOR and not flags & EXITING and self.tasks[task + STATUS] != EXITED:
            self.tasks[task + FLAGS] &= ~SUCCESSOR
        else:
            self.remove(task)

    def sweep(self) -> cython.void:
        """Forget all but the latest exited tasks."""
        task: cython.Py_ssize_t = self.task_count * TASK_WORDS
        while task:
            task -= TASK_WORDS
            if (
                self.tasks[task + STATUS] == EXITED
                and self.tasks[task + DEATH] <= self.world[DEATHS] - KEPT_DEAD
            ):
                self.remove(task)
