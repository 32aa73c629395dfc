"""The links, anchors and repository paths in README.md and docs/ exist."""

import re
from functools import cache

import pytest
from commands import ROOT
from markdown_it import MarkdownIt

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = "agents|benchmarks|docs|envs|examples|pretrained|scripts|tests|training|wrappers"
REPOSITORY_PATH = re.compile(rf"(?<![\w./-])(?:{FOLDERS})/[\w./*<>-]*")


@cache
def tokens_of(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def anchors_of(page):
    """As GitHub makes them from headings."""
    tokens = tokens_of(page.read_text(encoding="utf-8"))
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_references(page):
    blocks, broken = tokens_of(page.read_text(encoding="utf-8")), []
    for token in [*blocks, *(child for block in blocks for child in block.children or ())]:
        if (link := token.attrs.get("href") or token.attrs.get("src")) and "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(link)
        if token.type in ("code_inline", "code_block", "fence"):
            for path in REPOSITORY_PATH.findall(token.content):
                if not any(ROOT.glob(re.sub(r"<\w+>", "*", path).rstrip("./"))):
                    broken.append(path)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_refers_to_exists(page):
    assert broken_references(page) == []


def test_broken_references_are_found(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# A `key.name`\n\n[good](#a-keyname) [bad](page.md#gone) ![bad](gone.png) `envs/<name>/spec.py`\n\n"
        "| a |\n|---|\n| `envs/gone.py` |\n\n    python examples/gone.py\n"
    )
    assert sorted(broken_references(page)) == ["envs/gone.py", "examples/gone.py", "gone.png", "page.md#gone"]


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
