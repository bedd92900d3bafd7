"""Where the files of simpleperf and hiperf need care: their symbols, and their compression.

Each of them gives one of perf's features another shape. perf stops reading features there, so it
would never learn that the records are compressed. In a compressed file, the features from that one
up to COMPRESSED therefore lie 224 bits higher, where perf does not look.
"""

from collections.abc import Container

from tracekit.perfdata.layout import Feature
from tracekit.perfdata.model import PerfData

_SHELF = 224
_HIPERF_FEATURES = range(192, _SHELF)


def _unread(perf: PerfData) -> range:
    if any(bit in _HIPERF_FEATURES for bit in perf.features):
        return range(Feature.CMDLINE, Feature.COMPRESSED)
    if Feature.SIMPLEPERF_META_INFO in perf.features:
        return range(Feature.AUXTRACE, Feature.AUXTRACE + 1)
    return range(0)


def _moved(perf: PerfData, bits: range, by: int) -> PerfData:
    if perf.compression == "none" or perf.form != "file":
        return perf
    features = {bit + by * (bit in bits): block for bit, block in perf.features.items()}
    return perf._replace(features=features)


def shelved(perf: PerfData) -> PerfData:
    return _moved(perf, _unread(perf), _SHELF)


def unshelved(perf: PerfData) -> PerfData:
    bits = _unread(perf)
    return _moved(perf, range(bits.start + _SHELF, bits.stop + _SHELF), -_SHELF)


def without_symbols(perf: PerfData, paths: Container[bytes]) -> PerfData:
    """simpleperf stores the symbols of each file that was hit: a u32 size, and then that much."""
    if Feature.SIMPLEPERF_META_INFO not in perf.features:
        return perf
    for bit in perf.features.keys() & {Feature.SIMPLEPERF_FILE, Feature.SIMPLEPERF_FILE2}:
        data, at, kept = perf.features[bit].load(), 0, []
        while at < len(data):
            entry = data[at : at + 4 + int.from_bytes(data[at : at + 4], perf.byte_order)]
            kept += [entry] * (_symbols_path(bit, entry[4:]) not in paths)
            at += len(entry)
        perf = perf.with_feature(bit, b"".join(kept))
    return perf


def _symbols_path(bit: int, entry: bytes) -> bytes:
    if bit == Feature.SIMPLEPERF_FILE:
        return entry.partition(b"\0")[0]
    # A protobuf message, which opens with the path. Its length takes one byte or two.
    low, high = entry[1:3].ljust(2, b"\0")
    start, size = (2, low) if low < 0x80 else (3, low - 0x80 + (high << 7))
    return entry[start : start + size]


def notes(perf: PerfData) -> list[str]:
    if perf.form == "pipe" and any(bit in _HIPERF_FEATURES for bit in perf.features):
        return ["perf stops at hiperf's features in a pipe, though not in a file"]
    if shelved(perf).features.keys() == perf.features.keys():
        return []
    return ["its own recorder reads it again only after `tracekit convert` has unpacked it"]
