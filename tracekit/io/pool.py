"""The threads and the progress count of one job."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

from tracekit.errors import UsageError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[int, int], None]  # bytes of input done, and in all

_DEFAULT_THREADS = 8  # more only queue behind the disk, and each holds buffers
_WORTH_THREADS = 0.012  # seconds of work; starting the pool costs about half as much


class Pool:
    """Runs tasks on threads and hands the results on in order, with few of them in flight.

    Only the job's own thread calls `map`, and a task never waits for another, so maps can feed
    each other. `spool_dir` is where the job's scratch files go.
    """

    def __init__(
        self,
        threads: int | None = None,
        progress: Progress | None = None,
        spool_dir: str | None = None,
    ) -> None:
        if threads is not None and not 1 <= threads <= 256:
            raise UsageError(f"the number of threads must be from 1 to 256, not {threads}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.threads = threads or min(cores or 1, _DEFAULT_THREADS)
        self.spool_dir = spool_dir
        self._progress = progress
        self._done = self._total = 0
        self._worked = 0.0
        self._executor: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None

    def begin(self, total: int) -> None:
        """Start counting a pass over `total` bytes of input."""
        self._done, self._total = 0, total
        # Once glibc has freed a block this large, it keeps freed buffers for reuse. Until then it
        # hands them back to the kernel, and each of a pass's buffers is faulted in afresh.
        bytes(8 << 20)

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._progress:
            self._progress(min(self._done, self._total), self._total)

    def map(self, task: Callable[[T], R], items: Iterable[T], ahead: int = 0) -> Iterator[R]:
        """`task` of each item. `ahead` caps the results held; by default, two a thread."""
        ahead = ahead or 2 * self.threads
        flying: deque[Future[R]] = deque()
        try:
            for item in items:
                if self.threads > 1 and self._worked > _WORTH_THREADS:
                    flying.append(self._started().submit(task, item))
                    if len(flying) > ahead:
                        yield flying.popleft().result()
                else:
                    started = time.perf_counter()
                    result = task(item)
                    self._worked += time.perf_counter() - started
                    yield result
            while flying:
                yield flying.popleft().result()
        finally:
            for future in flying:
                future.cancel()

    def ahead(self, items: Iterable[T]) -> Iterator[T]:
        """Items that must be made in turn, each made while the one before is used.

        Making them is a task, so it must not use this pool.
        """
        step = partial(next, ((item,) for item in items), None)
        started = time.perf_counter()
        while self.threads == 1 or time.perf_counter() - started < _WORTH_THREADS:
            if not (held := step()):
                return
            yield held[0]
        coming = self._started().submit(step)
        while held := coming.result():
            coming = self._started().submit(step)
            yield held[0]

    def _started(self) -> "ThreadPoolExecutor":
        if self._executor is None:
            from concurrent.futures import ThreadPoolExecutor

            self._executor = ThreadPoolExecutor(self.threads, "tracekit")
        return self._executor
