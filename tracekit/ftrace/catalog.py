"""The `Catalog` of a trace that carries tracing data. Each part is parsed when first asked for."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from tracekit.ftrace.formats import identify, parse_format
from tracekit.ftrace.layout import Part
from tracekit.ftrace.symbols import Symbols, parse_cmdlines, parse_printk
from tracekit.ftrace.tracing import TracingData
from tracekit.model.formats import Format
from tracekit.model.times import Timescale


class FtraceCatalog:
    def __init__(
        self, tracing: TracingData, name: str, timescale: Timescale, instances: Sequence[str]
    ) -> None:
        self.name = name
        self.big_endian = tracing.byte_order == "big"
        self.user_long_size = tracing.long_size
        self.timescale = timescale
        self.instances = instances
        self._tracing = tracing
        self._formats: dict[int, Format | None] = {}

    @cached_property
    def long_size(self) -> int:
        return self._tracing.page_format().long_size

    def names(self) -> Iterable[tuple[int, str, str]]:
        return [(kind, system, name) for kind, (system, name, _) in self.texts.items()]

    def format(self, kind: int) -> Format | None:
        if kind not in self._formats:
            system, _, text = self.texts.get(kind, ("", "", b""))
            self._formats[kind] = parse_format(system, text, self.long_size)
        return self._formats[kind]

    def symbol(self, address: int) -> str | None:
        return self._symbols.find(address)

    def printk(self, address: int) -> bytes | None:
        return self._strings.get(address)

    def task_names(self) -> dict[int, bytes]:
        """The names that the kernel had saved, by pid, when the recording ended."""
        return parse_cmdlines(self._tracing.read(Part.CMDLINES))

    @cached_property
    def texts(self) -> dict[int, tuple[str, str, bytes]]:
        """The system, name and text of each format, by its id."""
        systems = [("ftrace", self._tracing.read(Part.FTRACE_FORMATS))]
        systems += [(each.name, each.formats) for each in self._tracing.read(Part.EVENT_FORMATS)]
        texts: dict[int, tuple[str, str, bytes]] = {}
        for system, formats in systems:
            for text in formats:
                if identity := identify(text):
                    texts.setdefault(identity[0], (system, identity[1], text))
        return texts

    @cached_property
    def _symbols(self) -> Symbols:
        return Symbols(self._tracing.stored(Part.KALLSYMS))

    @cached_property
    def _strings(self) -> dict[int, bytes]:
        return parse_printk(self._tracing.read(Part.PRINTK))
