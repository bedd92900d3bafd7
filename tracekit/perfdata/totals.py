"""Running totals (`:S`) as steps, and back.

A sample that holds steps means the same wherever it goes. So `split` and `merge` turn totals into
steps, move the samples, and add the steps up again in each result.
"""

from collections.abc import Iterator

from tracekit.io.pool import Pool
from tracekit.model.batch import column
from tracekit.perfdata.counters import counters_of
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.rewrite import with_steps, with_totals
from tracekit.perfdata.samples import Samples
from tracekit.perfdata.walk import Walker


def as_steps(perf: PerfData) -> PerfData:
    return _restated(perf, False)


def as_totals(perf: PerfData) -> PerfData:
    """The inverse of `as_steps`."""
    return _restated(perf, True)


def _restated(perf: PerfData, summed: bool) -> PerfData:
    big = perf.big_endian

    def runs(pool: Pool) -> Iterator[Run]:
        counters, samples = counters_of(perf), Samples(perf.attrs, big)
        assert counters
        totals = column("Q", 0)
        for table in map(Walker(perf.attrs, big).table, perf.runs(pool)):
            readings = counters.read(table, samples.locate(table))
            run = table.run
            yield (
                with_totals(run, readings, totals, big)
                if summed
                else with_steps(run, readings, big)
            )

    return perf._replace(runs=runs) if counters_of(perf) else perf
