"""The manual says what the code does."""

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / name if name else page).read_text()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert not anchor or anchor in [own.lower().replace(" ", "-") for own in headings]


def test_the_benchmarks_page_shows_what_was_recorded():
    page = report.PAGE.read_text()
    assert "<!-- table:" in page and report.filled(page) == page


def test_every_page_and_example_is_listed():
    listed = PAGES[0].read_text() + (ROOT / "docs/guide.md").read_text()
    assert not [
        path for path in (*PAGES[1:], *ROOT.glob("examples/*.py")) if path.name not in listed
    ]


@pytest.mark.parametrize("name", be.__all__)
def test_the_api_page_has_every_name_and_parameter(name):
    page, thing = (ROOT / "docs/api.md").read_text(), getattr(be, name)
    if inspect.isclass(thing):
        assert f"`{name}`" in page
    else:
        listed = re.findall(r"\w+", re.search(rf"`{name}\((.*?)\)`", page)[1])
        assert listed == list(inspect.signature(thing).parameters)


def test_every_option_is_described():
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("command-line", "data"))
    for name, command in typer.main.get_command(cli._app).commands.items():
        options = [flag for own in command.params for flag in own.opts if flag.startswith("-")]
        assert f"## breakeven {name}" in pages
        assert not [flag for flag in options if not re.search(f"{flag}[ `]", pages)]
