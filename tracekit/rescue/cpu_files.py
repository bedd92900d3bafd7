"""The files that a crashed `trace-cmd record` leaves: OUT.cpuN, and OUT.INSTANCE.cpuN.

They hold bare pages. All else comes from another recording of the machine, but for what that
says of its own run.
"""

import os
import re
from collections.abc import Sequence
from functools import partial, reduce

from tracekit import limits
from tracekit.errors import UsageError
from tracekit.ftrace.layout import Part
from tracekit.io.pool import Pool
from tracekit.io.source import Access, Source
from tracekit.rescue.findings import Findings, Salvage
from tracekit.rescue.metadata import borrowed
from tracekit.rescue.stored import plain_pages
from tracekit.rescue.streams import Stored, Streams
from tracekit.tracedat.contents import Claim, cpu_name
from tracekit.tracedat.layout import Id
from tracekit.tracedat.model import Buffer, TraceDat
from tracekit.tracedat.options import top_clock

_NAME = re.compile(r"(?s)(.+)\.cpu([0-9]{1,9})")
_OF_THE_MACHINE = (Id.TRACECLOCK, Id.TSC2NSEC, Id.UNAME, Id.BTF, Id.MODULES)


def is_cpu_file(path: str) -> bool:
    return bool(_NAME.fullmatch(os.path.basename(path)))


def beside(stem: str) -> list[str]:
    """The files that a recording to `stem` has left."""
    folder, name = os.path.split(stem)
    try:
        found = sorted(os.listdir(folder or "."))
    except OSError:
        return []
    return [os.path.join(folder, f) for f in found if f.startswith(f"{name}.") and is_cpu_file(f)]


def _places(paths: Sequence[str]) -> list[tuple[str, int]]:
    """The buffer and the CPU of each file."""
    matches = [_NAME.fullmatch(os.path.basename(path)) for path in paths]
    named = [(match[1], int(match[2])) for match in matches if match]
    if len(named) < len(paths):
        odd = paths[matches.index(None)]
        raise UsageError(f"{odd}: several inputs must be a recorder's files, named like NAME.cpu0")
    # With no file of the top buffer, the usual ending of a recording tells where a name starts.
    shortest = min((prefix for prefix, _ in named), key=len)
    stem = re.sub(r"(?s)(?<=\.dat)\..*", "", shortest)
    places = [(prefix[len(stem) + 1 :], cpu) for prefix, cpu in named]
    seen = set()
    for path, (prefix, _), place in zip(paths, named, places, strict=True):
        if not f"{prefix}.".startswith(f"{stem}."):
            raise UsageError(f"{path}: is not of the same recording as {shortest}")
        if place in seen:
            raise UsageError(f"{path}: {cpu_name(*place)} is given twice")
        if place[1] >= limits.CPUS:
            raise UsageError(f"{path}: CPU {place[1]} is over the limit of {limits.CPUS - 1}")
        seen.add(place)
    return places


def salvage(sources: Sequence[Source], donor: TraceDat, findings: Findings, pool: Pool) -> Salvage:
    places = _places([source.name for source in sources])
    bare = donor.tracing._replace(parts={})
    tracing = borrowed(bare, set(Part), donor.tracing, donor.name, findings)
    findings.inferred.append(f"the clock is taken to be {top_clock(donor)}, as in {donor.name}")
    form = tracing.page_format()
    sizes = {buffer.name: buffer.page_size for buffer in donor.buffers}
    feeds: dict[str, dict[int, tuple[Stored, int]]] = {"": {}}
    for (name, cpu), source in sorted(zip(places, sources, strict=True), key=lambda at: at[0]):
        claim = Claim(0, source.size, cpu_name(name, cpu))
        pages = partial(plain_pages, source, claim, form._replace(size=sizes.get(name, form.size)))
        feeds.setdefault(name, {})[cpu] = pages, source.size
    trace = donor._replace(
        name=sources[0].name,
        tracing=tracing,
        cpu_count=max(donor.cpu_count, *(cpu + 1 for _, cpu in places)),
        options=tuple(option for option in donor.options if option.id in _OF_THE_MACHINE),
        buffers=tuple(Buffer(n, top_clock(donor), sizes.get(n, form.size), ()) for n in feeds),
        access=reduce(Access.common, (source.access for source in sources)),
    )
    return Streams(trace, list(feeds.values()), findings, pool).salvage(True, donor.name)
