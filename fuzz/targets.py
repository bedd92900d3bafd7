"""What is fuzzed. A target takes the seeds and a generator, and gives files and commands to run."""

import gzip
import io
import lzma
import random
import re
import shlex
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import lz4.frame
import zstandard

import tracekit
from tracekit.ftrace.layout import Part
from tracekit.io.codecs import Lz4
from tracekit.io.structs import decode, encode
from tracekit.model.blocks import Memory
from tracekit.state import index

from fuzz import mutate
from fuzz.extremes import ACCEPTED, REFUSED, saved
from support.needs import SAMPLES

_ANY = """check in
check in --json
repair in out
repair in out
repair in out --metadata-from seed
info in
info in --json --stats
info in --stats
events in
events in
events in --json
events in --start +1us --cpu 0,1 --where 'common_pid > 0'
convert in out
convert in out --compression none
trim in out --start +1us --duration 1ms
trim in out --last 20us --strip
trim in out --common-span
trim in out --start +20us --keep-state
filter in out --event '*' --exclude-event '*t'
filter in out --pid 100,1000-2000 --cpu 0-1
filter in out --comm '*e*'
filter in out --where 'next_comm ~ "*a*" || prev_state & 1'
split in out --every-events 100
split in out --every-bytes 40K
split in out --by cpu
merge in later -o out
merge in -o out
strip in out
strip in out --drop hostname --drop kallsyms
diff in seed
diff seed in --events-only --json
state in --at +100us
index in --every-events 50
export in out --to perfetto
export in out --to parquet
spec in"""
_DAT = """convert in out --file-version 6
convert in out --compression lz4
convert in out --rename top=other
filter in out --where 'g == "dynamic" || h ~ "r*" || a & 1'
split in out --by instance"""
_PERF = """convert in out --to perf.pipe
convert in out --to trace.dat
convert in out --compression zstd
manicure -i in -o out -s 0 -b 0 -e 100000000000"""
COMMANDS = {
    is_perf: [shlex.split(line) for line in f"{_ANY}\n{more}".splitlines()]
    for is_perf, more in ((False, _DAT), (True, _PERF))
}
_DECODING = ("events", "export", "spec", "strip", "filter", "state", "info")
_C_WORDS = "char u8 u64 long unsigned __data_loc __rel_loc [] [0] [4] * common_pid common_type size"
_C_WORDS += " caller buf fmt ip next_pid prev_comm prev_state sched_switch bprint kernel_stack"
_FIELDS = [*"abcdefghij", "common_pid", "COMM", "CPU", "e.function", "next_comm", "caller"]
_OPERATORS = ["==", "!=", "==", "!=", "<", "<=", ">", ">=", "&", "~"]
_VALUES = ['"dyn*[a-z]?"', "'two words'", "full", "inner", "CPUS{0-3,7}", '"*[!a-]*\\"', "01", '""']
_TIMES = ["+1.5s", "1000.000001", "1000.000000001:", "+200 ms", "1001", "+3", ".5min"]
_PRINTK = "%d %-5s %08lx %llu %*d %.*s %c %pS %pI4 %hhd %#o %% %zu %+.3d\\n"
_WRAPPERS = [lambda data: gzip.compress(data, 1, mtime=0), zstandard.compress, lz4.frame.compress]
_WRAPPERS += [lambda data: lzma.compress(data, preset=0)]


class Case(NamedTuple):
    files: dict[str, bytes]
    commands: list[list[str]]
    judged: bool = False  # whether the real tool must read what `repair` writes


def _case(rng, seed, data, names=None):
    commands = [c for c in COMMANDS[seed.is_perf] if not names or c[0] in names]
    chosen = rng.sample(commands, 2)
    second = {"later": later(seed)} if any("later" in command for command in chosen) else {}
    return Case({"in": data, "seed": seed.data, **second}, chosen)


@cache
def later(seed):
    """A trace.dat with its pages an hour on, since `merge` refuses an overlap. Else the seed."""
    if seed.is_perf or any(buffer.latency for buffer in seed.recording.buffers):
        return seed.data

    def moved(_, buffer, stream):
        data = bytearray(b"".join(block.load() for block in stream.blocks(None)))
        for at in range(0, len(data), buffer.page_size):
            time = int.from_bytes(data[at : at + 8], seed.order) + 3600 * 10**9
            data[at : at + 8] = time.to_bytes(8, seed.order)
        return stream._replace(blocks=lambda _: [Memory(bytes(data))])

    return saved(seed.recording.map_streams(moved))


def _named(seeds, name):
    return next(seed for seed in seeds if seed.path.stem == name)


@cache
def boundaries(seeds):
    """Each (seed, offset) at which a structure starts or ends, in a fixed shuffle."""
    edges = [{edge for at, size in s.structures for edge in (at, at + size)} for s in seeds]
    places = [(seed, at) for seed, own in zip(seeds, edges, strict=True) for at in sorted(own)]
    random.Random(0).shuffle(places)
    return places


def cuts(seeds, rng, number):
    """A file that ends early: three times in four at the next boundary, else at any byte."""
    places = boundaries(seeds)
    seed, at = places[(number - number // 4) % len(places)]
    data = seed.data[: rng.randrange(len(seed.data)) if number % 4 == 3 else at]
    case = _case(rng, seed, data)
    return Case(case.files, [["repair", "in", "out"], *case.commands], rng.random() < 0.2)


def tracedat(seeds, rng, _):
    """Any bytes of a trace.dat, with a liking for sizes, counts and offsets."""
    seed = rng.choice([seed for seed in seeds if not seed.is_perf])
    return _case(rng, seed, mutate.binary(rng, seed.data, seed.fields, seed.order))


def perfdata(seeds, rng, _):
    """The same for a perf.data."""
    seed = rng.choice([seed for seed in seeds if seed.is_perf] or seeds)
    return _case(rng, seed, mutate.binary(rng, seed.data, seed.fields, seed.order))


def pages(seeds, rng, _):
    """Records of one CPU, changed before they are compressed, so that no checksum objects."""
    seed = rng.choice([s for s in seeds if not s.is_perf and any(s.recording.streams())])
    chosen = rng.choice([stream for *_, stream in seed.recording.streams()])
    old = b"".join(block.load() for block in chosen.blocks(None))
    new = mutate.binary(rng, old, [(0, 8), (8, 4), (12, 4), (16, 4)], seed.order)
    changed = chosen._replace(blocks=lambda _: [Memory(new[: len(old)].ljust(len(old), b"\0"))])
    recording = seed.recording.map_streams(lambda _, __, s: changed if s is chosen else s)
    return _case(rng, seed, saved(recording))._replace(judged=True)


def formats(seeds, rng, _):
    """The text of a format, of header_page, or of the symbols, printk formats or task names."""
    seed = rng.choice([seed for seed in seeds if not seed.is_perf])
    tracing = seed.recording.tracing
    part = rng.choice([*Part, Part.FTRACE_FORMATS, *[Part.EVENT_FORMATS] * 6])
    contents = tracing.read(part)

    def changed(text):
        return encode(mutate.text(rng, decode(text), _C_WORDS.split()))

    if part == Part.HEADERS:
        contents.page = changed(contents.page)
    elif isinstance(contents, bytes):
        contents = changed(contents)
    elif contents:
        texts = contents if part == Part.FTRACE_FORMATS else rng.choice(contents).formats
        for at in rng.sample(range(len(texts)), min(len(texts), 2)):
            texts[at] = changed(texts[at])
    recording = seed.recording._replace(tracing=tracing.replace(part, contents))
    return _case(rng, seed, saved(recording), rng.choice((None, _DECODING)))


def repairs(seeds, rng, number):
    """Any of those four through `repair`, so that the real tools see enough of its work."""
    case = rng.choice((tracedat, perfdata, perfdata, pages, formats))(seeds, rng, number)
    return case._replace(commands=[["repair", "in", "out"]])


def printk(seeds, rng, _):
    """A `trace_printk` format, and packed arguments that need not fit it."""
    machine = {"long_size": rng.choice((4, 8)), "byte_order": rng.choice(("little", "big"))}
    builder = tracekit.TraceBuilder(**machine).symbol(0x1000, "caller")
    fields = {"ip": "unsigned long", "fmt": "unsigned long", "buf": "u32[]"}
    builder.format("ftrace:bprint", fields)
    text = " ".join(rng.sample(_PRINTK.split(), rng.randint(1, 5)))
    builder.printk(0x2000, mutate.text(rng, text).replace("\n", "").replace("\0", "") or "%")
    for time in range(1, 9):
        words = mutate.binary(rng, b"ab\0\0" * rng.randrange(12) + b"\1\0\0\0")
        values = {"ip": 0x1000, "fmt": 0x2000, "buf": words[: min(len(words), 200) // 4 * 4]}
        builder.event(time, "ftrace:bprint", values)
    commands = [["events", "in"], ["export", "in", "out", "--to", "perfetto"]]
    return Case({"in": saved(builder.build()._recording)}, commands)


def wrappers(seeds, rng, _):
    """A gzip, xz, zstd or lz4 wrapper, changed or cut."""
    seed = rng.choice(seeds)
    data = rng.choice(_WRAPPERS)(seed.data)
    fields = [(at, 1) for at in range(2, 20)]
    cut = data[: rng.randrange(len(data))]
    return _case(rng, seed, rng.choice((cut, mutate.binary(rng, data, fields))))


def _expression(rng):
    if rng.random() < 0.3:
        return f"!({_expression(rng)}) {rng.choice(('&&', '||'))} {_expression(rng)}"
    value = rng.choice((rng.choice(_VALUES), mutate.number(rng)))
    return f"{rng.choice(_FIELDS)} {rng.choice(_OPERATORS)} {value}"


def where(seeds, rng, _):
    """`--where`, and the other flags that select."""
    flags = [("--where", _expression(rng))] * 18
    flags += [("--event", "demo:f[a-z]*,sched:*"), ("--cpu", "0-1,3"), ("--pid", "100,200-300")]
    flags += [("--tid", "100"), ("--comm", "w?r[!a]*"), ("--instance", "top")]
    flag, text = rng.choice(flags)
    text = rng.choice((text, mutate.text(rng, text)))
    command = ["events", "in", "--allow-empty", f"{flag}={text}"]
    return Case({"in": _named(seeds, "v6-none-little-64").data}, [command])


def times(seeds, rng, _):
    """Times, durations and sizes as they are typed."""
    seed = _named(seeds, rng.choice(("scheduler-v7", "clock-counter-v7", "option-date-v7")))
    changed = mutate.text(rng, rng.choice(_TIMES), ("ns", "h", "e9", "K"))
    typed = [changed, f"+{mutate.number(rng)}{rng.choice(('ns', ''))}", rng.choice(_TIMES)]
    first, second = rng.sample(typed, 2)
    commands = [
        ["trim", "in", "out", f"--start={first}", f"--duration={second}"],
        ["trim", "in", "out", f"{rng.choice(('--end', '--last'))}={first}"],
        ["state", "in", f"--at={first}"],
        ["split", "in", "out", f"--every-bytes={mutate.text(rng, '40 KiB')}"],
    ]
    return Case({"in": seed.data}, rng.sample(commands, 2))


@cache
def _spec(seed):
    file = io.BytesIO()
    try:
        tracekit.write_spec(tracekit.Trace(seed.recording), file)
    except tracekit.UnsupportedError:
        return ""
    return file.getvalue().decode()


def specs(seeds, rng, _):
    """A spec that was written by hand, or that `spec` printed."""
    path = rng.choice(sorted(SAMPLES.glob("*.toml")))
    text = rng.choice((path.read_text(), _spec(rng.choice(seeds))))
    if not 0 < len(text) < 20_000 or "workload" in text:  # its count is a wish, not damage
        text = (SAMPLES / "tour.toml").read_text()
    lines = text.split("\n")
    at = rng.choice([at for at, line in enumerate(lines) if "=" in line])
    key, _, value = lines[at].partition("=")
    values = ["true", "1.5", "[]", "{}", '""', "[[1]]", '["a"]', "{a = 1}", "1979-05-27", "nan"]
    values += [str(mutate.number(rng)), *[mutate.text(rng, value)] * 9]
    lines[at] = rng.choice((f"{key}= {rng.choice(values)}",) * 5 + ("", rng.choice(lines)))
    text = "\n".join(lines) if rng.random() < 0.8 else mutate.text(rng, text)
    return Case({"in": encode(text)}, [["build", "in", "out"]])


def indexes(seeds, rng, _):
    """A state index, or the state kept in a cut, with its checksums made right again."""
    seed = rng.choice(
        [seed for seed in seeds if re.search("scheduler-v|sched-rec", seed.path.name)]
    )
    compress = Lz4.compress

    def spoiled(codec, plain, text=False):
        return compress(codec, mutate.binary(rng, plain) if rng.random() < 0.7 else plain)

    Path("draft").write_bytes(seed.data)
    with tracekit.open("draft") as trace, patch.object(Lz4, "compress", spoiled):
        times = [event.time for event in trace.events()]
        if not seed.is_perf and rng.random() < 0.5:
            files = {"in": saved(trace.trim(times[len(times) // 3], keep_state=True)._recording)}
        else:
            path = Path(trace.index(every_events=len(times) // 3)["path"])
            data = path.read_bytes()
            path.unlink()
            data = rng.choice((data, data, mutate.binary(rng, data)))
            files = {"in": seed.data, f"in{index.SUFFIX}": data}
    at = trace.timescale.show(rng.choice(times[len(times) // 3 :]))
    commands = [["state", "in", "--at", at], ["trim", "in", "out", "--start", at, "--keep-state"]]
    return Case(files, [*commands, ["export", "in", "out", "--to", "perfetto"]])


@cache
def _extreme(make):
    return make()


def extremes(seeds, rng, number):
    """Each of `fuzz.extremes` through each command in turn. Slow, so it is run only by name."""
    makers, commands = REFUSED + ACCEPTED, COMMANDS[False]
    turn, place = divmod(number, len(makers))
    data = _extreme(makers[place])
    return Case({"in": data, "seed": data, "later": data}, [commands[turn % len(commands)]])


# Each with its share of a run.
TARGETS = {tracedat: 22, perfdata: 24, cuts: 12, pages: 9, formats: 9, specs: 6, where: 5}
TARGETS |= {repairs: 4, wrappers: 2, printk: 2, times: 3, indexes: 2, extremes: 0}
