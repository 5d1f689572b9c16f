"""Looking behind a broad fault for the narrow ones that it hides.

A rare place or format may have a single planned case. If that fails because its kind is missed or because it
is streamed, it says nothing of the place. So it is sent again as a case that the broad fault spares.
"""

from collections.abc import Sequence

from leaktap.cli.causes.codes import code_of_manner
from leaktap.cli.causes.experiments import Lab, Trial
from leaktap.cli.causes.rules import KnownCases, Rule
from leaktap.fixtures.axes import PERSONAL, STREAMED, implied_by
from leaktap.fixtures.suites.points import Point

_MODES = frozenset({STREAMED, PERSONAL})


def ask_for_hidden_cases(rules: Sequence[Rule], known: KnownCases, lab: Lab) -> None:
    """Whatever then fails gets an inquiry of its own, like any follow-up that shows something new."""
    steady = [rule for rule in rules if rule.code and rule.steady]
    broad = [rule for rule in steady if rule.needs <= _MODES and not code_of_manner(rule.smallest.manner)]
    if not broad:
        return
    passes = known.passes(broad[0].smallest.manner)
    passed = {one.conditions for one in passes}
    failed = {(one.conditions, one.kind) for one in known.failures}
    ordinary = [one for one in passes if one.conditions <= _MODES]
    # Under these modes, a kind passes in every format that was tried.
    spared = [one for one in ordinary if (one.conditions, one.kind) not in failed]
    for failure in known.failures:
        fitting = [rule for rule in steady if rule.fits(failure)]
        if failure.record.is_follow_up or not fitting or any(rule not in broad for rule in fitting):
            continue
        own = failure.conditions - _MODES
        own = own.union(*map(implied_by, own))
        if not own and "spelling" in failure.record.axes:
            # A format is tried under the modes in which another of its kind passes.
            like = next((one for one in ordinary if one.kind == failure.kind), failure)
            if like.conditions != failure.conditions:
                axes = failure.record.axes | {"stream": like.axes["stream"]}
                lab.ask_for(Trial(known.aspect, Point(axes.pop("suite"), axes)))
        # An upstream error may put the gateway out of action, which this is not worth.
        elif "upstream" not in failure.axes and not any(map(own.issubset, passed)):
            kinds = lab.fitting(failure.axes)
            usable = (one for one in spared if one.kind in kinds and own & _MODES <= one.conditions)
            points = (lab.point(known.aspect, own | one.conditions, one.kind) for one in usable)
            if point := next(filter(None, points), None):
                lab.ask_for(Trial(known.aspect, point))
