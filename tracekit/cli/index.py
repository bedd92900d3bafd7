"""Save checkpoints in IN.tkidx, so that `tracekit state` replays only a little of IN.

An earlier index is replaced.

examples:
  tracekit index trace.dat
  tracekit index trace.dat --every-events 10000 --json
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli import console, flags
from tracekit.model.text import show_size

USAGE = "IN [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, output=False)
    parser.add_argument(
        "--every-events",
        type=int,
        metavar="N",
        help="between checkpoints; default: about 4 MB of events",
    )
    parser.add_argument("--json", action="store_true", help="print the checkpoints")
    parser.add_argument("--force", action="store_true", help="replace a file that is no index")
    flags.add_running(parser)


def run(args: Namespace) -> None:
    with flags.open_input(args) as trace, console.progress_bar(args) as progress:
        index = trace.index(every_events=args.every_events, force=args.force, progress=progress)
    if args.json:
        console.print_json(index)
    count = len(index["checkpoints"])
    counts = f"{count:,} checkpoint{'s' * (count != 1)} over {index['events']:,} events"
    console.tell(f"wrote {index['path']}: {counts}, {show_size(index['bytes'])}", args)
