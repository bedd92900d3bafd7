"""Print a script that completes commands, flags and file names in a shell.

examples:
  tracekit completion bash > ~/.local/share/bash-completion/completions/tracekit
  tracekit completion zsh > ~/.zfunc/_tracekit
"""

from argparse import ArgumentParser, Namespace

from tracekit.cli.commands import COMMANDS, command_parser

USAGE = "SHELL"
_PATHS = {"IN", "IN...", "OUT", "SPEC", "DIR", "OTHER", "A", "B"}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=("bash", "zsh", "tcsh"), metavar="SHELL", help="bash, zsh or tcsh"
    )


def run(args: Namespace) -> None:
    import shtab

    whole = ArgumentParser(prog="tracekit")
    whole.add_argument("--version", action="store_true")
    commands = whole.add_subparsers()
    for name, summary in COMMANDS.items():
        parser = commands.add_parser(
            name, parents=[command_parser(name)], add_help=False, help=summary
        )
        for action in parser._actions:
            if str(action.metavar).split()[0] in _PATHS:
                vars(action)["complete"] = shtab.FILE
    print(shtab.complete(whole, args.shell))
