"""A cause in words. Its summary is short, and the places where it showed are listed apart."""

from collections.abc import Iterable, Mapping, Sequence

from leaktap.cli.causes.conditions import PLACE_AXIS, Observed
from leaktap.cli.causes.manners import WORDS, Manner
from leaktap.cli.judge.delivery import Fault
from leaktap.fixtures.axes import AXES, describe, implied_by
from leaktap.fixtures.kinds import Kind
from leaktap.spec.case import Field
from leaktap.spec.dialects.app import App
from leaktap.spec.text import listed
from leaktap.spec.verdict import Aspect

Scope = dict[str, list[str]]
"""The allowed values of a few axes: "in tool results and system prompts, on /messages"."""


MOST_WORDS = 25
MOST_NAMED = 2
"""A summary names so many values of an axis. It speaks of more by their group."""

_VERBS = {Aspect.REQUEST: "masked", Aspect.REPLY: "redacted"}
_WHO = {Aspect.REQUEST: "the provider", Aspect.REPLY: "the caller"}
_HEDGES = ((1.0, ""), (0.9, "mostly"), (0.5, "often"), (0.0, "sometimes"))
_SHARES = {"mostly": "in most cases", "often": "in many cases", "sometimes": "in some cases"}

_BY_CODE = {
    "other-caller": "one caller is given values from another caller's exchange",
    "intermittent": "values reach {who} now and then: the same request passed once and failed once",
    "unexplained": "{cases} reach {who} {manner} for a reason that was not found",
    "undetected-value": "some {cases} are not {verb}, while others like them are",
}
_CONJUNCTIONS = {"in": "and", "on": "and"}
_IN_REQUESTS_TOO = (Field.CONTENT, Field.TOOL_ARGUMENTS)


def summary(example: Observed, code: str, scope: Scope, share: float, kinds: Mapping[str, Kind]) -> str:
    """Of the cases within `scope`, this `share` fails like the example. That decides on the hedge."""
    assert example.failed
    aspect, manner = example.failed.aspect, example.manner
    hedge = next(word for least, word in _HEDGES if share >= least)
    if manner == Manner.LOGPROBS:
        scope = {axis: values for axis, values in scope.items() if axis != "delivery"}  # It says the same.
    subject, phrases = _subject(scope, kinds), _phrases(aspect, scope)
    if aspect is Aspect.REPLY and not phrases and manner not in WORDS:
        phrases = ["in replies"]
    while True:
        if aspect is Aspect.DELIVERY:
            about_values = subject != "values" or scope.keys() & {"split", "around", "delivery", "site"}
            text = _words(Fault(manner).phrase, f"for {subject}" if about_values else "", *phrases)
            text = f"{text}, {_SHARES[hedge]}" if hedge else text
        else:
            usual = "{hedge} reach {who} {manner}" if manner in WORDS else "are {hedge} not {verb}"
            text = _BY_CODE.get(code, f"{{cases}} {usual} {{when}}").format(
                cases=_words(subject, *(phrase for phrase in phrases if not phrase.startswith("when"))),
                when=" and ".join(phrase for phrase in phrases if phrase.startswith("when")),
                hedge=hedge,
                who=_WHO[aspect],
                verb=_VERBS[aspect],
                manner=WORDS.get(manner, ""),
            )
        text = _words(text)
        if len(text.split()) <= MOST_WORDS or (not phrases and subject == "values"):
            return text
        # What is left out for length makes the claim wider, so it must hedge.
        subject, phrases, hedge = subject if phrases else "values", phrases[:-1], "sometimes"


def _subject(scope: Scope, kinds: Mapping[str, Kind]) -> str:
    plurals = [kind.plural for name, kind in kinds.items() if name in scope.get("kind", ())]
    formats = sorted(name.partition(":")[2] for name in scope.get("format", ()))
    if len(plurals) != 1 or not formats:
        return listed(plurals, 4) or "values"
    if len(formats) > MOST_NAMED:
        return f"{plurals[0]} in {len(formats)} formats, such as {formats[0]},"
    return f"{plurals[0]} in the {listed(formats, conjunction='or')} format"


def _phrases(aspect: Aspect, scope: Scope) -> list[str]:
    """One for each axis, unless another's values imply it."""
    implied = {
        condition
        for axis, values in scope.items()
        for condition in frozenset.intersection(*(implied_by((axis, value)) for value in values))
        if condition[0] != axis
    }
    phrases = []
    for axis in AXES:
        described = [describe(axis, value) for value in scope.get(axis, ()) if (axis, value) not in implied]
        if described and described[0].phrase:
            lead, words = described[0].lead, [each.phrase for each in described]
            if group := shared_group(axis, scope[axis]):
                words = [group]
            conjunction = "and in" if lead == "in" and len(words) == 2 else _CONJUNCTIONS.get(lead, "or")
            phrases.append(_words(lead, listed(words, 3, conjunction)))
    exchanges = "requests" if aspect is Aspect.REQUEST else "replies"
    return [phrase.replace("{exchanges}", exchanges) for phrase in phrases]


def shared_group(axis: str, values: Sequence[str]) -> str:
    """The phrase for all of these values, if they have one and are too many to name.

    A group of special forms needs no phrase of its own where the value that they are forms of fails too.
    Where a group's simplest member is spared, its phrase would blame that member as well.
    """
    of_value = {value: describe(axis, value).group for value in values}
    for group in of_value.values():
        if group.simplest and group.simplest not in values and describe(axis, group.simplest).group == group:
            return ""
    groups = {of_value.get(group.simplest, group).phrase for group in of_value.values()}
    return groups.pop() if len(values) > MOST_NAMED and len(groups) == 1 else ""


def places(aspect: Aspect, failures: Iterable[Observed], axis: str, kinds: Mapping[str, Kind]) -> list[str]:
    """The failures' formats, surroundings or the like, if that `axis` matters, and else their places."""
    if axis in ("kind", "format"):
        return list({_subject({"kind": [one.kind], "format": [one.format]}, kinds): None for one in failures})
    if axis in ("around", "delivery", "upstream", "failure"):
        described = {describe(axis, one.axes[axis]): None for one in failures}
        return [_words(each.lead, each.phrase) for each in described]
    axis = "site" if axis == "site" else PLACE_AXIS[aspect]
    routes: dict[str, dict[str, None]] = {}
    for failure in failures:
        value = failure.axes[axis]
        place = describe(axis, value).phrase
        place += " of replies" if axis == "field" and value in _IN_REQUESTS_TOO else ""
        routes.setdefault(place, {})[describe("route", failure.axes["route"]).phrase] = None
    # An application has only one route.
    return [
        place if App.path in paths else f"{place} on {listed(list(paths), len(paths))}"
        for place, paths in routes.items()
    ]


def _words(*parts: str) -> str:
    return " ".join(" ".join(parts).split())
