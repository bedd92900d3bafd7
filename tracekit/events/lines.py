"""Listing events: batches are rendered on the pool, and their lines written in order."""

import re
from collections.abc import Iterable
from threading import local
from typing import BinaryIO

from tracekit.events.gaps import Gap, Gaps
from tracekit.events.kinds import Kinds
from tracekit.events.render import Renderer
from tracekit.events.styles import Json, Text
from tracekit.io.pool import Pool
from tracekit.model.batch import Batch
from tracekit.model.formats import Catalog
from tracekit.model.text import printable, show_numbers

_MOST_AHEAD = 4  # batches; more would only wait for the one thread that merges and writes
_MOST_LEARNT = 4 << 20  # a trace can name tasks and addresses without end


def write_lines(
    catalog: Catalog,
    batches: Iterable[Batch],
    pool: Pool,
    file: BinaryIO,
    json: bool = False,
) -> list[str]:
    """Write a line in UTF-8 for each event of named batches. Returns what the lines do not say."""
    style = Json(catalog) if json else Text(catalog)
    kinds, gaps, mine = Kinds(catalog), Gaps(catalog), local()

    def task(job: tuple[Batch, dict[int, Gap]]) -> tuple[bytes, int]:
        batch, before = job
        if not hasattr(mine, "renderer") or mine.renderer.learnt() > _MOST_LEARNT:
            mine.renderer = Renderer(style, kinds)
        renderer: Renderer = mine.renderer
        return renderer.render(batch, style.marks(batch, before))

    jobs = ((batch, gaps.before(batch)) for batch in batches)
    faults = 0
    for lines, faulty in pool.map(task, jobs, ahead=min(pool.threads + 1, _MOST_AHEAD)):
        _write(file, lines)
        faults += faulty
    notes = []
    if faults:
        notes.append(f"{catalog.name}: events with a field outside their record: {faults}")
    if json and gaps.left():
        cpus = show_numbers({gap.cpu for gap in gaps.left()})
        notes.append(f"{catalog.name}: events were lost after the last one listed on CPU {cpus}")
    return notes


def write_text(pieces: Iterable[str], file: BinaryIO) -> bool:
    """Write text from a trace, keeping only its newlines and tabs raw. False if there is none."""
    found = False
    for piece in pieces:
        safe = re.sub(r"[^\t\n -~]+", lambda odd: printable(odd[0]), piece)
        _write(file, safe.encode())
        found = True
    return found


def _write(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:  # an unbuffered file may take only a part
        rest = rest[file.write(rest) :]
