"""perf's samples as Perfetto's, with their call chains.

Each event is a profile of its own, and so a sequence of packets. Maps, frames and stacks are sent
once and then named by number. A perf.data has no symbols, so a frame is called FILE+OFFSET, and
its map carries the build id with which Perfetto's tools can name it later.
"""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import count

from tracekit.events.fields import find, make_plan
from tracekit.events.kinds import Kind
from tracekit.export.pftrace import schema
from tracekit.export.pftrace.schema import nested, number, tag
from tracekit.export.pftrace.spaces import Spaces
from tracekit.export.pftrace.steps import CLOSE, Op, Program, Step
from tracekit.export.text import as_utf8, name_as_utf8
from tracekit.io.pool import Pool
from tracekit.model.batch import Batch
from tracekit.model.formats import Catalog
from tracekit.perfdata import build_ids, head
from tracekit.perfdata.catalog import SYSTEM
from tracekit.perfdata.layout import Misc, Mode
from tracekit.perfdata.model import PerfData
from tracekit.perfdata.records import KERNEL, Map, maps

_CONTEXTS = {
    head.CONTEXT_KERNEL: Mode.KERNEL,
    head.CONTEXT_USER: Mode.USER,
    head.CONTEXT_USER_DEFERRED: Mode.USER,
}
_KERNEL_PATH = b"[kernel.kallsyms]"
_NOWHERE = Map(0, 0, 0, 0, 0, b"[unknown]", b"")
_REMEMBERED = 1 << 15  # what is forgotten is sent again, under a new number
_U64 = (1 << 64) - 1


class Samples:
    """`send` takes packets that must come before the samples now being encoded."""

    def __init__(self, perf: PerfData, catalog: Catalog, send: Callable[[bytes], None]) -> None:
        self._catalog, self._send = catalog, send
        self._spaces = Spaces(maps(perf, Pool(1)))  # beside the job's own pass, and its progress
        self._build_ids = build_ids.by_path(perf)
        self._order = ">" if catalog.big_endian else "<"
        self._plan = make_plan([head.CALLCHAIN])
        self._head = struct.Struct(f"{self._order}Q16xiI")  # as `head` lays them out
        modes = schema.protos.Profiling
        self._modes = {
            mode.value: number("PerfSample.cpu_mode", getattr(modes, f"MODE_{mode.name}"))
            for mode in Mode
        }
        self._sequences = count(schema.EVENTS_SEQUENCE + 1)
        self._ids = count(1)
        self._fresh: list[bytes] = []
        remember = lru_cache(_REMEMBERED)
        self._chain, self._stack = remember(self._new_chain), remember(self._new_stack)
        self._place, self._frame = remember(self._new_place), remember(self._new_frame)
        self._mapping = remember(self._new_mapping)

    @staticmethod
    def is_tracepoint(kind: Kind) -> bool:
        return kind.system != SYSTEM

    def programs(self, kind: Kind) -> list[Program]:
        """A tracepoint is a kernel event, and a sample too only if it has a call chain."""
        if self.is_tracepoint(kind) and head.CALLCHAIN not in kind.fields:
            return []
        sequence = next(self._sequences)
        name = name_as_utf8(kind.full_name if self.is_tracepoint(kind) else kind.name).decode()
        defaults = {"perf_sample_defaults": {"timebase": {"name": name}}}
        self._send(schema.opening(sequence, trace_packet_defaults=defaults))
        steps = [
            Step(tag("Trace.packet"), Op.OPEN),
            Step(tag("TracePacket.timestamp"), Op.TIME),
            Step(number("TracePacket.trusted_packet_sequence_id", sequence), Op.NOTHING),
            Step(tag("TracePacket.perf_sample"), Op.OPEN),
            Step(tag("PerfSample.cpu"), Op.CPU),
            Step(tag("PerfSample.tid"), Op.PID),
            Step(tag("PerfSample.pid"), Op.INTEGER, head.TGID),
            Step(tag("PerfSample.timebase_count"), Op.TOTAL, head.PERIOD),
            Step(b"", Op.ROW, ask=partial(self._sample, sequence)),
            CLOSE,
            CLOSE,
        ]
        return [Program(steps, bundled=False)]

    def process(self, batch: Batch, row: int) -> int:
        return int(self._head.unpack_from(batch.data, batch.offset[row])[1])

    def _sample(self, sequence: int, batch: Batch, row: int) -> bytes:
        payload = batch.payload(row)
        ip, pid, misc = self._head.unpack_from(payload)
        chain = find(payload, self._plan, 0, self._catalog.big_endian) or b""
        version = self._spaces.advance(batch.time[row], pid)
        return self._chain(sequence, pid, version, misc & Misc.MODE, ip, chain)

    def _new_chain(
        self, sequence: int, pid: int, version: tuple[int, int], mode: int, ip: int, chain: bytes
    ) -> bytes:
        addresses = list(self._addresses(chain, mode)) or [(mode, ip)]
        # The kernel's frames are the same in every process.
        frames = [
            self._place(sequence, KERNEL, version[1], address)
            if context == Mode.KERNEL
            else self._place(sequence, pid if context == Mode.USER else None, version[0], address)
            for context, address in reversed(addresses)
        ]
        stack = self._stack(sequence, b"".join(frames))
        if self._fresh:
            self._send(
                schema.raw_packet(sequence, nested("TracePacket.interned_data", *self._fresh))
            )
            self._fresh.clear()
        return self._modes.get(mode, b"") + stack

    def _addresses(self, chain: bytes, mode: int) -> Iterator[tuple[int, int]]:
        """Each with the mode that it was reached in, innermost first."""
        for address in struct.unpack(f"{self._order}{len(chain) // 8}Q", chain):
            if address < head.CONTEXT:
                yield mode, address
            else:
                mode = _CONTEXTS.get(address, 0)

    def _new_place(self, sequence: int, owner: int | None, _: int, address: int) -> bytes:
        found = (owner is not None and self._spaces.find(owner, address)) or _NOWHERE
        symbol = self._catalog.symbol(address) if owner == KERNEL else None
        if found.path.startswith(_KERNEL_PATH):
            return self._frame(sequence, _KERNEL_PATH, found.build_id, address, symbol)
        offset = (address - found.start + found.offset) & _U64
        return self._frame(sequence, found.path, found.build_id, offset, symbol)

    def _new_stack(self, sequence: int, frames: bytes) -> bytes:
        iid = self._intern("callstacks", "Callstack", frames)
        return number("PerfSample.callstack_iid", iid)

    def _new_frame(
        self, sequence: int, path: bytes, build_id: bytes, offset: int, symbol: str | None
    ) -> bytes:
        file = as_utf8(path.rpartition(b"/")[2])
        name = name_as_utf8(symbol) if symbol else b"%b+%#x" % (file, offset)
        fields = (
            number("Frame.function_name_id", self._string("function_names", name)),
            number("Frame.mapping_id", self._mapping(sequence, path, build_id)),
            number("Frame.rel_pc", offset),
        )
        return number("Callstack.frame_ids", self._intern("frames", "Frame", *fields))

    def _new_mapping(self, sequence: int, path: bytes, build_id: bytes) -> int:
        """One for each file, wherever it was loaded: a frame's offset counts from its start."""
        build_id = build_id or self._build_ids.get(path, b"")
        fields = [
            number("Mapping.path_string_ids", self._string("mapping_paths", as_utf8(part)))
            for part in path.removeprefix(b"/").split(b"/")
        ]
        fields.append(number("Mapping.build_id", self._string("build_ids", build_id)))
        return self._intern("mappings", "Mapping", *fields)

    def _string(self, table: str, text: bytes) -> int:
        return self._intern(table, "InternedString", nested("InternedString.str", text))

    def _intern(self, table: str, message: str, *fields: bytes) -> int:
        iid = next(self._ids)
        self._fresh.append(nested(f"InternedData.{table}", number(f"{message}.iid", iid), *fields))
        return iid
