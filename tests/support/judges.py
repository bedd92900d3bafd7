"""The real tools. TRACEKIT_TRACE_CMD names another trace-cmd to judge with."""

import os
import re
import subprocess
from pathlib import Path

import tracekit

from .needs import need_tool
from .traces import options_of

TRACE_CMD = os.environ.get("TRACEKIT_TRACE_CMD", "trace-cmd")
# As root, convert and split would mount tracefs.
_UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
_EVENT = re.compile(r"\[(\d{3,})\](?: [^\s\d]\S{4})? *(\d+(?:\.\d{9})?): ")


def trace_cmd(*args, check=True):
    need_tool(TRACE_CMD)
    command = [*_UNPRIVILEGED, TRACE_CMD, *map(str, args)]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert not check or done.returncode == 0, done.stderr
    return done.stdout.decode("utf-8", "surrogateescape")


def report(path, *flags):
    """The lines of `trace-cmd report -t`, by default with `-N -R`.

    An empty clock option makes trace-cmd read memory that it never set, and about one run in 200
    then prints differently. Such a file is run until two runs agree.
    """
    flaky = any(option[:2] == (4, b"") for option in options_of(path))
    seen = []
    while True:
        text = trace_cmd("report", "-t", *(flags or ("-N", "-R")), "-i", path)
        if not flaky or text in seen or len(seen) > 3:
            return text.split("\n")[:-1]
        seen.append(text)


def reported_events(path):
    """Each event of a report as (time, cpu, text), with any dropped-events line in its text.

    What depends on other events is taken out: the indent, the form of character arrays, and
    the end of a short stack.
    """
    events = []
    dropped = ""
    for line in report(path):
        line = re.sub(r"size=(\d+) caller=ARRAY\[(.*)\]", _stack_in_use, line)
        line = re.sub(r"ARRAY\[([0-9a-f, ]*)\]", _array_as_text, line)
        if "EVENTS DROPPED]" in line:
            dropped += line.strip() + "\n"
        elif match := _EVENT.search(line):
            text = dropped + " ".join(line.split())
            events.append((int(match[2].replace(".", "")), int(match[1]), text))
            dropped = ""
        elif events and line.strip():
            time, cpu, text = events.pop()
            events.append((time, cpu, f"{text}\n{line.strip()}"))
    return events


def _stack_in_use(match):
    """trace-cmd prints eight entries, running on into the next record. Longs may be 4 bytes."""
    return f"size={match[1]} caller={match[2][: 16 * int(match[1])]}"


def _array_as_text(match):
    return bytes.fromhex(match[1].replace(",", "")).partition(b"\0")[0].decode("latin-1")


def readable(path, folder):
    """`path`, or for a file that Debian's trace-cmd cannot open, a copy that it can."""
    if "zlib" not in Path(path).name and "vendor" not in Path(path).name:
        return path
    copy = Path(folder) / f"readable-{Path(path).name}"
    with tracekit.open(path) as trace:
        trace.compress("none").save(copy, force=True)
    return copy
