"""A cause in words."""

from collections.abc import Callable, Mapping, Sequence

from leaktap.cli.judge.delivery import Fault
from leaktap.cli.measurements.check.failures import ANOTHER_CALLER
from leaktap.cli.report.words import MOST_LISTED, listed
from leaktap.fixtures.carriers import POSITIONS
from leaktap.fixtures.deliveries import EVERY_DELIVERY, FIELDS
from leaktap.fixtures.kinds import Kind
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites.restore import setting_phrase
from leaktap.fixtures.suites.stream import SAMPLES
from leaktap.spec.case import Field
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.verdict import Aspect

Scope = dict[str, list[str]]

HEADINGS = {Aspect.REQUEST: "To the provider", Aspect.REPLY: "To the caller", Aspect.DELIVERY: "Restored"}

_SPOKEN = {Field.CONTENT, Field.TOOL_ARGUMENTS, Field.REASONING, Field.REFUSAL, Field.SECOND_CHOICE}

_WORDS = {
    "failing": "once the provider has answered with an error",
    "split": "cut across events",
    "intact": "that arrive whole",
    "followed": "with text after them",
    "last": "at the very end",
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
    "followed": ("", _WORDS.__getitem__),
    "delivery": ("", lambda name: EVERY_DELIVERY[name].phrase),
    "position": ("", POSITIONS.__getitem__),
    "site": ("in", lambda name: SITES[name].phrase if name in SITES else name),
    "field": ("in", lambda name: FIELDS[Field(name)]),
    "sample": ("with", lambda name: SAMPLES[name].phrase),
    "stream": ("in", lambda name: f"{name} {{exchanges}}"),
    "route": ("on", lambda name: DIALECTS[name].path),
    "suite": ("", lambda name: _WORDS.get(name, f"in the {name} suite")),
    "errors": ("", _WORDS.__getitem__),
    "prompt": ("", _WORDS.__getitem__),
}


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


def sentence(aspect: Aspect, manner: str, scope: Scope, rate: float, kinds: Mapping[str, Kind]) -> str:
    """`rate` is the share of the scope's cases that fail."""
    often = "" if rate > 0.95 else "often " if rate >= 0.5 else "sometimes "
    if len(scope.get("site", ())) > MOST_LISTED:
        scope = scope | {
            "site": sorted(scope["site"], key=lambda name: name in SITES and SITES[name].variant)
        }
    if manner in (Fault.BAD_ARGUMENTS, Fault.NO_TOOL_NAME):
        scope = {axis: values for axis, values in scope.items() if axis != "field"}
    subject, where = _subject(scope, kinds), _conditions(aspect, scope)
    if aspect is Aspect.DELIVERY:
        about_values = scope.keys() & {"kind", "split", "around", "delivery"}
        if not about_values and scope.keys() & {"route", "stream"}:
            return f"{where}, {_words(often, manner)}"
        return _words(often, manner, f"for {subject}" if about_values else "", where)
    if manner == ANOTHER_CALLER:
        return "one caller is given values from another caller's exchange"
    if manner:
        who = "the provider" if aspect is Aspect.REQUEST else "the caller"
        return _words(subject, where, often, f"reach {who}", manner)
    verb = "masked" if aspect is Aspect.REQUEST else "redacted"
    if not scope:
        return _everywhere(aspect, often)
    if scope.get("prompt") == ["harmless"]:
        rest = {axis: values for axis, values in scope.items() if axis != "prompt"}
        if often or rest.keys() - {"stream"}:
            return _words(subject, _conditions(aspect, rest), often, "go unredacted", _WORDS["harmless"])
        return _words(listed(rest.get("stream", [])), "replies are scanned only", _WORDS["personal"])
    if list(scope) == ["field"] and not often and set(scope["field"]) >= _SPOKEN:
        return "nothing that the model says is redacted"
    if list(scope) in (["site"], ["field"], ["stream"]):
        places = where.removeprefix("in ") + " places" * where.endswith(" more")
        how = "never" if rate == 1 else f"{often}not"
        return f"{places} {'are' if _plural(places) else 'is'} {how} {verb}"
    if not where and aspect is Aspect.REPLY:
        return f"{subject} are {often}not redacted from replies"
    if not where and not often:
        return f"{subject} are not detected anywhere"
    return _words(subject, where, f"are {often}not {verb}")


def _everywhere(aspect: Aspect, often: str) -> str:
    if aspect is Aspect.REQUEST:
        return (
            f"values are {often}not masked, with no clear pattern"
            if often
            else "nothing in a request is masked"
        )
    return (
        f"values in replies are {often}not redacted, with no clear pattern"
        if often
        else "nothing in a reply is redacted"
    )


def _plural(things: str) -> bool:
    return things.endswith("s") or " and " in things


def _subject(scope: Scope, kinds: Mapping[str, Kind]) -> str:
    if "format" in scope:
        formats: dict[str, list[str]] = {}
        for kind, spelling in (name.split(":", 1) for name in scope["format"]):
            formats.setdefault(kinds[kind].plural, []).append(spelling)
        return listed([f"{kind} in {_formats(names)}" for kind, names in formats.items()], 3)
    return listed([kinds[name].plural for name in scope["kind"]]) if "kind" in scope else "values"


def _formats(names: list[str]) -> str:
    if len(names) > 3:
        return f"{len(names)} formats, such as {names[0]},"
    return f"the {listed(names, conjunction='or')} format"


def _conditions(aspect: Aspect, scope: Scope) -> str:
    phrases = [
        _words(lead, _alternatives([phrase(value) for value in scope[axis]], "and" if lead else "or"))
        for axis, (lead, phrase) in _PHRASES.items()
        if axis in scope
    ]
    return _words(*phrases).replace("{exchanges}", "requests" if aspect is Aspect.REQUEST else "replies")


def _words(*parts: str) -> str:
    return " ".join(part.strip() for part in parts if part.strip())
