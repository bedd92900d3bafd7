"""The list of commands, and each one's parser.

A command is a module with a docstring, which is its help, `USAGE`, `add_flags(parser)` and
`run(args)`, which may return an exit status. Only the chosen one is imported.
"""

import argparse
import re
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from tracekit.errors import UsageError
from tracekit.model.text import suggestion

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
_FORMATTER = partial(argparse.RawDescriptionHelpFormatter, width=80, max_help_position=25)
_WORDING = {
    r"argument (\S+): expected one argument": r"\1 needs a value",
    r"argument (\S+): invalid int value: (.*)": r"\1 \2: give a whole number",
    r"argument (\S+): invalid choice: (.*) \(choose from (.*)\)": r"\1 \2: give one of \3",
    r"argument (\S+): not allowed with argument (\S+)": r"\2 and \1 contradict each other",
    r"the following arguments are required: (.*)": r"missing \1",
}


class _Once(argparse.Action):
    """Stores a value. argparse would let a second one silently replace it."""

    def __call__(
        self, _: object, args: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if flag and (earlier := getattr(args, self.dest)) not in (self.default, value):
            raise UsageError(f"{flag} {earlier} and {flag} {value} contradict each other")
        setattr(args, self.dest, value)


class Parser(argparse.ArgumentParser):
    """Refuses as the rest of tracekit does: with a `UsageError`, which is shown as one line."""

    def __init__(self, prog: str, usage: str, about: str) -> None:
        description, _, examples = about.partition("\n\nexamples:")
        super().__init__(
            prog,
            f"{prog} {usage}",
            description,
            f"examples:{examples}",
            formatter_class=_FORMATTER,
            allow_abbrev=False,
        )
        self.register("action", None, _Once)

    def parse(self, words: list[str]) -> argparse.Namespace:
        if "--" in words:  # argparse forgets it between its two passes
            end = words.index("--")
            words = words[:end] + [re.sub("^-(?=.)", "./-", word) for word in words[end + 1 :]]
        args, rest = self.parse_known_intermixed_args(words)
        if not rest:
            return args
        flag = next((word.partition("=")[0] for word in rest if re.match("-.", word)), None)
        if flag is None:
            raise UsageError(f"one word too many: {rest[0]}; the usage is {self.usage}")
        # Without the dashes, which would make every flag look like every other.
        names = (name[2:] for name in self._option_string_actions if name.startswith("--"))
        near = suggestion(flag.lstrip("-"), names)
        advice = near.replace("mean ", "mean --") or f"; {self.prog} --help lists them"
        raise UsageError(f"no flag {flag}{advice}")

    def error(self, message: str) -> NoReturn:
        for theirs, ours in _WORDING.items():
            if match := re.fullmatch(theirs, message):
                raise UsageError(match.expand(ours))
        raise UsageError(message)


def load(name: str) -> ModuleType:
    return import_module(f"tracekit.cli.{name}")


def command_parser(name: str) -> Parser:
    command = load(name)
    parser = Parser(f"tracekit {name}", command.USAGE, command.__doc__ or "")
    command.add_flags(parser)
    return parser
