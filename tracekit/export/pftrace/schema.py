"""Perfetto's messages. Every field number comes from here, and so from the `perfetto` package.

What is rare is built with the package's classes. What comes with every event is put together from
tags, which is many times faster.
"""

from functools import cache
from typing import Any

from tracekit.export.extras import needing

with needing("perfetto"):
    from google.protobuf.descriptor import FieldDescriptor
    from perfetto.protos.perfetto.trace import perfetto_trace_pb2

protos: Any = perfetto_trace_pb2
TEXT_TYPES = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES)
VARINT_TYPES = (
    FieldDescriptor.TYPE_INT32,
    FieldDescriptor.TYPE_INT64,
    FieldDescriptor.TYPE_UINT32,
    FieldDescriptor.TYPE_UINT64,
    FieldDescriptor.TYPE_BOOL,
    FieldDescriptor.TYPE_ENUM,
)
EVENTS_SEQUENCE = 1  # interned strings belong to a sequence of packets; samples have their own


def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


@cache
def tag(path: str) -> bytes:
    """What comes before the value of a field such as "TracePacket.timestamp"."""
    message, _, name = path.rpartition(".")
    described = protos.DESCRIPTOR.pool.FindMessageTypeByName(f"perfetto.protos.{message}")
    field = described.fields_by_name[name]
    if field.type not in (*VARINT_TYPES, *TEXT_TYPES, FieldDescriptor.TYPE_MESSAGE):
        raise AssertionError(f"{path} has a fixed size")
    return varint(field.number << 3 | (0 if field.type in VARINT_TYPES else 2))


def number(path: str, value: int) -> bytes:
    return tag(path) + varint(value)


def nested(path: str, *parts: bytes | bytearray) -> bytes:
    """A string, or a message made of encoded fields."""
    body = b"".join(parts)
    return tag(path) + varint(len(body)) + body


def packet(sequence: int = EVENTS_SEQUENCE, **fields: object) -> bytes:
    """A whole packet; its messages are given as dicts. A trace is packets end to end."""
    fields["trusted_packet_sequence_id"] = sequence
    return bytes(protos.Trace(packet=[fields]).SerializeToString())


def raw_packet(sequence: int, *parts: bytes) -> bytes:
    return nested(
        "Trace.packet", number("TracePacket.trusted_packet_sequence_id", sequence), *parts
    )


def opening(sequence: int, **fields: object) -> bytes:
    """The packet that must come first in a sequence."""
    cleared = protos.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
    return packet(sequence, sequence_flags=cleared, **fields)


def interned_string(table: str, iid: int, text: bytes) -> bytes:
    """A field of `InternedData`."""
    parts = number("InternedString.iid", iid), nested("InternedString.str", text)
    return nested(f"InternedData.{table}", *parts)
