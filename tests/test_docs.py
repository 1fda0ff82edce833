"""The manual's links resolve, and the configs that it shows load."""

import re
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from tidegate.config import loading

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[!.]*/README.md")])
MARKDOWN = MarkdownIt().enable("table")


def name(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"<h\d>(.*?)</h\d>", MARKDOWN.render(page.read_text()))
    return {re.sub(r"<.*?>|&\w+;|[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_and_anchors_resolve(page):
    links = re.findall(r'<(?:a href|img src)="(?!https?:)(.*?)"', MARKDOWN.render(page.read_text()))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in ROOT.glob("docs/*.md") if f"({name(page)})" not in readme] == []


def test_pages_that_the_code_names_exist():
    named = {
        link
        for folder in ("benchmarks", "components", "examples", "modules", "pipeline", "src")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".yaml", ".ipynb", ".html")
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


CONFIGS = [
    pytest.param(token.content, id=f"{name(page)}:{token.map[0] + 1}")
    for page in PAGES
    for token in MARKDOWN.parse(page.read_text())
    if token.info == "yaml"
]


@pytest.mark.parametrize("text", CONFIGS)
def test_a_config_that_is_shown_loads(text, tmp_path):
    # A fragment is given the least data that its settings need.
    tree = yaml.safe_load(text)
    if "data" not in tree:
        data = {"train": "rows.csv", "label": "y"}
        if "related" in tree:
            data |= {"entity": "customer_id", "time": "as_of", "horizon": "28d"}
        if "weights" in tree.get("model", {}):
            data = {"train": "photos", "kind": "images"}
        text += yaml.safe_dump({"data": data})
    (tmp_path / "job.yaml").write_text(text)
    assert loading.load(str(tmp_path / "job.yaml")).data.train
