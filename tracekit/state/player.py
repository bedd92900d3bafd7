"""Setting up a replay of one recording, from its start or from a checkpoint."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from tracekit import containers, limits
from tracekit.containers import Recording
from tracekit.errors import UnsupportedError
from tracekit.io.pool import Pool
from tracekit.model.batch import LOST, SHORT, blank_batch
from tracekit.model.times import LAST_TIME
from tracekit.state import streams
from tracekit.state.kept import Gap
from tracekit.state.letters import Letters, letters_of
from tracekit.state.machine import Machine
from tracekit.state.replay import Replay
from tracekit.state.tables import (
    BLANK_CPU,
    BLANK_WORLD,
    NONE,
    Checkpoint,
    Piece,
    Position,
    Snapshot,
    World,
)
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import TraceDat
from tracekit.tracedat.options import last_text

_PROBED_EVENTS = 10_000
_STRIDE = 10_000  # events between looks for the first of the scheduler's


class Player:
    def __init__(self, recording: Recording, pool: Pool, gaps: Sequence[Gap] = ()) -> None:
        """`gaps` are replayed besides those that the recording marks."""
        self.gaps = gaps
        self.recording = recording
        self.pool = pool
        self.catalog = containers.catalog(recording)
        if isinstance(recording, TraceDat):
            self.cpus, self.release = recording.cpu_count, last_text(recording, Id.UNAME) or ""
        else:
            from tracekit.state import samples

            self.cpus, self.release = samples.machine_of(recording)

    @cached_property
    def letters(self) -> Letters:
        names = self.catalog.names()
        kind = next((k for k, *name in names if name == ["sched", "sched_switch"]), None)
        form = None if kind is None else self.catalog.format(kind)
        return letters_of(form, self.release, self._first_switches)

    def blank(self) -> Snapshot:
        cpus = BLANK_CPU * min(self.cpus, limits.CPUS)
        return Snapshot(0, BLANK_WORLD, cpus, BLANK_WORLD[:0], b"")

    def replay(self, start: Checkpoint | None) -> Replay:
        state, positions = start or (self.blank(), None)
        machine = Machine(state, self.catalog, self.letters)
        self.pool.begin(self.recording.weight())
        marks = [iter([_mark(gap)]) for gap in self.gaps]
        return Replay(machine, [*self._streams(positions), *marks], start)

    def require_scheduler(self, replay: Replay) -> None:
        """Replay on, if need be, until there is proof that the scheduler was traced."""
        possible = any(system in ("sched", "task") for _, system, _ in self.catalog.names())
        while possible and not replay.world(World.SCHEDULED) and not replay.ended():
            replay.run(LAST_TIME, min(replay.world(World.EVENTS) + _STRIDE, NONE))
        if not replay.world(World.SCHEDULED):
            raise self._no_scheduler()

    def _no_scheduler(self) -> UnsupportedError:
        is_dat = isinstance(self.recording, TraceDat)
        return UnsupportedError(
            f"{self.recording.name}: has no scheduler events, so it does not tell what was "
            "running; record sched:sched_switch, sched:sched_waking and sched:sched_process_fork, "
            f"as `{'trace-cmd record -e sched -e task' if is_dat else 'perf sched record'}` does"
        )

    def _streams(self, positions: Sequence[Position] | None) -> list[Iterator[Piece]]:
        if isinstance(self.recording, TraceDat):
            return streams.streams(self.recording, self.pool, positions)
        from tracekit.state import samples

        if not any(system in ("sched", "task") for _, system, _ in self.catalog.names()):
            raise self._no_scheduler()
        return samples.streams(self.recording, self.pool, positions)

    def _first_switches(self) -> Iterator[tuple[int, int]]:
        from tracekit.events.event import events

        found = events(self.catalog, containers.ordered(self.recording, self.pool))
        for event in islice(found, _PROBED_EVENTS):
            if event.name == "sched_switch" and {"prev_pid", "prev_state"} <= event.fields.keys():
                yield event.fields["prev_pid"], event.fields["prev_state"]


def _mark(gap: Gap) -> Piece:
    """A gap as a stream would show it: a row that stands for the last event, then the mark."""
    batch = blank_batch(b"", 2, gap.cpu)
    batch.kind[0], batch.time[0] = SHORT, max(gap.start - 1, 0)
    batch.kind[1], batch.time[1] = LOST, gap.end
    return Piece(batch, lambda _row, _time: (0, 0, 0))
