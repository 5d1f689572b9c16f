"""The repository agrees with itself: packaging, generated files, layering and links."""

import re
import tomllib
from pathlib import Path

import pytest
from tools import reference, schemas

ROOT = Path(__file__).parents[1]
LAYERS = ("spec", "fixtures", "addon", "cli")


def test_every_source_folder_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    assert set(listed) == {"leaktap", *(".".join(["leaktap", *folder.parts]) for folder in folders)}


def test_generated_files_are_current():
    for path, text in [*schemas.schemas(), (reference.PATH, reference.render())]:
        assert path.read_text() == text, f"{path.name} is stale: run `make generated`"


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_only_point_down(layer):
    above = "|".join(LAYERS[LAYERS.index(layer) + 1 :])
    upward = re.compile(rf"^\s*(from|import) leaktap\.({above})\b", re.MULTILINE)
    assert not [path.name for path in (ROOT / layer).rglob("*.py") if upward.search(path.read_text())]


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("runbooks/*.md"), *ROOT.glob("spec/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_the_readme_lists_every_runbook():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("runbooks/*.md") if f"runbooks/{page.name}" not in readme]
