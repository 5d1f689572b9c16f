"""Learning how a gateway masks a value, so that a case can send it one of its own placeholders."""

from collections.abc import Sequence

from msgspec.structs import replace

from leaktap.cli.engine import controls
from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.cli.judge.calls import model_calls, stand_ins, upstream_strings
from leaktap.fixtures import harmless
from leaktap.fixtures.carriers import USUAL_PLACEHOLDER
from leaktap.spec.case import Case

_LONGEST = 200


async def fill_in_placeholders(traffic: Traffic, trials: Sequence[Trial]) -> None:
    """Put what the gateway makes of each case's earlier value where the case has a usual placeholder."""
    lessons = {trial: Trial(_with_earlier_value(trial.case)) for trial in trials if trial.case.earlier_value}
    await traffic.send(list(lessons.values()))
    for trial, lesson in lessons.items():
        texts = [text for call in model_calls(lesson.observation()) for text in upstream_strings(call)]
        own = next(iter(stand_ins(lesson.case.planted, texts) or ()), "")
        if 0 < len(own) <= _LONGEST and trial.case.earlier_value not in own:
            trial.case = harmless.reworded(trial.case, {USUAL_PLACEHOLDER: own})


def _with_earlier_value(case: Case) -> Case:
    swaps = {case.own_values[0].text: case.earlier_value, USUAL_PLACEHOLDER: harmless.FILLER}
    return replace(harmless.reworded(case, swaps | {case.marker: controls.fresh_marker()}), suite="control")
