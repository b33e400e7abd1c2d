"""Each link between the project's pages leads to a file, and to a heading that is there."""
import re

from harness import ROOT


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


def test_no_link_is_broken():
    links = [(page, path, anchor) for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
             for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text())]
    assert len(links) > 100
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, path, anchor)
