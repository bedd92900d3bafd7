"""Keeping a window of time."""

from typing import TYPE_CHECKING

from tracekit import containers
from tracekit.containers import Recording, is_perf
from tracekit.errors import EmptyError
from tracekit.io.pool import Pool
from tracekit.model.window import Landmarks, Window, WindowRequest
from tracekit.tracedat import cut as tracedat

if TYPE_CHECKING:
    from tracekit.state.history import History


def trim(
    recording: Recording,
    request: WindowRequest,
    pool: Pool,
    allow_empty: bool,
    aux: str | None = None,
    history: "History | None" = None,
) -> Recording:
    """With the recording's `history`, the result keeps the state at its start."""
    containers.require_events(recording, "trimmed")
    window = _resolve(recording, request, pool)
    result: Recording
    if is_perf(recording):
        from tracekit.perfdata import cut as perfdata

        result = perfdata.cut(recording, window, aux)
    else:
        result = tracedat.cut(recording, window)
    if not allow_empty and not containers.has_events(result, pool):
        scale = containers.timescale(recording)
        asked = f"no event from {window.show(scale)}: " if window != Window() else ""
        held = _holdings(recording, pool)
        raise EmptyError(f"{recording.name}: {asked}{held}; --allow-empty accepts that")
    return history.keep_in_cut(result, window) if history else result


def _resolve(recording: Recording, request: WindowRequest, pool: Pool) -> Window:
    def first() -> int:
        return containers.first_time(recording, pool) or 0

    def common_start() -> int:
        start = containers.common_start(recording, pool)
        return first() if start is None else start

    marks = Landmarks(first, lambda: containers.last_time(recording, pool) or 0, common_start)
    return request.resolve(containers.timescale(recording), marks)


def _holdings(recording: Recording, pool: Pool) -> str:
    first, last = containers.first_time(recording, pool), containers.last_time(recording, pool)
    if first is None or last is None:
        return "the trace has no events"
    scale = containers.timescale(recording)
    length = scale.show_duration(max(last - first, 0))
    return f"the trace runs from {scale.show(first)} to {scale.show(last)} ({length})"
