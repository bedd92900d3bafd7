"""Whether two recordings mean the same, whatever their version, compression or packing."""

from itertools import islice

from tracekit.containers import Recording, is_perf
from tracekit.errors import UnsupportedError, UsageError
from tracekit.inspect.diff_facts import Difference as Difference
from tracekit.inspect.diff_facts import compare_facts
from tracekit.io.pool import Pool


def diff(a: Recording, b: Recording, pool: Pool, events_only: bool, limit: int) -> list[Difference]:
    """Up to `limit` differences of metadata, then up to `limit` of events."""
    if limit < 1:
        raise UsageError(f"--limit takes a whole number above 0, not {limit}")
    if not is_perf(a) and not is_perf(b):
        from tracekit.inspect import diff_dat

        facts = () if events_only else compare_facts(diff_dat.facts(a), diff_dat.facts(b))
        return [*islice(facts, limit), *diff_dat.events(a, b, pool, limit)]
    if is_perf(a) and is_perf(b):
        from tracekit.inspect import diff_perf

        facts = () if events_only else compare_facts(diff_perf.facts(a), diff_perf.facts(b))
        return [*islice(facts, limit), *diff_perf.events(a, b, pool, events_only, limit)]
    raise UnsupportedError(
        f"{a.name} and {b.name}: a trace.dat and a perf.data cannot be compared; "
        "convert the perf.data to a trace.dat first"
    )
