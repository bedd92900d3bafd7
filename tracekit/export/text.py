"""Arrow and protobuf strings must be UTF-8, and a trace's need not be."""

from tracekit.io.structs import encode


def as_utf8(text: bytes) -> bytes:
    """`text`, with each byte that is not UTF-8 written as `\\xNN`."""
    return text if text.isascii() else text.decode("utf-8", "backslashreplace").encode()


def name_as_utf8(name: str) -> bytes:
    return as_utf8(encode(name))
