"""Keeping chosen events."""

from tracekit import containers
from tracekit.containers import Recording, is_perf
from tracekit.errors import EmptyError
from tracekit.io.pool import Pool
from tracekit.model.selection import TOP, Selection
from tracekit.model.text import show_numbers, suggestion
from tracekit.tracedat import select as tracedat

_SHOWN = 6  # of the events or tasks that a trace holds


def filter(
    recording: Recording,
    selection: Selection,
    pool: Pool,
    allow_empty: bool = False,
    whole: Recording | None = None,
    aux: str | None = None,
) -> Recording:
    """`whole` is the recording that this one was cut from, if any."""
    selection.check()
    containers.require_events(recording, "filtered")
    if is_perf(recording):
        from tracekit.perfdata import select as perfdata

        result = perfdata.select(recording, selection, pool, aux)
        if not allow_empty and not containers.has_events(result, pool):
            raise _no_match(recording, selection, pool)
        return result
    selector = tracedat.Selector(recording, selection, None if is_perf(whole) else whole)
    if not allow_empty and not selector.finds_event(pool):
        raise _no_match(recording, selection, pool)
    return selector.result()


def _no_match(recording: Recording, selection: Selection, pool: Pool) -> EmptyError:
    return EmptyError(
        f"{recording.name}: no event matches {selection} (--allow-empty accepts that): "
        f"{_holdings(recording, selection, pool)}"
    )


def _holdings(recording: Recording, selection: Selection, pool: Pool) -> str:
    """What the trace does hold, of the sorts that were selected on."""
    catalog = containers.catalog(recording)
    counts = containers.count(recording, catalog, pool)
    if not counts.span():
        return "the trace has no events"
    facts = []
    if selection.events or selection.exclude_events or selection.where:
        facts.append("the events " + _some([f"{name} ({n.events})" for name, n in counts.events()]))
    if selection.cpus or selection.instances:
        cpus: dict[str, list[int]] = {}
        for buffer, cpu, count, _ in counts.streams():
            if count.events and cpu >= 0:
                cpus.setdefault(catalog.instances[buffer] or TOP, []).append(cpu)
        places = [f"CPUs {show_numbers(held)} of {name}" for name, held in cpus.items()]
        facts.append(f"events on {_some(places) or 'no recorded CPU'}")
    if selection.names_tasks:
        tasks = counts.tasks()
        facts.append("the tasks " + _some([f"{name}-{tid}" for tid, name, _ in tasks]))
        names = {name for _, name, _ in tasks}
        missed = [comm for comm in selection.comms if comm not in names]
        facts[-1] += suggestion(missed[0], names) if missed else ""
    return "the trace has " + "; ".join(facts)


def _some(items: list[str]) -> str:
    rest = len(items) - _SHOWN
    return ", ".join(items[:_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
