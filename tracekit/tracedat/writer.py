"""A `TraceDat` to a file. The mirror of `reader`."""

from tracekit.io.pool import Pool
from tracekit.io.sink import Sink
from tracekit.tracedat.blockwriter import BlockWriter
from tracekit.tracedat.fit import fit
from tracekit.tracedat.model import Storage, TraceDat
from tracekit.tracedat.options import option_name
from tracekit.tracedat.private import stow
from tracekit.tracedat.write_v6 import write_v6
from tracekit.tracedat.write_v7 import write_v7


def write(trace: TraceDat, sink: Sink, pool: Pool) -> list[str]:
    """Write the trace in its version and compression. Returns what the user should be told."""
    trace, notes = fit(trace)
    trace, carried = stow(trace)
    pool.begin(trace.weight())
    write_version = write_v6 if trace.version == 6 else write_v7
    write_version(trace, BlockWriter(trace, sink, pool))
    if names := sorted({option_name(o) for o in carried if o.storage != Storage.PRIVATE}):
        drop = f"--drop {','.join(names)} leaves it out"
        notes.append(f"a private option carries {' and '.join(names)}: {drop}")
    if any(option.is_state for option in carried):
        notes.append("a private option carries the state at the cut: --drop tasks leaves it out")
    if trace.compression == "lz4":
        notes.append("trace-cmd cannot read lz4")
    return [*trace.notes, *notes]
