import struct

import pytest

import tracekit
from tracekit.ftrace.layout import Part

from support.command import refused, run
from support.corpus import corpus_file, corpus_names
from support.judges import readable, report, reported_events
from support.traces import TICK_FORMAT, Ticks, options_of, recording, rows_of


def metadata(path):
    with recording(path) as trace:
        blocks = [block.load() for block in trace.tracing.parts.values()]
        return b"".join([*blocks, *(option.data for option in trace.options)])


@pytest.mark.parametrize("name", corpus_names(".dat"))
def test_the_report_stays_the_same(name, tmp_path):
    source = readable(corpus_file(name), tmp_path)
    with tracekit.open(source) as trace:
        trace.strip().save(tmp_path / "out")
    assert report(tmp_path / "out", "-q") == report(source, "-q")
    with recording(source) as whole:
        kept = whole.tracing.parts[Part.KALLSYMS].size if "guest" in name else 0
    assert len(metadata(tmp_path / "out")) - kept < (len(metadata(source)) - kept) / 2


def test_only_what_events_use_stays(tmp_path):
    builder = Ticks().task(7, "bystander").format_text("idle", "name: unused\nID: 9\n")
    for number, name in enumerate(["before", "wanted", "next", "after"], 1):
        builder.symbol(0xFFFF_0000 + number * 0x100, name)
    builder.printk(0xAAAA_0000, "said").printk(0xAAAA_0010, "silent")
    builder.ticks([1], tail=struct.pack("<QQ", 0xFFFF_0210, 0xAAAA_0000))
    builder.build().strip().save(tmp_path / "out")
    words = ["ticker", "bystander", "tick", "unused", "said", "silent"]
    words += ["before", "wanted", "next", "after"]
    kept = [word for word in words if word.encode() in metadata(tmp_path / "out")]
    assert kept == ["ticker", "tick", "said", "wanted", "next"]


def test_aliases_print_as_they_did(tmp_path):
    builder = tracekit.TraceBuilder()
    text = TICK_FORMAT.replace('"n=%u", REC->n', '"%ps", REC->n').replace("u32 n", "void *n")
    builder.format_text("demo", text.replace("offset:8;\tsize:4", "offset:8;\tsize:8"))
    for function in range(300):
        for alias in "abc":
            builder.symbol(0x10_0000 + function * 64, f"{alias}{function}")
    for time, address in enumerate(
        0x10_0000 + f * 64 + at for f in range(5, 200, 31) for at in (0, 8)
    ):
        builder.record(time, Ticks().payload(0)[:8] + struct.pack("<Q", address))
    builder.build().save(tmp_path / "in")
    builder.build().strip().save(tmp_path / "out")
    expected = report(tmp_path / "in", "-q")
    assert len({line.split()[-1][0] for line in expected[1:]}) > 1
    assert report(tmp_path / "out", "-q") == expected
    assert len(metadata(tmp_path / "out")) < len(metadata(tmp_path / "in")) / 4


@pytest.mark.parametrize(
    ("part", "secret"),
    [
        ("kallsyms", b"secret_symbol"),
        ("tasks", b"secret_task"),
        ("task-names", b"secret_task"),
        ("hostname", b"secret-host"),
        ("procmaps", b"/usr/lib/secret.so"),
        ("printk", b"secret format"),
        ("option:77", b"secret option"),
        ("btf", b"secret_type"),
    ],
)
@pytest.mark.parametrize("version", [6, 7])
def test_a_dropped_part_cannot_be_found(part, secret, version, tmp_path):
    builder = Ticks(version=version).task(9, "secret_task").symbol(0x1000, "secret_symbol")
    builder.option(5, b"Linux secret-host 6.1 x86_64\0").printk(0x20, "secret format")
    builder.option(10, b"9 2 secret_task\n1 2 /bin/secret_task\n3 4 /usr/lib/secret.so\n\0")
    builder.option(77, b"secret option").option(23, b"secret_type secret_symbol", section=True)
    source = builder.ticks([1, 2]).saved(tmp_path / "in")
    assert secret in source.read_bytes()
    run("trim", source, tmp_path / "out", "--start", "+0", "--drop", part)
    assert secret not in (tmp_path / "out").read_bytes()
    assert b"6.1 x86_64" in (tmp_path / "out").read_bytes()
    assert len(reported_events(tmp_path / "out")) == 2


def test_an_unknown_part_is_refused_with_the_nearest(tmp_path):
    source = Ticks().saved(tmp_path / "in")
    error = refused("strip", source, tmp_path / "out", "--drop", "kalsyms", status=2)
    assert error.endswith("did you mean kallsyms?")


def test_an_instance_can_become_the_top_buffer(tmp_path):
    source = corpus_file("x86_64-instances.v6.dat")
    run("filter", source, tmp_path / "out", "--instance", "sys", "--rename", "sys=top")
    assert rows_of(tmp_path / "out") == [("", *r[1:]) for r in rows_of(source) if r[0] == "sys"]
    stats = [option.data for option in options_of(source) if option.id == 2]
    at = stats.index(b"\nBuffer: sys\n\n\0")
    assert [o.data for o in options_of(tmp_path / "out") if o.id == 2][:4] == stats[at + 1 : at + 5]
    assert len(reported_events(tmp_path / "out")) == len(rows_of(tmp_path / "out"))


def test_the_top_buffer_can_become_an_instance(tmp_path):
    source = (
        Ticks(version=6).instance("x").ticks([1]).ticks([2], instance="x").saved(tmp_path / "in")
    )
    run("trim", source, tmp_path / "out", "--start", "+0", "--rename", "top=main")
    assert [text.split()[0] for _, _, text in reported_events(tmp_path / "out")] == ["main:", "x:"]
    error = refused("convert", source, tmp_path / "bad", "--rename", "top=x", status=2)
    assert "two buffers would be named x" in error


def test_a_task_name_with_a_newline_hides_the_same_names(tmp_path):
    source = (
        Ticks().task(1, "a#b").task(3, "late").record(1, Ticks().payload(0)[:4] + b"\3" + bytes(7))
    )
    source = source.saved(tmp_path / "in")
    source.write_bytes(source.read_bytes().replace(b"a#b", b"a\nb"))
    run("strip", source, tmp_path / "out")
    assert report(tmp_path / "out") == report(source)


def test_a_guest_keeps_the_symbols_that_its_hosts_events_show(tmp_path):
    def joint(shaped):
        for side in ("host", "guest"):
            with tracekit.open(corpus_file(f"kvm-{side}-v7-zlib.dat")) as trace:
                shaped(trace.trim(duration="50ms").convert(6)).save(tmp_path / side, force=True)
        return report(tmp_path / "guest", "-i", tmp_path / "host")

    whole = joint(lambda trace: trace)
    assert any("default_idle" in line and "kvm_e" in line for line in whole)
    assert joint(tracekit.Trace.strip) == whole


def test_a_guests_spec_holds_only_the_symbols_of_its_own_events():
    spec = run("spec", corpus_file("kvm-guest-v7-zlib.dat"), "--duration", "1us").stdout
    assert b"[[events]]" in spec
    assert b"virtio_transport_recv_pkt" not in spec
