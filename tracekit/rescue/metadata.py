"""Testing the tracing data that both containers carry, and borrowing what is lost of it.

Its blocks are text with no checksum, so damage shows only as a wrong length or as bytes that no
kernel writes.
"""

import re
from collections.abc import Mapping
from typing import Any

from tracekit.errors import FormatError, UnsupportedError
from tracekit.ftrace.formats import identify
from tracekit.ftrace.layout import Part
from tracekit.ftrace.pages import PageFormat
from tracekit.ftrace.tracing import TracingData
from tracekit.io.structs import encode
from tracekit.rescue.findings import Findings

FORMATS = {Part.FTRACE_FORMATS, Part.EVENT_FORMATS}
STAND_IN = b'"format lost"'  # the print format of one that stands in for a lost one
# As much of header_page as the real tools need to parse. The types vary between kernels.
_FIELD = rb"(?:\s*field: *\w+ %s;\s*offset:%s;\s*size:%s;(?:\s*signed:\d;)?\n)"
_HEADER_PAGE = b"".join(
    (
        _FIELD % (b"timestamp", b"0", b"8"),
        _FIELD % (b"commit", b"8", b"%d"),
        _FIELD % (b"overwrite", rb"\d+", rb"\d+") + b"?",
        _FIELD % (b"data", b"%d", rb"\d+"),
    )
)
# The real tools find every event's id and pid by the common fields of any one format.
_STRAY_COMMON = re.compile(rb" common_(?:type;\s*offset:[^0]|\w+;\s*offset:[0-9]{3})")
# What they need of a format's lines: the common fields, a blank line, the others, a blank line.
_LINES = rb"(?:[ \t]*field[ :][^;\n]+;\s*offset: ?\d+;\s*size: ?\d+;(?:\s*signed: ?\d;)?\n)*"
_FORMAT = re.compile(rb"name: .+\nID: \d+\nformat:\n%s\n%s\n?(?:print fmt:|\Z)" % (_LINES, _LINES))
_STAND_IN_FORMAT = """\
name: {name}
ID: {kind}
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:u8 raw[];\toffset:8;\tsize:0;\tsigned:0;

print fmt: """


def vetted(tracing: TracingData, findings: Findings) -> tuple[TracingData, set[Part]]:
    """The tracing data without what is garbled, and the blocks that lost something."""
    tracing = tracing._replace(parts=dict(tracing.parts))
    damaged = set()
    for part, block in list(tracing.parts.items()):
        try:
            contents = tracing.read(part)
            form = tracing.page_format() if part == Part.HEADERS else None
        except FormatError as error:
            findings.fault(error)
            contents = kept = None
        else:
            kept = _legible_headers(contents, form) if form else _legible(part, contents)
            if kept == contents:
                continue
            findings.fault(block.error(0, f"the {part.label}: some of the text is garbled"))
        damaged.add(part)
        others = {other: stored for other, stored in tracing.parts.items() if other != part}
        tracing = tracing._replace(parts=others) if kept is None else tracing.replace(part, kept)
    return tracing, damaged


def _legible_headers(contents: Any, form: PageFormat) -> Any:
    """All that header_page says follows from the size of commit, so it can be written anew."""
    if form.old or re.match(_HEADER_PAGE % (form.long_size, form.header_size), contents.page):
        return contents
    return {"page": form.describe(), "event": contents.event}


def _legible(part: Part, contents: Any) -> Any:
    if part == Part.FTRACE_FORMATS:
        return [text for text in contents if _is_format(text)]
    if part == Part.EVENT_FORMATS:
        kept = [(each, _legible(Part.FTRACE_FORMATS, each.formats)) for each in contents]
        return [
            each if formats == each.formats else {"name": each.name, "formats": formats}
            for each, formats in kept
        ]
    if b"\0" not in contents:
        return contents
    return b"".join(line for line in contents.splitlines(keepends=True) if b"\0" not in line)


def _is_format(text: bytes) -> bool:
    shaped = identify(text) and _FORMAT.match(text) and not _STRAY_COMMON.search(text)
    return bool(shaped) and _is_text(text)


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and (data.isascii() or data.decode(errors="ignore").encode() == data)


def with_stand_ins(
    tracing: TracingData, names: Mapping[int, str], findings: Findings
) -> TracingData:
    """With a format for each id in `names`. A name is "system:event", or empty if it is lost."""
    systems: dict[str, list[bytes]] = {}
    for kind, full_name in sorted(names.items()):
        named = re.match(r"(\w+):(\w+)", full_name, re.ASCII)
        system, name = named.groups() if named else ("unknown", f"id_{kind}")
        text = encode(_STAND_IN_FORMAT.format(name=name, kind=kind)) + STAND_IN + b"\n"
        systems.setdefault(system, []).append(text)
    findings.inferred.append(
        f"the formats of {len(names)} kinds of event are lost, so stand-ins show their fields as "
        "raw bytes; --metadata-from can borrow the true ones"
    )
    added = [{"name": system, "formats": texts} for system, texts in systems.items()]
    return tracing.replace(Part.EVENT_FORMATS, [*tracing.read(Part.EVENT_FORMATS), *added])


def borrowed(
    tracing: TracingData, lost: set[Part], donor: TracingData, name: str, findings: Findings
) -> TracingData:
    """The tracing data with the `lost` blocks made good from `donor`, whose file is `name`."""
    if donor.byte_order != tracing.byte_order:
        raise UnsupportedError(f"{name}: is {donor.byte_order}-endian, so from another machine")
    taken = sorted(lost & donor.parts.keys())
    for part in taken:
        if part in FORMATS and part in tracing.parts:
            tracing = tracing.replace(part, _joined_formats(part, tracing, donor))
        else:
            tracing = tracing._replace(parts={**tracing.parts, part: donor.parts[part]})
    if taken:
        labels = ", ".join(part.label for part in taken)
        note = f"borrowed from {name}: {labels}"
        if Part.KALLSYMS in taken or Part.CMDLINES in taken:
            note += "; names of tasks and functions may be wrong, above all after a reboot"
        findings.inferred.append(note)
    return tracing


def _joined_formats(part: Part, own: TracingData, donor: TracingData) -> Any:
    """The formats that are left, and the donor's of other ids."""

    def kind(text: bytes) -> int | None:
        return (identify(text) or (None,))[0]

    if part == Part.FTRACE_FORMATS:
        return list({kind(text): text for text in (*donor.read(part), *own.read(part))}.values())
    by_id = {
        kind(text): (each.name, text)
        for each in (*donor.read(part), *own.read(part))
        for text in each.formats
        if STAND_IN not in text
    }
    systems: dict[str, list[bytes]] = {}
    for system, text in by_id.values():
        systems.setdefault(system, []).append(text)
    return [{"name": system, "formats": texts} for system, texts in systems.items()]
