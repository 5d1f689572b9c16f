"""Write the JSON Schemas that follow from report types. `make generated` runs this.

A module of `leaktap.spec.reports` lists its report types in `REPORTS`, by schema id. It may add
rules that types cannot express in `RULES`, by the same id.
"""

import json
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import msgspec

import leaktap.spec.reports

FOLDER = Path(__file__).parents[2] / "spec" / "schemas"

# The v1 schemas keep the names under which they first defined these types.
PUBLISHED = {
    "ReasonCount": "Reason",
    "RecallCell": "Cell",
    "VariantGap": "Gap",
    "RecallGate": "Gate",
    "AxisGap": "Gap",
    "MetricRow": "Row",
}


def render(report_type, rules):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(report_type)}
    for definition in schema["$defs"].values():
        if "description" in definition:
            definition["description"] = " ".join(definition["description"].split())
    text = json.dumps(schema | rules, indent=2) + "\n"
    return re.sub(rf'({"|".join(PUBLISHED)})(?=")', lambda name: PUBLISHED[name[0]], text)


def schemas():
    """The text of each schema file, by path."""
    for found in pkgutil.iter_modules(leaktap.spec.reports.__path__):
        module = import_module(f"leaktap.spec.reports.{found.name}")
        for schema_id, report_type in getattr(module, "REPORTS", {}).items():
            _, name, version = schema_id.split("/")
            rules = getattr(module, "RULES", {}).get(schema_id, {})
            yield FOLDER / f"{name}.{version}.json", render(report_type, rules)


if __name__ == "__main__":
    for path, text in schemas():
        path.write_text(text)
