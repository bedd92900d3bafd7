"""The state at a cut, kept in the piece so that a replay can start from it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracekit.errors import FormatError
from tracekit.io.codecs import Lz4
from tracekit.io.structs import Cursor
from tracekit.state import layout
from tracekit.state.ahead import Sign
from tracekit.state.layout import KEPT, OPTION, VERSION
from tracekit.state.tables import MODEL, STRING_WORDS, Flag, Snapshot, Task, World
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Option, Storage, TraceDat


class Gap(NamedTuple):
    cpu: int
    start: int
    end: int


class Kept(NamedTuple):
    state: Snapshot
    until: int  # the recording is known to have gone on until this time
    gaps: Sequence[Gap]  # those that begin in the piece, but whose marks lie after it
    signs: Sequence[Sign]  # of the events that follow the piece


def kept_in(trace: TraceDat) -> Kept | None:
    stored = [option.data for option in trace.options if option.is_state]
    if not stored:
        return None
    option = Cursor.in_bytes(stored[-1], trace.name, 0).parse(OPTION, "its header")
    if (option.version, option.model) != (VERSION, MODEL):
        raise FormatError(trace.name, 0, "it is from another version of tracekit")
    plain = layout.inflate(option.frame, option.plain, trace.name, 0)
    state, found = layout.parse_state(KEPT, plain, trace.name, 0)
    state.world[World.EVENTS] = 0
    state.world[World.SCHEDULED] = 1  # the piece may have no proof of its own
    gaps = [Gap(gap.cpu, gap.start, gap.end) for gap in found.gaps]
    signs = [Sign(sign.cpu, sign.actor, sign.echo, sign.old_pid) for sign in found.signs]
    return Kept(state, found.until, gaps, signs)


def with_kept(trace: TraceDat, kept: Kept, saved: Mapping[int, bytes]) -> TraceDat:
    """`saved` names the tasks that no event has, since a piece may later lose its saved names."""
    rest = {"until": kept.until, "gaps": [gap._asdict() for gap in kept.gaps]}
    rest["signs"] = [sign._asdict() for sign in kept.signs]
    plain = KEPT.build(_pruned(kept.state, saved)._asdict() | rest)
    fields = {"version": VERSION, "model": MODEL, "plain": len(plain)}
    data = OPTION.build(fields | {"frame": Lz4().compress(plain)})
    trace = trace.without_state()
    return trace.with_options([*trace.options, Option(Id.STATE, data, Storage.PRIVATE)])


def _pruned(state: Snapshot, saved: Mapping[int, bytes]) -> Snapshot:
    """The state with only the strings that it shows."""
    words = {b"": 0}
    text = bytearray()
    tasks = state.tasks[:0]
    for task in state.each_task():
        flags = task[Task.FLAGS]
        shown = (True, flags & Flag.IN_SYSCALL, flags & Flag.IN_IRQ)
        for word, in_use in zip(STRING_WORDS, shown, strict=True):
            string = state.string(task[word]) if in_use else b""
            if word == Task.NAME and not string:
                string = saved.get(task[Task.KEY], b"")
            if string not in words:
                words[string] = len(text) << 32 | len(string)
                text += string
            task[word] = words[string]
        tasks += task
    return state._replace(tasks=tasks, strings=bytes(text))
