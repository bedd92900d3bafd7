"""Dropping a trace.dat's metadata: what no event uses, or parts by name."""

import re

from tracekit.errors import UsageError
from tracekit.ftrace.layout import EMPTY_PARTS, Part
from tracekit.io.pool import Pool
from tracekit.model.drops import Drops
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Option, TraceDat

PARTS = ("kallsyms", "printk", "tasks", "hostname", "procmaps", "btf", "modules", "option:N")
_BLOCKS = {"kallsyms": Part.KALLSYMS, "printk": Part.PRINTK, "tasks": Part.CMDLINES}
_OPTIONS = {
    "procmaps": {Id.PROCMAPS},
    "btf": {Id.BTF},
    "modules": {Id.MODULES},
    "kallsyms": {Id.BTF, Id.MODULES, Id.LAST_BOOT_INFO},  # which name and place the same symbols
}
_NO_HOST = b"(none)"  # the kernel's own word


def pruned(trace: TraceDat, pool: Pool) -> TraceDat:
    """With only the metadata that its own events use."""
    from tracekit.ftrace.prune import Usage
    from tracekit.tracedat.batches import pids_in

    usage = Usage(trace.tracing)
    return trace._replace(tracing=usage.pruned(pids_in(trace, pool, usage.add)))


def strip(trace: TraceDat, pool: Pool) -> TraceDat:
    result = pruned(trace, pool)
    symbols = trace.payloads(Id.TIME_SHIFT) and trace.tracing.read(Part.KALLSYMS)
    if not symbols:
        return result
    # In a joint report, the host's events take the names of guest addresses from here.
    note = "a guest's symbols stay, for its host's events: --drop kallsyms leaves them out"
    return result._replace(tracing=result.tracing.replace(Part.KALLSYMS, symbols), notes=(note,))


def drop(trace: TraceDat, drops: Drops) -> TraceDat:
    trace = trace.without_state() if "tasks" in drops.names else trace
    ids = drops.numbers["option"].union(*(_OPTIONS.get(name, ()) for name in drops.names))
    held = {option.id for option in trace.options}
    if framing := (ids - held) & {Id.DONE, Id.BUFFER, Id.BUFFER_TEXT, Id.PRIVATE, *Part}:
        raise UsageError(
            f"--drop option:{min(framing)}: that option only locates or carries other parts; "
            "drop those by name"
        )
    tracing = trace.tracing
    for name in drops.names & _BLOCKS.keys():
        tracing = tracing.replace(_BLOCKS[name], EMPTY_PARTS[_BLOCKS[name]])

    def changed(option: Option) -> Option | None:
        if option.id == Id.UNAME and "hostname" in drops.names:
            return option._replace(data=re.sub(rb"(?<= )\S*", _NO_HOST, option.data, count=1))
        if option.id == Id.PROCMAPS and "tasks" in drops.names:
            return option._replace(data=_nameless_maps(option.data))
        return option

    options = [None if option.id in ids else changed(option) for option in trace.options]
    names = None if "tasks" in drops.names else trace.dropped_names
    return trace.with_options(options)._replace(tracing=tracing, dropped_names=names)


def _nameless_maps(maps: bytes) -> bytes:
    """A process's maps without its name, which the path of its program repeats."""
    match = re.match(rb"(\S+ \S+ )(.+)\n", maps)
    if not match:
        return maps
    named = b"(?m)^(\\S+ \\S+ )(.*)"
    return re.sub(named, lambda line: line[1] + line[2].replace(match[2], b"?"), maps)
