"""Trim a perf.data with the flags of perf-manicured.

Times are nanoseconds, as the profiled program read them from its own clock.
START, read at the top of main, is taken to be the first COMM record with a
time. The window ends 1 ms after END. The summary shows it in perf's times.

examples:
  tracekit manicure -s 8141000000000 -b 8143000000000 -e 8144000000000
  tracekit manicure -i run.data -o cut.data -b 2000000000 -e 3000000000
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli import flags, pipeline
from tracekit.io.output import check_target

USAGE = "[-i IN] [-o OUT] [-s START] [-b BEGIN] [-e END] [flags]"


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-i",
        dest="input",
        metavar="IN",
        default="perf.data",
        help="the file to read; default: %(default)s",
    )
    add(
        "-o",
        dest="output",
        metavar="OUT",
        default="perf.data.manicured",
        help="the file to write; default: %(default)s",
    )
    add("-s", dest="start", metavar="START", default=0, help="when the program began; default: 0")
    add("-b", dest="begin", metavar="BEGIN", help="keep samples from BEGIN; default: START")
    add("-e", dest="end", metavar="END", help="keep samples up to END; default: all")
    add("--allow-empty", action="store_true", help="accept a window that holds no sample")
    parser.set_defaults(paths=(), places="IN OUT")
    flags.add_running(parser)
    flags.add_output(parser, pipeline.OUTPUT - {"file_version", "rename"})


def run(args: Namespace) -> None:
    check_target(args.output, args.force)
    with flags.open_input(args) as trace:
        cut = trace.manicure(
            args.start, args.begin, args.end, allow_empty=args.allow_empty, aux=args.aux
        )
        pipeline.finish(cut, args.output, args)
