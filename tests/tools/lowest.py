"""Print pip constraints for the lowest version of each dependency that pyproject.toml allows.

The test tools keep their pins from constraints.txt. Everything else is left to pip, because an old
release may not work with the newest of its own dependencies.
"""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def constraints():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        if floor := re.search(r">=\s*([\w.]+)", requirement.partition(";")[0]):
            yield f"{name_of(requirement)}=={floor[1]}"
    tools = set(map(name_of, project["optional-dependencies"]["test"]))
    tools -= set(map(name_of, project["dependencies"]))
    for pin in (ROOT / "constraints.txt").read_text().splitlines():
        if not pin.startswith("#") and name_of(pin) in tools:
            yield pin


if __name__ == "__main__":
    print("\n".join(constraints()))
