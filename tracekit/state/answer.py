"""The tables of a state as plain data, with None wherever the trace does not tell."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tracekit.io.structs import decode
from tracekit.state.letters import Letters
from tracekit.state.tables import IDLE, NONE, Cpu, Flag, Snapshot, Status, Task, World

Entry = dict[str, Any]

_SOFTIRQS = dict(
    enumerate(["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED"])
) | {8: "HRTIMER", 9: "RCU"}
_FRAMES = (
    ("syscall", Flag.IN_SYSCALL, Task.SYSCALL),
    ("softirq", Flag.IN_SOFTIRQ, Task.SOFTIRQ),
    ("irq", Flag.IN_IRQ, Task.IRQ),
)
_STATUSES = {int(status): status.name.lower() for status in Status}


class State(dict[str, Any]):
    """What `tracekit state --json` prints: `time`, `cpus` and `tasks`.

    `notes` has what a user should be told besides, such as that an index is stale.
    """

    notes: list[str]


class Reader:
    def __init__(
        self,
        state: Snapshot,
        letters: Letters,
        until: int,
        saved: Callable[[], Mapping[int, bytes]],
    ) -> None:
        """Running tasks are charged up to `until`. `saved` gives names that no event has."""
        self._state, self._letters, self._until, self._saved = state, letters, until, saved
        self._cpus = state.each_cpu()
        self.rows = {task[Task.KEY]: task for task in state.each_task()}

    def cpus(self) -> Iterator[Entry]:
        for number, cpu in enumerate(self._cpus):
            row = self.rows.get(cpu[Cpu.PID] or IDLE + number)
            if row and row[Task.CPU] == number and self._status(row) == Status.RUNNING:
                task = self.task(row)
                modes = task["modes"]
                facts = {key: task[key] for key in ("pid", "comm", "since")}
            else:
                facts, modes = dict.fromkeys(("pid", "comm", "since")), []
            mode = modes[-1]["mode"] if modes else None
            yield {"cpu": number, **facts, "mode": mode, "modes": modes}

    def tasks(self) -> Iterator[Entry]:
        return (self.task(self.rows[key]) for key in sorted(self.rows) if key < IDLE)

    def task(self, row: array[int]) -> Entry:
        key, flags, status = row[Task.KEY], row[Task.FLAGS], self._status(row)
        known = status != Status.UNKNOWN
        lettered = status in (Status.RUNNABLE, Status.BLOCKED, Status.EXITED)
        kinds = (("kernel", Flag.KERNEL_THREAD), ("user", Flag.USER_THREAD))
        name = self._state.string(row[Task.NAME]) or self._saved().get(key)
        return {
            "pid": key if key < IDLE else 0,
            "tgid": _known(row[Task.GROUP]) if flags & Flag.GROUPED else None,
            "parent": _known(row[Task.PARENT]),
            "comm": "<idle>" if key >= IDLE else decode(name) if name else None,
            "kind": next((kind for kind, flag in kinds if flags & flag), None),
            "created": row[Task.BORN] if flags & Flag.CREATED else None,
            "status": _STATUSES.get(status, "unknown"),
            "letter": self._letters.show(row[Task.LETTERS]) if lettered else None,
            "since": _known(row[Task.SINCE]) if known else None,
            "exiting": bool(flags & Flag.EXITING) and status != Status.EXITED,
            "cpu": _known(row[Task.CPU]) if known else None,
            "cpu_time": row[Task.CPU_TIME] + self._uncounted(row, status),
            "modes": list(self._modes(row)) if known and status != Status.EXITED else [],
        }

    def _status(self, row: array[int]) -> int:
        status, time = row[Task.STATUS], self._state.time
        if status == Status.RUNNING:
            cpu = self._cpu_of(row)
            sure = cpu and (not cpu[Cpu.DOUBT] or cpu[Cpu.SEEN] == time)
        else:
            unsure = min(self._state.world[World.UNSURE], time)
            sure = status == Status.EXITED or row[Task.TOLD] >= unsure
        return status if sure else Status.UNKNOWN

    def _cpu_of(self, row: array[int]) -> array[int] | None:
        return self._cpus[row[Task.CPU]] if row[Task.CPU] < len(self._cpus) else None

    def _uncounted(self, row: array[int], status: int) -> int:
        cpu = self._cpu_of(row)
        if row[Task.STATUS] != Status.RUNNING or not cpu:
            return 0
        end = self._until if status == Status.RUNNING else cpu[Cpu.SEEN]
        return max(end - row[Task.COUNTED], 0)

    def _modes(self, row: array[int]) -> Iterator[Entry]:
        """Outermost first."""
        flags = row[Task.FLAGS]
        if self._state.world[World.SYSCALL_EXITS] == NONE:
            flags &= ~(Flag.IN_USER | Flag.IN_SYSCALL)
        if row[Task.KEY] >= IDLE or flags & Flag.KERNEL_THREAD:
            yield _mode("idle" if row[Task.KEY] >= IDLE else "kernel")
        elif flags & Flag.IN_USER:
            yield _mode("user", row[Task.USER])
        for mode, flag, word in _FRAMES:
            if flags & flag:
                since, number, string = row[word : word + 3]
                name = decode(self._state.string(string)) or None
                yield _mode(
                    mode, since, number, _SOFTIRQS.get(number) if mode == "softirq" else name
                )


def _mode(mode: str, since: int = NONE, number: int = NONE, name: str | None = None) -> Entry:
    signed = number - (number >> 63 << 64)
    return {
        "mode": mode,
        "name": name,
        "number": None if number == NONE else signed,
        "since": _known(since),
    }


def _known(word: int) -> int | None:
    return None if word == NONE else word
