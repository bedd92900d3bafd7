"""A perf.data in memory: attrs, features, and one lazy stream of records.

Nothing here depends on the form or the compression. What a pipe carries in its first records
is among the attrs and features, and compressed records are unpacked before anyone sees them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from tracekit.ftrace.tracing import ByteOrder
from tracekit.io.pool import Pool
from tracekit.io.source import Access, Source
from tracekit.model.blocks import Block, Memory
from tracekit.perfdata.layout import Feature, label, layouts

Form = Literal["file", "pipe"]


class Attr(NamedTuple):
    """One recorded event. `data` is what is written; the fields after `ids` are read from it."""

    data: bytes
    ids: tuple[int, ...]
    type: int
    config: int
    period: int  # or frequency
    sample_type: int
    read_format: int
    flags: int
    branch_sample_type: int
    regs_user: int
    regs_intr: int
    clockid: int

    @classmethod
    def parse(cls, data: bytes, ids: Iterable[int], byte_order: ByteOrder) -> "Attr":
        layout = layouts(byte_order).attr
        fields = layout.parse(data.ljust(layout.sizeof(), b"\0"))
        return cls(data, tuple(ids), *(fields[name] for name in cls._fields[2:]))

    def resized(self, size: int, byte_order: ByteOrder) -> "Attr":
        """Cut or padded with zeros, and with its own size field to match."""
        data = self.data[:4] + size.to_bytes(4, byte_order) + self.data[8:size]
        return self._replace(data=data.ljust(size, b"\0"))


class Run(Block):
    """Whole records, at hand.

    A record that is followed by bytes outside its size (a hardware trace, tracing data) is a run
    of its own, and those bytes are its `payload`.
    """

    def __init__(
        self,
        data: bytes,
        file: str = "the trace",
        offset: int = 0,
        weight: int = 0,
        payload: Block | None = None,
        verbatim: bool = False,  # it lies at `offset` as it is, so errors can point inside it
    ) -> None:
        self.data = data
        self.size = len(data)
        self.file = file
        self.offset = offset
        self.weight = weight
        self.payload = payload
        self.verbatim = verbatim

    def load(self) -> bytes:
        return self.data

    def place(self, at: int) -> tuple[str, int]:
        return self.file, self.offset + (at if self.verbatim else 0)

    def holding(self, data: bytes) -> "Run":
        """What a transform leaves of this run. Even an empty one counts as progress."""
        if data is self.data:
            return self
        return Run(data, self.file, self.offset, self.weight, self.payload if data else None)


Runs = Callable[[Pool], Iterator[Run]]  # afresh at each call; may run tasks on the pool


class Original(NamedTuple):
    """The file that a recording was read from, and the recording as it was then."""

    source: Source
    recording: "PerfData"


class PerfData(NamedTuple):
    name: str  # of the input, for errors
    byte_order: ByteOrder
    attrs: tuple[Attr, ...]
    features: Mapping[int, Block]  # by bit; replaced, never changed in place
    runs: Runs
    form: Form = "file"
    compression: str = "none"
    level: int | None = None
    access: Access = Access()
    stored_bytes: int = 0  # of input behind `runs`, to count progress
    span_stale: bool = False  # the writer must find the first and last sample's time anew
    event_types: bytes = b""  # the names of events, up to perf 3.8
    old_magic: bool = False
    bitmap_word: int = 8  # the recorder's long, which shapes a big-endian feature bitmap
    end_mark: int | None = None  # the empty feature that ends a pipe's list of them
    parts: int = 0  # the `data.N` files that were read, if it came from `--threads`
    # The other files of a directory, such as `kcore_dir/kcore`. With any, it is written as one.
    companions: tuple[tuple[str, Source], ...] = ()
    original: Original | None = None
    notes: tuple[str, ...] = ()  # what the summary should say of it

    @property
    def big_endian(self) -> bool:
        return self.byte_order == "big"

    def weight(self) -> int:
        return self.stored_bytes

    def feature(self, bit: int) -> Any:
        """A feature in the shape that `layouts` gives it; None if it is absent or empty."""
        block = self.features.get(bit)
        if block is None or not block.size:
            return None
        layout = layouts(self.byte_order).features[bit]
        return block.cursor().parse(layout, f"feature {label(Feature, bit)}")

    def with_feature(self, bit: int, contents: Any) -> "PerfData":
        """`contents` is the feature's bytes, or a value for its layout."""
        if not isinstance(contents, bytes):
            contents = layouts(self.byte_order).features[bit].build(contents)
        return self._replace(features={**self.features, bit: Memory(contents)})

    def without_features(self, *bits: int) -> "PerfData":
        kept = {bit: block for bit, block in self.features.items() if bit not in bits}
        return self._replace(features=kept)

    def with_runs(self, runs: Runs) -> "PerfData":
        """The recording with other samples."""
        return self._replace(runs=runs, span_stale=True)

    def untouched(self) -> Source | None:
        """The file that holds exactly this recording, if nothing has been changed."""
        if self.original and self._replace(original=None) == self.original.recording:
            return self.original.source
        return None
