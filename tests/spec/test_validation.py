"""`schema_errors` finds what an independent validator does."""

import pytest
from jsonschema import Draft202012Validator

from leaktap.spec.validation import schema_errors, schema_for
from support.reports import check, leak

ODD = (None, True, 1, 1.0, 0.5, "", "literal", [], {})


def places(errors):
    return sorted(error.split(": ")[0] for error in errors)


@pytest.mark.parametrize("key", [*leak(), "unknown"])
def test_a_wrong_member_is_found_among_its_likes(key):
    short = {name: value for name, value in leak().items() if name != key}
    report = check() | {"findings": [leak(), *(leak() | {key: value} for value in ODD), short, short]}
    report["cases"] |= {f"case{n}": value for n, value in enumerate(ODD[:2] * 2)}
    stock = Draft202012Validator(schema_for(report["schema"])).iter_errors(report)
    assert places(schema_errors(report)) == sorted(error.json_path for error in stock) != []


def test_errors_are_few_and_short():
    errors = schema_errors(check() | {"reason": ["x"] * 999, "findings": [{}] * 999})
    assert len(errors) == 100
    assert max(map(len, errors)) < 250
    assert schema_errors(check() | {"reason": ["x"] * 999})[0].endswith('is not of type "string"')


@pytest.mark.parametrize(
    "schema", [None, 1, [], "leaktap/none/v1", "leaktap/../check/v1", "leaktap/" + "a" * 999]
)
def test_an_unknown_id_is_an_error(schema):
    assert schema_errors({"schema": schema}) == ["$.schema: not the id of a leaktap report"]
