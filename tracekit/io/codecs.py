"""zstd, zlib and lz4, behind one face. Each releases the GIL and is safe to share by threads."""

import threading
from contextlib import suppress
from typing import Any, ClassVar

from tracekit.errors import UsageError

Data = bytes | bytearray | memoryview
_UNKNOWN_SIZE = -1  # of a zstd frame, as trace-cmd writes them


class CodecError(Exception):
    """Compressed bytes do not give what they should."""


class Codec:
    name: ClassVar[str]
    levels: ClassVar[range]
    magic: ClassVar[bytes]  # how a frame starts

    def __init__(self, level: int | None = None) -> None:
        if level is not None and level not in self.levels:
            span = f"{self.levels[0]} to {self.levels[-1]}"
            raise UsageError(f"{self.name} has no level {level}: its levels are {span}")
        self.level = level

    def version(self) -> str:
        raise NotImplementedError

    def compress(self, data: Data, text: bool = False) -> bytes:
        """One frame, with a checksum. `text` tells metadata from records, for tuning."""
        raise NotImplementedError

    def has_checksum(self, frame: bytes) -> bool:
        """From a frame's first five bytes. zstd and lz4 keep the flag in the same place."""
        return frame.startswith(self.magic) and any(flags & 4 for flags in frame[4:5])

    def _inflate(self, data: Data, size: int) -> bytes:
        raise NotImplementedError

    def decompress(self, data: Data, size: int) -> bytes:
        """Exactly `size` bytes; more than that is never produced."""
        plain = self._inflate(data, size)
        if len(plain) != size:
            amount = "more" if len(plain) > size else len(plain)
            raise CodecError(f"it should unpack to {size} bytes, but gives {amount}")
        return plain


class Zstd(Codec):
    name = "zstd"
    levels = range(-7, 23)
    magic = b"\x28\xb5\x2f\xfd"

    def __init__(self, level: int | None = None) -> None:
        import zstandard

        super().__init__(level)
        self._zstd = zstandard
        self._contexts = threading.local()

    def version(self) -> str:
        return ".".join(map(str, self._zstd.ZSTD_VERSION))

    def _context(self, use: str) -> Any:
        contexts = vars(self._contexts)
        if use not in contexts:
            contexts[use] = self._new_context(use)
        return contexts[use]

    def _new_context(self, use: str) -> Any:
        zstd = self._zstd
        if use == "inflate":
            return zstd.ZstdDecompressor(max_window_size=1 << 31)
        if self.level is not None or use == "text":
            level = 1 if self.level is None else self.level
            return zstd.ZstdCompressor(level=level, write_checksum=True)
        # Records repeat in long runs: a small table and long matches are faster and no larger.
        tuned = zstd.ZstdCompressionParameters(
            strategy=zstd.STRATEGY_FAST, hash_log=13, min_match=7, window_log=17, write_checksum=1
        )
        return zstd.ZstdCompressor(compression_params=tuned)

    def compress(self, data: Data, text: bool = False) -> bytes:
        frame: bytes = self._context("text" if text else "records").compress(data)
        return frame

    def _inflate(self, data: Data, size: int) -> bytes:
        context = self._context("inflate")
        # One whole frame is the usual case. This call allocates what the frame's header says.
        with suppress(self._zstd.ZstdError):
            if size and self._zstd.frame_content_size(data) in (size, _UNKNOWN_SIZE):
                plain: bytes = context.decompress(data, size, allow_extra_data=False)
                if len(plain) == size:
                    return plain
        try:
            reader = context.stream_reader(data, read_size=len(data) or 1, read_across_frames=True)
            plain = bytes(reader.read(size + 1))
            # That reader bounds its output, but does not mind a last frame that is cut short.
            while data and len(plain) == size:
                frame = context.decompressobj()
                frame.decompress(data)
                if not frame.eof:
                    raise CodecError("it is cut short, or stray bytes follow it")
                data = frame.unused_data
        except self._zstd.ZstdError as error:
            raise CodecError(str(error)) from None
        return plain


class Zlib(Codec):
    name = "zlib"
    levels = range(10)
    magic = b"\x78"

    def has_checksum(self, frame: bytes) -> bool:
        return True

    def version(self) -> str:
        import zlib

        return zlib.ZLIB_RUNTIME_VERSION

    def compress(self, data: Data, text: bool = False) -> bytes:
        import zlib

        return zlib.compress(data, 6 if self.level is None else self.level)

    def _inflate(self, data: Data, size: int) -> bytes:
        import zlib

        return _bounded(zlib.decompressobj(), zlib.error, data, size)


class Lz4(Codec):
    name = "lz4"
    levels = range(17)
    magic = b"\x04\x22\x4d\x18"

    def version(self) -> str:
        import lz4

        return str(lz4.library_version_string())

    def compress(self, data: Data, text: bool = False) -> bytes:
        import lz4.frame

        frame: bytes = lz4.frame.compress(data, self.level or 0, content_checksum=True)
        return frame

    def _inflate(self, data: Data, size: int) -> bytes:
        import lz4.frame

        return _bounded(lz4.frame.LZ4FrameDecompressor(), RuntimeError, data, size)


def _bounded(decoder: Any, failure: type[Exception], data: Data, size: int) -> bytes:
    try:
        plain: bytes = decoder.decompress(data, size + 1)
    except failure as error:
        raise CodecError(str(error)) from None
    if len(plain) <= size and (not decoder.eof or decoder.unused_data):
        raise CodecError("stray bytes follow it" if decoder.eof else "it is cut short")
    return plain


CODECS: dict[str, type[Codec]] = {codec.name: codec for codec in (Zstd, Zlib, Lz4)}
