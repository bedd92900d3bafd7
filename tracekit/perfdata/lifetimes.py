"""Which records tell of a moment, and which of something that lasts, such as a map or a name.

Each is a `type_set` of the kernel's types. A type that is not known may be one that lasts.
"""

from tracekit.perfdata.layout import Record
from tracekit.perfdata.walk import type_set

SAMPLES = type_set([Record.SAMPLE])
DEFERRED = type_set([Record.CALLCHAIN_DEFERRED])  # the rest of a sample's call chain
MOMENTS = DEFERRED | type_set(
    (Record.THROTTLE, Record.UNTHROTTLE, Record.READ, Record.SWITCH, Record.SWITCH_CPU_WIDE)
)
PASSING = SAMPLES | MOMENTS | type_set((Record.LOST, Record.LOST_SAMPLES))
LASTING = type_set(range(Record.ATTR)) & ~PASSING
# What goes to just one piece of a split. A deferred chain is offered to all: its sample's keeps it.
DEALT = PASSING & ~DEFERRED
