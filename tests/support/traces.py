"""Small traces with one kind of event, and a look inside any trace.dat."""

import struct
from contextlib import contextmanager

import tracekit
from tracekit import containers
from tracekit.io.pool import Pool
from tracekit.model.batch import LOST

TICK_ID = 300
TICK_FORMAT = f"""name: tick
ID: {TICK_ID}
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:u32 n;\toffset:8;\tsize:4;\tsigned:0;

print fmt: "n=%u", REC->n
"""


class Ticks(tracekit.TraceBuilder):
    """A builder of numbered events."""

    def __init__(self, **machine):
        super().__init__(**machine)
        self.prefix = ">" if machine.get("byte_order") == "big" else "<"
        self.ticked = 0
        self.format_text("demo", TICK_FORMAT).task(42, "ticker")

    def payload(self, n, tail=b""):
        return struct.pack(f"{self.prefix}HBBiI", TICK_ID, 0, 0, 42, n) + tail

    def ticks(self, times, cpu=0, instance="", tail=b""):
        for time in times:
            self.record(time, self.payload(self.ticked, tail), cpu, instance)
            self.ticked += 1
        return self

    def saved(self, path):
        self.build().save(path)
        return path


@contextmanager
def recording(path):
    found, sources = containers.read(path, None)
    try:
        yield found
    finally:
        for source in sources:
            source.close()


def options_of(path):
    with recording(path) as trace:
        return trace.options


def pages_of(path):
    """The bytes of each stream, by (buffer name, CPU)."""
    with recording(path) as trace, Pool(1) as pool:
        return {
            (buffer.name, stream.cpu): b"".join(block.load() for block in stream.blocks(pool))
            for buffer in trace.buffers
            for stream in buffer.streams
        }


def rows_of(path):
    """(buffer, CPU, displayed time, payload) in file order; a mark's payload is ("lost", count)."""
    with recording(path) as trace, Pool(1) as pool:
        order = trace.tracing.byte_order

        def row(batch, i):
            payload = batch.payload(i)
            if batch.kind[i] == LOST:
                payload = ("lost", int.from_bytes(payload, order) if payload else None)
            return trace.buffers[batch.buffer[i]].name, batch.cpu[i], batch.time[i], payload

        batches = containers.scan(trace, pool, lambda batch: batch)
        return [row(batch, i) for batch in batches for i in range(batch.rows)]
