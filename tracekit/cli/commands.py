"""The list of commands, and each one's parser.

A command is a module with a docstring, which is its help, `USAGE`, `add_flags(parser)` and
`run(args)`, which may return an exit status. Only the chosen one is imported.
"""

import argparse
from functools import partial
from importlib import import_module
from types import ModuleType

COMMANDS = {
    "convert": "change the container, version or compression",
    "trim": "keep a window of time",
    "filter": "keep chosen events",
    "split": "cut into pieces that stand alone",
    "merge": "join pieces or recordings by time",
    "strip": "drop metadata",
    "info": "show what a file holds",
    "events": "print a line for each event",
    "state": "show what was running at a moment",
    "index": "save checkpoints that make state quick",
    "check": "read everything, and list any damage",
    "repair": "keep what can be trusted of a damaged file",
    "diff": "compare what two recordings mean",
    "build": "make a trace from a text spec or a workload",
    "spec": "print the text spec of a trace",
    "export": "write Parquet tables or a Perfetto trace",
    "manicure": "trim, with perf-manicured's flags",
    "completion": "print a shell completion script",
}
# Without a width, argparse imports shutil and three codecs to ask the terminal.
FORMATTER = partial(argparse.RawDescriptionHelpFormatter, width=80)


def load(name: str) -> ModuleType:
    return import_module(f"tracekit.cli.{name}")


def command_parser(name: str) -> argparse.ArgumentParser:
    command = load(name)
    description, _, examples = (command.__doc__ or "").partition("\n\nexample")
    parser = argparse.ArgumentParser(
        prog=f"tracekit {name}",
        usage=f"%(prog)s {command.USAGE}",
        description=description,
        epilog=f"example{examples}",
        formatter_class=FORMATTER,
        allow_abbrev=False,
    )
    command.add_flags(parser)
    return parser
