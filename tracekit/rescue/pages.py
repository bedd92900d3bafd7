"""Which pages of a CPU can be trusted.

A page is trusted whole or not at all: damage that shows in one record may have begun in the one
before, and shifts the times of those after. A chunk with no checksum is trusted likewise, since a
wrong byte in it is copied into its other pages.

Blocks are tested whole on the pool, and a sound one is passed on as it is stored. Only one that
fails, or whose times do not follow its neighbours', is taken apart:

    blocks -> pieces -> spills out -> apart where times jump -> stray times out -> chunks whole
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from tracekit.errors import FormatError, TruncatedError
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.walk import walk
from tracekit.io.pool import Pool
from tracekit.model.batch import LOST, SHORT, Batch, column
from tracekit.model.blocks import Block
from tracekit.model.formats import Catalog, Place
from tracekit.rescue.scrutiny import Survey, has_blank_page, survey
from tracekit.rescue.stored import Hole, has_checksum
from tracekit.tracedat.chunks import Chunks
from tracekit.tracedat.span import pages_of

BLANK = "zeros in place of a page"
LONGEST_GAP = 1 << 55  # over a year of nanoseconds, or months of cycles
_LONGEST_STEP_BACK = 1 << 31  # two seconds
_LONGEST_STEP = 1 << 60  # a time extension holds 59 bits, and a longer step starts a page
_LOOKAHEAD = 512  # pages, which are held in memory
_RECURRING = 4  # events of one unknown id, from which on it is only their format that is missing
_UNSEEN = 0xFFFF_FFFF
_COMMON_FIELDS = 8
_SECTOR = 512  # a disk loses whole ones


class Piece(NamedTuple):
    """Sound pages."""

    block: Block
    found: Survey
    chunk: Chunks | None = None  # the one with no checksum that this page is from


class Loss(NamedTuple):
    hole: Hole
    chunk: Chunks | None = None


class Tester:
    """Tests blocks against the formats of one trace. With no catalog, any id passes."""

    def __init__(
        self, catalog: Catalog | None, census: Callable[[], Counter[int]] | None = None
    ) -> None:
        self._catalog = catalog
        self._names = {kind: name for kind, _, name in catalog.names()} if catalog else {}
        self._least = column("I", 1 << 16, _UNSEEN if catalog else 0)
        self._census = census
        self.formatless: dict[int, int] = {}  # the events of each id that recurs with no format
        self.misfits = 0  # pages that walk, but do not suit the formats

    def quick(self, block: Block, form: PageFormat) -> Piece | None:
        """The block as one piece, if all is well with it. Safe on any thread."""
        try:
            batch = walk(block, form)
        except FormatError:
            return None
        found = self._survey(batch)
        sound = found.even and found.misfit < 0 and not has_blank_page(batch.data, form.size)
        return Piece(block, found) if sound else None

    def slow(self, block: Block, form: PageFormat) -> Iterator[Piece | Loss]:
        """What `quick` refused. Whether an id is known must not depend on the threads' timing."""
        pages = list(self.apart(block, form))
        whole = self.quick(block, form) if self.formatless else None
        return iter([whole] if whole else pages)

    def apart(self, block: Block, form: PageFormat) -> Iterator[Piece | Loss]:
        for part in block.parts(form.size):
            chunk = part if isinstance(part, Chunks) and not has_checksum(part) else None
            try:
                pages = pages_of(part, form.size)
            except FormatError as error:
                yield Loss(Hole(error, part.weight))
                continue
            for page in pages:
                try:
                    yield Piece(page, self._page(page, form), chunk)
                except FormatError as error:
                    yield Loss(Hole(error, (part.weight or part.size) // len(pages)), chunk)

    def _page(self, page: Block, form: PageFormat) -> Survey:
        if has_blank_page(page.load(), form.size):
            raise page.error(0, BLANK)
        batch = walk(page, form)
        found = self._survey(batch)
        if found.misfit >= 0 and batch.kind[found.misfit] not in self._names and self._census:
            self._admit(self._census())
            found = self._survey(batch)
        if found.first - found.last > 1 << 63:
            raise page.error(0, "a page's times run past the end of the clock")
        if found.misfit < 0:
            return found
        self.misfits += 1
        kind, size = batch.kind[found.misfit], batch.size[found.misfit]
        cause = f"an event has the id {kind}, which no format has"
        if kind in self._names or kind in self.formatless or kind == SHORT:
            cause = f"{size} bytes are too few for {self._names.get(kind, 'an event')}"
        raise page.error(batch.offset[found.misfit], cause)

    def _admit(self, counts: Counter[int]) -> None:
        self._census = None
        for kind, count in sorted(counts.items()):
            if count >= _RECURRING and 0 < kind < len(self._least) and kind not in self._names:
                self.formatless[kind] = count
                self._least[kind] = _COMMON_FIELDS

    def _survey(self, batch: Batch) -> Survey:
        """Formats are parsed as their events are met."""
        while True:
            found = survey(batch, self._least, LONGEST_GAP)
            kind = batch.kind[found.misfit] if found.misfit >= 0 else LOST
            if not self._catalog or kind not in self._names or kind >= len(self._least):
                return found
            form = self._catalog.format(kind)
            ends = (
                (f.offset + f.size * (f.place != Place.TAIL) for f in form.fields) if form else ()
            )
            self._least[kind] = max(ends, default=0)
            if batch.size[found.misfit] < self._least[kind]:
                return found


def count_kinds(block: Block, form: PageFormat) -> Counter[int]:
    """The events of each kind, in the pages of a block that walk."""
    try:
        return Counter(walk(block, form).kind)
    except FormatError:
        pieces = Tester(None).apart(block, form)
        walked = (walk(each.block, form).kind for each in pieces if isinstance(each, Piece))
        return Counter(chain.from_iterable(walked))


def tested(
    stored: Iterable[Block | Hole], tester: Tester, form: PageFormat, pool: Pool
) -> Iterator[Piece | Loss]:
    """Each block whole if it is sound, or else page by page."""

    def test(item: Block | Hole) -> tuple[Block | Hole, Piece | None]:
        return item, None if isinstance(item, Hole) else tester.quick(item, form)

    for item, piece in pool.map(test, stored):
        if isinstance(item, Hole):
            yield Loss(item)
        else:
            yield from (piece,) if piece else tester.slow(item, form)


def trusted(
    stored: Iterable[Block | Hole], tester: Tester, form: PageFormat, pool: Pool, ordered: bool
) -> Iterator[Piece | Loss]:
    """`ordered` says that the clock cannot be set back."""
    items = _without_spills(tested(stored, tester, form, pool), tester, form)
    if ordered:
        items = _without_stray_times(_apart_at_jumps(items, tester, form))
    return _whole_chunks(items)


def _without_spills(
    items: Iterable[Piece | Loss], tester: Tester, form: PageFormat
) -> Iterator[Piece | Loss]:
    """Damage that began in a page's last record shows only on the next page, and in its tail."""
    for item, after in pairwise(chain(items, [None])):
        garbled = isinstance(after, Loss) and not isinstance(after.hole.error, TruncatedError)
        if garbled and isinstance(item, Piece) and not isinstance(item.block, Chunks):
            page = pages_of(item.block, form.size)[-1]
            used, filled = form.used(page.load()), len(page.load().rstrip(b"\0"))
            zeroed = filled + -filled % _SECTOR + 8 < used
            if zeroed or filled > used + form.long_size:
                yield from list(tester.apart(item.block, form))[:-1]
                error = page.error(min(filled, used), "the damage that follows reaches into a page")
                item = Loss(Hole(error, form.size), item.chunk)
        if item:
            yield item


def timed(item: Piece | Loss) -> Survey | None:
    return item.found if isinstance(item, Piece) and item.found.events else None


def follows(before: Survey, after: Survey) -> bool:
    return 0 <= after.first - before.last <= LONGEST_GAP


def _with_next(items: Iterable[Piece | Loss]) -> Iterator[tuple[Piece | Loss, list[Survey]]]:
    """Each item, and the next two that have events, unless those lie beyond a long gap."""
    held: deque[Piece | Loss] = deque()
    times: deque[Survey] = deque()
    for item in chain(items, [None]):
        if item:
            held.append(item)
            times.extend(filter(None, [timed(item)]))
        while held and (not item or len(times) > 2 or len(held) > _LOOKAHEAD):
            if timed(held[0]):
                times.popleft()
            yield held.popleft(), list(times)


def _apart_at_jumps(
    items: Iterable[Piece | Loss], tester: Tester, form: PageFormat
) -> Iterator[Piece | Loss]:
    before: list[Survey] = []
    for item, coming in _with_next(items):
        if isinstance(item, Piece) and item.found.events:
            near, before = [*before, item.found, *coming[:1]], [item.found]
            if item.block.size > form.size and not all(follows(*two) for two in pairwise(near)):
                yield from tester.apart(item.block, form)
                continue
        yield item


def _without_stray_times(items: Iterable[Piece | Loss]) -> Iterator[Piece | Loss]:
    """Drop a page if the times are in order without it. A step that lasts is the clock's own."""
    kept = seen = None
    for item, coming in _with_next(items):
        if isinstance(item, Piece) and item.found.events:
            stray = _strays(kept, seen, item.found, coming)
            seen = item.found
            if stray:
                error = item.block.error(0, "a page's time does not fit between its neighbours'")
                size = item.block.weight or (0 if item.chunk else item.block.size)
                item = Loss(Hole(error, size), item.chunk)
            else:
                kept = seen
        yield item


def _strays(kept: Survey | None, seen: Survey | None, page: Survey, coming: list[Survey]) -> bool:
    """`kept` is the last page that stayed, and `seen` the last of all.

    Where either of two pages may be the wrong one, both go.
    """
    if coming and seen:
        fits_after = _in_order(page, coming[0])
        return any(
            follows(before, coming[0]) and not (_in_order(before, page) and fits_after)
            for before in (kept, seen)
            if before
        )
    if coming:
        return not any(_is_near(page, after) for after in coming)
    if kept and seen:
        overlaps = not _is_near(seen, page) and page.last >= seen.first
        return overlaps or not _is_near(kept, page)
    return seen is not None and not _is_near(seen, page)


def _in_order(before: Survey, after: Survey) -> bool:
    """Pages overlap where the clock steps back by less than they span."""
    return follows(before, after) or before.first <= after.first <= before.last <= after.last


def _is_near(before: Survey, after: Survey) -> bool:
    """At a CPU's ends no neighbour shows whether a step lasts, so only its size can tell."""
    return -_LONGEST_STEP_BACK < after.first - before.last < _LONGEST_STEP


def _whole_chunks(items: Iterable[Piece | Loss]) -> Iterator[Piece | Loss]:
    for chunk, group in groupby(items, key=lambda item: item.chunk):
        if chunk is None:
            yield from group
            continue
        pages = list(group)
        losses = [Loss(Hole(p.hole.error, chunk.weight)) for p in pages if isinstance(p, Loss)]
        yield from losses[:1] or pages
