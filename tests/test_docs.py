"""Checks that the manual agrees with the code and with the recorded benchmarks."""

import inspect
import re
from pathlib import Path

import pytest
import typer

import breakeven as be
from benchmarks import report
from breakeven import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(text):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target.read_text())


def test_the_benchmarks_page_shows_what_was_recorded():
    page = report.PAGE.read_text()
    assert "<!-- table:" in page and report.fill_tables(page) == page


def test_every_page_and_example_is_listed():
    index = (ROOT / "README.md").read_text() + (ROOT / "docs/guide.md").read_text()
    paths = *PAGES[1:], *ROOT.glob("examples/*.py")
    assert not [path for path in paths if path.name not in index]


@pytest.mark.parametrize("name", be.__all__)
def test_the_api_page_has_every_name_and_parameter(name):
    page, member = (ROOT / "docs/api.md").read_text(), getattr(be, name)
    if inspect.isclass(member):
        assert f"`{name}`" in page
    else:
        listed = re.findall(r"\w+", re.search(rf"`{name}\((.*?)\)`", page)[1])
        assert listed == list(inspect.signature(member).parameters)


def test_every_command_and_option_is_described():
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("command-line", "data"))
    for name in cli._COMMANDS:
        command = typer.main.get_command(cli._make_app(name)).commands[name]
        flags = [flag for param in command.params for flag in param.opts if flag.startswith("-")]
        assert f"## breakeven {name}" in pages
        assert not [flag for flag in flags if not re.search(f"{flag}[ `]", pages)]


def test_the_readmes_example_runs_as_pasted(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], {})
    score, report = capsys.readouterr().out.split("\n", 1)
    assert float(score) > 0.9 and report.startswith("Ran on")
