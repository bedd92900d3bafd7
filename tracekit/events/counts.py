"""Counting a trace's events by kind, stream, task and time, in one pass and in any order.

The span of time is not known until the end. So each batch is counted in bins of a power of ten
that is small for the span seen so far, and any coarser round width is a whole number of those.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from threading import get_ident
from typing import NamedTuple, cast

from tracekit.events.roster import Census
from tracekit.events.tally import Tally, time_span
from tracekit.events.tasks import UNKNOWN
from tracekit.io.structs import decode
from tracekit.model.batch import LOST, SHORT, Batch
from tracekit.model.formats import Catalog
from tracekit.model.rows import rows_of_kind

BINS = 20  # the most that a histogram has


class Count(NamedTuple):
    events: int = 0
    bytes: int = 0  # of payloads


class Loss(NamedTuple):
    events: int = 0
    marks: int = 0
    uncounted_marks: int = 0


class _Share:
    """What one thread has counted."""

    def __init__(self) -> None:
        self.kinds, self.streams, self.tasks, self.times = Tally(), Tally(), Tally(), Tally()
        self.losses: dict[tuple[int, int], Loss] = {}
        self.span: tuple[int, ...] = ()


class Counts:
    """Any thread may `add` batches. The results are the same however they were shared out."""

    def __init__(self, catalog: Catalog, saved: Mapping[int, bytes]) -> None:
        self._catalog = catalog
        self._saved = saved
        self._census = Census(catalog, processes=False)
        self._shares: dict[int, _Share] = {}

    def add(self, batch: Batch) -> None:
        if get_ident() not in self._shares:
            self._shares[get_ident()] = _Share()
        share = self._shares[get_ident()]
        for row in rows_of_kind(batch, LOST):
            stream, count = (batch.buffer[row], batch.cpu[row]), batch.payload(row)
            lost = int.from_bytes(count, "big" if self._catalog.big_endian else "little")
            events, marks, uncounted = share.losses.get(stream, Loss())
            share.losses[stream] = Loss(events + lost, marks + 1, uncounted + (not count))
        if span := time_span(batch):
            first, last = share.span = min(share.span + span), max(share.span + span)
            share.times.by_time(batch, 10 ** (len(str((last - first) // BINS)) - 1))
            share.kinds.by_column(batch, batch.kind)
            share.tasks.by_column(batch, batch.pid)
            share.streams.by_stream(batch)
            self._census.add(batch)

    def span(self) -> tuple[int, int] | None:
        times = [time for share in self._shares.values() for time in share.span]
        return (min(times), max(times)) if times else None

    def events(self) -> list[tuple[str, Count]]:
        """By full name, the most frequent first."""
        names = {kind: f"{system}:{name}" for kind, system, name in self._catalog.names()}
        names[SHORT] = "unknown:short"
        counts = _total(share.kinds for share in self._shares.values())
        return [(names.get(kind, f"unknown:{kind}"), count) for kind, count in _ranked(counts)]

    def tasks(self) -> list[tuple[int, str, Count]]:
        """By thread and its name, the busiest first. Thread -1 is unknown."""
        names = self._census.roster(self._saved).listed
        counts = _total(share.tasks for share in self._shares.values())
        return [(_signed(t), decode(names.get(t, UNKNOWN)), count) for t, count in _ranked(counts)]

    def streams(self) -> list[tuple[int, int, Count, Loss]]:
        """By buffer and CPU, in that order."""
        total = _total(share.streams for share in self._shares.values())
        counts = {(key >> 32, _signed(key & 0xFFFF_FFFF)): count for key, count in total.items()}
        losses: dict[tuple[int, int], Loss] = {}
        for share in self._shares.values():
            for stream, loss in share.losses.items():
                losses[stream] = total_loss([loss, losses.get(stream, Loss())])
        return [
            (*stream, counts.get(stream, Count()), losses.get(stream, Loss()))
            for stream in sorted({*counts, *losses})
        ]

    def histogram(self) -> tuple[int, dict[int, int]]:
        """A round width, and the events from each multiple of it that the trace spans."""
        if not (span := self.span()):
            return 1, {}
        first, last = span
        widths = (step * 10**power for power in range(20) for step in (1, 2, 5))
        width = next(width for width in widths if last // width - first // width < BINS)
        bins = dict.fromkeys(range(first - first % width, last + 1, width), 0)
        for time, count in _total(share.times for share in self._shares.values()).items():
            bins[time - time % width] += count.events
        return width, bins


def total_loss(losses: Iterable[Loss]) -> Loss:
    return Loss(*map(sum, zip(*losses, strict=True)))


def _total(tallies: Iterable[Tally]) -> dict[int, Count]:
    total: dict[int, Count] = {}
    for tally in tallies:
        for key, events, size, _, _ in tally.entries():
            before = total.get(cast("int", key), Count())
            total[cast("int", key)] = Count(before.events + events, before.bytes + size)
    return total


def _ranked(counts: Mapping[int, Count]) -> list[tuple[int, Count]]:
    return sorted(counts.items(), key=lambda item: (-item[1].events, item[0]))


def _signed(word: int) -> int:
    return (word ^ 2**31) - 2**31
