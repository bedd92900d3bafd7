"""A trace.dat in memory: metadata, and lazy streams of pages.

Nothing here depends on the file version. Offsets, and the options that only hold offsets, belong
to the reader and the writer.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from tracekit.ftrace.tracing import TracingData
from tracekit.io.pool import Pool
from tracekit.io.source import Access
from tracekit.model.blocks import Block
from tracekit.tracedat.layout import Id


class Storage(IntEnum):
    """Where an option's data belongs in a file that has a place for it."""

    INLINE = 0
    SECTION = 1  # in a v7 section of the same id, which the option points to: BTF, modules
    LOOSE_SECTION = 2  # in a v7 section that no option points to
    PRIVATE = 3  # tracekit's own, always inside the private option


class Option(NamedTuple):
    id: int
    data: bytes
    storage: Storage = Storage.INLINE

    @property
    def is_state(self) -> bool:
        """Whether it is the state kept at a cut."""
        return (self.id, self.storage) == (Id.STATE, Storage.PRIVATE)


class Stream(NamedTuple):
    """One CPU of one buffer."""

    cpu: int
    # Whole pages, afresh at each call. A `Sequence` where any block can be had cheaply, which
    # lets a job bisect; else an iterator, which may run tasks on the pool.
    blocks: Callable[[Pool], Iterable[Block]]
    weight: int = 0  # about the bytes of input behind it, to count progress


class Buffer(NamedTuple):
    name: str  # "" for the top buffer
    clock: str  # only a label; may be empty
    page_size: int
    streams: tuple[Stream, ...]  # by CPU; empty CPUs need not be listed
    latency: bool = False  # its one stream is a latency tracer's text, not pages
    position: int | None = None  # how many options came before its own; None for all


class TraceDat(NamedTuple):
    name: str  # of the input, for errors
    tracing: TracingData
    cpu_count: int
    options: tuple[Option, ...]
    buffers: tuple[Buffer, ...]  # the top one first, if there is one
    version: int = 7
    compression: str = "none"
    level: int | None = None  # if set, even chunks that could be moved are compressed anew
    access: Access = Access()
    notes: tuple[str, ...] = ()  # for whoever saves it
    # Finds the task names that events dropped by a filter gave. For showing events; never saved.
    dropped_names: Callable[[Pool], Mapping[int, bytes]] | None = None

    def streams(self) -> Iterator[tuple[int, Buffer, Stream]]:
        """Each stream of pages with its buffer and that buffer's index, in the order of ties."""
        for index, buffer in enumerate(self.buffers):
            if not buffer.latency:
                for stream in buffer.streams:
                    yield index, buffer, stream

    def weight(self) -> int:
        return sum(stream.weight for buffer in self.buffers for stream in buffer.streams)

    def payloads(self, option_id: int) -> list[bytes]:
        """The data of each ordinary option with this id."""
        inline = (option for option in self.options if option.storage == Storage.INLINE)
        return [option.data for option in inline if option.id == option_id]

    def with_options(self, options: Sequence[Option | None]) -> "TraceDat":
        """The trace with each option replaced, or left out for None. Extra ones are added."""
        kept = list(accumulate(map(bool, options[: len(self.options)]), initial=0))
        last = len(kept) - 1
        buffers = tuple(
            buffer._replace(position=kept[last if at is None else min(at, last)])
            for buffer in self.buffers
            for at in (buffer.position,)
        )
        return self._replace(options=tuple(filter(None, options)), buffers=buffers)

    def without_state(self) -> "TraceDat":
        """The trace without the state kept at a cut, which fits only the events as they are."""
        options = [None if option.is_state else option for option in self.options]
        return self if all(options) else self.with_options(options)

    def map_streams(self, change: Callable[[int, Buffer, Stream], Stream | None]) -> "TraceDat":
        """The trace with each stream of pages changed, or emptied by None."""

        def changed(index: int, buffer: Buffer) -> Buffer:
            if buffer.latency:
                return buffer
            streams = (change(index, buffer, stream) for stream in buffer.streams)
            return buffer._replace(streams=tuple(filter(None, streams)))

        return self._replace(buffers=tuple(changed(*each) for each in enumerate(self.buffers)))
