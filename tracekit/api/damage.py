"""The jobs that take paths, since a damaged file cannot be opened as a `Trace`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from tracekit.api.trace import Saved, Trace, open
from tracekit.errors import UsageError
from tracekit.io.output import spool_directory
from tracekit.io.pool import Pool, Progress
from tracekit.io.source import Path, path_text
from tracekit.transforms.convert import Form

if TYPE_CHECKING:
    from tracekit.inspect.diff import Difference
    from tracekit.rescue.findings import Report


class Repaired(NamedTuple):
    saved: Saved
    report: Report  # on the input


def check(path: Path, *, threads: int | None = None, progress: Progress | None = None) -> Report:
    """Read all of a recording. Damage is in the report; only what is no recording raises."""
    from tracekit.rescue import jobs

    with Pool(threads, progress) as pool:
        return jobs.check(path_text(path), pool)


def repair(
    path: Path | Sequence[Path],
    out: Path,
    *,
    metadata_from: Path | None = None,
    version: int | None = None,
    compression: str | None = None,
    level: int | None = None,
    force: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Repaired:
    """Write every event of a damaged recording that can be trusted, with a mark for each gap.

    `path` can also be the per-CPU files of a crashed `trace-cmd record`, or their common stem.
    `version`, `compression` and `level` are as for `Trace.convert` and `Trace.compress`.
    """
    from tracekit.rescue import jobs

    given = [path] if isinstance(path, str | bytes) or not isinstance(path, Sequence) else path
    paths, out = list(map(path_text, given)), path_text(out)
    with Pool(threads, progress, spool_directory(out)) as pool:
        form = Form(version, compression, level)
        report, size, written, notes = jobs.repair(paths, out, metadata_from, form, force, pool)
    return Repaired(Saved([out], size, written, notes), report)


def diff(
    a: Path | Trace,
    b: Path | Trace,
    *,
    events_only: bool = False,
    limit: int = 10,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Difference]:
    """How two recordings differ in meaning; empty if they do not.

    The list has up to `limit` differences of metadata, then the first `limit` of events.
    """
    from tracekit.inspect.diff import diff

    if a == b == "-":
        raise UsageError("only one of the two can be standard input")
    with Pool(threads, progress) as pool, ExitStack() as opened:
        left, right = (t if isinstance(t, Trace) else opened.enter_context(open(t)) for t in (a, b))
        return diff(left._recording, right._recording, pool, events_only, limit)
