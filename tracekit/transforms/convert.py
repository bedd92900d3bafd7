"""Choosing the form that a recording is written in. No data is touched until it is."""

from typing import NamedTuple

from tracekit.containers import Recording
from tracekit.errors import UsageError
from tracekit.io.codecs import CODECS

COMPRESSIONS = (*CODECS, "none", "any")


class Form(NamedTuple):
    """What was asked for. None leaves a part as the input has it, as far as the others allow."""

    version: int | None = None
    compression: str | None = None
    level: int | None = None

    def then(self, later: "Form") -> "Form":
        """Both requests; where both speak of one thing, the later one stands."""
        base = self._replace(level=None) if later.compression else self
        return base._replace(**{k: v for k, v in later._asdict().items() if v is not None})


def convert(recording: Recording, form: Form) -> Recording:
    if form.version not in (None, 6, 7):
        raise UsageError(f"the file version must be 6 or 7, not {form.version!r}")
    if form.compression not in (None, *COMPRESSIONS):
        known = ", ".join(COMPRESSIONS)
        raise UsageError(f"the compression must be one of {known}, not {form.compression!r}")
    compression = form.compression or recording.compression
    if form.version == 6:
        if form.compression in CODECS:
            raise UsageError(
                f"--file-version 6 and --compression {form.compression} contradict each other: "
                "only version 7 can be compressed"
            )
        compression = "none"
    elif compression == "any":
        compression = "zstd"
    version = form.version or (recording.version if compression == "none" else 7)
    _check_level(compression, form.level)
    return recording._replace(version=version, compression=compression, level=form.level)


def _check_level(compression: str, level: int | None) -> None:
    if level is None:
        return
    if compression == "none":
        raise UsageError("--level needs a compression, and the output has none")
    CODECS[compression](level)
