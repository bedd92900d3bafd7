"""The manual, run as it is written: its blocks are taken from the pages, and its links followed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

import tracekit

from support.command import COMMAND
from support.judges import reported_events
from support.needs import ROOT, SAMPLES
from support.perf import listed

RECIPES = ROOT / "docs" / "recipes.md"
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
MS = 1_000_000
STALL = 5031_284_611_000
SERVER = 4211


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def sections(page):
    """The code blocks under each heading, by the anchor that GitHub gives it."""
    found = {}
    for before, token in pairwise(tokens(page)):
        if before.type == "heading_open":
            anchor = re.sub(r"[^\w -]", "", token.content.lower()).replace(" ", "-")
            blocks = found.setdefault(anchor, [])
        elif token.type == "fence":
            blocks.append(token)
    return found


def examples(page, language):
    return [b.content for blocks in sections(page).values() for b in blocks if b.info == language]


def recipe(name):
    return [block.content for block in sections(RECIPES)[name]]


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    """A folder to work in. Both `tracekit` and `scripts/tracekit` run the build under test."""
    command = tmp_path / "scripts" / "tracekit"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    command.chmod(0o755)
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.setenv("PATH", str(command.parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)


def shell(text):
    done = subprocess.run(["sh", "-e", "-c", text], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def python(text):
    names = {}
    exec(text, names)
    return names


def events(path):
    with tracekit.open(path) as trace:
        return list(trace.events())


def records(path):
    return [(event.time, event.cpu, event.payload) for event in events(path)]


def info(path):
    with tracekit.open(path) as trace:
        return trace.info()


def stalled(path):
    """A server that runs every 50 ms, except for a second after STALL, beside a busy neighbour."""
    builder = tracekit.TraceBuilder(cpus=2, compression="zstd")
    builder.task(SERVER, "server").task(7, "neighbour").option("uname", "Linux secret 6.1 x86_64")
    for number in range(3000):
        builder.symbol(0xFFFFFFFF81000000 + 64 * number, f"unused_{number}")
    for tick in range(-60, 30):
        time = STALL + tick * 50 * MS
        builder.marker(time - MS, "busy", cpu=1, pid=7)
        if not 0 < tick < 20:
            builder.event(time - 50_000, "sched_switch", {"next_pid": SERVER}, pid=0)
            builder.event(time, "sched_switch", {"next_pid": 0, "prev_state": "D"}, pid=SERVER)
    builder.build().save(path)


def profiled(path, compression="none"):
    """Four seconds of two tasks, with a copy of the stack in each sample."""
    builder = tracekit.PerfBuilder(cpus=2, compression=compression)
    builder.attr("cycles", sample=["identifier", "ip", "tid", "time", "cpu", "stack_user"])
    stack = (1024).to_bytes(8, "little")
    for pid, name in ((SERVER, "server"), (7, "neighbour")):
        builder.task(pid, name).map(pid, f"/bin/{name}", 0x400000, 0x1000)
    for tick in range(80):
        builder.sample(
            10_000 * MS + tick * 50 * MS,
            "cycles",
            cpu=tick % 2,
            pid=7 if tick % 2 else SERVER,
            ip=0x400010,
            extra={"stack_user": stack + bytes(1024) + stack},
        )
    builder.build().save(path)


def switched(path):
    builder = tracekit.PerfBuilder().task(SERVER, "server")
    for tick in range(1, 6):
        builder.sample(tick * MS, "sched_switch", {"next_pid": tick}, pid=SERVER)
    builder.build().save(path)


def killed(path, make=profiled):
    """As perf leaves a file that it never closed: no size for its data, and no features."""
    make(path)
    with open(path, "r+b") as file:
        header = file.read(56)
        file.truncate(sum(int.from_bytes(header[at : at + 8], "little") for at in (40, 48)))
        file.seek(48)
        file.write(bytes(8))


def test_open_a_new_recording_in_an_old_kernelshark():
    shutil.copy("samples/sched.dat", "trace.dat")
    (commands,) = recipe("open-a-new-recording-in-an-old-kernelshark")
    assert "the traces are equal" in shell(commands).stderr
    assert (info("trace.dat")["version"], info("old.dat")["version"]) == (7, 6)
    assert reported_events("old.dat") == reported_events("trace.dat")


def test_mail_the_200_ms_before_a_stall(capsys):
    stalled("trace.dat")
    search, commands = recipe("mail-the-200-ms-before-a-stall")
    python(search)
    assert f"--end {capsys.readouterr().out.strip()} " in commands
    lines = shell(commands).stdout.splitlines()
    times = [STALL - ms * MS - early for ms in range(0, 201, 50) for early in (0, 50_000)]
    assert [time for time, _, _ in reported_events("stall.dat")] == sorted(times)[1:]
    assert len(lines) == 9
    assert all("server" in line for line in lines)
    assert "secret" in info("trace.dat")["machine"]
    assert "secret" not in info("stall.dat")["machine"]
    assert os.path.getsize("stall.dat") < os.path.getsize("trace.dat") / 4


def test_trim_a_folder_of_traces(tmp_path):
    os.mkdir("traces")
    stalled("traces/web 1.dat")
    shutil.copy("samples/v6.dat", "traces/web2.dat")
    tracekit.TraceBuilder().build().save("traces/empty.dat")
    (commands,) = recipe("trim-a-folder-of-traces")
    for _ in range(2):
        (complaint,) = shell(commands).stderr.splitlines()
        assert "traces/empty.dat" in complaint
        assert (tmp_path / "failed.txt").read_text() == "traces/empty.dat\n"
    assert sorted(os.listdir("cuts")) == ["web 1.dat", "web2.dat"]
    for name in os.listdir("cuts"):
        whole = records(f"traces/{name}")
        assert records(f"cuts/{name}") == [r for r in whole if r[0] >= whole[-1][0] - 2000 * MS]


def test_turn_a_bug_into_a_committed_fixture(tmp_path):
    stalled("trace.dat")
    os.mkdir("tests")
    commands, test = recipe("turn-a-bug-into-a-committed-fixture")
    assert len(shell(commands).stdout.splitlines()) == 2
    assert records("bug.dat") == [r for r in records("trace.dat") if 0 <= STALL - r[0] <= 50_000]
    assert "secret" not in (tmp_path / "tests" / "bug.toml").read_text()
    (tmp_path / "tests" / "test_bug.py").write_text(test)
    assert "1 passed" in shell(f"{shlex.quote(sys.executable)} -P -m pytest tests").stdout


def test_shrink_a_huge_perf_data_for_a_viewer():
    profiled("perf.data", "zstd")
    (commands,) = recipe("shrink-a-huge-perfdata-for-a-viewer")
    assert "server-4211" in shell(commands).stdout
    expected = [("server", time * MS) for time in range(11_000, 13_001, 100)]
    for path in ("small.data", "tiny.data"):
        assert [(sample[0], sample[3]) for sample in listed(path)] == expected
        assert info(path)["compression"] == "none"
    assert os.path.getsize("tiny.data") < os.path.getsize("small.data") - 1024 * len(expected)


def test_rescue_a_killed_recording(tmp_path):
    killed("killed.data", switched)
    switched("good.data")
    with tracekit.open("samples/sched.dat") as trace:
        trace.trim(duration="1ms").save("good.dat")
        trace.convert(version=6).save("lost.dat")
    data = (tmp_path / "lost.dat").read_bytes()
    for cpu in reversed(info("lost.dat")["buffers"][0]["cpus"]):  # they end the file
        (tmp_path / f"trace.dat.cpu{cpu['cpu']}").write_bytes(data[-cpu["bytes"] :])
        data = data[: -cpu["bytes"]]
    for commands in recipe("rescue-a-killed-recording"):
        shell(commands)
    assert [event.fields["next_pid"] for event in events("rescued.data")] == [1, 2, 3, 4, 5]
    assert len(listed("rescued.data")) == 5
    assert reported_events("rescued.dat") == reported_events("lost.dat")


@pytest.mark.parametrize("kind", ["TraceBuilder", "PerfBuilder"])
def test_plot_wakeup_latency(kind, tmp_path):
    builder = getattr(tracekit, kind)(cpus=2).task(SERVER, "server").task(7, "neighbour")
    add = builder.event if kind == "TraceBuilder" else builder.sample
    start = 1_800_000_000 * 10**9  # too large for a float to hold its nanoseconds
    story = {
        0: "wakes",
        12_345: "runs",
        20_000: "wakes",  # while it still runs
        30_000: "stops",
        900_000: "runs",
        910_000: "stops",
        950_000: "wakes",
        950_501: "runs",
    }
    for time, step in story.items():
        if step == "wakes":
            add(start + time, "sched_waking", {"pid": SERVER}, cpu=1, pid=7)
        else:
            before, after = (0, SERVER) if step == "runs" else (SERVER, 0)
            add(start + time, "sched_switch", {"next_pid": after}, pid=before)
    builder.build().save("trace.dat")
    (script,) = recipe("plot-wakeup-latency")
    assert list(python(script)["waits"].latency) == [12.345, 0.501]
    assert (tmp_path / "latency.png").read_bytes().startswith(b"\x89PNG")


def test_every_recipe_has_its_test():
    tested = {name.replace("_", "") for name in globals()}
    names = [name for name, blocks in sections(RECIPES).items() if blocks]
    assert [name for name in names if f"test{name.replace('-', '')}" not in tested] == []


def readme_commands():
    """Each stands alone. Those that install or test the project are left to CI."""
    lines = "".join(examples(README, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match("(scripts/)?tracekit ", line)]


@pytest.mark.parametrize("line", readme_commands())
def test_a_command_of_the_readme(line):
    source = line.split()[2]
    if not source.startswith("samples/"):
        {"trace.dat": stalled, "perf.data": switched, "killed.data": killed}[source](source)
    done = shell(line)
    if written := re.match(r"wrote (\S+):", done.stderr):
        assert tracekit.check(written[1]).ok
        assert events(written[1])
    else:
        assert "server" in done.stdout


def test_the_python_of_the_readme(capsys):
    stalled("trace.dat")
    (script,) = examples(README, "python")
    python(script)
    assert f"{STALL + 1450 * MS - 50_000} 0 server\n" in capsys.readouterr().out


def test_the_python_of_the_api_page(capsys):
    (script,) = examples(ROOT / "docs" / "api.md", "python")
    python(script)
    lines = capsys.readouterr().out.splitlines()
    assert [int(line.split()[0]) for line in lines] == [e[0] for e in reported_events("cut.dat")]
    assert {event.system for event in events("cut.dat")} == {"sched"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    spans = [span for token in tokens(page) for span in token.children or ()]
    links = [span.attrs.get("href") or span.attrs.get("src") for span in spans]
    for link in filter(None, links):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if ":" in name or (target.name == "performance.md" and not target.exists()):
            continue
        assert target.exists(), link
        assert not anchor or anchor in sections(target), link
