"""What the manual points to and tells the reader to type exists."""

import re
from pathlib import Path

import pytest

from scorestream.cli.main import build

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "SECURITY.md", "CHANGELOG.md")), *MANUAL]
COMMAND = re.compile(r"(?m)(?:^|`|\$ |\$\(|-e \| )scorestream ([a-z-][^`#>|&)\n]*)")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


@each_page
def test_links_lead_somewhere(page):
    assert not [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {to for to, _ in links(ROOT / "README.md")}


@pytest.fixture(scope="module")
def tree():
    return build()


def unknown_words(command, line):
    """The flags that it lacks, and a word that stands where it has subcommands and is none of them."""
    words = iter(line.split())
    for word in words:
        subcommands = getattr(command, "commands", None)
        if flag := re.match(r"\[?(--[a-z-]+)", word):
            options = [one for one in command.params if flag[1] in (*one.opts, *one.secondary_opts)]
            if not options and flag[1] != "--help":
                yield flag[1]
            elif options and not options[0].is_flag:
                next(words, None)
        elif subcommands and word in subcommands:
            command = subcommands[word]
        elif subcommands:
            yield word


@each_page
def test_commands_and_flags_exist(page, tree):
    lines = COMMAND.findall(page.read_text())
    assert not [(line, word) for line in lines for word in unknown_words(tree, line)]
