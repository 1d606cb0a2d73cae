"""The manual's links, paths and commands exist, and its reference lists exactly the public names."""

import re
from pathlib import Path

import pytest

import ShapePriorLib as sp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def read_prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@for_each_page
def test_every_relative_link_and_picture_exists(page):
    links = re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"\s]+)', read_prose(page))
    assert not [link for link in links if not is_valid_link(link, page)]


@for_each_page
def test_every_source_path_exists(page):
    """A path may omit leading directories, as in `fitting/loop.py`."""
    directories = "ShapePrior", "ShapePriorLib", "Benchmarks", "Testing", "Training"
    existing = [path.as_posix() for directory in directories for path in (ROOT / directory).rglob("*")]
    paths = re.findall(rf"`([\w/]+\.py|(?:{'|'.join(directories)})/[\w./-]+)`", read_prose(page))
    assert not [path for path in paths if not any(file.endswith(f"/{path.rstrip('/')}") for file in existing)]


@for_each_page
def test_every_benchmark_and_training_command_exists(page):
    modules = re.findall(r"python -m ((?:Benchmarks|Training)(?:\.[a-z_]+)+)", page.read_text("utf-8"))
    paths = [ROOT / module.replace(".", "/") for module in modules]
    assert not [path for path in paths if not (path.with_suffix(".py").exists() or (path / "__main__.py").exists())]


def test_the_index_links_to_every_page():
    index = ROOT / "docs/index.md"
    linked = {index.parent / link for link in re.findall(r"\]\(([^)#]+)", read_prose(index))}
    assert linked == set(PAGES) - {index, ROOT / "README.md"}


def test_the_python_reference_has_every_public_name_and_no_other():
    assert set(re.findall(r"\bsp\.(\w+)", read_prose(ROOT / "docs/reference/python.md"))) == set(sp.__all__)
