"""A thin front whose functions and methods call the layers below."""

from tracekit.api.trace import Saved as Saved
from tracekit.api.trace import Trace as Trace
from tracekit.api.trace import open as open
