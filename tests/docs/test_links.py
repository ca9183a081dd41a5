import re
from urllib.parse import unquote, urlsplit

import pytest

from support import manual


def anchors(page):
    tokens = manual.tokens(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    inline = [child for token in manual.tokens(page) for child in token.children or ()]
    links = [urlsplit(link) for token in inline if (link := token.attrGet("href") or token.attrGet("src"))]
    for link in links:
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or unquote(link.fragment) in anchors(target), link.geturl()
