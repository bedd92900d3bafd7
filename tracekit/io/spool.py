"""The one kind of scratch file: private, and unlinked from the start."""

from typing import BinaryIO

from tracekit.errors import OutputError


def open_spool(directory: str | None) -> BinaryIO:
    """An unbuffered scratch file in `directory`, or else in TMPDIR."""
    import tempfile

    try:
        return tempfile.TemporaryFile(dir=directory, buffering=0)
    except OSError as error:
        place = directory or tempfile.gettempdir()
        raise OutputError(f"{place}: cannot make a scratch file: {error.strerror}") from None
