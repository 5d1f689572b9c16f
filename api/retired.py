"""Released functions that have lost their job, each as a few lines over the code that now does it.

leaktap itself uses none of them. `moved.py` leads their old names here.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from leaktap.cli.driver.engine import Replay
from leaktap.cli.judge.delivery import Flaw
from leaktap.cli.judge.facts import Course, Facts, facts_of
from leaktap.cli.judge.rules import apply_rules
from leaktap.cli.measurements.check.sentences import Assertion, summary
from leaktap.cli.measurements.evaluate.run import Evaluated, Evaluation
from leaktap.cli.measurements.split.profile import Scored
from leaktap.cli.measurements.split.run import Split
from leaktap.cli.report.reasons import in_words
from leaktap.fixtures.kinds import Kind
from leaktap.spec.case import Case
from leaktap.spec.observation import Observation
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.verdict import Aspect, State


def replay_split(saved: Any, replay: Replay) -> Scored:
    return Split.from_saved(saved).replay(replay)


def replay_evaluation(saved: Any, replay: Replay) -> Evaluated:
    return Evaluation.from_saved(saved).replay(replay)


def new_message(kind: type, **fields: Any) -> Any:
    empty = {"path": b"", "headers": (), "content": b"", "trailers": None} if "method" in fields else {}
    return kind(**empty | fields)


def postponing(modules: object) -> nullcontext[None]:
    return nullcontext()


class WordedFacts(NamedTuple):
    """`Facts`, with the reason as a sentence."""

    fate: Course
    reason: str = ""
    flaw: Flaw | None = None
    again: bool = False
    unmarked: bool = False
    begun: bool = False

    def coded(self) -> Facts:
        status = int(code) if (code := self.reason[-3:]).isdigit() else None
        reason = Reason(Why.QUOTED, status, begun=self.begun, detail=self.reason)
        return Facts(self.fate, reason, self.flaw, self.again, self.unmarked)

    @property
    def needs_twin(self) -> bool:
        return self.coded().needs_twin

    @property
    def faltered(self) -> bool:
        return self.coded().may_be_outage

    @property
    def unavailable(self) -> bool:
        return self.coded().unavailable


class WordedJudgement(NamedTuple):
    state: State
    reason: str = ""
    flaw: Flaw | None = None


WORKED = WordedFacts(Course.WORKED)
REFUSED_WITH = "refused with"
NOTHING_TO_MIX_UP = in_words(Reason(Why.NOTHING_TO_MIX_UP))


def outcome_of(observation: Observation) -> WordedFacts:
    course, reason, flaw, again, unmarked = facts_of(observation)
    return WordedFacts(course, in_words(reason), flaw, again, unmarked, bool(reason and reason.begun))


def rule(case: Case, outcome: WordedFacts, twin: WordedFacts | None) -> WordedJudgement:
    twin = twin if case.holds_values else outcome
    state, reason, flaw = apply_rules(case, outcome.coded(), twin.coded() if twin else None)
    return WordedJudgement(state, in_words(reason), flaw)


_Axes = tuple[str | None, ...]


def within(trial: _Axes, scope: Mapping[int, Sequence[str]]) -> bool:
    return all(trial[axis] in values for axis, values in scope.items())


def count_within(trials: Counter[_Axes], scope: Mapping[int, Sequence[str]]) -> int:
    return sum(count for trial, count in trials.items() if within(trial, scope))


def explain(failing: Counter[_Axes], passing: Counter[_Axes]) -> list[dict[int, tuple[str, ...]]]:
    """Scopes that hold the failures: each failure's own, less every axis that keeps no pass out."""
    found: list[dict[int, tuple[str, ...]]] = []
    for trial in failing:
        if not any(within(trial, scope) for scope in found):
            scope: dict[int, tuple[str, ...]] = {n: (value,) for n, value in enumerate(trial) if value}
            for axis in reversed(list(scope)):
                wider = {n: values for n, values in scope.items() if n != axis}
                scope = wider if count_within(passing, wider) == count_within(passing, scope) else scope
            found.append(scope)
    return found


def sentence(
    aspect: Aspect, manner: str, scope: dict[str, list[str]], rate: float, kinds: Mapping[str, Kind]
) -> str:
    return summary([Assertion(aspect, manner, [scope], round(rate * 1000), 1000, complete=True)], kinds)
