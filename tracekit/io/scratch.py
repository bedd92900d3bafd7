"""A spool that is written and then read back."""

from tracekit.io.sink import Sink
from tracekit.io.source import Source
from tracekit.io.spool import open_spool


class Scratch(Source):
    """What goes to `sink` can be read after `flush`.

    Unless it is closed sooner, it lives as long as a block that reads from it.
    """

    def __init__(self, directory: str | None, name: str) -> None:
        import weakref

        file = open_spool(directory)
        weakref.finalize(self, file.close)
        super().__init__(file, name)
        self.sink = Sink(file.fileno(), name)

    def flush(self) -> None:
        self.sink.flush()
        self.size = self.sink.tell()
