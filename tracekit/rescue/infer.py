"""Giving pages back to their CPUs, where a table is lost or wrong.

Rows that cannot be right are dropped. Then the stretches that no row covers are searched for runs
of pages. Recorders write CPUs in order, so the runs go in order to the CPUs that have no row, but
for those whose statistics say that they were empty.

    table   | CPU 0 |  ?  ?  ?  ?  ?  ?  ?  ? | CPU 3 |
    time      /////   ////////  /////////////   /////     a step back starts a run
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from tracekit import limits
from tracekit.errors import FormatError
from tracekit.ftrace.pages import PageFormat
from tracekit.io.pool import Pool
from tracekit.model.blocks import BLOCK_BYTES, Block, Extent, Memory
from tracekit.rescue.findings import Findings
from tracekit.rescue.pages import Piece, Tester, follows, tested
from tracekit.rescue.stored import COUNT_BYTES, Hole, chunks_between, plain_pages
from tracekit.rescue.tables import statistics
from tracekit.tracedat.contents import Claim, Contents, Table, cpu_name
from tracekit.tracedat.read_v7 import V7Reader

_PAGE = 4096

Run = tuple[int, int]  # where it starts and ends


class Inference:
    def __init__(self, contents: Contents, form: PageFormat, findings: Findings, pool: Pool):
        self._contents = contents
        self._source = contents.source
        self._form = form
        self._findings = findings
        self._pool = pool
        self._tester = Tester(None)
        self._statistics = statistics(contents)
        starts = {claim.offset for claim in contents.claims} | {t.start for t in contents.tables}
        self._barriers = sorted({min(at, self._source.size) for at in starts} | {self._source.size})

    def completed(self, table: Table) -> Table:
        """The table with rows that can be right, for all the pages that are there."""
        if table.buffer.latency or table.start >= self._source.size:
            return table
        end = self._barrier_after(table.start)
        if not table.claims and table.buffer.name and self._contents.version == 7:
            table = self._with_page_size(table, end)
        claims = self._possible_rows(table)
        here = sorted((c, cpu) for cpu, c in claims.items() if c.offset < self._source.size)
        listed = {cpu for _, cpu in here}
        edges = [(Claim(table.start, 0, ""), -1), *here, (Claim(end, 0, ""), limits.CPUS)]
        counts = self._statistics.get(table.buffer.name, {})
        for (before, low), (after, high) in pairwise(edges):
            if after.offset - before.end <= 2 * COUNT_BYTES:
                continue
            known = range(low + 1, min(high, self._contents.cpu_count))
            free = [cpu for cpu in known if cpu not in listed and counts.get(cpu) != 0]
            runs = list(self._runs(table, before.end, after.offset, [counts.get(c) for c in free]))
            if runs and low >= 0 and (runs[0][0] < before.end or not free):
                claims[low] = before._replace(size=runs.pop(0)[1] - before.offset)
                self._fault(before.end, f"{before.what} goes on past the size in its table")
            self._assign(table, claims, runs, free)
        return table._replace(claims=dict(sorted(claims.items())))

    def _barrier_after(self, offset: int) -> int:
        """Where the next thing that is no CPU's data starts, or else the file's end."""
        return self._barriers[min(bisect_right(self._barriers, offset), len(self._barriers) - 1)]

    def _fault(self, offset: int, cause: str) -> None:
        self._findings.fault(self._source.error(offset, cause))

    def _possible_rows(self, table: Table) -> dict[int, Claim]:
        unit = 1 if table.compressed else min(table.buffer.page_size, _PAGE)
        claims = dict(table.claims)
        rows = sorted((claim, cpu) for cpu, claim in claims.items())
        wrong = {cpu for (a, i), (b, j) in pairwise(rows) if a.end > b.offset for cpu in (i, j)}
        for claim, cpu in rows:
            barrier = self._barrier_after(claim.offset)
            crosses = barrier < min(claim.end, self._source.size)
            if cpu in wrong or crosses or claim.offset % unit or claim.offset < table.start:
                self._fault(table.start, f"the place that the table gives {claim.what} is wrong")
                del claims[cpu]
        return claims

    def _assign(
        self, table: Table, claims: dict[int, Claim], runs: list[Run], free: list[int]
    ) -> None:
        contents, name = self._contents, table.buffer.name
        if runs and not self._findings.problems:
            self._fault(runs[0][0], "no table lists the pages that lie here")
        for start, end in runs:
            if not free and contents.cpu_count == limits.CPUS:
                break
            cpu = free.pop(0) if free else contents.cpu_count
            contents.cpu_count = max(contents.cpu_count, cpu + 1)
            claims[cpu] = Claim(start, end - start, cpu_name(name, cpu))
            self._findings.inferred.append(
                f"the pages from offset {start} to {min(end, self._source.size)} are given to "
                f"{claims[cpu].what}, by their order in the file"
            )

    def unreached(self, table: Table) -> Table:
        """The table of a buffer that was cut, with a row for each later CPU that had events."""
        size, last = self._source.size, max(table.claims, default=-1)
        counts = self._statistics.get(table.buffer.name, {})
        later = [c for c, n in counts.items() if n and last < c < limits.CPUS]
        if self._barrier_after(table.start) < size:
            return table
        self._contents.cpu_count = max([self._contents.cpu_count, *(cpu + 1 for cpu in later)])
        rows = {cpu: Claim(size, 1, cpu_name(table.buffer.name, cpu)) for cpu in sorted(later)}
        return table._replace(claims=table.claims | rows)

    def _runs(self, table: Table, start: int, end: int, counts: list[int | None]) -> Iterator[Run]:
        """A first run that starts before `start` goes on from the data before it."""
        if table.compressed:
            runs = list(self._chunk_runs(table, start, end))
        else:
            runs = list(self._page_runs(table, start, end, counts))
        if runs and end == self._source.size and self._is_cut(table):
            runs[-1] = runs[-1][0], end + 1
        return iter(runs)

    def _is_cut(self, table: Table) -> bool:
        """Whether the file may end inside this buffer's data."""
        if not isinstance(self._contents, V7Reader):
            return not table.claims or len(table.claims) < self._contents.cpu_count
        sections = [s for s in self._contents.sections.values() if s.body == table.start]
        return not any(s.size and s.end <= self._source.size for s in sections)

    def _chunk_runs(self, table: Table, start: int, end: int) -> Iterator[Run]:
        """A CPU starts with a count: on a page in trace-cmd's files, and anywhere in ours."""
        run, at = None, start
        for chunk in chunks_between(self._contents.framing(table, "a CPU"), start, end):
            if isinstance(chunk, Hole):
                continue
            count = chunk.offset - COUNT_BYTES
            # A size from trace-cmd before 3.2 is one count short, so that is no sign at `start`.
            abuts = count == at and (run or not table.claims or start % _PAGE == 0)
            if count >= at and (abuts or count % _PAGE == 0):
                yield from [(run, at)] if run else ()
                run = count
            run = run or (count if start == table.start else start - 1)
            at = chunk.offset + chunk.weight
        yield from [(run, at)] if run else ()

    def _page_runs(
        self, table: Table, start: int, end: int, counts: list[int | None]
    ) -> Iterator[Run]:
        form = self._form._replace(size=table.buffer.page_size)
        at = start + -start % form.size
        size = max(end - at, 0)
        size -= 0 if end == self._source.size else size % form.size
        blocks = plain_pages(self._source, Claim(at, size, ""), form)
        items = tested(blocks, self._tester, form, self._pool)
        expected = iter(counts)
        run, last, limit = 0, None, counts[0] if counts else None
        reached, events, full = at, 0, True
        pending = [items]
        while pending:
            item = next(pending[-1], None)
            if item is None:
                pending.pop()
            if not isinstance(item, Piece) or not item.found.events:
                continue
            if limit and len(pending) == 1 and events < limit < events + item.found.events:
                pending.append(self._tester.apart(item.block, form))
                continue
            offset = item.block.place(0)[1]
            if not last or not follows(last, item.found) or (events == limit and not full):
                yield from [(run, offset)] if run else ()
                run, events, limit = offset if run else at, 0, next(expected, None)
            last, reached = item.found, offset + item.block.size
            events += item.found.events
            full = events != limit or self._is_full(reached - form.size, form)
        yield from [(run, reached)] if run else ()

    def _is_full(self, page: int, form: PageFormat) -> bool:
        """A CPU's last page seldom is."""
        return form.used(self._source.read(page, form.header_size)) > form.size - 128

    def _with_page_size(self, table: Table, end: int) -> Table:
        """An instance may have a page size of its own: the one in which most pages are sound."""

        def sound(size: int) -> int:
            form = self._form._replace(size=size)
            pieces = self._tester.apart(sample(size), form)
            return sum(each.found.events for each in pieces if isinstance(each, Piece))

        def sample(size: int) -> Block:
            if first:
                data = first.load()
                return Memory(data[: len(data) // size * size])
            at = table.start + -table.start % size
            return Extent(self._source, at, max(min(end - at, BLOCK_BYTES), 0) // size * size)

        first = None
        if table.compressed:
            small = table._replace(buffer=table.buffer._replace(page_size=_PAGE))
            chunks = chunks_between(self._contents.framing(small, "a CPU"), table.start, end)
            first = next((chunk for chunk in chunks if not isinstance(chunk, Hole)), None)
        sizes = [table.buffer.page_size, *(_PAGE << shift for shift in range(8))]
        with suppress(FormatError):
            size = max(sizes, key=sound)
            if size != table.buffer.page_size:
                name = table.buffer.name
                self._findings.inferred.append(f"instance {name} has pages of {size} bytes")
            return table._replace(buffer=table.buffer._replace(page_size=size))
        return table
