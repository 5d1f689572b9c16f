"""A cause in words. A sentence is made from a claim, whose counts decide how strongly it may speak."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from leaktap.cli.causes.conditions import PLACE_AXIS
from leaktap.cli.causes.manners import WORDS, Manner
from leaktap.cli.causes.scopes import Scope
from leaktap.cli.judge.delivery import Fault
from leaktap.fixtures.carriers import EVERY_SURROUNDING, POSITIONS
from leaktap.fixtures.deliveries import EVERY_DELIVERY, FIELDS
from leaktap.fixtures.kinds import Kind
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites.detector import FAILURES
from leaktap.fixtures.suites.restore import setting_phrase
from leaktap.fixtures.suites.stream import SAMPLES
from leaktap.fixtures.upstream import UPSTREAM_FAILURES
from leaktap.spec.case import Field
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.text import MOST_LISTED, listed
from leaktap.spec.verdict import Aspect

HEADINGS = {Aspect.REQUEST: "To the provider", Aspect.REPLY: "To the caller", Aspect.DELIVERY: "Restored"}


class Assertion(NamedTuple):
    """Of the `tried` cases within `scopes`, `failed` fail in this manner. A `complete` run left none out."""

    aspect: Aspect
    manner: str
    scopes: list[Scope]
    failed: int
    tried: int
    complete: bool = False


_VERBS = {Aspect.REQUEST: "masked", Aspect.REPLY: "redacted"}
_WHO = {Aspect.REQUEST: "the provider", Aspect.REPLY: "the caller"}
_HEDGES = ((1.0, ""), (0.9, "mostly"), (0.5, "often"), (0.0, "sometimes"))
_SHARES = {"mostly": "in most cases", "often": "in many cases", "sometimes": "in some cases"}

_WORDS = {
    "split": "cut across events",
    "intact": "that arrive whole",
    "harmless": "when the prompt held no personal data",
    "personal": "when the prompt held personal data",
    "request": "after a prompt that held a value",
    "restore": "when the model repeats the caller's values",
    "reply": "around a value of the model's",
    "isolation": "when callers overlap",
    "stream": "even when no value is involved",
}

# For each axis: the word that leads its phrase, and each value's words. Sentences follow this order.
_PHRASES: dict[str, tuple[str, Callable[[str], str]]] = {
    "split": ("", _WORDS.__getitem__),
    "around": ("", setting_phrase),
    "delivery": ("", lambda name: EVERY_DELIVERY[name].phrase),
    "position": ("", POSITIONS.__getitem__),
    "site": ("in", lambda name: SITES[name].phrase if name in SITES else name),
    "field": ("in", lambda name: FIELDS[Field(name)]),
    "sample": ("with", lambda name: SAMPLES[name].phrase),
    "stream": ("in", lambda name: f"{name} {{exchanges}}"),
    "route": ("on", lambda name: DIALECTS[name].path),
    "revision": ("after a", str),
    "suite": ("", lambda name: _WORDS.get(name, f"in the {name} suite")),
    "upstream": ("when the provider", lambda name: UPSTREAM_FAILURES[name].phrase),
    "prompt": ("", _WORDS.__getitem__),
    "company": ("", lambda name: "when other values share the request"),
    "detector": ("", lambda name: "while the detector fails"),
    "failure": ("when the detector", lambda name: FAILURES[name].phrase),
    "key": ("for the", lambda name: f"{name} key"),
}
_IMPLIED_BY = {
    "split": ("delivery",),
    "stream": ("split", "sample"),
    "suite": ("sample", "detector", "key", "upstream"),
    "detector": ("failure",),
}
_RANKS = {name: n for n, name in enumerate(dict.fromkeys([*SITES, *FIELDS, *EVERY_SURROUNDING, *DIALECTS]))}
_IN_THE_SUBJECT = ("kind", "format", "partner")


def summary(claims: Sequence[Assertion], kinds: Mapping[str, Kind]) -> str:
    said = list(dict.fromkeys(_sentence(claim, kinds) for claim in claims))
    for n, text in enumerate(said):
        subject = text.removesuffix(" are not masked")
        if (twin := f"{subject} are not redacted") in said:
            said[n], said[said.index(twin)] = f"{subject} are neither masked nor redacted", ""
    return "; ".join(filter(None, said))


def _sentence(claim: Assertion, kinds: Mapping[str, Kind]) -> str:
    aspect, manner = claim.aspect, claim.manner
    hedge = next(word for least, word in _HEDGES if claim.failed >= least * claim.tried)
    if manner == Manner.OTHER_CALLER:
        return "one caller is given values from another caller's exchange"
    if aspect is Aspect.DELIVERY:
        about_values = any(
            scope.keys() & {"kind", "format", "split", "around", "delivery"} for scope in claim.scopes
        )
        cases = _cases(claim, kinds, "values" if about_values else "")
        said = _words(Fault(manner).phrase, "for" * cases.startswith(("values", *_plurals(kinds))), cases)
        return f"{said}, {_SHARES[hedge]}" if hedge else said
    if manner in WORDS:
        return _words(_cases(claim, kinds, "values"), hedge, "reach", _WHO[aspect], WORDS[manner])
    if claim.scopes == [{}] and claim.complete and not hedge:
        return f"nothing in a {aspect} is {_VERBS[aspect]}"
    return _words(_cases(claim, kinds, "values"), "are", hedge, "not", _VERBS[aspect])


def _plurals(kinds: Mapping[str, Kind]) -> list[str]:
    return [kind.plural for kind in kinds.values()]


def _cases(claim: Assertion, kinds: Mapping[str, Kind], usual_subject: str) -> str:
    """Whom a claim is about: "card numbers in tool results, and values on /messages"."""
    shown = claim.scopes
    most = MOST_LISTED if len(shown) == 1 else 3
    subjects = [_words(_subject(scope, kinds) or usual_subject, _partners(scope, kinds)) for scope in shown]
    clauses = [
        _words(subject * (not n or subject != subjects[0]), _conditions(claim.aspect, scope, most))
        for n, (subject, scope) in enumerate(zip(subjects, shown, strict=True))
    ]
    if not all(clauses):
        return subjects[0]
    text = ", ".join(clauses[:-1]) + ", and " * (len(clauses) > 1) + clauses[-1]
    return text + "," * (len(clauses) > 1 and claim.aspect is not Aspect.DELIVERY)


def _subject(scope: Scope, kinds: Mapping[str, Kind]) -> str:
    if "format" not in scope:
        return listed([kind.plural for name, kind in kinds.items() if name in scope.get("kind", ())])
    formats: dict[str, list[str]] = {}
    for kind, spelling in (name.split(":", 1) for name in scope["format"]):
        formats.setdefault(kind, []).append(spelling)
    return listed([_spelt(kinds[kind], names) for kind, names in formats.items()], 3)


def _partners(scope: Scope, kinds: Mapping[str, Kind]) -> str:
    plurals = [kinds[name].plural for name in scope.get("partner", ())]
    return f"in a text with {listed(plurals, conjunction='or')}," if plurals else ""


def _spelt(kind: Kind, formats: list[str]) -> str:
    formats = sorted(formats)
    if set(formats) >= set(kind.formats):
        return kind.plural
    if len(formats) > 3:
        return f"{kind.plural} in {len(formats)} formats (such as {formats[0]})"
    return f"{kind.plural} in the {listed(formats, conjunction='or')} format"


def _conditions(aspect: Aspect, scope: Scope, most: int) -> str:
    phrases = []
    for axis in dict.fromkeys([*_PHRASES, *scope]):
        if (
            axis in scope
            and axis not in _IN_THE_SUBJECT
            and not scope.keys() & set(_IMPLIED_BY.get(axis, ()))
        ):
            lead = _PHRASES[axis][0] if axis in _PHRASES else f"when the {axis} is"
            words = [_phrase(axis, value) for value in sorted(scope[axis], key=_rank)]
            phrases.append(_words(lead, _alternatives(words, "and" if lead in ("in", "on") else "or", most)))
    return _words(*phrases).replace("{exchanges}", "requests" if aspect is Aspect.REQUEST else "replies")


def _rank(value: str) -> tuple[int, str]:
    """The tables list the commonest first, and a sentence that is cut short should keep those."""
    return _RANKS.get(value, len(_RANKS)), value


def _phrase(axis: str, value: str) -> str:
    """An axis or a value that has no words of its own goes by its name."""
    try:
        return _PHRASES[axis][1](value)
    except (KeyError, ValueError):
        return value


def places(failures: Iterable[tuple[Aspect, Mapping[str, str]]]) -> list[str]:
    """Each place in which one of these failures stood, with its routes."""
    routes: dict[str, dict[str, None]] = {}
    for aspect, conditions in failures:
        axis = PLACE_AXIS[aspect]
        place = _phrase(axis, conditions[axis]) + " of replies" * (
            axis == "field" and conditions[axis] in _SHARED
        )
        routes.setdefault(place, {})[_phrase("route", conditions["route"])] = None
    return [f"{place} on {listed(list(paths), len(paths))}" for place, paths in routes.items()]


_SHARED = (Field.CONTENT, Field.TOOL_ARGUMENTS)
"""Requests have places with these names too."""


def _alternatives(phrases: Sequence[str], conjunction: str = "and", most: int = MOST_LISTED) -> str:
    """A list that says shared words once: "touching CJK or accented letters"."""
    words = [phrase.split() for phrase in phrases]
    before: list[str] = []
    after: list[str] = []
    for end, shared in ((0, before), (-1, after)):
        while 1 < len(words) <= most and min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            shared.append(words[0][end])
            for each in words:
                del each[end]
    return _words(*before, listed([" ".join(each) for each in words], most, conjunction), *reversed(after))


def _words(*parts: str) -> str:
    return " ".join(part.strip() for part in parts if part.strip())
