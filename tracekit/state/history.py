"""The state of one recording at any time, by the shortest replay that can be trusted.

A replay starts from the index's last checkpoint before that time, or else from the state that a
cut has kept, or else from nothing.
"""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from tracekit import containers
from tracekit.containers import Recording
from tracekit.errors import FormatError, UnsupportedError
from tracekit.io.pool import Pool
from tracekit.io.source import Source
from tracekit.model.selection import Selection
from tracekit.model.times import LAST_TIME, Time
from tracekit.model.window import Window
from tracekit.state import index
from tracekit.state.ahead import Sign, by_cpu, doubted, signs_in
from tracekit.state.answer import Entry, Reader, State
from tracekit.state.kept import Gap, Kept, kept_in, with_kept
from tracekit.state.player import Player
from tracekit.state.replay import Replay
from tracekit.state.tables import IDLE, NONE, Checkpoint, Cpu, Snapshot, Task, World
from tracekit.tracedat import batches
from tracekit.tracedat.model import TraceDat


class History:
    """Times that are asked for in order share one replay."""

    def __init__(self, recording: Recording, sources: Sequence[Source], pool: Pool) -> None:
        """`sources` are the recording's files, or empty if it has since been changed."""
        self.notes: list[str] = []
        self._recording, self._sources, self._pool = recording, sources, pool
        self._saved_names = cache(self._read_names)
        self._replay: Replay | None = None
        self._reached = 0
        self._scheduled = False
        self._kept: Kept | None = None
        try:
            self._kept = kept_in(recording) if isinstance(recording, TraceDat) else None
        except FormatError as error:
            self.notes.append(f"{recording.name}: the state kept in it is not used: {error.cause}")
        self._start = self._kept and Checkpoint(self._kept.state)
        self._earliest = self._kept.state.time if self._kept else 0  # nothing is known before
        self._player = Player(recording, pool, self._kept.gaps if self._kept else ())

    def state_at(self, at: Time, selection: Selection) -> State:
        scale = self._player.catalog.timescale
        moment = scale.moment(at, "--at")
        first = cache(lambda: containers.first_time(self._recording, self._pool) or 0)
        time = min(moment.value + moment.late + (first() if moment.relative else 0), LAST_TIME)
        state, until = self._snapshot(time)
        if until < time:
            self.notes.append(f"the trace ends at {scale.show(until)}; this is its last state")
        elif not state.world[World.EVENTS] and not state.tasks and time < first():
            self.notes.append(f"the trace starts at {scale.show(first())}; +0 is that time")
        state = doubted(state, self._signs(time))
        reader = Reader(state, self._player.letters, until, self._saved_names)
        found = State(time=time, **_narrowed(reader, selection))
        if not found["cpus"] and not found["tasks"]:
            known = sum(key < IDLE for key in reader.rows)
            self.notes.append(
                f"nothing matches the selection; the trace has CPUs 0 to "
                f"{len(state.each_cpu()) - 1}, and at this time knows of {known:,} tasks"
            )
        found.notes = self.notes
        return found

    def write_index(self, every: int | None, force: bool) -> dict[str, Any]:
        return index.write_index(self._player, self._start, self._sources, every, force)

    def keep_in_cut(self, piece: Recording, window: Window) -> Recording:
        """`piece`, which is this recording cut to `window`, with the state before its start."""
        _trace_dat(self._recording)
        state, _ = self._snapshot(max(window.start - 1, self._earliest))
        end = self._end()
        signs = self._signs(window.end) if window.end < end else self._kept_signs()
        kept = Kept(state, min(window.end, end), self._player.gaps, signs)
        return with_kept(_trace_dat(piece), kept, self._saved_names())

    def keep_in_pieces(self, pieces: Sequence[Recording]) -> list[Recording]:
        """`pieces`, which hold this recording's events in order, each with the state before it.

        A piece starts from the last time of the one before, which its own first events may share.
        """
        _trace_dat(self._recording)
        done: list[Recording] = []
        state, _ = self._snapshot(self._earliest)
        for number, piece in enumerate(pieces, 1):
            last = max(containers.last_time(piece, self._pool) or 0, state.time)
            later = pieces[number] if number < len(pieces) else None
            first = later and containers.first_time(later, self._pool)
            # The later piece may hold events of this one's last time.
            signs = self._signs(max(last - (first == last), state.time))
            following, _ = self._snapshot(last)
            until = max(first - 1 if first else self._end(), last)
            gaps = [
                Gap(number, cpu[Cpu.BLIND_FROM], cpu[Cpu.BLIND])
                for number, cpu in enumerate(self._snapshot(until)[0].each_cpu())
                if cpu[Cpu.BLIND_FROM] > state.time and cpu[Cpu.BLIND] >= last
            ]
            kept = Kept(state, until, gaps, signs)
            done.append(with_kept(_trace_dat(piece), kept, self._saved_names()))
            state = following
        return done

    def _end(self) -> int:
        last = containers.last_time(self._recording, self._pool) or 0
        return max(last, self._kept.until if self._kept else 0)

    def _kept_signs(self) -> Sequence[Sign]:
        return self._kept.signs if self._kept else ()

    def _signs(self, time: int) -> list[Sign]:
        """The first signs of each CPU after `time`."""
        each = 1 if isinstance(self._recording, TraceDat) else self._player.cpus
        own = signs_in(self._replayed(time).ahead(), self._player.catalog, each)
        return [sign for signs in by_cpu([*own, *self._kept_signs()]).values() for sign in signs]

    def _replayed(self, time: int) -> Replay:
        if self._replay is None or time < self._reached:
            self._replay = self._indexed(time) or self._player.replay(self._start)
        self._reached = time
        self._replay.run(time, NONE)
        return self._replay

    def _snapshot(self, time: int) -> tuple[Snapshot, int]:
        """The state at `time`, and the time up to which the recording vouches for it."""
        if time < self._earliest:
            return self._player.blank()._replace(time=time), time
        replay = self._replayed(time)
        state = replay.snapshot(time)
        end = max(state.world[World.NOW], self._kept.until if self._kept else 0)
        until = min(time, end) if replay.ended() else time
        if not self._scheduled and not state.world[World.SCHEDULED]:
            self._replay = None  # the search for proof takes it past this time
            self._player.require_scheduler(replay)
        self._scheduled = True
        return state, until

    def _indexed(self, time: int) -> Replay | None:
        name = self._recording.name
        path = index.index_path(name, self._sources)
        if not path or not os.path.lexists(path):
            return None
        try:
            start = index.read_checkpoint(path, index.fingerprint(name, self._sources), time)
            return start and self._resumed(start)
        except index.UntrustedError as error:
            import shlex

            force = "" if index.is_index(path) else " --force"
            self.notes.append(
                f"the index {path} {error}, so it was not used; "
                f"rebuild it with `tracekit index {shlex.quote(name)}{force}`"
            )
            self._sources = ()
            return None

    def _resumed(self, start: Checkpoint) -> Replay:
        """A replay from a checkpoint, if each stream goes on with the row that it expects."""
        try:
            replay = self._player.replay(start)
            own = len(start.positions or ()) - len(self._player.gaps)
            expected = [position.due for position in start.positions or ()][:own]
            if [position.due for position in replay.positions(start.state.time)][:own] == expected:
                self._scheduled = True  # or there would be no index
                return replay
        except FormatError:
            pass  # if the fault is the trace's, the replay from its start will meet it too
        raise index.UntrustedError("does not fit the trace")

    def _read_names(self) -> Mapping[int, bytes]:
        recording = self._recording
        return batches.catalog(recording).task_names() if isinstance(recording, TraceDat) else {}


def _trace_dat(recording: Recording) -> TraceDat:
    if not isinstance(recording, TraceDat):
        raise UnsupportedError(
            f"{recording.name}: --keep-state needs a trace.dat: a perf.data cannot hold a state"
        )
    return recording


def _narrowed(reader: Reader, selection: Selection) -> dict[str, list[Entry]]:
    """A choice of CPUs keeps the tasks that run or last ran there; one of tasks, their CPUs."""
    cpus, tasks = list(reader.cpus()), list(reader.tasks())
    if selection.cpus:
        cpus = [cpu for cpu in cpus if cpu["cpu"] in selection.cpus]
        tasks = [
            task for task in tasks if task["cpu"] is not None and task["cpu"] in selection.cpus
        ]
    if selection.names_tasks:
        from tracekit.events.patterns import comm_test
        from tracekit.io.structs import encode

        named = comm_test(selection.comms)

        def chosen(entry: Entry) -> bool:
            pid, comm = entry["pid"], entry["comm"]
            group = reader.rows[pid][Task.GROUP] if pid in reader.rows else NONE
            return pid is not None and (
                (not selection.pids or pid in selection.pids or group in selection.pids)
                and (not selection.tids or pid in selection.tids)
                and (not selection.comms or (comm is not None and named(encode(comm))))
            )

        cpus, tasks = list(filter(chosen, cpus)), list(filter(chosen, tasks))
    return {"cpus": cpus, "tasks": tasks}
