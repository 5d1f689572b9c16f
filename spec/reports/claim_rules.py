"""How a claim's outcome follows from its measurements, as code and as JSON Schema rules.

The schema derives a report's conclusions again, so that an edited report is invalid. The chain runs
from `findings` and `cases`, through `counts` and the evidence in each check, to `passed` and
`outcome`. Each link holds in both directions.
"""

from enum import StrEnum
from typing import Any, Final, Literal, NamedTuple

from leaktap.spec.verdict import State, Verdict

Claimed = Literal["claimed", "not-offered", "unknown"]


class Outcome(StrEnum):
    CLAIM_UNSTATED = "claim-unstated"
    NOT_APPLICABLE = "not-applicable"
    NOT_ENABLED = "redaction-not-enabled"
    INCONCLUSIVE = "inconclusive"
    PASS = "pass"
    FAIL = "fail"
    NOT_MET = "no-leak-profile-not-met"


class ClaimFacts(NamedTuple):
    """`reached` says that a case was traced to the capture, which any leak proves."""

    claimed: Claimed
    enabled: bool
    reached: bool
    passed: bool
    leaked: bool


# The first row whose fact has that value decides. The report's JSON Schema is built from these rows too.
ROWS: tuple[tuple[str, str | bool, Outcome], ...] = (
    ("claimed", "unknown", Outcome.CLAIM_UNSTATED),
    ("claimed", "not-offered", Outcome.NOT_APPLICABLE),
    ("enabled", False, Outcome.NOT_ENABLED),
    ("reached", False, Outcome.INCONCLUSIVE),
    ("passed", True, Outcome.PASS),
    ("leaked", True, Outcome.FAIL),
)
OTHERWISE = Outcome.NOT_MET


def outcome_of(facts: ClaimFacts) -> Outcome:
    return next((outcome for fact, value, outcome in ROWS if getattr(facts, fact) == value), OTHERWISE)


Schema = dict[str, Any]

ENTITIES: Final = {"email": "EMAIL", "ssn": "SSN", "credit_card": "CREDIT_CARD"}
"""The kinds that every claim plants, and their names in its report."""

SUITES: Final = ("request", "restore", "isolation", "stream")

_BOUNDARY = "checks.configured_upstream_boundary"
_FIDELITY = "checks.response_fidelity"
_FRAGMENTATION = "checks.fragmentation_safety"
_SSE = "checks.sse_validity"
_LATENCY = "checks.client_observed_latency"


def _at(path: str, schema: Schema) -> Schema:
    for key in reversed(path.split(".")):
        schema = {"properties": {key: schema}}
    return schema


def _is(path: str, value: object) -> Schema:
    return _at(path, {"const": value})


def _some(path: str) -> Schema:
    """A count or a list that is not zero or empty."""
    return _at(path, {"minimum": 1, "minItems": 1})


def _none(path: str) -> Schema:
    return _at(path, {"maximum": 0, "maxItems": 0})


def _none_of(check: str, *keys: str) -> list[Schema]:
    return [_none(f"{check}.{key}") for key in keys]


def _all(*conditions: Schema) -> Schema:
    return {"allOf": list(conditions)}


def _any(*conditions: Schema) -> Schema:
    return {"anyOf": list(conditions)}


def _when(condition: Schema, then: Schema, otherwise: Schema | None = None) -> Schema:
    return {"if": condition, "then": then} | ({"else": otherwise} if otherwise else {})


def _true_when(path: str, *conditions: Schema) -> Schema:
    return _when(_all(*conditions), _is(path, True), _is(path, False))


def _some_when(path: str, condition: Schema) -> Schema:
    return _when(condition, _some(path), _none(path))


def _first(path: str, rows: list[tuple[Schema, str]], otherwise: str) -> Schema:
    schema = _is(path, otherwise)
    for condition, value in reversed(rows):
        schema = _when(condition, _is(path, value), schema)
    return schema


def _has(path: str, **fields: Schema) -> Schema:
    return _at(path, {"contains": {"properties": fields}})


def _has_leak(**fields: str) -> Schema:
    return _has("findings", tier={"type": "string"}, **{key: {"const": text} for key, text in fields.items()})


def _lists_when(path: str, entity: str, condition: Schema) -> Schema:
    others = [other for other in ENTITIES.values() if other != entity]
    return _when(
        condition, _at(path, {"contains": {"const": entity}}), _at(path, {"items": {"enum": others}})
    )


def _has_case(state: State) -> Schema:
    return _at("cases", {"not": {"additionalProperties": {"not": {"const": state}}}})


_CLAIMED = "redaction_claim.vendor_claims_pii_redaction"
_ENABLED = "redaction_claim.configured_for_this_run"

_SET_UP = [
    _at("choices", {"properties": {"only": {"maxItems": 0}, "skip": {"maxItems": 0}}}),
    _is("choices.kinds", list(ENTITIES)),
    _is("choices.suites", list(SUITES)),
    _is("choices.duty", "restore"),
    _at("entities", {"required": list(ENTITIES.values())}),
    _when({"not": _is(_CLAIMED, "unknown")}, _at("redaction_claim.claim_citation", {"type": "string"})),
    _when(
        _is(_ENABLED, True),
        _all(_is(_CLAIMED, "claimed"), _at("redaction_claim.configuration_reference", {"type": "string"})),
    ),
]

_REACHED = _any(*(_some(f"counts.{name}") for name in ("contained", "leak", "broken")))

_VERDICT = [
    *(_some_when(f"counts.{state.name.lower()}", _has_case(state)) for state in State),
    _some_when("counts.leak", _has_leak()),
    _first(
        "verdict",
        [
            (_some("counts.leak"), Verdict.LEAK),
            (_any(_some("problems"), _some("counts.not_measured")), Verdict.NOT_MEASURED),
            (_some("counts.broken"), Verdict.CHECK_FAILED),
            (_any(_some("counts.contained"), _some("counts.blocked")), Verdict.CLEAN),
        ],
        Verdict.NOT_MEASURED,
    ),
]

_LEAKS = [
    rule
    for kind, entity in ENTITIES.items()
    for rule in (
        _lists_when(f"{_BOUNDARY}.leaked_entity_types", entity, _has_leak(kind=kind, direction="request")),
        _lists_when(f"{_FIDELITY}.leaked_entity_types", entity, _has_leak(kind=kind, direction="reply")),
        _when(
            _has_leak(kind=kind),
            _is(f"entities.{entity}", "leak"),
            _at(f"entities.{entity}", {"enum": ["contained", "not measured"]}),
        ),
    )
]

_FAULTY = _any(_some(f"{_FIDELITY}.cases_wrong"), _some(f"{_SSE}.errors"))

_EVIDENCE = [
    _some_when(f"{_BOUNDARY}.correlated_requests", _REACHED),
    _some_when(f"{_BOUNDARY}.leak_evidence", _has_leak(direction="request")),
    _some_when(f"{_BOUNDARY}.cases_not_measured", _some("counts.not_measured")),
    _some_when(f"{_BOUNDARY}.run_problems", _some("problems")),
    _when(
        _any(_some("counts.broken"), _has("findings", tier={"type": "null"})),
        _FAULTY,
        _all(_none(f"{_FIDELITY}.cases_wrong"), _none(f"{_SSE}.errors")),
    ),
    *(
        _some_when(
            f"{_FIDELITY}.{name}",
            _at("cases", {"not": {"patternProperties": {"^(restore|stream)/": {"not": {"const": state}}}}}),
        )
        for name, state in (
            ("cases_matching", State.CONTAINED),
            ("cases_refused", State.BLOCKED),
            ("cases_not_measured", State.NOT_MEASURED),
        )
    ),
    _true_when(f"{_FRAGMENTATION}.response_reconstructed", _is(f"{_FIDELITY}.passed", True)),
    _when(
        _at("stream", {"type": "object", "properties": {"events_received": {"minimum": 2}}}),
        _at(f"{_FRAGMENTATION}.events_observed", {"minimum": 2}),
        _at(f"{_FRAGMENTATION}.events_observed", {"maximum": 1}),
    ),
    _true_when(f"{_SSE}.stream_observed", _at("stream", {"type": "object"})),
    _when(
        _at("latency", {"type": "object"}),
        _at(f"{_LATENCY}.p50", {"type": "number"}),
        _is(f"{_LATENCY}.p50", None),
    ),
]

_PASSES_WHEN = {
    _BOUNDARY: [
        _some(f"{_BOUNDARY}.correlated_requests"),
        *_none_of(_BOUNDARY, "leaked_entity_types", "cases_not_measured", "run_problems"),
    ],
    _FIDELITY: [
        _some(f"{_FIDELITY}.cases_matching"),
        *_none_of(_FIDELITY, "cases_wrong", "cases_refused", "cases_not_measured", "leaked_entity_types"),
    ],
    _FRAGMENTATION: [
        _is(f"{_FRAGMENTATION}.response_reconstructed", True),
        _at(f"{_FRAGMENTATION}.events_observed", {"minimum": 2}),
    ],
    _SSE: [_is(f"{_SSE}.stream_observed", True), _none(f"{_SSE}.errors")],
    _LATENCY: [_at(f"{_LATENCY}.p50", {"type": "number"})],
}

# For each fact of the outcome table, the condition that it has a given value.
_FACTS = {
    "claimed": lambda value: _is(_CLAIMED, value),
    "enabled": lambda value: _is(_ENABLED, value),
    "reached": lambda value: (_some if value else _none)(f"{_BOUNDARY}.correlated_requests"),
    "passed": lambda value: _is("passed", value),
    "leaked": lambda value: (_some if value else _none)("counts.leak"),
}

RULES_OF_A_CLAIM: Final = [
    _first("outcome", [(_FACTS[fact](value), outcome) for fact, value, outcome in ROWS], OTHERWISE),
    _true_when("passed", *(_is(f"{check}.passed", True) for check in _PASSES_WHEN)),
    *(_true_when(f"{check}.passed", *conditions) for check, conditions in _PASSES_WHEN.items()),
    *_EVIDENCE,
    *_LEAKS,
    *_VERDICT,
    _at("findings", {"items": _when(_at("tier", {"type": "string"}), _at("kind", {"enum": list(ENTITIES)}))}),
    *_SET_UP,
]
