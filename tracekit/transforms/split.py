"""Cutting a recording into pieces that stand alone, and naming their files."""

import os
import re

from tracekit import containers
from tracekit.containers import Recording, is_perf
from tracekit.errors import OutputError, UsageError
from tracekit.io.output import check_target
from tracekit.io.pool import Pool
from tracekit.model.pieces import NUMBER, Split, SplitRequest
from tracekit.tracedat import split as tracedat


def split(
    recording: Recording, request: SplitRequest, pool: Pool, aux: str | None = None
) -> Split[Recording]:
    request.check()
    containers.require_events(recording, "split")
    if is_perf(recording):
        from tracekit.perfdata import split as perfdata

        return perfdata.split(recording, request, pool, aux)
    return tracedat.split(recording, request, pool)


def piece_paths(stem: str, count: int, force: bool) -> list[str]:
    """STEM.0001 and so on, all of one length so that they sort. Fails if they could not all be
    written, or would stand among the pieces of another split."""
    if stem == "-":
        raise UsageError("pieces cannot go to standard output: give the start of their names")
    if os.path.basename(stem) in ("", ".", ".."):
        example = os.path.join(stem, "piece")
        raise UsageError(f"{stem!r} names a directory: give the start of names, such as {example}")
    paths = [f"{stem}.{number:0{max(4, len(str(count)))}}" for number in range(1, count + 1)]
    for path in paths:
        check_target(path, force)
    folder, name = os.path.split(stem)
    try:
        present = {os.path.join(folder, each) for each in os.listdir(folder or ".")}
    except OSError as error:
        raise OutputError(f"{folder or '.'}: {error.strerror}") from None
    pattern = re.compile(re.escape(os.path.join(folder, name)) + rf"\.{NUMBER}")
    ours = {os.path.join(folder, os.path.basename(path)) for path in paths}
    if stale := sorted(filter(pattern.fullmatch, present - ours)):
        raise OutputError(
            f"{stale[0]}: would pass for one of these {count} pieces; "
            "remove the pieces of the earlier split, or choose another name"
        )
    return paths
