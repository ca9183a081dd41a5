"""The project's Markdown pages, as their readers see them."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *(page for top in ("docs", "bench") for page in (ROOT / top).rglob("*.md"))])


def name(page):
    return str(page.relative_to(ROOT))


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Each code block's language, the number of its first line, and its text."""
    found = [token for token in tokens(page) if token.type in ("fence", "code_block")]
    return [(token.info.strip(), token.map[0] + 2, token.content) for token in found]
