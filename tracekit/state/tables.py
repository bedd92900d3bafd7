"""The state of a machine as three flat tables of 64-bit words, and the strings that they name.

The model works on these tables in place, so a checkpoint is a copy of them. Any change to their
meaning, or to what events do to them, needs a new `MODEL`.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from tracekit.model.batch import Batch

MODEL = 1
NONE = 2**64 - 1  # in a word that is not known
IDLE = 1 << 32  # the idle task of CPU n has the key `IDLE + n`; other tasks have their pid
LAPSE = 1000  # switches in a row that make up for a missing one
IRQS_OFF = 0x01  # in `common_flags`


class World(IntEnum):
    NOW = 0  # the latest time replayed
    EVENTS = 1  # how many have been
    SCHEDULED = 2  # 1 once a scheduler event has been seen
    UNSURE = 3  # tasks may have run unseen until this time
    DEATHS = 4
    SYSCALL_EXITS = 5  # 0 if none has been seen, 1 if one has, NONE if they prove not recorded


class Cpu(IntEnum):
    PID = 0
    DOUBT = 1  # 1 if switches are missing here, so that `PID` holds only at `SEEN`
    SEEN = 2  # the time of the last event that showed `PID` running
    PREVIOUS = 3  # the pid that ran before
    BLIND_FROM = 4  # the latest gap of lost events
    BLIND = 5  # its end
    WAS_UNSURE = 6  # `World.UNSURE` before this CPU last raised it
    # The buffer and kind of the last switch and syscall entry, to know their copies by.
    SWITCH_SOURCE = 7
    SYSCALL_SOURCE = 8
    LAPSES = 9  # `LAPSE` for each of the last two missing switches, less 1 for each seen since


class Task(IntEnum):
    KEY = 0
    FLAGS = 1
    NAME = 2  # a string is its offset << 32 | its length; 0 if there is none
    GROUP = 3  # the process if `Flag.GROUPED`, else the oldest thread known to be of it
    PARENT = 4
    BORN = 5  # when it was created if `Flag.CREATED`, else when it was first mentioned
    STATUS = 6
    LETTERS = 7  # the `prev_state` of its last switch, as bits
    SINCE = 8
    TOLD = 9  # when the trace last gave its status
    CPU = 10  # where it runs, or last ran
    COUNTED = 11  # the time up to which `CPU_TIME` is counted
    CPU_TIME = 12
    DEATH = 13  # `World.DEATHS` when it exited
    # Modes nest only in this order, so each has a place of its own: entry time, number, name.
    USER = 14  # only a time
    SYSCALL = 15
    SOFTIRQ = 18
    IRQ = 21


class Status(IntEnum):
    UNKNOWN = 0
    NEW = 1  # forked, and not yet woken
    RUNNABLE = 2
    RUNNING = 3
    BLOCKED = 4
    EXITED = 5


class Flag(IntEnum):
    IN_USER = 1
    IN_SYSCALL = 2
    IN_SOFTIRQ = 4
    IN_IRQ = 8
    USER_THREAD = 16
    KERNEL_THREAD = 32
    CREATED = 64
    GROUPED = 128
    EXITING = 256
    SUCCESSOR = 512  # an earlier task of this pid is yet to be freed
    CONTESTED = 1024  # two CPUs showed it running at one time
    ELUSIVE = 2048  # it has come to a CPU, or left one, unseen
    FOLLOWED = 4096  # a run of it has been seen from switch to switch


CPU_WORDS = len(Cpu)
TASK_WORDS = Task.IRQ + 3
STRING_WORDS = (Task.NAME, Task.SYSCALL + 2, Task.IRQ + 2)

BLANK_WORLD = array("Q", [0] * len(World))
BLANK_CPU = array("Q", [NONE if word in (Cpu.PID, Cpu.PREVIOUS) else 0 for word in Cpu])
_UNKNOWN = (Task.GROUP, Task.PARENT, Task.SINCE, Task.CPU)
BLANK_TASK = array("Q", [NONE if word in _UNKNOWN else 0 for word in range(TASK_WORDS)])


class Snapshot(NamedTuple):
    """The state after every event up to and including `time`."""

    time: int
    world: array[int]
    cpus: array[int]
    tasks: array[int]
    strings: bytes

    def string(self, word: int) -> bytes:
        return self.strings[word >> 32 : (word >> 32) + (word & 0xFFFF_FFFF)]

    def each_cpu(self) -> list[array[int]]:
        return _rows(self.cpus, CPU_WORDS)

    def each_task(self) -> list[array[int]]:
        return _rows(self.tasks, TASK_WORDS)


Place = tuple[int, int, int]  # where a stream can be resumed, in its container's own terms


class Position(NamedTuple):
    place: Place | None  # None if the stream has ended
    due: int  # the time of its next row


class Checkpoint(NamedTuple):
    state: Snapshot
    positions: Sequence[Position] | None = None  # None for the start of each stream


class Piece(NamedTuple):
    """Some rows of a stream."""

    batch: Batch
    # Given a row, and a time that it is the first to come after: a place to resume from.
    place: Callable[[int, int], Place]


def _rows(table: array[int], words: int) -> list[array[int]]:
    return [table[at : at + words] for at in range(0, len(table), words)]
