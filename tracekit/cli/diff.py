"""Compare what two recordings mean, whatever their version or compression.

The first differences are shown: < is from A, and > from B. The exit status is
0 if there are none, 1 if there are some, and 2 on trouble.

examples:
  tracekit diff old.dat new.dat
  tracekit diff whole.dat stripped.dat --events-only
"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

import tracekit
from tracekit.cli import console, flags

USAGE = "A B [flags]"
FAILURE = 2


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a recording; - is standard input")
    parser.add_argument("b", metavar="B", help="another of the same kind")
    parser.add_argument("--events-only", action="store_true", help="do not compare metadata")
    parser.add_argument(
        "--limit",
        type=int,
        default=10,
        metavar="N",
        help="show up to N differences of metadata and N of events; default: 10",
    )
    flags.add_json(parser)
    flags.add_running(parser)


def run(args: Namespace) -> int:
    with console.progress_bar(args) as progress:
        found = tracekit.diff(
            args.a,
            args.b,
            events_only=args.events_only,
            limit=args.limit,
            threads=args.threads,
            progress=progress,
        )
    with suppress(BrokenPipeError):
        if args.json:
            console.print_json({"equal": not found, "differences": [d._asdict() for d in found]})
        elif found:
            print(*found, sep="\n")
    if not found:
        console.tell(f"the {'events' if args.events_only else 'traces'} are equal", args)
    return 1 if found else 0
