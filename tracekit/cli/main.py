"""The entry point: runs the chosen command, and turns its outcome into an exit status."""

import gc
import os
import signal
import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from tracekit.cli.commands import COMMANDS, Parser, command_parser, load
from tracekit.errors import FormatError, TraceError, UsageError
from tracekit.model.text import printable, suggestion
from tracekit.version import __version__

_EXAMPLES = """examples:
  tracekit convert old.dat new.dat
  tracekit trim trace.dat cut.dat --last 200ms
  tracekit COMMAND --help"""


def run() -> NoReturn:
    """The process. Start-up and tear-down are most of a short job, so both are cut."""
    gc.disable()
    _import_construct()
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        status = main(sys.argv[1:])
    except _Stopped as stop:
        # All is cleaned up. Dying of the signal lets a calling shell stop its loop too.
        signal.signal(stop.args[0], signal.SIG_DFL)
        signal.raise_signal(stop.args[0])
        raise
    sys.stderr.flush()
    os._exit(status)


def main(argv: list[str]) -> int:
    try:
        if not argv or argv[0] not in COMMANDS:
            return _without_command(argv)
        args = command_parser(argv[0]).parse(argv[1:])
    except UsageError as error:
        print(f"tracekit: {printable(str(error))}", file=sys.stderr)
        return 2
    command = load(argv[0])
    gc.freeze()
    gc.enable()
    status = 0
    try:
        status = command.run(args) or 0
        sys.stdout.flush()
    except TraceError as error:
        print(f"tracekit: {printable(str(error))}{_advice(error, argv[0])}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else getattr(command, "FAILURE", 1)
    except MemoryError:
        print(f"tracekit: {argv[0]} ran out of memory", file=sys.stderr)
        return getattr(command, "FAILURE", 1)
    except BrokenPipeError:
        return status  # the reader, such as head, has what it wanted
    except OSError as error:
        print(f"tracekit: {error.filename or 'standard output'}: {error.strerror}", file=sys.stderr)
        return getattr(command, "FAILURE", 1)
    return status


def _advice(error: TraceError, command: str) -> str:
    if not isinstance(error, FormatError) or command in ("check", "repair"):
        return ""
    from tracekit.rescue.jobs import would_help

    return "; tracekit repair can keep what is left" if would_help(error) else ""


def _without_command(argv: list[str]) -> int:
    listing = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    about = "Rewrite and inspect trace.dat and perf.data files."
    parser = Parser("tracekit", "COMMAND ...", f"{about}\n\ncommands:\n{listing}\n\n{_EXAMPLES}")
    parser.add_argument("--version", action="store_true", help="show the version and the build")
    if argv and not argv[0].startswith("-"):
        advice = suggestion(argv[0], COMMANDS) or "; tracekit --help lists them"
        raise UsageError(f"no command {argv[0]!r}{advice}")
    if late := next((word for word in argv if word in COMMANDS), None):
        raise UsageError(f"the command comes before its flags: tracekit {late} {argv[0]} ...")
    if not parser.parse(argv).version:
        parser.print_help(sys.stderr)
        return 2
    from tracekit.io.raw import COMPILED

    print(f"tracekit {__version__} ({'compiled' if COMPILED else 'interpreted'})", flush=True)
    return 0


def _fill_closed_streams() -> None:
    """Or the files that we open would take their descriptors. Results then fail to be written."""
    for name, mode in (("stdin", os.O_RDONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY)):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, mode), "w"))


class _Stopped(BaseException):
    pass


def _stop(number: int, _: object) -> None:
    raise _Stopped(number)


def _import_construct() -> None:
    """Half of construct's import time goes on modules for its debugger and for features that we
    never touch. It gets stand-ins, which import the real module if they are ever used."""

    def real(name: str, attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(import_module(name), attribute)

    unused = {"pdb", "hashlib", "inspect", "traceback", "pickle"} - sys.modules.keys()
    for name in unused:
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name])["__getattr__"] = partial(real, name)
    try:
        import_module("construct")
    finally:
        for name in unused:
            del sys.modules[name]
