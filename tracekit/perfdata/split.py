"""Splitting a perf.data into pieces that stand alone.

One pass finds the cuts, and another deals the records out. A piece has its own samples, the maps
and names up to its end, and every round mark, by which `merge` restores the order.

    runs of the input    | 0 | 1 | 2 | 3 | 4 | 5 |
    piece 2 takes        | state |own|own| state |

The state of every run is spooled once. A run that is all one piece's stays where it lies, and any
other is spooled in shares. So no piece reads more than the state and its own records.
"""

from array import array
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice

from tracekit import limits
from tracekit.errors import UnsupportedError, UsageError
from tracekit.io.pool import Pool
from tracekit.io.scratch import Scratch
from tracekit.io.source import Source
from tracekit.model.batch import Batch, column
from tracekit.model.blocks import Lazy
from tracekit.model.pieces import Split, SplitRequest, check_count
from tracekit.model.text import show_numbers, show_size
from tracekit.model.times import LAST_TIME
from tracekit.perfdata import routes
from tracekit.perfdata.backlog import Backlog
from tracekit.perfdata.batches import tables
from tracekit.perfdata.catalog import catalog
from tracekit.perfdata.compression import codec_of, pack
from tracekit.perfdata.framing import stored_runs
from tracekit.perfdata.layout import HEADER_BYTES, Sample
from tracekit.perfdata.lifetimes import DEALT, DEFERRED, LASTING, SAMPLES
from tracekit.perfdata.masks import keep, of_types
from tracekit.perfdata.model import PerfData, Run
from tracekit.perfdata.rounds import Rounds, sort
from tracekit.perfdata.routes import Coverage, Cut, Route, Router
from tracekit.perfdata.span import first_time, is_sorted_by_perf
from tracekit.perfdata.thin import Choice, defers_chains, settle_aux, thinned
from tracekit.perfdata.totals import as_steps, as_totals
from tracekit.perfdata.walk import Table, Walker

_FIRST_PLACE = 1 << 63  # of records in the file. `sort` leaves ties alone above any time
_FRAMING = 64  # bytes, at most, around an attr or a feature
_WORSE = 1.3  # a share of a run compresses less well than the whole
_LEAST_SHARE = 64  # with less of a piece than this for samples, the pieces would be countless
_TRUSTED_BYTES = 16 << 20  # a piece of so many runs has few shares, which the margin covers

Keys = Callable[[Table], "array[int]"]  # for the tables of one pass, in order


def split(
    perf: PerfData, request: SplitRequest, pool: Pool, aux: str | None = None
) -> Split[PerfData]:
    if request.by == "instance":
        raise UsageError(f"{perf.name}: a perf.data has no instances; it can be split --by cpu")
    perf, decoded = settle_aux(perf, aux)
    perf = as_steps(perf)
    passing, lasting = (SAMPLES, 0) if decoded else (DEALT, LASTING)
    notes: list[str] = []
    keys: Keys
    if request.by:
        cpus = _cpus(perf, pool)
        cuts, keys, lasting = [(cpu, 0) for cpu in cpus[1:]], routes.cpu_keys, 0
        notes += [f"in the order of CPUs {show_numbers(cpus)}"] * bool(cpus)
    elif request.every is not None:
        cuts = _by_period(perf, request.period(catalog(perf).timescale), pool)
        keys = lambda table: table.time  # noqa: E731
    elif request.every_events is not None:
        cuts, keys = _by_quota(perf, SAMPLES, request.every_events, False, pool), _order(perf)
    else:
        return _by_size(perf, request.size(), passing, lasting, pool)
    pieces, spools = _dealt(perf, cuts, keys, passing, lasting, pool)
    return Split(pieces, notes, spools)


def _dealt(
    perf: PerfData, cuts: list[Cut], keys: Keys, passing: int, lasting: int, pool: Pool
) -> tuple[Sequence[PerfData], list[Source]]:
    check_count(len(cuts) + 1, perf.name)
    router = Router(cuts, passing, lasting, not is_sorted_by_perf(perf))
    with ExitStack() as failure:
        shares = _Shares(perf, *(failure.enter_context(closing(_Spool(pool))) for _ in range(2)))
        place = _FIRST_PLACE
        for table in tables(perf, pool):
            shares.add(table, router.route(table, keys(table), place))
            place += table.rows
        spools = shares.finish()
        failure.pop_all()
    return Lazy(len(cuts) + 1, shares.piece), spools


def _cpus(perf: PerfData, pool: Pool) -> list[int]:
    if not all(attr.sample_type & Sample.CPU for attr in perf.attrs if attr.period):
        raise UnsupportedError(
            f"{perf.name}: its samples do not name their CPU; "
            "`perf record --sample-cpu` records that"
        )
    coverage = Coverage(SAMPLES, len(perf.attrs))
    for table in tables(perf, pool):
        coverage.add(table._replace(time=column("Q", table.rows, 1)))
    return sorted(coverage.spans().keys() - {-1})


def _by_period(perf: PerfData, period: int, pool: Pool) -> list[Cut]:
    """Periods count from the first sample, and those with none are skipped."""
    origin = first_time(perf, pool) or 1
    starts: set[int] = set()
    for table in tables(perf, pool):
        starts |= routes.periods(table, origin, period)
        check_count(len(starts), perf.name)
    return [(start, 0) for start in sorted(starts)[1:]]


def _by_quota(perf: PerfData, types: int, room: int, in_bytes: bool, pool: Pool) -> list[Cut]:
    with closing(_priced(perf, types, in_bytes, pool)) as rows:
        return list(islice(routes.quota_cuts(rows, room), limits.PIECES))


def _by_size(perf: PerfData, size: int, passing: int, lasting: int, pool: Pool) -> Split[PerfData]:
    """Short compressed pieces defy the estimate, so they are measured, and cut again if need be."""

    def dealt(room: int) -> tuple[Sequence[PerfData], list[Source]]:
        cuts = _by_quota(perf, passing, room, True, pool)
        return _dealt(perf, cuts, _order(perf), passing, lasting, pool)

    head = _head_bytes(perf)
    state = (keep(table, of_types(table, passing, False)) for table in tables(perf, pool))
    repeated = head + _stored_bytes(perf, state)
    room = size - repeated
    while room >= max(size // _LEAST_SHARE, 1):
        pieces, spools = dealt(room)
        if perf.compression == "none" or size >= _TRUSTED_BYTES:
            return Split(pieces, [], spools)
        excess = head + max(_stored_bytes(perf, piece.runs(pool)) for piece in pieces) - size
        if excess <= 0:
            return Split(pieces, [], spools)
        for spool in spools:
            spool.close()
        room = max(min(room - excess, room * 7 // 8), room // 2)
    pieces, spools = dealt(size)
    shown = show_size(repeated)
    note = f"the size counts only samples, as a piece repeats up to {shown} of other data"
    return Split(pieces, [note], spools)


def _order(perf: PerfData, rounds: Rounds | None = None) -> Keys:
    """Keys that give perf's order, with ties in the order of the file."""
    if is_sorted_by_perf(perf):
        return (rounds or Rounds(True)).due
    return lambda table: column("Q", table.rows)


def _priced(perf: PerfData, types: int, in_bytes: bool, pool: Pool) -> Generator[Batch, None, None]:
    """Rows for the records of some types in perf's order, each costing 1 or its stored bytes."""
    rounds = Rounds(True)
    keys = _order(perf, rounds)
    codec = codec_of(perf)
    place = _FIRST_PLACE
    with closing(Backlog(pool.spool_dir)) as backlog:
        for table in tables(perf, pool):
            rate = float(in_bytes)
            if in_bytes and codec:
                plain = keep(table, of_types(table, types))
                packed = pack(table.run, codec, perf.big_endian)
                rate = min(_WORSE * packed.size / max(plain.size, 1), _WORSE)
            backlog.add(sort(*routes.priced(table, types, place, rate), keys(table)))
            place += table.rows
            yield from backlog.release(rounds.shown)
        yield from backlog.release(LAST_TIME)


def _head_bytes(perf: PerfData) -> int:
    """The most that a piece stores besides its records."""
    size = HEADER_BYTES + len(perf.event_types) + 2 * _FRAMING
    size += sum(len(attr.data) + 8 * len(attr.ids) + _FRAMING for attr in perf.attrs)
    return size + sum(block.size + _FRAMING for block in perf.features.values())


def _stored_bytes(perf: PerfData, runs: Iterable[Run]) -> int:
    if codec := codec_of(perf):
        runs = (pack(run, codec, perf.big_endian) for run in runs)
    return sum(run.size + (run.payload.size if run.payload else 0) for run in runs)


class _Spool(Scratch):
    def __init__(self, pool: Pool) -> None:
        super().__init__(pool.spool_dir, "the scratch file for splitting")

    def put(self, run: Run) -> tuple[int, int]:
        start = self.sink.tell()
        self.sink.write(run.data)
        if run.payload:
            for part in run.payload.parts(1):
                self.sink.write(part.load())
        return start, self.sink.tell()


class _Shares:
    """Where each piece's records lie."""

    def __init__(self, perf: PerfData, state: _Spool, dealt: _Spool) -> None:
        self._perf = perf
        self._defers = defers_chains(perf)
        self._input = perf.original.source if perf.original else None
        self._state, self._dealt = state, dealt
        self._numbers = array("I")  # the first piece that needs each record of the state
        self._starts = [(0, 0)]  # of each run's state: in bytes, and in records
        # By piece, four words for each run that it has a share of: the run, whether the share
        # lies in the input, and its start and end.
        self._shares: dict[int, array[int]] = {}

    def add(self, table: Table, route: Route) -> None:
        for piece in sorted(route.pieces):
            share = keep(table, routes.of_piece(route.numbers, route.passing, piece))
            stays = bool(share.verbatim and self._input and share.file == self._input.name)
            place = (share.offset, share.offset + share.size) if stays else self._dealt.put(share)
            self._shares.setdefault(piece, array("Q")).extend(
                (len(self._starts) - 1, stays, *place)
            )
        lasts = route.passing.translate(b"\1" + bytes(255))
        self._numbers.extend(map(route.numbers.__getitem__, routes.rows_in(lasts)))
        self._starts.append((self._state.put(keep(table, lasts))[1], len(self._numbers)))

    def finish(self) -> list[Source]:
        self._state.flush()
        self._dealt.flush()
        return [self._state, self._dealt]

    def piece(self, number: int) -> PerfData:
        perf = self._perf
        words = self._shares.get(number, array("Q"))

        def runs(_: Pool) -> Iterator[Run]:
            done = 0
            for run, stays, start, end in zip(*[iter(words)] * 4, strict=True):
                yield from self._state_between(done, run, number)
                source = self._input if stays and self._input else self._dealt
                yield from stored_runs(source, start, end, perf.big_endian)
                done = run + 1
            yield from self._state_between(done, len(self._starts) - 1, number)

        weight = sum(words[3::4]) - sum(words[2::4]) + self._state.size
        piece = as_totals(perf.with_runs(runs)._replace(stored_bytes=weight, original=None))
        if self._defers:
            return thinned(piece, lambda table, _: Choice(of_types(table, DEFERRED, False)))
        return piece

    def _state_between(self, first: int, end: int, piece: int) -> Iterator[Run]:
        (start, row), (stop, _) = self._starts[first], self._starts[end]
        if start == stop:
            return
        big = self._perf.big_endian
        walker = Walker(self._perf.attrs, big)
        for table in map(walker.table, stored_runs(self._state, start, stop, big)):
            numbers = self._numbers[row : row + table.rows]
            yield keep(table, routes.of_piece(numbers, bytearray(table.rows), piece))
            row += table.rows
