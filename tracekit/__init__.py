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
    "Difference": "inspect.diff",
    "diff": "api",
    "Problem": "rescue.findings",
    "Report": "rescue.findings",
    "Repaired": "api",
    "check": "api",
    "repair": "api",
    "Event": "events.event",
    "Gap": "events.gaps",
    "Pieces": "api",
    "Saved": "api",
    "State": "state.answer",
    "Trace": "api",
    "merge": "api",
    "open": "api",
    "TraceBuilder": "fixtures.builder",
    "PerfBuilder": "fixtures.perf_builder",
    "from_spec": "fixtures.spec",
    "write_spec": "fixtures.spec",
    "write_suite": "fixtures.suite",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tracekit.api import Pieces as Pieces
    from tracekit.api import Repaired as Repaired
    from tracekit.api import Saved as Saved
    from tracekit.api import Trace as Trace
    from tracekit.api import check as check
    from tracekit.api import diff as diff
    from tracekit.api import merge as merge
    from tracekit.api import open as open
    from tracekit.api import repair as repair
    from tracekit.events.event import Event as Event
    from tracekit.events.gaps import Gap as Gap
    from tracekit.fixtures.builder import TraceBuilder as TraceBuilder
    from tracekit.fixtures.perf_builder import PerfBuilder as PerfBuilder
    from tracekit.fixtures.spec import from_spec as from_spec
    from tracekit.fixtures.spec import write_spec as write_spec
    from tracekit.fixtures.suite import write_suite as write_suite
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
