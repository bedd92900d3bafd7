"""What the command says of itself: help, version and completion."""

import shlex
import subprocess

import pytest

from tracekit.cli.commands import COMMANDS, command_parser
from tracekit.io.raw import COMPILED

from support.command import run
from support.needs import SAMPLES


def test_the_version_says_which_build_runs():
    assert (b"(compiled)" if COMPILED else b"(interpreted)") in run("--version").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_fits_80_columns_and_has_examples_that_parse(command):
    parser = command_parser(command)
    lines = parser.format_help().splitlines()
    assert [line for line in lines if len(line) > 80] == []
    examples = [shlex.split(line.partition(" > ")[0]) for line in parser.epilog.splitlines()[1:]]
    assert examples
    for words in examples:
        assert words[:2] == ["tracekit", command]
        parser.parse(words[2:])


@pytest.mark.parametrize("words", [["--help"], ["trim", "--help"]])
def test_help_reaches_a_pipe(words):
    assert b"\n  tracekit trim " in run(*words).stdout


def test_a_misspelt_command_gets_a_suggestion():
    assert "did you mean convert?" in run("covnert", status=2).stderr


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("tr", "trim"),
        ("trim --com", "--comm"),
        ("convert --compression z", "zlib"),
        ("info v", "v6.dat"),
    ],
)
def test_bash_completes(words, offered):
    script = run("completion", "bash").stdout.decode()
    script += f"""
COMP_WORDS=(tracekit {words}); COMP_CWORD={len(words.split())}
_shtab_tracekit; printf '%s\\n' "${{COMPREPLY[@]}}"
"""
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True, cwd=SAMPLES)
    assert offered in done.stdout.split()
