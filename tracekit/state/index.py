"""The index beside a trace: writing it in one replay, and reading the one checkpoint that is asked.

An index is believed only if its versions, its checksums and the fingerprint of its trace agree.
"""

import os
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from tracekit.errors import FormatError, InputError, TraceError, UsageError
from tracekit.io.codecs import Lz4
from tracekit.io.output import Outputs
from tracekit.io.sink import Sink
from tracekit.io.source import Source
from tracekit.io.structs import Cursor
from tracekit.model.pieces import check_every_events
from tracekit.model.times import LAST_TIME
from tracekit.state import layout
from tracekit.state.layout import CHECKPOINT, ENTRY, HEADER, MAGIC, POSITION_WORDS, VERSION
from tracekit.state.player import Player
from tracekit.state.replay import Replay
from tracekit.state.tables import MODEL, NONE, Checkpoint, Position, World
from tracekit.tracedat.model import TraceDat

SUFFIX = ".tkidx"
_EVERY_EVENTS, _EVERY_SAMPLES = 100_000, 20_000  # about 4 MB of each container
_SHARE = 125  # plain bytes of trace, at least, for each byte of a checkpoint
_LEAST_EVENT = 12  # bytes
_DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")
_READ_WHOLE = 16 << 20
_SAMPLES, _SAMPLE_BYTES = 64, 8192


class UntrustedError(TraceError):
    """Says what is wrong with an index, in words that follow its name."""


def index_path(name: str, sources: Sequence[Source]) -> str | None:
    """None unless the recording is just what a file, or a directory, of that name holds."""
    is_kept = (os.path.isfile(name) or os.path.isdir(name)) and not name.startswith(_DESCRIPTORS)
    return name.rstrip("/") + SUFFIX if sources and is_kept else None


def fingerprint(name: str, sources: Sequence[Source]) -> dict[str, int]:
    """A small trace is read whole. A large one is sampled, and its mtime covers the rest."""
    size = sum(source.size for source in sources)
    crc = modified = 0
    for source in sources:
        if size <= _READ_WHOLE:
            crc = zlib.crc32(source.read(0, source.size), crc)
            continue
        length = min(_SAMPLE_BYTES, source.size)
        for sample in range(_SAMPLES + 1):
            crc = zlib.crc32(source.read((source.size - length) * sample // _SAMPLES, length), crc)
        status = os.stat(name if source.wrapper and len(sources) == 1 else source.fileno())
        modified = max(modified, status.st_mtime_ns)
    return {"size": size, "crc": crc, "modified": modified}


def is_index(path: str) -> bool:
    """Whether the file is one of ours, in whatever state."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return MAGIC.startswith(file.read(len(MAGIC)))
    return False


def write_index(
    player: Player,
    start: Checkpoint | None,
    sources: Sequence[Source],
    every: int | None,
    force: bool,
) -> dict[str, Any]:
    """Returns what `index --json` prints."""
    name = player.recording.name
    check_every_events(every)
    path = index_path(name, sources)
    if not path:
        raise UsageError(f"{name}: only a file as it was opened can be indexed; save it first")
    header: dict[str, Any] = {"version": VERSION, "model": MODEL, "crc": 0}
    header["trace"] = fingerprint(name, sources)
    blank = {"strings": _frame_at(0, 0, 0), "directory": 0, "checkpoints": 0}
    with (
        Outputs(player.recording.access, force or is_index(path)) as outputs,
        outputs.create(path) as sink,
        sink.reserve(HEADER, header | blank) as slot,
    ):
        replay = player.replay(start)
        least = _EVERY_EVENTS if isinstance(player.recording, TraceDat) else _EVERY_SAMPLES
        entries = list(_write_checkpoints(replay, sink, every, least))
        player.require_scheduler(replay)
        header["strings"] = _write_frame(sink, replay.snapshot(0).strings)
        header |= {"directory": sink.tell(), "checkpoints": len(entries)}
        directory = b"".join(map(ENTRY.build, entries))
        sink.write(directory)
        slot.value = header | {"crc": _checksum(HEADER.build(header), directory)}
    return {
        "path": path,
        "bytes": outputs.size,
        "events": replay.world(World.EVENTS),
        "checkpoints": [
            {"time": entry["time"], "events": entry["events"], "bytes": entry["stored"]}
            for entry in entries
        ],
    }


def _write_checkpoints(
    replay: Replay, sink: Sink, every: int | None, least: int
) -> Iterator[dict[str, int]]:
    """Events of one time are never parted, so a checkpoint is the state at its time."""
    events, interval = 0, every or least
    while not replay.ended():
        replay.run(LAST_TIME, min(events + interval, NONE))
        time = replay.world(World.NOW)
        replay.run(time, NONE)
        events = replay.world(World.EVENTS)
        words = array("Q")
        for place, due in replay.positions(time):
            words.extend((*place, due) if place else [NONE] * POSITION_WORDS)
        state = replay.snapshot(time, strings=False)
        frame = _write_frame(sink, CHECKPOINT.build(state._asdict() | {"positions": words}))
        yield {"time": time, "events": events, **frame}
        event_bytes = max(replay.passed() // max(events, 1), _LEAST_EVENT)
        interval = every or max(least, _SHARE * frame["stored"] // event_bytes)


def _write_frame(sink: Sink, plain: bytes) -> dict[str, int]:
    frame = Lz4().compress(plain)
    sink.write(frame)
    return _frame_at(sink.tell() - len(frame), len(frame), len(plain))


def _frame_at(offset: int, stored: int, plain: int) -> dict[str, int]:
    return {"offset": offset, "stored": stored, "plain": plain}


def _checksum(header: bytes, directory: bytes) -> int:
    return zlib.crc32(directory, zlib.crc32(header[:-4]))


def read_checkpoint(path: str, trace: dict[str, int], time: int) -> Checkpoint | None:
    """The last checkpoint at or before `time`, of the trace with this fingerprint."""
    if not os.path.isfile(path):
        raise UntrustedError("is not an index")
    try:
        with open(path, "rb") as file:
            return _read(Source(file, path), trace, time)
    except OSError as error:
        raise UntrustedError(f"cannot be read: {error.strerror}") from None
    except (FormatError, InputError):
        raise UntrustedError("is damaged") from None


def _read(source: Source, trace: dict[str, int], time: int) -> Checkpoint | None:
    cursor = Cursor.in_file(source, 0)
    if not MAGIC.startswith(cursor.peek(len(MAGIC))):
        raise UntrustedError("is damaged, or is not an index")
    cursor.seek(len(MAGIC))
    versions = cursor.parse(layout.VERSIONS, "the header")
    if (versions.version, versions.model) != (VERSION, MODEL):
        raise UntrustedError("is from another version of tracekit")
    cursor.seek(0)
    header = cursor.parse(HEADER, "the header")
    step = ENTRY.sizeof()
    directory = source.read(header.directory, header.checkpoints * step)
    if header.crc != _checksum(source.read(0, cursor.at), directory):
        raise source.error(0, "its checksum is wrong")
    if any(header.trace[key] != value for key, value in trace.items()):
        raise UntrustedError("is stale: the trace has changed since it was made")

    def entry(index: int) -> Any:
        return ENTRY.parse(directory[index * step : (index + 1) * step])

    def plain(frame: Any) -> bytes:
        stored = source.read(frame.offset, frame.stored)
        return layout.inflate(stored, frame.plain, source.name, frame.offset)

    count = bisect_right(range(header.checkpoints), time, key=lambda index: entry(index).time)
    if not count:
        return None
    chosen = entry(count - 1)
    state, found = layout.parse_state(
        CHECKPOINT, plain(chosen), source.name, chosen.offset, plain(header.strings)
    )
    words = iter(found.positions)
    rows = zip(words, words, words, words, strict=True)
    positions = [Position(None, 0) if row[0] == NONE else Position(row[:3], row[3]) for row in rows]
    return Checkpoint(state, positions)
