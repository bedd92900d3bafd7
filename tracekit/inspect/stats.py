"""How many events a recording has, of what, where and when. Every event is read."""

from typing import Any

from tracekit import containers
from tracekit.containers import Recording
from tracekit.events.counts import total_loss
from tracekit.io.pool import Pool
from tracekit.model.selection import TOP

Stats = dict[str, Any]  # plain data, as `info --stats --json` prints it under "stats"


def stats(recording: Recording, pool: Pool) -> Stats:
    catalog = containers.catalog(recording)
    counts = containers.count(recording, catalog, pool)
    streams = counts.streams()
    start, end = counts.span() or (None, None)
    width, bins = counts.histogram()
    return {
        "events": sum(count.events for _, _, count, _ in streams),
        "bytes": sum(count.bytes for _, _, count, _ in streams),
        "start": start,
        "end": end,
        "lost": total_loss(loss for _, _, _, loss in streams)._asdict(),
        "by_event": [{"event": name, **count._asdict()} for name, count in counts.events()],
        "by_cpu": [
            {
                "instance": catalog.instances[buffer] or TOP,
                "cpu": cpu if cpu >= 0 else None,
                **count._asdict(),
                "lost": loss._asdict(),
            }
            for buffer, cpu, count, loss in streams
        ],
        "by_task": [
            {"pid": tid if tid >= 0 else None, "comm": name, **count._asdict()}
            for tid, name, count in counts.tasks()
        ],
        "bin_width": width,
        "histogram": [{"start": time, "events": events} for time, events in bins.items()],
    }
