"""`--help` and `--version`."""

import inspect
import re

import pytest
import typer

import breakeven as be
from breakeven import cli

COMMANDS = {
    name: typer.main.get_command(cli._make_app(name)).commands[name] for name in cli._COMMANDS
}
SENTENCES = re.compile(r"[A-Z].*[^.]\.")


@pytest.fixture
def read_help(breakeven, monkeypatch):
    """A function that returns a help page, as printed at some width, with its lines joined."""

    def read(command, width=80):
        monkeypatch.setenv("COLUMNS", str(width))
        status, out, err = breakeven(f"{command} --help")
        assert (status, err) == (0, "")
        assert max(map(len, out.splitlines())) <= width
        return " ".join(out.split())

    return read


def paragraphs(command):
    return [" ".join(text.split()) for text in inspect.cleandoc(command.help).split("\n\n")]


@pytest.mark.parametrize("width", [80, 60])
def test_the_list_of_commands_has_each_whole_summary(read_help, width):
    page = read_help("", width)
    for name, command in COMMANDS.items():
        summary = paragraphs(command)[0]
        assert SENTENCES.fullmatch(summary) and f"{name} {summary}" in page


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_options_are_described_in_whole_sentences(read_help, name):
    command, page = COMMANDS[name], read_help(name)
    prose = [text for text in paragraphs(command) if not text.startswith("\b")]
    for text in [*prose, *(parameter.help for parameter in command.params)]:
        assert SENTENCES.fullmatch(text)
        assert text.replace(" ", "") in page.replace(" ", "")  # A line may end at a hyphen.


@pytest.mark.parametrize("name", ["train", "tune", "predict", "inspect", "pca", "explain", "run"])
def test_a_command_that_takes_arguments_has_an_example(read_help, name):
    assert re.search(f"Examples?: breakeven {name} ", read_help(name))


def test_no_arguments_show_the_help(breakeven):
    assert breakeven("") == breakeven("--help")


def test_the_version_is_shown(breakeven, read_help):
    assert breakeven("--version") == (0, f"breakeven {be.__version__}\n", "")
    assert "--version Show the version and exit." in read_help("")
