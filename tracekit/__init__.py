"""Convert, compress, cut and rescue trace.dat and perf.data files.

Names are imported on first use, so that importing the package costs nothing.
"""

from tracekit.errors import ClashError as ClashError
from tracekit.errors import EmptyError as EmptyError
from tracekit.errors import FieldError as FieldError
from tracekit.errors import FormatError as FormatError
from tracekit.errors import InputError as InputError
from tracekit.errors import LimitError as LimitError
from tracekit.errors import NotATraceError as NotATraceError
from tracekit.errors import OutputError as OutputError
from tracekit.errors import SpecError as SpecError
from tracekit.errors import TraceError as TraceError
from tracekit.errors import TruncatedError as TruncatedError
from tracekit.errors import UnsupportedError as UnsupportedError
from tracekit.errors import UsageError as UsageError
from tracekit.version import __version__ as __version__

_HOMES = {
    "Repaired": "api.damage",
    "check": "api.damage",
    "diff": "api.damage",
    "repair": "api.damage",
    "Pieces": "api.trace",
    "Saved": "api.trace",
    "Trace": "api.trace",
    "merge": "api.trace",
    "open": "api.trace",
    "Event": "events.event",
    "Gap": "events.gaps",
    "TraceBuilder": "fixtures.tracedat.builder",
    "PerfBuilder": "fixtures.perfdata.builder",
    "from_spec": "fixtures.specs.front",
    "write_spec": "fixtures.specs.front",
    "write_suite": "fixtures.suite",
    "Difference": "inspect.diff",
    "Problem": "rescue.findings",
    "Report": "rescue.findings",
    "State": "state.answer",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracekit.api.damage import Repaired as Repaired
    from tracekit.api.damage import check as check
    from tracekit.api.damage import diff as diff
    from tracekit.api.damage import repair as repair
    from tracekit.api.trace import Pieces as Pieces
    from tracekit.api.trace import Saved as Saved
    from tracekit.api.trace import Trace as Trace
    from tracekit.api.trace import merge as merge
    from tracekit.api.trace import open as open
    from tracekit.events.event import Event as Event
    from tracekit.events.gaps import Gap as Gap
    from tracekit.fixtures.perfdata.builder import PerfBuilder as PerfBuilder
    from tracekit.fixtures.specs.front import from_spec as from_spec
    from tracekit.fixtures.specs.front import write_spec as write_spec
    from tracekit.fixtures.suite import write_suite as write_suite
    from tracekit.fixtures.tracedat.builder import TraceBuilder as TraceBuilder
    from tracekit.inspect.diff import Difference as Difference
    from tracekit.rescue.findings import Problem as Problem
    from tracekit.rescue.findings import Report as Report
    from tracekit.state.answer import State as State
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'tracekit' has no attribute {name!r}")
        return getattr(__import__(f"tracekit.{_HOMES[name]}", fromlist=[name]), name)

    def __dir__():
        return sorted({*globals(), *_HOMES})
