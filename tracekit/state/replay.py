"""Feeding the rows of many streams to the model in the order of a report.

The order is that of `events.order`, but rows are followed where they lie, which saves a third of
the time, and each stream's place is at hand for a checkpoint. One thing differs: a lost-event
mark takes effect where its gap begins, right after the row before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat

import cython

from tracekit.model import batch as batches
from tracekit.model.batch import Batch
from tracekit.state import rules
from tracekit.state.tables import Checkpoint, Piece, Position, Snapshot, World

if cython.compiled:
    from cython.cimports.tracekit.io.raw import i32s, u8s, u32s, u64s
    from cython.cimports.tracekit.state.machine import Machine
else:
    from tracekit.io.raw import i32s, u8s, u32s, u64s
    from tracekit.state.machine import Machine

LOST = cython.declare(cython.uint, batches.LOST)
FIRST_SPECIAL = cython.declare(cython.uint, rules.FORKED)
NOW = cython.declare(cython.int, World.NOW)
EVENTS = cython.declare(cython.int, World.EVENTS)

FOLLOWED = cython.declare(cython.int, 0)
DRAINED = cython.declare(cython.int, 1)  # followed, and it was the last of its batch
REFUSED = cython.declare(cython.int, 2)  # not followed: the machine must be prepared for it


@cython.final
@cython.cclass
class _Node:
    """A stream at its next row, or a fork over two halves of the streams."""

    due: cython.ulonglong  # of the next row
    done: cython.bint
    leaf: cython.bint
    from_right: cython.bint
    left: _Node
    right: _Node

    pieces: Iterator[Piece]
    piece: Piece | None
    peeked: list[Piece]  # taken from `pieces`, and not yet reached
    data: cython.p_uchar
    time: cython.p_ulonglong
    raw_time: cython.p_ulonglong
    offset: cython.p_uint
    size: cython.p_uint
    kind: cython.p_uint
    pid: cython.p_int
    cpu: cython.p_int
    buffer: cython.p_uint
    previous: cython.ulonglong  # the time of the last row that was no mark
    row: cython.Py_ssize_t
    rows: cython.Py_ssize_t
    passed: cython.Py_ssize_t  # bytes of the batches before this one

    def next_leaf(self) -> _Node:
        return self if self.leaf else (self.right if self.from_right else self.left).next_leaf()

    def refill(self) -> None:
        """Give the stream that was just drained its next batch."""
        if not self.leaf:
            (self.right if self.from_right else self.left).refill()
            self.settle()
            return
        self.passed += len(self.piece.batch.data) if self.piece else 0
        self.piece = None
        while piece := self.peeked.pop(0) if self.peeked else next(self.pieces, None):
            batch = piece.batch
            if batch.rows:
                self.piece, self.row, self.rows, self.data = piece, 0, batch.rows, u8s(batch.data)
                self.time, self.raw_time = u64s(batch.time), u64s(batch.raw_time)
                self.offset, self.size = u32s(batch.offset), u32s(batch.size)
                self.kind, self.buffer = u32s(batch.kind), u32s(batch.buffer)
                self.pid, self.cpu = i32s(batch.pid), i32s(batch.cpu)
                self.look()
                break
        self.done = self.piece is None

    def ahead(self) -> Iterator[tuple[Batch, int]]:
        """The rows to come, which are still followed afterwards."""
        if self.piece:
            yield from zip(repeat(self.piece.batch), range(self.row, self.rows))
        for piece in self.peeked:
            yield from zip(repeat(piece.batch), range(piece.batch.rows))
        for piece in self.pieces:
            self.peeked.append(piece)
            yield from zip(repeat(piece.batch), range(piece.batch.rows))

    def skip(self, time: cython.ulonglong, due: cython.ulonglong) -> None:
        """Go to the first row of a stream that is due after `time`, and past marks before `due`."""
        while not self.done and (
            self.due <= time or (self.kind[self.row] == LOST and self.due < due)
        ):
            self.previous = time
            self.row += 1
            if self.row == self.rows:
                self.refill()
            else:
                self.look()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def look(self) -> cython.void:
        self.due = self.time[self.row]
        if self.kind[self.row] != LOST:
            self.previous = self.due
        elif self.previous < self.due:
            self.due = self.previous + 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step(
        self, machine: Machine, until: cython.ulonglong, events: cython.ulonglong
    ) -> cython.int:
        """Follow the next row, and those of its stream that come right after it."""
        status: cython.int
        if self.leaf:
            return self.pour(machine, until, events)
        if self.from_right:
            until = until if self.left.done else min(until, self.left.due - 1)
            status = self.right.step(machine, until, events)
        else:
            until = until if self.right.done else min(until, self.right.due)
            status = self.left.step(machine, until, events)
        if status != DRAINED:
            self.settle()
        return status

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def pour(
        self, machine: Machine, until: cython.ulonglong, events: cython.ulonglong
    ) -> cython.int:
        i: cython.Py_ssize_t
        kind: cython.uint
        while self.due <= until and machine.world[EVENTS] < events:
            i = self.row
            kind = self.kind[i]
            machine.now = max(machine.now, self.due)
            if not machine.apply(
                self.data,
                self.offset[i],
                self.size[i],
                kind,
                self.pid[i],
                self.cpu[i],
                self.buffer[i],
                self.time[i] if kind == LOST else self.raw_time[i],
            ):
                return REFUSED
            machine.world[EVENTS] += kind < FIRST_SPECIAL
            self.row += 1
            if self.row == self.rows:
                return DRAINED
            self.look()
        return FOLLOWED

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def settle(self) -> cython.void:
        self.from_right = self.left.done | ((self.right.due < self.left.due) & ~self.right.done)
        self.due = self.right.due if self.from_right else self.left.due
        self.done = self.left.done & self.right.done


def _leaf(pieces: Iterator[Piece], after: int | None, due: int) -> _Node:
    node: _Node = _Node()
    node.leaf, node.pieces, node.previous = True, pieces, after or 0
    node.piece, node.due, node.passed, node.peeked = None, 0, 0, []
    node.refill()
    if after is not None:
        node.skip(after, due)
    return node


def _tree(leaves: Sequence[_Node]) -> _Node:
    half = len(leaves) // 2
    if not half:
        return leaves[0] if leaves else _leaf(iter(()), None, 0)
    node: _Node = _Node()
    node.leaf, node.left, node.right = False, _tree(leaves[:half]), _tree(leaves[half:])
    node.settle()
    return node


@cython.final
@cython.cclass
class Replay:
    machine: Machine
    leaves: list[_Node]
    root: _Node

    def __init__(
        self, machine: Machine, streams: Sequence[Iterator[Piece]], start: Checkpoint | None
    ) -> None:
        """`start` is what the machine was made from. The streams may begin a little before it."""
        after = start.state.time if start else None
        dues = {i: each.due for i, each in enumerate(start.positions or ())} if start else {}
        self.machine = machine
        self.leaves = [_leaf(each, after, dues.get(i, 0)) for i, each in enumerate(streams)]
        self.root = _tree(self.leaves)

    def ended(self) -> bool:
        return bool(self.root.done)

    def passed(self) -> int:
        """At least so many plain bytes have been replayed."""
        leaf: _Node
        total = 0
        for leaf in self.leaves:
            total += leaf.passed
        return total

    def ahead(self) -> list[Iterator[tuple[Batch, int]]]:
        return [leaf.ahead() for leaf in self.leaves]

    def world(self, word: int) -> int:
        return self.machine.world[word]

    def snapshot(self, time: int, strings: bool = True) -> Snapshot:
        return self.machine.snapshot(time, strings)

    def positions(self, time: int) -> list[Position]:
        """Where each stream stands, once every row up to `time` has been followed."""
        leaf: _Node
        found = []
        for leaf in self.leaves:
            place = leaf.piece.place(leaf.row, time) if leaf.piece else None
            found.append(Position(place, leaf.due if place else 0))
        return found

    def run(self, until: cython.ulonglong, events: cython.ulonglong) -> None:
        """Follow the rows up to a time, or until the machine has had so many events in all."""
        root: _Node = self.root
        machine: Machine = self.machine
        leaf: _Node
        status: cython.int = DRAINED
        while status != FOLLOWED and not root.done:
            status = FOLLOWED
            with cython.nogil:
                while status == FOLLOWED and root.due <= until and machine.world[EVENTS] < events:
                    status = root.step(machine, until, events)
            if status == DRAINED:
                root.refill()
            elif status == REFUSED:
                leaf = root.next_leaf()
                machine.prepare(leaf.kind[leaf.row], leaf.cpu[leaf.row])
        machine.world[NOW] = machine.now
