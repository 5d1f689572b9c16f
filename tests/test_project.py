"""The repository agrees with itself: packaging, generated files, layering and links."""

import ast
import re
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from tools import reference, schemas

ROOT = Path(__file__).parents[1]
LAYERS = ("spec", "fixtures", "addon", "cli")

# From the bottom up. A module may import from its own part and from those before it.
PARTS = (
    *("spec", "fixtures", "addon", "cli.options", "cli.judge", "cli.exits", "cli.targets", "cli.engine"),
    *("cli.causes", "cli.adapters", "cli.measurements", "cli.report", "cli.gate", "cli.publish", "cli.api"),
    *("cli.commands", "cli"),
)


def test_every_source_folder_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")}
    names = {".".join(["leaktap", *folder.parts]) for folder in folders}
    assert set(listed) == {name.removesuffix(".cli.api") for name in names}


def test_generated_files_are_current():
    for path, text in [*schemas.schemas(), (reference.PATH, reference.render())]:
        assert path.read_text() == text, f"{path.name} is stale: run `make generated`"


@cache
def modules():
    """The syntax tree of each source module, by its path in the checkout."""
    paths = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    names = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths
    ]
    return {name: ast.parse(path.read_text()) for name, path in zip(names, paths, strict=True)}


def imports(name):
    """The source modules that a module imports when it runs."""
    tree = modules()[name]
    guards = [
        node for node in tree.body if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test)
    ]
    for_types = {inner for guard in guards for inner in ast.walk(guard)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("leaktap") and node not in for_types:
            package = node.module.removeprefix("leaktap").lstrip(".")
            package = package if package.startswith(LAYERS) else f"cli.api.{package}".rstrip(".")
            yield from (
                f"{package}.{a.name}" if f"{package}.{a.name}" in modules() else package for a in node.names
            )


def height(name):
    return next(n for n, part in enumerate(PARTS) if f"{name}.".startswith(f"{part}."))


def test_imports_only_point_down():
    assert not [(name, used) for name in modules() for used in imports(name) if height(used) > height(name)]


def test_only_the_commands_import_click():
    def libraries(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
                )
                yield from (name.partition(".")[0] for name in names)

    users = {name for name, tree in modules().items() if "click" in libraries(tree)}
    assert users and all(name.startswith("cli.commands.") for name in users)


def test_imports_run_in_no_circle():
    assert len(list(TopologicalSorter({name: set(imports(name)) for name in modules()}).static_order())) > 100


def test_only_what_is_optional_or_slow_to_load_is_imported_inside_a_function():
    functions = [
        (name, node)
        for name, tree in modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    late = {
        name
        for name, node in functions
        if any(isinstance(n, ast.Import | ast.ImportFrom) for n in ast.walk(node))
    }
    rarely_needed = {
        "addon.flows.credentials",
        "addon.scan.compression",
        "spec.documents",
        "cli.targets.keeper",
    }
    assert {name for name in late if not name.startswith(("cli.adapters", "cli.api"))} <= rarely_needed


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("runbooks/*.md"), *ROOT.glob("spec/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_the_readme_lists_every_runbook():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("runbooks/*.md") if f"runbooks/{page.name}" not in readme]
