"""The manual is true: its Python blocks run, one namespace a page, and its links lead somewhere."""

import re

import pytest

from support import ROOT, run_python

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def program(text):
    """The page's Python blocks, each on the lines that it has in the page."""
    lines = [""] * (text.count("\n") + 1)
    for block in BLOCK.finditer(text):
        if block[2] == "python":
            for number, line in enumerate(block[3].splitlines(), text.count("\n", 0, block.start(3))):
                lines[number] = line.removeprefix(block[1])
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if program(text).strip()])
def test_the_python_blocks_run(page, tmp_path):
    (tmp_path / "page.py").write_text(program(PAGES[page]), encoding="utf-8")
    run_python("page.py", cwd=tmp_path)


def test_the_tutorial_has_no_findings(tmp_path):
    (tmp_path / "page.py").write_text(program(PAGES["docs/tutorial.md"]), encoding="utf-8")
    assert "No findings" in run_python("-m", "pyasc", "check", "page.py", cwd=tmp_path)


def anchors(path):
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor, which may be empty, of each link that stays within the project."""
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", PAGES[page]))
    for target, anchor in re.findall(r"(?<!\\)\]\((?!\w+:)([^)#\s]*)#?([^)]*)\)", prose):
        yield ((ROOT / page).parent / target if target else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [f"{path.name}#{anchor}" for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


def test_the_readme_lists_every_page():
    assert {path.resolve() for path in ROOT.glob("docs/*.md")} - {path for path, _ in links("README.md")} == set()
