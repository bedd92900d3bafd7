"""What commands print: results on standard output, progress and summary on standard error."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from tracekit.model.text import printable, show_size

if TYPE_CHECKING:
    from tracekit.api import Saved
    from tracekit.io.pool import Progress

_STARTED = time.monotonic()
_LONG_JOB = 0.5  # seconds before a progress bar is worth its import


@contextmanager
def progress_bar(args: Namespace) -> Iterator[Progress | None]:
    if args.quiet or not sys.stderr.isatty():
        yield None
        return
    bars: list[Any] = []

    def show(done: int, total: int) -> None:
        if not bars and time.monotonic() - _STARTED > _LONG_JOB:
            from tqdm import tqdm

            bar = tqdm(total=total, initial=done, unit="B", unit_scale=True, leave=False)
            bars.append(stack.enter_context(bar))
        for bar in bars:
            bar.total = total
            bar.update(done - bar.n)

    with ExitStack() as stack:
        yield show


def summarize(saved: Saved, args: Namespace) -> None:
    first, *others = ["standard output" if path == "-" else path for path in saved.paths]
    names = f"{len(saved.paths)} files, {first} to {others[-1]}" if others else first
    elapsed = time.monotonic() - _STARTED
    facts = f"wrote {names}: {saved.form}, {show_size(saved.size)}, in {elapsed:.2f} s"
    tell("; ".join([facts, *saved.notes]), args)


def tell(line: str, args: Namespace) -> None:
    if not args.quiet:
        print(printable(line), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))


def print_table(rows: Iterable[Sequence[object]], align: str, indent: str = "") -> None:
    """Rows in columns. `align` has a "<" or ">" for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, align, widths, strict=True)
        print(indent + "  ".join(f"{cell:{side}{width}}" for cell, side, width in columns).rstrip())
