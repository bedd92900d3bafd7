"""The libraries of the exports are optional, so a failed import says how to get them."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracekit.errors import UnsupportedError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        command = f"pip install 'linux-tracekit[{extra}]'"
        raise UnsupportedError(
            f"this export needs the {extra} extra ({error}): {command}"
        ) from None
