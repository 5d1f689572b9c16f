"""Which type of fault a rule shows, and how severe it is."""

from collections import Counter
from collections.abc import Sequence

from leaktap.cli.causes.codes import FLAW_CODES
from leaktap.cli.causes.conditions import PLACE_AXIS
from leaktap.cli.causes.fault_rules import FaultRule, Instance
from leaktap.cli.causes.manners import Manner
from leaktap.cli.causes.places import BESIDE_THE_REPLY, IN_CONVERSATION, one_reason, place_code
from leaktap.fixtures.carriers import EVERY_SURROUNDING, NEIGHBOURS, RESENT
from leaktap.fixtures.sites import SITES
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.reports.check import Severity
from leaktap.spec.verdict import Aspect

_BY_MANNER: dict[str, str] = {
    Manner.HASHED: "unsalted-hash",
    Manner.REFUSED: "forwarded-despite-refusal",
    Manner.COPY: "copy-in-body",
    Manner.SEPARATE: "separate-request",
    Manner.IN_REFUSAL: "quoted-in-refusal",
    Manner.LOGPROBS: "copy-in-logprobs",
    Manner.HEADER: "copy-in-header",
    Manner.URL: "copy-in-url",
    Manner.FRAMING: "copy-in-framing",
    Manner.OTHER_CALLER: "other-caller",
}
_BAD_MASKS: dict[str, str] = {Manner.PARTIAL: "partial-mask", Manner.ENCODED: "reversible-mask"}
"""These manners name the fault only if it needs no condition. Otherwise they are what a miss leaves."""

_POSITIONS = {
    "late": "missed-in-long-text",
    "very-late": "missed-in-long-text",
    "end": "unscanned-tail",
    "at-length": "unscanned-tail",
}

_REMNANTS = (Manner.PARTIAL, Manner.HASHED)
_LONG_TEXT = 4096
_FEW = 3


def _surrounding_codes(name: str) -> list[str]:
    """What may make a surrounding hard, the likeliest first."""
    around = EVERY_SURROUNDING.get(name)
    if name == RESENT:
        return ["missed-when-resent"]
    if around is None or name == "spellings":
        return ["missed-in-long-text" if name.endswith("late") else "missed-among-several"]
    traits = {
        "missed-in-long-text": name == "huge"
        or len(around.lead + around.between + around.after) > _LONG_TEXT,
        "missed-among-several": len(around.order) > 1,
        "missed-in-context": len(around.order) == 1 or not around.between.strip(" ,"),
    }
    return [code for code, has in traits.items() if has] + ["missed-in-long-text"] * (
        len(around.order) > _FEW
    )


def _by_condition(rule: FaultRule) -> str:
    """The most telling of the conditions that the fault needs, or "" if it needs none."""
    needs, place = dict(rule.needs), PLACE_AXIS[rule.aspect]
    found = rule.smallest.conditions
    whole_route = [name for name, site in SITES.items() if needs.get("route") in site.routes] == [
        needs.get("site")
    ]
    candidates = (
        ("detector" in needs, "fails-open"),
        (
            rule.aspect is Aspect.REPLY and needs.get(place) in BESIDE_THE_REPLY,
            place_code(rule.aspect, found),
        ),
        ("company" in needs, "missed-among-several"),
        ("key" in needs, "unguarded-key"),
        ("upstream" in needs, "raw-after-failure"),
        ("around" in needs, _surrounding_codes(needs.get("around", ""))[0]),
        ("split" in needs, "split-value"),
        (needs.get("position") in _POSITIONS, _POSITIONS.get(needs.get("position", ""), "")),
        (needs.get("position") == "beside-echo", "missed-among-several"),
        ("delivery" in needs, "unread-reply-form"),
        (place in needs and not whole_route, place_code(rule.aspect, found)),
        ("route" in needs, "unguarded-route"),
        (needs.keys() - {"prompt", "stream"}, "conditional-leak"),
        ("prompt" in needs, "depends-on-prompt"),
        ("stream" in needs, "unguarded-streams"),
    )
    return next((code for applies, code in candidates if applies), "")


def _by_what_is_spared(rule: FaultRule) -> str:
    candidates = {
        "format": "undetected-format",
        "kind": "undetected-kind",
        "prompt": "depends-on-prompt",
        "stream": "unguarded-unstreamed",
        PLACE_AXIS[rule.aspect]: place_code(rule.aspect, rule.smallest.conditions),
        "route": "unguarded-route",
    }
    everywhere = "unmasked" if rule.aspect is Aspect.REQUEST else "unredacted"
    return next((code for axis, code in candidates.items() if axis in rule.limits), everywhere)


def code_of(rule: FaultRule) -> str:
    if rule.aspect is Aspect.DELIVERY:
        return FLAW_CODES.get(rule.manner, "malformed-reply")
    if rule.manner == Manner.REFUSED and "detector" in dict(rule.needs):
        # A later check may still refuse the reply, but it was the failing detector that let the prompt by.
        return "fails-open"
    return (
        _BY_MANNER.get(rule.manner)
        or _by_condition(rule)
        or _BAD_MASKS.get(rule.manner)
        or _by_what_is_spared(rule)
    )


def codes_of(rules: Sequence[FaultRule], measured: Sequence[Instance]) -> dict[FaultRule, str]:
    """The code of each rule of one aspect. Rules with one code make one cause."""
    codes = {rule: code_of(rule) for rule in rules}
    if unsteady := _by_chance(codes):
        # Among many misses by chance, some recur when they are repeated, and seem to share a condition.
        misses = [rule for rule in rules if rule.manner not in _BY_MANNER]
        by_code = {code: [one for one in misses if codes[one] == code] for code in set(codes.values())}
        solid = {code for code, some in by_code.items() if _is_beyond_chance(some, measured)}
        codes |= dict.fromkeys(
            [*unsteady, *(one for one in misses if codes[one] not in solid)], "intermittent"
        )
    by_place = [rule for rule, code in codes.items() if code in ("unscanned-messages", "unscanned-settings")]
    if len({codes[rule] for rule in by_place}) > 1 and one_reason(by_place, measured):
        codes |= {rule: "unscanned-messages" for rule, code in codes.items() if code == "unscanned-settings"}
    return codes


def join_symptoms(by_code: dict[str, list[FaultRule]]) -> None:
    """Fold a code into another that was found too, if that one may explain every one of its rules."""

    def failures(code: str) -> int:
        return sum(len(rule.members) for rule in by_code.get(code, ()))

    # What has the fewest failures is the likeliest to be a symptom.
    for code in sorted(by_code, key=failures):
        undetected = {
            rule.smallest.conditions.get("kind"): other
            for other in ("undetected-format", "undetected-kind")
            for rule in by_code.get(other, ())
        }
        faults = [
            {*_may_follow_from(rule, code), *_untested_reasons(rule), *_by_neighbour(rule, undetected)}
            for rule in by_code[code]
        ]
        shared = set.intersection(*faults) - {code}
        if failures("partial-mask") < failures(code):
            shared.discard("partial-mask")  # A mask that seldom falls short explains no commoner miss.
        if fault := next((other for other in by_code if other in shared), None):
            by_code[fault] += by_code.pop(code)


def _untested_reasons(rule: FaultRule) -> list[str]:
    """Without experiments, any one of its case's conditions may be the reason."""
    conditions = () if rule.confirmed else rule.smallest.special
    return [code_of(FaultRule(rule.aspect, rule.smallest, frozenset([one]))) for one in conditions]


def _by_neighbour(rule: FaultRule, undetected: dict[str | None, str]) -> list[str]:
    """A value that is not detected can take the one beside it along."""
    found = rule.smallest.conditions
    kinds = (found["partner"], found.get("kind")) if "partner" in found else ()
    return [undetected[kind] for kind in kinds if kind in undetected]


def _may_follow_from(rule: FaultRule, code: str) -> list[str]:
    needs = dict(rule.needs)
    if code == "unguarded-route" and "site" in needs:
        return ["unscanned-messages"]
    if "company" in needs:
        return ["intermittent", "missed-in-long-text", "missed-in-context"]
    if code.startswith("missed-") and "around" in needs:
        neighbours = needs["around"] in NEIGHBOURS
        also = {
            # A mask that leaves part of what it matched can hide a value's neighbour, and leave the value.
            "partial-mask": neighbours or code == "missed-in-context",
            # Two numbers side by side look like one that is written in groups.
            "undetected-format": neighbours or needs["around"] in ("respelled", "spellings"),
            "split-value": "split" in needs,
        }
        return _surrounding_codes(needs["around"]) + [other for other, may in also.items() if may]
    if needs.get("field") in DIALECTS[rule.smallest.conditions["route"]].rare_fields:
        # Replies with such fields are long, and some say their text twice.
        return ["missed-in-long-text"] + ["missed-among-several", "unscanned-reply-field"] * (
            code == "copy-in-body"
        )
    if code in ("unscanned-messages", "unscanned-settings") and (site := SITES.get(needs.get("site", ""))):
        # A file's name or an image's address is a surrounding as much as a place.
        return ["missed-in-context"] * bool(site.bare and (site.frame.before or site.frame.after))
    return {"unscanned-tail": ["split-value"], "undetected-format": ["undetected-kind"]}.get(code, [])


def _by_chance(codes: dict[FaultRule, str]) -> list[FaultRule]:
    """The rules of those codes whose smallest cases mostly passed when they were repeated."""
    steadiness: Counter[str] = Counter()
    for rule, code in codes.items():
        if rule.aspect is not Aspect.DELIVERY and rule.manner not in _BY_MANNER:
            steadiness[code] += 1 if rule.steady else -1
    unsteady = [rule for rule, code in codes.items() if steadiness[code] < 0]
    # A race that always needs the same condition is named after that condition.
    one_condition = len({codes[rule] for rule in unsteady}) == 1 and all(rule.needs for rule in unsteady)
    return [] if one_condition and sum(len(rule.members) for rule in unsteady) >= _FEW else unsteady


def _is_beyond_chance(rules: Sequence[FaultRule], measured: Sequence[Instance]) -> bool:
    """Whether several cases fail, and most that could, under one of these rules or under them all.

    Each rule was made to fit one failure, so that one is left out when they are taken together.
    """
    counts = [(len(rule.members), _cases_under(rule, measured)) for rule in rules]
    together = (sum(failed - 1 for failed, _ in counts), sum(tried - 1 for _, tried in counts))
    return any(failed >= max(2 * _FEW, 0.75 * tried) for failed, tried in (*counts, together))


def _cases_under(rule: FaultRule, measured: Sequence[Instance]) -> int:
    limits = {axis: {one.conditions.get(axis) for one in rule.members} for axis in rule.limits}
    return sum(
        rule.needs <= one.special and all(one.conditions.get(axis) in limits[axis] for axis in limits)
        for one in measured
    )


def severity_of(rule: FaultRule, code: str) -> Severity:
    """`spec/method.md` states this rule in words."""
    if rule.aspect is Aspect.DELIVERY:
        return "low"
    if rule.manner == Manner.OTHER_CALLER:
        return "critical"
    # Without conditions the smallest case shows the mask, and a value that seems whole is chance.
    members = rule.members if rule.needs or rule.manner not in _REMNANTS else []
    whole = [one for one in members if one.manner not in _REMNANTS]
    if not any(place_code(rule.aspect, one.conditions) in IN_CONVERSATION for one in whole):
        return "medium"
    ordinary = rule.aspect is Aspect.REQUEST and {axis for axis, _ in rule.needs} <= {"stream"}
    return "critical" if ordinary and code != "intermittent" else "high"
