"""KernelShark finds no events in a version 7 file unless an option gives the number of CPUs."""

import pytest

import tracekit

from support.judges import trace_cmd
from support.needs import SAMPLES


@pytest.mark.parametrize("name", ["v6.dat", "tour.dat", "sched.dat"])
def test_version_7_states_its_cpus_once_and_version_6_gains_nothing(name, tmp_path):
    with tracekit.open(SAMPLES / name) as trace:
        trace.convert(version=6).save(tmp_path / "before")
        trace.convert().save(tmp_path / "v7")
    with tracekit.open(tmp_path / "v7") as trace:
        trace.convert().save(tmp_path / "again")
        trace.convert(version=6).save(tmp_path / "after")
    for path in ("v7", "again"):
        assert trace_cmd("dump", "--options", "-i", tmp_path / path).count("CPUCOUNT") == 1
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
