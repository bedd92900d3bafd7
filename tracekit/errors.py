"""Every failure that a caller can meet."""


class TraceError(Exception):
    """The base of all tracekit's errors."""


class UsageError(TraceError, ValueError):
    """An argument is malformed, or contradicts another."""


class InputError(TraceError):
    """The input cannot be read at all."""


class OutputError(TraceError):
    """The output cannot be written."""


class UnsupportedError(TraceError):
    """The job cannot be done right on this trace."""


class ClashError(UnsupportedError):
    """Two recordings cannot be merged."""

    def __init__(self, first: str, second: str, cause: str) -> None:
        super().__init__(first, second, cause)

    def __str__(self) -> str:
        return "cannot merge {} and {}: {}".format(*self.args)


class EmptyError(TraceError):
    """A window or selection matches no event."""


class FieldError(TraceError):
    """A field of one event lies outside its record. Other events can still be read."""


class SpecError(TraceError):
    """A spec does not describe a trace."""


class FormatError(TraceError):
    """The bytes of a file cannot be right."""

    def __init__(self, file: str, offset: int, cause: str) -> None:
        super().__init__(file, offset, cause)
        self.file = file
        self.offset = offset
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.file}: offset {self.offset}: {self.cause}"


class NotATraceError(FormatError):
    """The file is of no kind that tracekit knows."""


class TruncatedError(FormatError):
    """The file ends before its contents do."""


class LimitError(FormatError):
    """A count or size is beyond what tracekit accepts."""
