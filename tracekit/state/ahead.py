"""What the next events of each CPU say of the present.

A filter leaves no mark where it has removed a switch. The proof comes later, with an event of a
task that was never switched in, and the switch may lie anywhere before it. So an answer is checked
against the first few events after its time. That changes no replay, and so no checkpoint.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from tracekit.events.fields import find, make_plan
from tracekit.model.batch import Batch
from tracekit.model.formats import Catalog
from tracekit.state.rules import FORKED, Op, Role, fields_of, rule_of
from tracekit.state.tables import (
    CPU_WORDS,
    IDLE,
    IRQS_OFF,
    LAPSE,
    NONE,
    Cpu,
    Flag,
    Snapshot,
    Task,
    World,
)

SIGNS = 6  # of each CPU
_ROWS = 20_000  # that are searched in each stream
_MID_SWITCH = NONE - 1


class Sign(NamedTuple):
    """An event, as far as it shows who runs."""

    cpu: int
    actor: int
    # If it may trail a switch and still bear the old pid: the buffer and kind of what may be a
    # copy of that switch, or `_MID_SWITCH`.
    echo: int = NONE
    old_pid: int = NONE  # of an exec


def signs_in(
    streams: Iterable[Iterator[tuple[Batch, int]]], catalog: Catalog, cpus_each: int
) -> list[Sign]:
    """The first signs in the rows of some streams, which each hold so many CPUs, in time order."""
    rules = {kind: rule_of(system, name) for kind, system, name in catalog.names()}
    order: Literal["big", "little"] = "big" if catalog.big_endian else "little"

    @cache
    def planned(kind: int) -> tuple[Op, array[int]]:
        rule = rules.get(kind) or rule_of("", "")
        return rule.op, make_plan(fields_of(kind, rule, catalog.format(kind)))

    def number(payload: bytes, plan: array[int], role: Role, otherwise: int) -> int:
        data = find(payload, plan, role, catalog.big_endian)
        value = int.from_bytes(data, order) if data else NONE
        return otherwise if value >> 31 else value

    def sign(batch: Batch, row: int) -> Sign | None:
        kind, payload = batch.kind[row], batch.payload(row)
        op, plan = planned(kind)
        if op == Op.SKIP or (actor := number(payload, plan, Role.ACTOR, batch.pid[row])) < 0:
            return None
        found = Sign(batch.cpu[row], actor)
        if op == Op.SWITCH:
            return found._replace(echo=batch.buffer[row] << 32 | kind)
        if op == Op.OTHER and number(payload, plan, Role.DETAIL, 0) & IRQS_OFF:
            return found._replace(echo=_MID_SWITCH)
        if op == Op.EXEC:
            return found._replace(old_pid=number(payload, plan, Role.DETAIL, NONE))
        return found

    timed = []
    for rows in streams:
        counts: dict[int, int] = defaultdict(int)
        full = 0
        for batch, row in islice(rows, _ROWS):
            cpu = batch.cpu[row]
            wanted = cpu >= 0 and counts[cpu] < SIGNS and batch.kind[row] < FORKED
            if wanted and (found := sign(batch, row)):
                timed.append((batch.time[row], found))
                counts[cpu] += 1
                full += counts[cpu] == SIGNS
                if full == cpus_each:
                    break
    return [found for _, found in sorted(timed, key=lambda each: each[0])]


def by_cpu(signs: Iterable[Sign]) -> dict[int, list[Sign]]:
    """The first few of each."""
    found: dict[int, list[Sign]] = defaultdict(list)
    for sign in signs:
        if len(found[sign.cpu]) < SIGNS:
            found[sign.cpu].append(sign)
    return found


def doubted(state: Snapshot, signs: Sequence[Sign]) -> Snapshot:
    """The state without what missing switches may have changed since each CPU's last event."""
    coming = by_cpu(signs)
    told = Flag.FOLLOWED | Flag.ELUSIVE
    steady = {row[Task.KEY] for row in state.each_task() if row[Task.FLAGS] & told == Flag.FOLLOWED}
    world, cpus = state.world[:], state.cpus[:]
    for number, cpu in enumerate(state.each_cpu()):
        pid = cpu[Cpu.PID]
        if pid == NONE or cpu[Cpu.SEEN] >= state.time:
            continue
        sure = _confirmed(cpu, coming[number])
        if cpu[Cpu.LAPSES] > LAPSE:
            # Switches keep missing here, so a task may leave and come back between two events.
            sure = bool(sure) and (pid or IDLE + number) in steady
        if sure is False:
            cpus[number * CPU_WORDS + Cpu.DOUBT] = 1
            world[World.UNSURE] = max(world[World.UNSURE], state.time)
    return state._replace(world=world, cpus=cpus)


def _confirmed(cpu: Sequence[int], signs: Sequence[Sign]) -> bool | None:
    """Whether the CPU's task is still there at its next event; None if there is none."""
    for sign in signs:
        if sign.actor == cpu[Cpu.PID]:
            return True
        if sign.actor != cpu[Cpu.PREVIOUS] or sign.echo in (NONE, cpu[Cpu.SWITCH_SOURCE]):
            # A thread that calls exec gets its leader's pid a little before the event says so.
            return any(each.old_pid == cpu[Cpu.PID] != each.actor for each in signs)
    return None
