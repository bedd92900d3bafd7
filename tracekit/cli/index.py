"""Save checkpoints in IN.tkidx, so that `tracekit state` replays little of IN.

An earlier index is replaced.

examples:
  tracekit index trace.dat
  tracekit index trace.dat --every-events 10000 --json
"""

from argparse import ArgumentParser, Namespace

from tracekit.api import Saved
from tracekit.cli import console, flags

USAGE = "IN [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, "IN", "the file to index")
    parser.add_argument(
        "--every-events",
        type=int,
        metavar="N",
        help="put checkpoints N events apart; default: 100000 (20000 in a perf.data), or more "
        "to keep the index small",
    )
    flags.add_json(parser, "print the checkpoints as one JSON object")
    parser.add_argument("--force", action="store_true", help="replace a file that is no index")
    flags.add_running(parser)


def run(args: Namespace) -> None:
    with flags.open_input(args) as trace, console.progress_bar(args) as progress:
        index = trace.index(every_events=args.every_events, force=args.force, progress=progress)
    if args.json:
        console.print_json(index)
    checkpoints = console.counted(len(index["checkpoints"]), "checkpoint")
    held = f"{checkpoints} over {console.counted(index['events'], 'event')}"
    console.summarize(Saved([index["path"]], index["bytes"], held, []), args)
