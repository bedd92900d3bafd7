"""Whole-file compression around a trace: gzip, xz, zstd and lz4."""

from collections.abc import Iterator
from io import BufferedReader

_MAGICS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd starts with a skippable frame
    b"\x04\x22\x4d\x18": "lz4",
}
_PIECE = 1 << 18


class BrokenWrapperError(Exception):
    """The wrapper is damaged or cut short. Carries the codec's own words."""


def wrapper_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGICS.items() if head.startswith(magic)), None)


def unwrap(file: BufferedReader, wrapper: str | None) -> Iterator[bytes]:
    """The plain bytes of `file`, in pieces of bounded size."""
    import gzip
    import lzma
    import zlib

    import lz4.frame
    import zstandard

    openers = {"gzip": gzip.open, "xz": lzma.open, "lz4": lz4.frame.open}
    broken = (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError, RuntimeError)
    try:
        if wrapper == "zstd":
            yield from _unzstd(file)
        else:
            plain = openers[wrapper](file) if wrapper else file
            while piece := plain.read1(_PIECE):
                yield piece
    except EOFError:
        raise BrokenWrapperError(f"the {wrapper} wrapper is truncated") from None
    except broken as error:
        raise BrokenWrapperError(f"the {wrapper} wrapper is damaged: {error}") from None


def _unzstd(file: BufferedReader) -> Iterator[bytes]:
    # zstandard's file reader takes a cut frame for a whole one, so frames are followed here.
    import zstandard

    decoder = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    frame = decoder.decompressobj()
    # Input comes in small steps because the output of one step has no other bound.
    while data := file.read(1024):
        while data:
            if frame.eof:
                frame = decoder.decompressobj()
            yield frame.decompress(data)
            data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError
