import pytest

from tracekit.errors import UsageError
from tracekit.model.selection import Selection


def test_nothing_selected_is_false():
    assert not Selection.of()
    assert not Selection.of(exclude_events=[])
    assert Selection.of(cpus=0)


@pytest.mark.parametrize(
    "given",
    ["0-3,7", " 0 - 3 , 7, ", "7\n0 1 2 3\n", [0, 1, "2-3", 7], [range(4), 7], {7, "0-2", "1-3"}],
)
def test_numbers_as_users_write_them(given):
    cpus = Selection.of(cpus=given).cpus
    assert str(cpus) == "0-3,7"
    assert [cpu for cpu in range(10) if cpu in cpus] == [0, 1, 2, 3, 7]


def test_names_are_split_at_commas_but_expressions_are_not():
    chosen = Selection.of(events=["a, b", "c"], comms="x,y", instances="", where='s == "a,b"')
    assert chosen.events == ("a", "b", "c")
    assert chosen.comms == ("x", "y", "x,y")
    assert chosen.instances == ("top",)
    assert chosen.where == ('s == "a,b"',)


def test_shown_as_flags():
    chosen = Selection.of(exclude_events="irq*", pids=[3, 4], where="a > 1")
    assert str(chosen) == "--exclude-event 'irq*' --pid 3-4 --where 'a > 1'"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"pids": "bash"}, "--comm selects"),
        ({"pids": []}, "empty list"),
        ({"pids": ""}, "no number"),
        ({"pids": -1}, "not from 0"),
        ({"tids": 2**31}, "not from 0"),
        ({"cpus": "3-1"}, "backwards"),
        ({"cpus": 1.0}, "cannot read"),
        ({"cpus": True}, "cannot read"),
        ({"events": ","}, "no name"),
        ({"events": 5}, "takes text"),
    ],
)
def test_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        Selection.of(**given)
