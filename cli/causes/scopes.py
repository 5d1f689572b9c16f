"""Where a fault shows, said narrowly enough that the cases which pass lie outside.

A scope gives the allowed values of a few axes: "in tool results and system prompts, on /messages".
"""

from collections.abc import Iterable, Mapping, Sequence

Scope = dict[str, list[str]]

# Between axes that leave out about as many passes, the earlier one is the likelier reason.
_NARROWING = (
    "route",
    "stream",
    "prompt",
    "site",
    "field",
    "partner",
    "kind",
    "format",
    "delivery",
    "position",
    "upstream",
    "suite",
)
_LISTABLE = ("site", "field", "kind", "format")
_MOST_VALUES = 4
_MOST_NARROWINGS = 3
_CASES_A_FORMAT = 4


def holds(scope: Scope, conditions: Mapping[str, str]) -> bool:
    return all(conditions.get(axis) in values for axis, values in scope.items())


def values_of(axis: str, cases: Iterable[Mapping[str, str]]) -> list[str]:
    """The values that the cases have on an axis, or none if one of them lacks the axis."""
    values = list(dict.fromkeys(case.get(axis, "") for case in cases))
    return values if all(values) else []


def narrowed(
    scope: Scope, failing: Sequence[Mapping[str, str]], passing: Sequence[Mapping[str, str]]
) -> Scope:
    """`scope` with further axes, each of which keeps all of `failing` and sheds half of `passing`."""
    for _ in range(_MOST_NARROWINGS):
        passing = [case for case in passing if holds(scope, case)]
        options = {axis: values_of(axis, failing) for axis in _NARROWING if axis not in scope}
        # A few values share their formats by chance.
        options |= {"format": []} if len(failing) < _CASES_A_FORMAT * len(options.get("format", ())) else {}
        shed = {
            axis: sum(case.get(axis) not in values for case in passing)
            for axis, values in options.items()
            # A long list is worth reading only if it sheds much.
            if values and (len(values) <= _MOST_VALUES or (axis in _LISTABLE and len(passing) > len(values)))
        }
        most = max(shed.values(), default=0)
        if not passing or most < len(passing) / 2:
            break
        axis = next(axis for axis, count in shed.items() if count >= 0.9 * most)
        scope = scope | {axis: options[axis]}
    return scope


def merged(scopes: Iterable[Scope]) -> list[Scope]:
    """The same cases in fewer scopes: those that differ on one axis alone are joined."""
    joined: list[Scope] = []
    for scope in scopes:
        for other in joined:
            if other.keys() == scope.keys():
                differing = [axis for axis in scope if set(scope[axis]) != set(other[axis])]
                if len(differing) <= 1:
                    other |= {axis: list(dict.fromkeys(other[axis] + scope[axis])) for axis in differing}
                    break
        else:
            joined.append(dict(scope))
    return joined


def around_all(scopes: Sequence[Scope]) -> Scope:
    """The narrowest single scope that holds each of these."""
    shared = [axis for axis in scopes[0] if all(axis in scope for scope in scopes)]
    return {axis: list(dict.fromkeys(value for scope in scopes for value in scope[axis])) for axis in shared}
