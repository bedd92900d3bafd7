"""A recording as a Perfetto trace, a batch at a time.

A first pass finds which events each buffer holds. Instances often record the same event, and
Perfetto would take two copies of one context switch for two switches. So on each CPU only the
first buffer that has an event feeds its track.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from tracekit import containers
from tracekit.containers import Recording
from tracekit.errors import UnsupportedError
from tracekit.events.fields import kinds_in
from tracekit.events.gaps import gap_at
from tracekit.events.kinds import Kinds
from tracekit.events.tasks import UNKNOWN
from tracekit.export.pftrace import schema
from tracekit.export.pftrace.encode import Encoder
from tracekit.export.pftrace.plans import Plans
from tracekit.export.pftrace.schema import EVENTS_SEQUENCE, nested, number, packet
from tracekit.export.pftrace.states import translate
from tracekit.export.pftrace.steps import Op, Program, Step
from tracekit.export.text import as_utf8, name_as_utf8
from tracekit.io.output import Outputs
from tracekit.io.pool import Pool
from tracekit.io.sink import Sink
from tracekit.model.batch import LOST, Batch
from tracekit.model.formats import Catalog
from tracekit.perfdata.model import PerfData
from tracekit.state.player import Player

if TYPE_CHECKING:
    from tracekit.export.pftrace.samples import Samples

_CPUS = 1024  # Perfetto refuses a trace with more
_GAPS_TRACK = 1
_MARKERS = "ftrace:print"  # each is written to one buffer, so they are never copies


def write(recording: Recording, outputs: Outputs, path: str, pool: Pool) -> list[str]:
    """Returns what the user should be told."""
    with outputs.create(path) as sink:
        writer = _Writer(recording, sink, pool)
        for batch in containers.ordered(recording, pool):
            writer.add(batch)
    return writer.notes()


class _Writer:
    """Whatever a callback writes to the sink comes before the batch that is being encoded."""

    def __init__(self, recording: Recording, sink: Sink, pool: Pool) -> None:
        self._sink = sink
        self._catalog = catalog = containers.catalog(recording)
        self._kinds = Kinds(catalog)
        self._holders = _first_holders(recording, pool)
        present = {self._kinds.describe(kind).full_name for kind, _ in self._holders}
        self._interned: list[bytes] = []
        machine = _utsname(containers.machine(recording))
        player, release = Player(recording, Pool(1)), machine.get("release", b"")
        self._plans = Plans(
            catalog,
            lambda state: translate(state, player.letters, release),
            present,
            self._interned.append,
        )
        self._samples = _samples(recording, catalog, sink)
        self._encoder = Encoder(self._route, self._meet, catalog.big_endian)
        self._programs = cache(self._new_programs)
        self._gaps = 0
        self._lossy: set[int] = set()  # CPUs, in the batch at hand
        sink.write(schema.opening(EVENTS_SEQUENCE, system_info={"utsname": machine}))

    def add(self, batch: Batch) -> None:
        try:
            packets, bundles = self._encoder.encode(batch)
        except OverflowError as error:
            time = self._catalog.timescale.show(error.args[0])
            cause = f"the time {time} is beyond those that Perfetto can hold"
            raise UnsupportedError(f"{self._catalog.name}: {cause}") from None
        if self._interned:
            self._write(nested("TracePacket.interned_data", *self._interned))
            self._interned.clear()
        self._sink.write(packets)
        for cpu in sorted(bundles.keys() | self._lossy):
            lost = number("FtraceEventBundle.lost_events", 1) if cpu in self._lossy else b""
            fields = number("FtraceEventBundle.cpu", cpu), lost, bundles.get(cpu, b"")
            self._write(nested("TracePacket.ftrace_events", *fields))
        self._lossy.clear()

    def notes(self) -> list[str]:
        notes = []
        if not self._catalog.timescale.nanoseconds:
            clock = self._catalog.timescale.clock
            notes.append(f"Perfetto will show the {clock} clock's counts as nanoseconds")
        if self._gaps:
            notes.append(f"gaps on the track of lost events: {self._gaps}")
        if faults := self._encoder.faults:
            notes.append(f"fields that lie outside their record are left out: {faults}")
        return notes

    def _write(self, field: bytes) -> None:
        self._sink.write(schema.raw_packet(EVENTS_SEQUENCE, field))

    def _route(self, kind: int, buffer: int, cpu: int) -> Sequence[Program]:
        if cpu >= _CPUS:
            raise UnsupportedError(
                f"{self._catalog.name}: has events on CPU {cpu}, which Perfetto would refuse; "
                f"--cpu 0-{_CPUS - 1} leaves them out"
            )
        return self._programs(kind, buffer, self._holders.get((kind, cpu), buffer) == buffer)

    def _new_programs(self, kind: int, buffer: int, is_first: bool) -> list[Program]:
        if kind == LOST:
            return [Program([Step(b"", Op.ROW, ask=self._gap)], bundled=False)]
        shown = self._kinds.describe(kind)
        programs = self._samples.programs(shown) if self._samples else []
        if not self._samples or self._samples.is_tracepoint(shown):
            drawn = is_first or shown.full_name == _MARKERS
            programs += self._plans.programs(shown, self._catalog.instances[buffer], drawn)
        return programs

    def _gap(self, batch: Batch, row: int) -> bytes:
        gap = gap_at(self._catalog, batch, row)
        if not self._gaps:
            self._sink.write(packet(track_descriptor={"uuid": _GAPS_TRACK, "name": "Lost events"}))
        self._gaps += 1
        self._lossy.add(max(gap.cpu, 0))
        place = f" on CPU {gap.cpu}" if gap.cpu >= 0 else ""
        place += f" in {gap.instance}" if gap.instance else ""
        name = f"{'Some' if gap.events is None else gap.events} events lost{place}"
        event = {"type": "TYPE_INSTANT", "track_uuid": _GAPS_TRACK, "name": name_as_utf8(name)}
        return packet(timestamp=gap.time, track_event=event)

    def _meet(self, batch: Batch, row: int) -> None:
        """Name a task, which Perfetto would otherwise learn only from the scheduler's events."""
        assert batch.comm is not None
        time, tid, name = batch.time[row], batch.pid[row], batch.names[batch.comm[row]]
        if batch.kind[row] == LOST:
            return
        if self._samples and (pid := self._samples.process(batch, row)) > 0:
            processes = [{"pid": pid, "cmdline": [as_utf8(name)]}] if pid == tid else []
            tree = {"processes": processes, "threads": [{"tid": tid, "tgid": pid}]}
            self._sink.write(packet(timestamp=time, process_tree=tree))
        if name != UNKNOWN:
            renamed = {"tid": tid, "comm": as_utf8(name)}
            self._sink.write(packet(timestamp=time, generic_kernel_task_rename_event=renamed))


def _first_holders(recording: Recording, pool: Pool) -> dict[tuple[int, int], int]:
    """By kind and CPU, the first buffer that has such events.

    Where there are several buffers, a batch is of one buffer and one CPU.
    """

    def holdings(batch: Batch) -> dict[tuple[int, int], int]:
        return {(kind, batch.cpu[0]): batch.buffer[0] for kind in kinds_in(batch)}

    holders: dict[tuple[int, int], int] = {}
    for found in containers.scan(recording, pool, holdings):
        for key, buffer in found.items():
            holders.setdefault(key, buffer)
    return holders


def _samples(recording: Recording, catalog: Catalog, sink: Sink) -> "Samples | None":
    if not isinstance(recording, PerfData):
        return None
    from tracekit.export.pftrace.samples import Samples

    return Samples(recording, catalog, sink.write)


def _utsname(machine: str | None) -> dict[str, bytes]:
    """The release tells Perfetto what task states mean, and the processor what system calls do."""
    words = name_as_utf8(machine or "").split()
    if len(words) < 2:
        return {}
    return {"sysname": b"Linux", "release": words[-2], "machine": words[-1]}
