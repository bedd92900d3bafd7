"""Compressed files of simpleperf and hiperf, made readable for perf.

Each of them gives one of perf's features another shape. perf stops reading features there, so it
would never learn that the records are compressed. In a compressed file, the features from that one
up to COMPRESSED therefore lie 224 bits higher, where perf does not look.
"""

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


def notes(perf: PerfData) -> list[str]:
    if shelved(perf).features.keys() == perf.features.keys():
        return []
    return ["its own recorder reads it again only after `tracekit convert` has unpacked it"]
