"""Decoded events against what trace-cmd prints for real recordings."""

import io
import json
import re
from collections import Counter

import pytest

import tracekit
from tracekit import containers
from tracekit.ftrace.layout import Part
from tracekit.io.raw import COMPILED

from support.corpus import corpus_file, corpus_names
from support.judges import readable, report
from support.traces import recording

LINE = re.compile(r"(.*)-(-?\d+) +\[(\d{3,})\] *(\d+(?:\.\d{9})?): (\S+): *(.*)", re.S)
DECODED = 1000 if COMPILED else 300  # events of a file, besides the first of each kind


def reported(path, *flags):
    """Each event as [head, pid, cpu, time, name, body, dropped line]."""
    events, dropped = [], None
    for line in report(path, *flags)[1:]:
        if match := re.search(r"CPU:\d+ \[(\d*) ?EVENTS DROPPED\]", line):
            dropped = match[1]
        elif match := LINE.match(line):
            head, pid, cpu, time, name, body = match.groups()
            time = int(time.replace(".", ""))
            events.append([head, int(pid), int(cpu), time, name, body, dropped])
            dropped = None
        elif events:
            events[-1][5] += "\n" + line
    return events


def some(events):
    """Enough events to meet every kind, with their indexes."""
    seen = Counter()
    step = len(events) // DECODED + 1
    for index, event in enumerate(events):
        seen[event.name] += 1
        if seen[event.name] <= 3 or index % step == 0:
            yield index, event


def split_fields(body, names):
    pattern = " ?".join(f"{re.escape(name)}=(.*?)" for name in names)
    return dict(zip(names, re.fullmatch(pattern, body, re.S).groups(), strict=True))


def unescaped(text):
    """trace-cmd leaves some of the kernel's escapes in printk strings."""
    return text.replace('\\"', '"').replace("\\t", "\t").replace("\\n", "\n").strip()


def number_agrees(text, value, field, catalog, kallsyms):
    """`report -R` prints a number as the event's print format does."""
    numbers = {0} if text == "(nil)" else {ord(text)} if len(text) == 1 else set()
    for base, digits in ((10, "-?[0-9]+"), (16, "(0x)?[0-9a-fA-F]+"), (8, "[0-7]+")):
        if re.fullmatch(digits, text.strip()):
            numbers.add(int(text, base))
    # A format may print the other sign, or a long as an int.
    if any(
        (n - value) % 2 ** min(8 * field.size, 64 if abs(n) >> 32 else 32) == 0 for n in numbers
    ):
        return True
    if field.name == "e" and value & 0xFF in numbers:  # KVM prints one byte of an I/O APIC entry
        return True
    if (string := catalog.printk(value)) is not None:
        return unescaped(text) == unescaped(string.decode())
    ours, theirs = catalog.symbol(value), text.partition("+")[0]
    if ours == theirs:
        return True
    # Of the names of one address trace-cmd picks any.
    return bool(addresses(ours, kallsyms) & addresses(theirs, kallsyms))


def addresses(name, kallsyms):
    ends = (found.start() for found in re.finditer(rf" {re.escape(name)}\s", kallsyms))
    return {kallsyms[kallsyms.rfind("\n", 0, end) + 1 : end].split()[0] for end in ends}


def bytes_agree(text, value, field, order):
    if isinstance(value, str):
        data = value.encode("utf-8", "surrogateescape")
    else:
        data = b"".join(n.to_bytes(field.item_size, order, signed=field.signed) for n in value)
    if text.startswith("ARRAY["):
        printed = bytes.fromhex(text[6:].rstrip()[:-1].replace(",", ""))
        if isinstance(value, str):
            printed = printed.partition(b"\0")[0]
        if field.place.name == "TAIL":  # it prints the declared length, whatever the record holds
            return printed[: len(data)] == data[: len(printed)]
        return printed == data
    data = data.partition(b"\0")[0]
    printed = text.encode("utf-8", "surrogateescape")
    return printed.strip() == data.strip() or (len(data) == field.size and printed.startswith(data))


@pytest.fixture(scope="module", params=corpus_names(".dat"))
def path(request, tmp_path_factory):
    return readable(corpus_file(request.param), tmp_path_factory.mktemp("copy"))


@pytest.fixture(scope="module")
def events(path):
    with tracekit.open(path) as trace:
        return list(trace.events())


def test_order_and_values(path, events):
    lines = reported(path)
    assert [(e.pid, e.cpu, e.time, e.name) for e in events] == [tuple(x[1:5]) for x in lines]
    for event, (head, *_, dropped) in zip(events, lines, strict=True):
        assert head.lstrip().startswith(event.instance)
        if dropped is not None:  # it hides a mark that a time record follows
            assert str(event.lost.events or "") == dropped
    with recording(path) as trace:
        catalog = containers.catalog(trace)
        formats = {(system, name): kind for kind, system, name in catalog.names()}
        kallsyms = trace.tracing.read(Part.KALLSYMS).decode()
        checked = set()
        for index, event in some(events):
            form = catalog.format(formats[event.system, event.name])
            fields = [field for field in form.fields if field.name in event.fields]
            if any("[" in field.name for field in fields):
                continue  # it cannot print an array of strings
            printed = split_fields(lines[index][5], [field.name for field in fields])
            for field in fields:
                text, value = printed[field.name], event.fields[field.name]
                if field.size == 0 and "[" not in field.declaration and text == "0":
                    continue  # it takes an open-ended array without brackets for an empty number
                if value == "" and event.system == "probes":
                    continue  # for a string that could not be fetched it prints the next one
                if not isinstance(value, int):
                    assert bytes_agree(text, value, field, trace.tracing.byte_order), event
                elif (text, value) not in checked:
                    assert number_agrees(text, value, field, catalog, kallsyms), event
                    checked.add((text, value))


def test_task_names_and_messages(path, events):
    lines = {
        (time, cpu, pid, name): (head, body)
        for head, pid, cpu, time, name, body, _ in reported(path, "-q")
    }
    keys = Counter((e.time, e.cpu, e.pid, e.name) for e in events)
    for event in events:
        key = event.time, event.cpu, event.pid, event.name
        head, body = lines.get(key, ("<...>", None))  # it folds a function's entry and exit
        assert head.endswith(("<...>", event.comm)), event
        if event.name in ("print", "bprint", "bputs") and keys[key] == 1:
            if ">c<" in body or "[FAILED TO PARSE]" in body:
                continue  # it lacks some conversions; see the next test
            text = event.fields.get("text", event.fields.get("buf"))
            assert unescaped(body.partition(":")[2]) == unescaped(text), event


def test_messages_that_trace_cmd_cannot_print():
    with tracekit.open(corpus_file("x86_64-trace-printk.v6.dat")) as trace:
        texts = [event.fields["text"] for event in trace.events() if event.name == "bprint"]
    assert texts[1] == "comm=sh c=a short=0 byte=0 size=0\n"
    assert texts[3] == "mac=02:00:5e:01:02:00 ip=192.0.2.0 width=[     0] [ab      ] [tru] 100%\n"


def test_lines_say_what_the_objects_do(path, events):
    listing, text = io.BytesIO(), io.BytesIO()
    with tracekit.open(path) as trace:
        trace.write_events(listing, json=True)
        trace.write_events(text)
        show = trace.timescale.show
    objects = listing.getvalue().splitlines()
    lines = [line for line in text.getvalue().decode().split("\n")[:-1] if "DROPPED]" not in line]
    assert len(objects) == len(lines) == len(events)
    for index, e in some(events):
        expected = {"time": e.time, "cpu": e.cpu, "pid": e.pid, "comm": e.comm}
        expected |= {"instance": e.instance, "event": f"{e.system}:{e.name}", "fields": e.fields}
        if e.lost:
            expected["lost"] = {"time": e.lost.time, "events": e.lost.events}
        assert json.loads(objects[index]) == expected
        assert f"-{e.pid:<5} [{e.cpu:03}] {show(e.time)}: {e.name}:" in lines[index]
        assert lines[index].isprintable()
