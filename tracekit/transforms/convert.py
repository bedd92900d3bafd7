"""Choosing the form that a recording is written in. No data is touched until it is."""

from typing import TYPE_CHECKING, NamedTuple

from tracekit.containers import Recording, is_perf
from tracekit.errors import UnsupportedError, UsageError
from tracekit.io.codecs import CODECS
from tracekit.io.pool import Pool

if TYPE_CHECKING:
    from tracekit.perfdata.model import PerfData

COMPRESSIONS = (*CODECS, "none", "any")
CONTAINERS = ("perf.data", "perf.pipe", "trace.dat")


class Form(NamedTuple):
    """What was asked for. None leaves a part as the input has it, as far as the others allow."""

    version: int | None = None
    compression: str | None = None
    level: int | None = None
    to: str | None = None  # one of CONTAINERS

    def then(self, later: "Form") -> "Form":
        """Both requests; where both speak of one thing, the later one stands."""
        base = self._replace(level=None) if later.compression else self
        return base._replace(**{k: v for k, v in later._asdict().items() if v is not None})


def to_container(recording: Recording, to: str, pool: Pool) -> Recording:
    """Only a perf.data that becomes a trace.dat is read here."""
    if to not in CONTAINERS:
        raise UsageError(f"the container must be one of {', '.join(CONTAINERS)}, not {to!r}")
    if not is_perf(recording):
        if to != "trace.dat":
            raise UnsupportedError(f"{recording.name}: a trace.dat cannot become a {to}")
        return recording
    if to == "trace.dat":
        from tracekit.transforms.perf_to_tracedat import to_tracedat

        return to_tracedat(recording, pool)
    from tracekit.perfdata.convert import convert

    return convert(recording, "pipe" if to == "perf.pipe" else "file")


def usual(recording: Recording, asked: Form, pool: Pool) -> Recording:
    """In the form that most readers open, as far as nothing else was asked for."""
    if is_perf(recording):
        recording = to_container(recording, asked.to or "perf.data", pool)
    compression = "none" if is_perf(recording) else "any"
    return convert(recording, Form(compression=compression).then(asked))


def convert(recording: Recording, form: Form) -> Recording:
    if form.version not in (None, 6, 7):
        raise UsageError(f"the file version must be 6 or 7, not {form.version!r}")
    if form.compression not in (None, *COMPRESSIONS):
        known = ", ".join(COMPRESSIONS)
        raise UsageError(f"the compression must be one of {known}, not {form.compression!r}")
    compression = form.compression or recording.compression
    if is_perf(recording):
        return _perf_in_form(recording, form, "zstd" if compression == "any" else compression)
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


def _perf_in_form(perf: "PerfData", form: Form, compression: str) -> "PerfData":
    if form.version:
        raise UsageError("--file-version is for a trace.dat: add --to trace.dat, or leave it out")
    if compression not in ("zstd", "none"):
        raise UsageError(f"a perf.data can be compressed only with zstd, not {compression}")
    _check_level(compression, form.level)
    return perf._replace(compression=compression, level=form.level)


def _check_level(compression: str, level: int | None) -> None:
    if level is None:
        return
    if compression == "none":
        raise UsageError("--level needs a compression, and the output has none")
    CODECS[compression](level)
