from hypothesis import given
from hypothesis import strategies as st

from tracekit.ftrace.aliases import aliases_in, shown, steered


@given(st.lists(st.tuples(st.integers(1, 4), st.none() | st.integers(0, 5)), max_size=40))
def test_a_steered_table_prints_each_choice_and_keeps_each_first(groups):
    def line(address, alias):
        return b"%08x T f%d\n" % (address, alias)

    aliases = {at: [line(at, n) for n in range(count)] for at, (count, _) in enumerate(groups)}
    choices = {at: line(at, n) for at, (_, n) in enumerate(groups) if n is not None}
    found = aliases_in(steered(aliases, choices))
    table = sorted(address for address, lines in found.items() for _ in lines)
    assert {at: shown(table, at, found[at]) for at in choices} == choices
    assert {at: lines[: len(aliases[at])] for at, lines in found.items()} == aliases
