"""How a recording is to be split, and what comes of it."""

import re
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from tracekit import limits
from tracekit.errors import UnsupportedError, UsageError
from tracekit.io.source import Source
from tracekit.model.times import Time, Timescale

T = TypeVar("T", covariant=True)
NUMBER = "[0-9]{4,6}"  # ends the name of a piece


class SplitRequest(NamedTuple):
    every: Time | None = None
    every_events: int | None = None
    every_bytes: int | str | None = None
    by: str | None = None

    def check(self) -> None:
        given = [name for name, value in self._asdict().items() if value is not None]
        if len(given) != 1:
            raise UsageError("give one of --every, --every-events, --every-bytes and --by")
        if self.by not in (None, "cpu", "instance"):
            raise UsageError(f"--by takes cpu or instance, not {self.by!r}")
        check_every_events(self.every_events)

    def period(self, scale: Timescale) -> int:
        assert self.every is not None
        if period := scale.duration(self.every, "--every"):
            return period
        raise UsageError("--every takes a length of time above 0")

    def size(self) -> int:
        """As split(1) reads it: K, M and G count in 1024s, and kB, MB and GB in 1000s."""
        syntax = r"([0-9]{1,18})(?:\.([0-9]{1,9}))? *(?:([kmgt])(i?b?)|b?)"
        match = re.fullmatch(syntax, str(self.every_bytes).strip().lower())
        if match and not isinstance(self.every_bytes, float):
            whole, decimals, prefix, suffix = match.groups("")
            scale: int = (1000 if suffix == "b" else 1024) ** " kmgt".index(prefix or " ")
            if size := min(int(int(whole + decimals) * scale // 10 ** len(decimals)), 2**55):
                return size
        raise UsageError(f"cannot read --every-bytes {self.every_bytes!r}: write it like 20MB")


class Split(NamedTuple, Generic[T]):
    pieces: Sequence[T]
    notes: list[str]  # for the user
    spools: list[Source]  # to be closed with the input


def check_every_events(events: int | None) -> None:
    if events is not None and (
        not hasattr(events, "__index__") or isinstance(events, bool) or not 0 < events < 2**63
    ):
        raise UsageError(f"--every-events takes a whole number above 0, not {events!r}")


def check_count(pieces: int, file: str) -> None:
    if pieces > limits.PIECES:
        raise UnsupportedError(f"{file}: that makes more than the limit of {limits.PIECES} pieces")


def piece_number(path: str) -> int | None:
    match = re.fullmatch(rf"(?s).+\.({NUMBER})", path)
    return int(match[1]) if match else None
