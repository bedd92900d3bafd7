"""Which export a name asks for."""

import os
from typing import Literal

from tracekit.containers import Recording
from tracekit.errors import UsageError
from tracekit.io.output import Outputs, check_target
from tracekit.io.pool import Pool

Target = Literal["parquet", "perfetto"]

_SUFFIXES: dict[str, Target] = {
    ".parquet": "parquet",
    ".pftrace": "perfetto",
    ".perfetto-trace": "perfetto",
}


def implied_by(path: str) -> Target | None:
    return _SUFFIXES.get(os.path.splitext(path.rstrip("/"))[1].lower())


def choose(path: str, to: str | None) -> Target:
    implied = implied_by(path)
    if to is None and implied is None:
        raise UsageError(
            f"{path}: end the name in .parquet or .pftrace, or give --to parquet or --to perfetto"
        )
    for target in _SUFFIXES.values():
        if target == (to or implied):
            if implied not in (None, target):
                raise UsageError(f"{path}: the name says {implied}, but --to says {to}")
            return target
    raise UsageError(f"cannot export to {to!r}: the targets are parquet and perfetto")


def check(path: str, to: str | None, force: bool) -> Target:
    """Fail now if this export could not be written later."""
    target = choose(path, to)
    if target == "parquet":
        from tracekit.export.parquet import check_folder

        check_folder(path, force)
    else:
        check_target(path, force)
    return target


def export(
    recording: Recording, path: str, to: str | None, force: bool, pool: Pool
) -> tuple[int, str, list[str]]:
    """The bytes written, what they are, and what the user should be told."""
    if check(path, to, force) == "parquet":
        from tracekit.export.parquet import write

        form = "a folder of Parquet tables"
    else:
        from tracekit.export.pftrace.writer import write

        form = "a Perfetto trace"
    with Outputs(recording.access, force) as outputs:
        notes = write(recording, outputs, path, pool)
    return outputs.size, form, notes
