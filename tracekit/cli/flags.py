"""The groups of flags that commands share, each declared once beside the API call that it makes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import tracekit
from tracekit.errors import UsageError

if TYPE_CHECKING:
    from tracekit.api import Trace
    from tracekit.io.pool import Progress

_WINDOW = ("start", "end", "duration", "last", "common_span")
_SELECTION = {
    "events": ("PAT", "keep events by name, system, system:name or glob"),
    "exclude_events": ("PAT", "keep all but these"),
    "cpus": ("LIST", "keep CPUs, such as 0-3,7"),
    "pids": ("LIST", "keep processes, with their threads"),
    "tids": ("LIST", "keep single threads"),
    "comms": ("PAT", "keep tasks by name or glob"),
    "instances": ("NAME", "keep buffers; the main one is top"),
    "where": ("EXPR", "keep events by their fields, in the kernel's syntax"),
}
_OUTPUT: dict[str, dict[str, Any]] = {
    "to": {
        "choices": ("perf.data", "perf.pipe", "trace.dat"),
        "metavar": "KIND",
        "help": "write a perf.data, perf.pipe or trace.dat",
    },
    "file_version": {"type": int, "choices": (6, 7), "help": "write this version of trace.dat"},
    "compression": {
        "choices": ("zstd", "zlib", "lz4", "none", "any"),
        "metavar": "NAME",
        "help": "use zstd, zlib, lz4 or none; any is zstd where the version allows it",
    },
    "level": {"type": int, "metavar": "N", "help": "compress at this level of the codec"},
    "strip": {"action": "store_true", "help": "drop metadata that no event uses"},
    "drop": {
        "action": "append",
        "metavar": "PART",
        "help": "drop kallsyms, printk, tasks, hostname, procmaps, btf, modules or option:N; from "
        "a perf.data, stacks, registers, hostname, cmdline, printk, record:N or feature:N",
    },
    "rename": {
        "action": "append",
        "metavar": "OLD=NEW",
        "help": "rename a buffer; either name may be top",
    },
    "aux": {
        "choices": ("keep", "drop"),
        "help": "keep or drop all of a perf.data's hardware trace, which cannot be cut",
    },
    "keep_state": {
        "action": "store_true",
        "help": "store what was running at the cut, with task names",
    },
    "force": {"action": "store_true", "help": "replace an existing output"},
}
FORM = frozenset(_OUTPUT) - {"aux", "keep_state", "force"}  # the flags that `shaped` applies


def add_paths(parser: ArgumentParser, places: str = "IN OUT", about: str | None = None) -> None:
    """`places` names what is read, and then what is written, if anything."""
    source, *target = places.split()
    usual = "the file to read and the file to write; - is standard input or output"
    about = about or (usual if target else "the file to read; - is standard input")
    parser.add_argument("paths", nargs="*", metavar=places, help=about)
    parser.add_argument("-i", dest="input", metavar=source, help=f"give {source} as a flag")
    if target:
        parser.add_argument("-o", dest="output", metavar="OUT", help="give OUT as a flag")
    parser.set_defaults(places=places)


def paths(args: Namespace) -> list[str]:
    """IN, then OUT if the command has one. Positionals fill the places that flags leave."""
    places = dict(zip(args.places.split(), (args.input, vars(args).get("output")), strict=False))
    rest = list(args.paths)
    found = [rest.pop(0) if path is None and rest else path for path in places.values()]
    if rest:
        raise UsageError(f"one path too many: {rest[0]}; give {args.places}")
    if missing := [place for place, path in zip(places, found, strict=True) if path is None]:
        raise UsageError(f"missing {' and '.join(missing)}: give {args.places}")
    return found


def add_running(parser: ArgumentParser, talks: bool = True) -> None:
    summary = "use N threads; default: the cores, up to 8"
    parser.add_argument("--threads", type=int, metavar="N", help=summary)
    if talks:
        summary = "show no progress bar or summary"
        parser.add_argument("-q", "--quiet", action="store_true", help=summary)


def add_json(parser: ArgumentParser, summary: str = "print one JSON object") -> None:
    parser.add_argument("--json", action="store_true", help=summary)


def open_input(args: Namespace) -> Trace:
    """Open IN. If there is an OUT, it is checked first, and scratch files go beside it."""
    from tracekit.io.output import spool_directory

    source, *target = paths(args)
    spool_dir = spool_directory(target[0]) if target else None
    return tracekit.open(source, spool_dir=spool_dir, threads=args.threads)


def add_window(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "window",
        "T is a time as a report prints it, or +D from the first event. D is a length\n"
        "such as 1.5s or 200ms; a bare one is in the report's unit. Both ends are kept.",
    )
    group.add_argument("--start", metavar="T", help="keep events from T")
    group.add_argument("--end", metavar="T", help="keep events up to T")
    group.add_argument("--duration", metavar="D", help="keep D from --start, or back from --end")
    group.add_argument("--last", metavar="D", help="keep D up to the last event")
    group.add_argument(
        "--common-span", action="store_true", help="start where every wrapped CPU has data"
    )
    summary = "accept a window or selection that holds no event"
    group.add_argument("--allow-empty", action="store_true", help=summary)


def window(args: Namespace) -> dict[str, Any]:
    """The window flags that were given, as arguments of `Trace.trim`."""
    given = {name: getattr(args, name) for name in _WINDOW}
    return {name: value for name, value in given.items() if value not in (None, False)}


def add_selection(parser: ArgumentParser, only: Iterable[str] = _SELECTION) -> None:
    about_tasks = "A task's events include the switches and wakeups that name it."
    group = parser.add_argument_group(
        "selection",
        "Different flags must all match. Repeats of a flag, and comma lists, are\n"
        "alternatives." + f" {about_tasks}" * ("events" in only),
    )
    for name in only:
        metavar, summary = _SELECTION[name]
        flag = "--" + name.removesuffix("s").replace("_", "-")
        group.add_argument(flag, dest=name, action="append", metavar=metavar, help=summary)


def selection(args: Namespace) -> dict[str, Any]:
    """The selection flags that were given, as arguments of `Trace.filter`."""
    return {name: value for name in _SELECTION if (value := getattr(args, name, None))}


def keeps_state(args: Namespace) -> bool:
    if not getattr(args, "keep_state", False):
        return False
    from tracekit.model.drops import Drops
    from tracekit.tracedat.strip import PARTS

    if selection(args):
        raise UsageError("--keep-state needs every event, so it contradicts the selection flags")
    return "tasks" not in Drops.of(args.drop or (), PARTS, "a trace.dat").names


def narrowed(trace: Trace, args: Namespace) -> Trace:
    """The trace within the window and selection flags."""
    # Listing, counting and exporting never look into a hardware trace, so they do not ask.
    aux = getattr(args, "aux", "drop")
    if request := window(args):
        keep = keeps_state(args)
        trace = trace.trim(**request, allow_empty=args.allow_empty, aux=aux, keep_state=keep)
    elif getattr(args, "aux", None) == "drop" and not selection(args):
        trace = trace.trim(0, allow_empty=True, aux=aux)  # all of its time
    if request := selection(args):
        trace = trace.filter(**request, allow_empty=args.allow_empty, aux=aux)
    return trace


def add_output(parser: ArgumentParser, names: Collection[str]) -> None:
    group = parser.add_argument_group("output")
    for name, declaration in _OUTPUT.items():
        if name in names:
            group.add_argument("--" + name.replace("_", "-"), **declaration)


def shaped(trace: Trace, args: Namespace, progress: Progress | None = None) -> Trace:
    """The trace in the form that the output flags ask for."""
    form = Namespace(**dict.fromkeys(FORM) | vars(args))  # a command may offer only some
    if form.file_version or form.to:
        trace = trace.convert(form.file_version, to=form.to)
    if form.compression or form.level is not None:
        trace = trace.compress(form.compression, form.level)
    if form.rename:
        trace = trace.rename(_renames(form.rename))
    if form.drop:
        trace = trace.drop(*form.drop)
    return trace.strip(progress=progress) if form.strip else trace


def _renames(lists: Iterable[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for pair in ",".join(lists).split(","):
        old, _, new = map(str.strip, pair.partition("="))
        if names.setdefault(old, new) != new:
            raise UsageError(f"--rename {old}={names[old]} and {pair} contradict each other")
    return names
