"""The groups of flags that commands share, each declared once beside the API call that it makes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import tracekit
from tracekit.errors import UsageError

if TYPE_CHECKING:
    from tracekit.api import Trace
    from tracekit.io.pool import Progress

_WINDOW = ("start", "end", "duration", "last", "common_span")
_SELECTION = {
    "events": ("PAT", "keep events by name, system, system:name or glob"),
    "exclude_events": ("PAT", "drop these events"),
    "cpus": ("LIST", "keep CPUs, such as 0-3,7"),
    "pids": ("LIST", "keep processes, with their threads"),
    "tids": ("LIST", "keep single threads"),
    "comms": ("PAT", "keep tasks by name or glob"),
    "instances": ("NAME", "keep buffers; the main one is top"),
    "where": ("EXPR", "keep events by their fields, in the kernel's syntax"),
}


def add_paths(parser: ArgumentParser, output: bool = True) -> None:
    what = "IN and OUT" if output else "the file to read"
    parser.add_argument("paths", nargs="*", metavar="PATH", help=f"{what}; - is a standard stream")
    parser.add_argument("-i", dest="input", metavar="IN", help="the file to read")
    if output:
        parser.add_argument("-o", dest="output", metavar="OUT", help="the file to write")


def paths(args: Namespace) -> list[str]:
    """IN, then OUT if the command has one. Positionals fill the places that flags leave."""
    places = {"IN": args.input} | ({"OUT": args.output} if "output" in args else {})
    rest = list(args.paths)
    found = [rest.pop(0) if path is None and rest else path for path in places.values()]
    if rest:
        raise UsageError(f"one path too many: {rest[0]}")
    if missing := [place for place, path in zip(places, found, strict=True) if path is None]:
        raise UsageError(f"missing {' and '.join(missing)}: give {' '.join(places)}")
    return found


def add_running(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: the cores, up to 8")
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress bar or summary")


def open_input(args: Namespace) -> Trace:
    """Open IN. If there is an OUT, it is checked first, and scratch files go beside it."""
    from tracekit.io.output import spool_directory

    source, *target = paths(args)
    spool_dir = spool_directory(target[0]) if target else None
    return tracekit.open(source, spool_dir=spool_dir, threads=args.threads)


def add_window(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "window",
        "T is a time as a report prints it, or +D from the first event.\n"
        "D is a length such as 1.5s or 200ms. Both ends are included.",
    )
    group.add_argument("--start", metavar="T", help="keep events from T")
    group.add_argument("--end", metavar="T", help="keep events up to T")
    group.add_argument("--duration", metavar="D", help="keep D from --start, or back from --end")
    group.add_argument("--last", metavar="D", help="keep D up to the last event")
    group.add_argument(
        "--common-span", action="store_true", help="start where every wrapped CPU has data"
    )
    group.add_argument("--allow-empty", action="store_true", help="accept matching no event")
    group.add_argument(
        "--aux", choices=("keep", "drop"), help="a perf.data's hardware trace, which cannot be cut"
    )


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


def add_keep_state(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep-state",
        action="store_true",
        help="store the state at the cut, with the names of its tasks",
    )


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
    # Listing and counting never look into a hardware trace, so they need not ask.
    aux = args.aux or (None if "output" in args else "drop")
    if request := window(args):
        keep = keeps_state(args)
        trace = trace.trim(**request, allow_empty=args.allow_empty, aux=aux, keep_state=keep)
    elif args.aux == "drop" and not selection(args):
        trace = trace.trim(0, allow_empty=True, aux=aux)  # all of its time
    if request := selection(args):
        trace = trace.filter(**request, allow_empty=args.allow_empty, aux=aux)
    return trace


def add_output(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--to",
        choices=("perf.data", "perf.pipe", "trace.dat"),
        metavar="KIND",
        help="perf.data, perf.pipe or trace.dat",
    )
    group.add_argument("--file-version", type=int, choices=(6, 7), help="of a trace.dat")
    group.add_argument(
        "--compression",
        choices=("zstd", "zlib", "lz4", "none", "any"),
        metavar="NAME",
        help="zstd, zlib, lz4, none, or any for the best",
    )
    group.add_argument("--level", type=int, metavar="N", help="the compression level")
    group.add_argument("--strip", action="store_true", help="drop metadata that no event uses")
    group.add_argument(
        "--drop",
        action="append",
        metavar="PART",
        help="remove kallsyms, printk, tasks, hostname, procmaps, btf, modules or option:N; from a "
        "perf.data, stacks, registers, hostname, cmdline, printk, record:N or feature:N",
    )
    group.add_argument(
        "--rename", action="append", metavar="OLD=NEW", help="rename a buffer; either may be top"
    )
    group.add_argument("--force", action="store_true", help="replace an existing output")


def shaped(trace: Trace, args: Namespace, progress: Progress | None = None) -> Trace:
    """The trace in the form that the output flags ask for."""
    if args.file_version or args.to:
        trace = trace.convert(args.file_version, to=args.to)
    if args.compression or args.level is not None:
        trace = trace.compress(args.compression, args.level)
    if args.rename:
        trace = trace.rename(dict(pair.partition("=")[::2] for pair in args.rename))
    if args.drop:
        trace = trace.drop(*args.drop)
    return trace.strip(progress=progress) if args.strip else trace
