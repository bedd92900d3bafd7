from contextlib import closing
from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from tracekit.events.kinds import Kind
from tracekit.export import piles, shelf
from tracekit.export.piles import Pile
from tracekit.export.tables import Table
from tracekit.io.scratch import Scratch


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.integers(1, 25_000)), max_size=40))
def test_piles_come_full_in_order_and_of_few_tables_at_once(small_piles, sizes):
    dealt = [
        Pile(Table(name, Kind("", name)), [bytes([n]) * size], size, size)
        for n, (name, size) in enumerate(sizes)
    ]
    with closing(Scratch(None, "spool")) as spool:
        arranger = shelf.Shelf(spool)
        found = [(pile, arranger.complete) for pile in arranger.arrange(dealt)]

    for name in "abcde":
        mine = [pile for pile, _ in found if pile.table.name == name]
        joined = b"".join(pile.parts[0] for pile in dealt if pile.table.name == name)
        assert b"".join(part for pile in mine for part in pile.parts) == joined
        assert all(pile.rows == pile.size == sum(map(len, pile.parts)) for pile in mine)
        assert all(pile.rows >= piles.PILE_BYTES for pile in mine[:-1])
        assert arranger.rows[name] == len(joined)
    assert len({pile.table for pile, late in found if not late}) <= shelf.OPEN_TABLES
    runs = [table for table, _ in groupby(pile.table for pile, late in found if late)]
    assert len(runs) == len(set(runs))
