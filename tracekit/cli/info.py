"""Show what a file holds. Without --stats, only its headers and ends are read.

examples:
  tracekit info trace.dat
  tracekit info trace.dat --stats
  tracekit info trace.dat --json
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from tracekit.cli import console, flags
from tracekit.model.text import show_numbers, show_size
from tracekit.model.times import Timescale

USAGE = "IN [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, "IN")
    flags.add_json(parser)
    parser.add_argument("--stats", action="store_true", help="count by event, CPU, task and time")
    flags.add_running(parser)
    flags.add_window(parser)
    flags.add_selection(parser)


def run(args: Namespace) -> None:
    with flags.open_input(args) as whole, console.progress_bar(args) as progress:
        trace = flags.narrowed(whole, args)
        info = trace.info()
        if args.stats:
            info["stats"] = trace.stats(progress=progress)
    if args.json:
        console.print_json(info)
        return
    console.print_table(_facts(info, trace.timescale), "<<")
    print()
    sizes = (
        (part["name"], show_size(part["bytes"]), _about(part) + show_size(part["plain_bytes"]))
        for part in info["sections"]
    )
    console.print_table([("section", "stored", "plain"), *sizes], "<>>")
    if args.stats:
        from tracekit.cli.stats_view import print_stats

        print()
        print_stats(info["stats"], trace.timescale)


def _about(*sections: dict[str, Any]) -> str:
    return "" if all(section["exact"] for section in sections) else "about "


def _facts(info: dict[str, Any], scale: Timescale) -> Iterator[tuple[str, str]]:
    wrapper = f", inside {info['wrapper']}" if info["wrapper"] else ""
    yield "file", f"{info['file']} ({show_size(info['bytes'])}{wrapper})"
    perf = info["kind"] == "perf.data"
    yield "kind", info["kind"] + (f", {info['form']} form" if perf else f" v{info['version']}")
    ratio = f", ratio {_about(*info['sections'])}{info['ratio']:.2f}"
    yield "compression", info["compression"] + (ratio if info["compression"] != "none" else "")
    yield "machine", info["machine"] or "not recorded"
    traits = [f"{info['byte_order']}-endian"]
    if not perf:
        kernel, user = info["long_size"], info["user_long_size"]
        traits += [f"{kernel * 8}-bit kernel"] + [f"{user * 8}-bit recorder"] * (user != kernel)
    yield "", ", ".join(traits + [f"{info['cpus']} CPUs"] * (info["cpus"] is not None))
    if info["recorder"]:
        yield "recorder", info["recorder"]
    yield "clock", info["clock"] + ("" if scale.nanoseconds else " (counts, not seconds)")
    start, end = info["start"], info["end"]
    if start is None:
        yield "time", "not recorded; --stats finds it" if perf else "no events"
    else:
        length = scale.show_duration(max(end - start, 0))
        yield "time", f"{scale.show(start)} to {scale.show(end)} ({length})"
    for event in info.get("events", ()):
        yield "event", f"{event['event']} ({', '.join(event['fields'])})"
    for buffer in info.get("buffers", ()):
        cpus = show_numbers(cpu["cpu"] for cpu in buffer["cpus"])
        pages = f"CPUs {cpus}, pages of {buffer['page_size']} bytes" if cpus else "empty"
        yield "buffer", f"{buffer['name']}: {'latency text' if buffer['latency_text'] else pages}"
