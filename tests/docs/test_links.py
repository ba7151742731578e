"""Every relative link of the manual, and every page or source file that is named, exists."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "docs" / "README.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE_PATH = re.compile(
    r"`((?:base|bench|clients|examples|planner|server|tests|tools)/[\w./*-]*)`"
)


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """As GitHub makes them: lower case, without punctuation, and with hyphens for blanks."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose_of(page))
    return [link for link in re.findall(r"\]\(([^)]*)\)", without_code) if "://" not in link]


def resolves(link, origin):
    path, _, anchor = link.partition("#")
    target = origin.parent / path if path else origin
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_what_exists(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []
    paths = SOURCE_PATH.findall(prose_of(page))
    assert [path for path in paths if not any(ROOT.glob(path))] == []


def test_the_index_lists_every_page():
    listed = {link.partition("#")[0] for link in links_of(INDEX)}
    assert {page.name for page in PAGES} - listed == {"README.md"}


def test_the_pages_that_code_names_exist():
    search = ["grep", "-rIohE", r"\bdocs/[a-z-]+\.md(#[a-z0-9-]+)?"]
    sources = [path for path in ROOT.iterdir() if not path.name.startswith((".", "build"))]
    found = subprocess.run([*search, *sources], capture_output=True, text=True, check=True)
    assert [link for link in found.stdout.split() if not resolves(link, ROOT / "README.md")] == []


def test_a_broken_link_is_found():
    assert resolves("concepts.md#the-mesh", INDEX)
    assert not resolves("concepts.md#the-mess", INDEX)
    assert not resolves("missing.md", INDEX)
