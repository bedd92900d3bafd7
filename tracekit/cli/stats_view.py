"""The tables of `info --stats`."""

from collections.abc import Callable
from typing import Any

from tracekit.cli import console
from tracekit.model.text import show_size
from tracekit.model.times import Timescale

Row = dict[str, Any]

_LONGEST = 20  # rows of events or tasks; --json has them all
_BAR = 40


def print_stats(stats: Row, scale: Timescale) -> None:
    lost = _lost(stats["lost"])
    print(f"{stats['events']:,} events, {show_size(stats['bytes'])} of payload", end="")
    print(f"; lost: {lost}" if lost else "; none lost")

    def counted(row: Row) -> list[str]:
        share = row["events"] / max(stats["events"], 1)
        return [f"{row['events']:,}", f"{share:.1%}", show_size(row["bytes"])]

    def ranked(what: str, rows: list[Row], label: Callable[[Row], str]) -> None:
        lines = [[label(row), *counted(row)] for row in rows[:_LONGEST]]
        if rest := rows[_LONGEST:]:
            total = {key: sum(row[key] for row in rest) for key in ("events", "bytes")}
            lines.append([f"({len(rest):,} more)", *counted(total)])
        _table([what, "events", "share", "payload"], lines, "<>>>")

    ranked("event", stats["by_event"], lambda row: row["event"])
    cpus = [[_place(row), *counted(row), _lost(row["lost"])] for row in stats["by_cpu"]]
    _table(["CPU", "events", "share", "payload", "lost" if lost else ""], cpus, "<>>><")
    ranked("task", stats["by_task"], _task)

    bins = stats["histogram"]
    most = max((each["events"] for each in bins), default=0)
    bars = [
        [scale.show(each["start"]), f"{each['events']:,}", "#" * -(-each["events"] * _BAR // most)]
        for each in bins
    ]
    _table(["from", "events", f"in each {scale.show_duration(stats['bin_width'])}"], bars, ">><")


def _table(head: list[str], rows: list[list[str]], align: str) -> None:
    if rows:
        print()
        console.print_table([head, *rows], align)


def _place(row: Row) -> str:
    cpu = "unknown" if row["cpu"] is None else str(row["cpu"])
    return cpu if row["instance"] == "top" else f"{cpu} of {row['instance']}"


def _task(row: Row) -> str:
    return "unknown" if row["pid"] is None else f"{row['comm']}-{row['pid']}"


def _lost(lost: Row) -> str:
    if not lost["marks"]:
        return ""
    count = f"{lost['events']:,}"
    if lost["uncounted_marks"]:
        count = f"more than {count}" if lost["events"] else "an unknown number"
    return f"{count} in {console.counted(lost['marks'], 'gap')}"
