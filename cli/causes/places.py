"""Which sort of place a leak came from, and whether leaks from two sorts have one reason."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from leaktap.cli.causes.conditions import PLACE_AXIS, Conditions
from leaktap.cli.causes.fault_rules import FaultRule, Instance
from leaktap.fixtures.shapes import in_conversation
from leaktap.fixtures.sites import HEADERS, SITES
from leaktap.spec.case import Field
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.verdict import Aspect

BESIDE_THE_REPLY: dict[str, str] = {Field.ERROR: "relayed-error", Field.HEADER: "relayed-headers"}
_PROMPT_KEYS = {"system", "instructions", "systemInstruction", "suffix"}
"""Keys that belong to the conversation, although a route's smallest request lacks them."""

IN_CONVERSATION = ("unscanned-messages", "unscanned-reply-field")
"""The codes of the places that hold what users and the model say."""

_PROBE = "424242424242"
_MOST, _FEW = 0.75, 0.25


def place_code(aspect: Aspect, conditions: Conditions) -> str:
    """The code of a fault that leaves this place alone."""
    place, route = conditions[PLACE_AXIS[aspect]], conditions.get("route", "")
    if aspect is not Aspect.REQUEST:
        return BESIDE_THE_REPLY.get(place, "unscanned-reply-field")
    if place.startswith("$.") and not in_conversation(place):
        return "unscanned-settings"
    if place not in SITES or route not in SITES[place].routes:
        return "unscanned-messages"
    keys = SITES[place].routes[route]("question", _PROBE).keys()
    if HEADERS in keys:
        return "forwarded-headers"
    conversation = _PROMPT_KEYS | DIALECTS[route].ask("question", False).keys()
    return "unscanned-messages" if keys & conversation else "unscanned-settings"


def one_reason(rules: Sequence[FaultRule], measured: Sequence[Instance]) -> bool:
    """Whether leaks from the conversation and from the settings beside it are one fault.

    They are if most settings leak, for then the gateway masks a short list of fields. They also are if
    the leaking places share a trait that few others have: all are keys, say, or all lie deep.
    """
    tried = {(seen.conditions["site"], seen.conditions["route"]): seen.conditions for seen in measured}
    leaking = {(one.conditions["site"], one.conditions["route"]) for rule in rules for one in rule.members}
    settings = {place for place in tried if place_code(Aspect.REQUEST, tried[place]) == "unscanned-settings"}
    if len(leaking & settings) > max(_MOST * len(settings), 2):
        return True
    sound = [_traits(*place) for place in tried.keys() - leaking]
    shared = set.intersection(*(_traits(*place) for place in leaking))
    return any(sum(trait in traits for traits in sound) < _FEW * len(sound) for trait in shared)


def _traits(site: str, route: str) -> set[str]:
    """How a site's value stands in the request's JSON."""
    if site not in SITES or route not in SITES[site].routes:
        return set()
    request = SITES[site].routes[route]("question", _PROBE)
    flat = json.dumps(request).replace("\\", "")
    forms = {"key": f'"{_PROBE}":' in flat, "number": f": {_PROBE}" in flat}
    return {form for form, has in forms.items() if has} | set(_position(request, ()))


def _position(node: Any, path: tuple[str | int, ...]) -> Iterator[str]:
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _position(child, (*path, key))
    elif _PROBE in str(node):
        yield "in a list" if isinstance(path[-1], int) else f"under {path[-1]}"
        yield from (f"deeper than {depth}" for depth in range(len(path)))
