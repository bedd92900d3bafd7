"""Show what each CPU and task was doing at a moment.

A ? stands for what the trace does not tell. `tracekit index` makes this quick.

examples:
  tracekit state trace.dat --at 5031.284611
  tracekit state trace.dat --at +1.5s --comm 'ping*' --json
"""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from tracekit.cli import console, flags
from tracekit.model.text import printable
from tracekit.model.times import Timescale

USAGE = "IN --at T [flags]"


def add_flags(parser: ArgumentParser) -> None:
    flags.add_paths(parser, "IN")
    parser.add_argument(
        "--at",
        required=True,
        metavar="T",
        help="show the state at T: a time as a report prints it, or a length from the first "
        "event, such as +1.5s",
    )
    flags.add_json(parser)
    flags.add_running(parser)
    flags.add_selection(parser, only=("cpus", "pids", "tids", "comms"))


def run(args: Namespace) -> None:
    with flags.open_input(args) as trace, console.progress_bar(args) as progress:
        state = trace.state_at(args.at, **flags.selection(args), progress=progress)
    for note in state.notes:
        print(f"tracekit: {printable(note)}", file=sys.stderr)
    if args.json:
        console.print_json(state)
        return
    scale = trace.timescale
    print(f"state at {scale.show(state['time'])}\n")
    cpus = [
        (cpu["cpu"], _told(cpu["pid"]), _told(cpu["comm"]), _time(cpu["since"], scale), _modes(cpu))
        for cpu in state["cpus"]
    ]
    console.print_table([("CPU", "PID", "COMM", "SINCE", "MODE"), *cpus], ">><><")
    print()
    titles = ("PID", "TGID", "PARENT", "COMM", "KIND", "STATUS", "SINCE", "CPU", "CPU TIME", "MODE")
    console.print_table([titles, *(_task(task, scale) for task in state["tasks"])], ">>><<<>>><")


def _task(task: dict[str, Any], scale: Timescale) -> list[object]:
    details = ", ".join(filter(None, (task["letter"], "exiting" * task["exiting"])))
    return [
        *(_told(task[key]) for key in ("pid", "tgid", "parent", "comm", "kind")),
        task["status"] + (f" ({details})" if details else ""),
        _time(task["since"], scale),
        _told(task["cpu"]),
        scale.show_duration(task["cpu_time"]),
        "" if task["status"] == "exited" else _modes(task),
    ]


def _modes(entry: dict[str, Any]) -> str:
    shown = []
    for mode in entry["modes"]:
        which = mode["name"] or mode["number"]
        shown.append(mode["mode"] + ("" if which is None else f" {which}"))
    return " > ".join(shown) or "?"


def _time(time: int | None, scale: Timescale) -> str:
    return "?" if time is None else scale.show(time)


def _told(value: object) -> object:
    return "?" if value is None else value
