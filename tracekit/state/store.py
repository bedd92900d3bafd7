"""The tables of the state, with what a loop needs to find a task by pid and a string by its bytes.

A task is named by the index of its first word. Nothing grows inside a loop: it asks `has_room`
before each event, and leaves it to Python to call `grow`.
"""

from __future__ import annotations

import cython

from tracekit.model.batch import column
from tracekit.state import tables
from tracekit.state.tables import Snapshot

if cython.compiled:
    from cython.cimports.tracekit.io.raw import copy, i32s, u8s, u64s
else:
    from tracekit.io.raw import copy, i32s, u8s, u64s

WORDS = cython.declare(cython.Py_ssize_t, tables.TASK_WORDS)
U32 = cython.declare(cython.ulonglong, (1 << 32) - 1)
MIXER = cython.declare(cython.ulonglong, 0x9E37_79B1)
LONGEST = cython.declare(cython.Py_ssize_t, 255)  # bytes kept of a name
SPARE = cython.declare(cython.Py_ssize_t, 8)  # more tasks or strings than any event brings


class Store:
    def __init__(self, start: Snapshot) -> None:
        self.world_table = start.world[:]
        self.cpu_table = start.cpus[:]
        self.task_table = start.tasks[:]
        self.heap = bytearray(start.strings)
        self.world = u64s(self.world_table)
        self.blank = u64s(tables.BLANK_TASK)
        self.cpu_count = len(start.cpus) // tables.CPU_WORDS
        self.task_count = len(start.tasks) // WORDS
        self.text_used = len(start.strings)
        self.task_room = self.text_room = self.known_count = self.known_room = 0
        self.grow(0)

    def snapshot(self, time: int, strings: bool = True) -> Snapshot:
        tasks = self.task_table[: self.task_count * WORDS]
        text = bytes(self.heap[: self.text_used]) if strings else b""
        return Snapshot(time, self.world_table[:], self.cpu_table[:], tasks, text)

    def string(self, text: bytes) -> int:
        self.grow(0)
        return self.intern(u8s(text), 0, len(text))

    def grow(self, cpus: int) -> None:
        """Make room for one more event, and for so many CPUs."""
        self.cpu_table += tables.BLANK_CPU * (cpus - self.cpu_count)
        self.cpu_count = max(self.cpu_count, cpus)
        self.cpus = u64s(self.cpu_table)
        if self.task_count + SPARE > self.task_room:
            self.task_room = 1 << int(self.task_count + SPARE).bit_length()
            self.task_table += column("Q", self.task_room * WORDS - len(self.task_table))
            self.tasks = u64s(self.task_table)
            # Each slot's successor in its bucket, then each bucket's first slot.
            self.chains = column("i", 2 * self.task_room, -1)
            self.chain = i32s(self.chains)
            for slot in range(self.task_count):
                self.link(slot)
        if self.text_used + SPARE * LONGEST > self.text_room:
            self.text_room = 2 * (self.text_used + SPARE * LONGEST)
            self.heap += bytes(self.text_room - len(self.heap))
            self.text = u8s(self.heap)
        if 2 * (self.known_count + SPARE) > self.known_room:
            # Starting empty stores some strings twice, which harms nothing.
            self.known_count, self.known_room = 0, max(4096, 2 * self.known_room)
            self.interned = column("Q", self.known_room)
            self.known = u64s(self.interned)

    def has_room(self) -> cython.bint:
        return (
            self.task_count + SPARE <= self.task_room
            and self.text_used + SPARE * LONGEST <= self.text_room
            and 2 * (self.known_count + SPARE) <= self.known_room
        )

    def find(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        """-1 if there is no such task."""
        slot: cython.Py_ssize_t = self.chain[self.bucket(key)]
        while slot >= 0:
            if self.tasks[slot * WORDS] == key:
                return slot * WORDS
            slot = self.chain[slot]
        return -1

    def add(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        task: cython.Py_ssize_t = self.task_count * WORDS
        self.tasks[task] = key
        self.clear(task)
        self.link(self.task_count)
        self.task_count += 1
        return task

    def clear(self, task: cython.Py_ssize_t) -> cython.void:
        """Forget all but its key."""
        word: cython.Py_ssize_t
        for word in range(1, WORDS):
            self.tasks[task + word] = self.blank[word]

    def remove(self, task: cython.Py_ssize_t) -> cython.void:
        """The last task moves into its place."""
        word: cython.Py_ssize_t
        self.task_count -= 1
        self.unlink(task // WORDS)
        if task != self.task_count * WORDS:
            self.unlink(self.task_count)
            for word in range(WORDS):
                self.tasks[task + word] = self.tasks[self.task_count * WORDS + word]
            self.link(task // WORDS)

    def link(self, slot: cython.Py_ssize_t) -> cython.void:
        first: cython.Py_ssize_t = self.bucket(self.tasks[slot * WORDS])
        self.chain[slot] = self.chain[first]
        self.chain[first] = slot

    def unlink(self, slot: cython.Py_ssize_t) -> cython.void:
        at: cython.Py_ssize_t = self.bucket(self.tasks[slot * WORDS])
        while self.chain[at] != slot:
            at = self.chain[at]
        self.chain[at] = self.chain[slot]

    def bucket(self, key: cython.ulonglong) -> cython.Py_ssize_t:
        return self.task_room + (((key * MIXER & U32) * self.task_room) >> 32)

    def equals(
        self,
        string: cython.ulonglong,
        data: cython.p_uchar,
        at: cython.Py_ssize_t,
        size: cython.Py_ssize_t,
    ) -> cython.bint:
        start: cython.Py_ssize_t = string >> 32
        length: cython.Py_ssize_t = string & U32
        i: cython.Py_ssize_t = 0
        if length != size or start + size > self.text_used:
            return False
        while i < size and self.text[start + i] == data[at + i]:
            i += 1
        return i == size

    def intern(
        self, data: cython.p_uchar, at: cython.Py_ssize_t, size: cython.Py_ssize_t
    ) -> cython.ulonglong:
        size = min(size, LONGEST)
        if not size:
            return 0
        mixed: cython.ulonglong = 0
        i: cython.Py_ssize_t
        for i in range(at, at + size):
            mixed = (mixed + data[i]) * MIXER & U32
        i = (mixed * self.known_room) >> 32
        while self.known[i]:
            if self.equals(self.known[i], data, at, size):
                return self.known[i]
            i = (i + 1) & (self.known_room - 1)
        copy(self.text, self.text_used, data, at, size)
        mixed = self.text_used
        self.known[i] = mixed << 32 | size
        self.known_count += 1
        self.text_used += size
        return self.known[i]
