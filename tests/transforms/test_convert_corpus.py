"""Every real trace.dat, converted, with trace-cmd as the judge."""

import pytest

import tracekit

from support.corpus import corpus_file, corpus_names
from support.judges import readable, report, trace_cmd
from support.traces import options_of, pages_of

FORMS = {"v6": (6, "none"), "v7": (7, "none"), "v7zstd": (7, "zstd")}


def convert(source, target, version, compression):
    with tracekit.open(source) as trace:
        trace.convert(version).compress(compression).save(target)
    return target


@pytest.mark.parametrize("name", corpus_names(".dat"))
def test_every_form_reports_the_same(name, tmp_path):
    source = corpus_file(name)
    expected = report(readable(source, tmp_path), "-q")
    for label, form in FORMS.items():
        output = convert(source, tmp_path / label, *form)
        assert report(output, "-q") == expected, label
        assert options_of(output) == options_of(source), label
        assert pages_of(output) == pages_of(source), label
        trace_cmd("dump", "--validate", "-i", output)


@pytest.mark.parametrize("compression", ["none", "zstd", "zlib", "lz4"])
@pytest.mark.parametrize("name", ["x86_64-instances.v6.dat", "s390x-discard-abs-ts.v6.dat"])
def test_v6_comes_back_from_v7(name, compression, tmp_path):
    direct = convert(corpus_file(name), tmp_path / "direct", 6, "none")
    there = convert(corpus_file(name), tmp_path / "there", 7, compression)
    back = convert(there, tmp_path / "back", 6, "none")
    assert back.read_bytes() == direct.read_bytes()
    assert pages_of(back) == pages_of(corpus_file(name))


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("tsc-clock-v7-zlib.dat", 7792),
        ("kvm-host-v7-zlib.dat", 11721),
        ("kvm-guest-v7-zlib.dat", 90029),
    ],
)
def test_zlib_files_become_readable(name, events, tmp_path):
    output = convert(corpus_file(name), tmp_path / "out", 7, "zstd")
    assert len(report(output)) - 1 == events


def test_host_and_guest_keep_their_merged_order(tmp_path):
    def merged(label, *form):
        (tmp_path / label).mkdir()
        host, guest = (
            convert(corpus_file(f"kvm-{side}-v7-zlib.dat"), tmp_path / label / side, *form)
            for side in ("host", "guest")
        )
        return [line.replace(label, "") for line in report(guest, "-N", "-R", "-i", host)]

    plain = merged("aa-aa", 7, "none")
    assert sum("] " in line for line in plain) == 101750
    assert merged("bb-bb", 6, "none") == merged("cc-cc", 7, "zstd") == plain
