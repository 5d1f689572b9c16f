"""The order in which cases are sent. No other module decides it.

Each case belongs to a stage. A stage that can change the gateway comes after those that cannot: upstream
errors bring retries and cool-downs, some make a gateway give up its provider, and a failing detector may
trip a circuit breaker. Cases go out in rounds, and each round is scored before the next is chosen.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from itertools import filterfalse
from typing import NamedTuple

from leaktap.cli.engine.traffic import Traffic, Trial
from leaktap.spec.case import Case, Expect, Habit

BATCH_SIZE = 1500
"""A round's first batch has so many cases, which is a whole default check. A pack counts as its members.

Later batches have a third as many, since two are in memory at a time.
"""

_LONG_TEXT = 2000
"""In a later batch, each so many characters of text count as one more case, to keep its memory small."""

_TIMED_PAUSE = 0.01
_UNLIMITED = 10**9

# Under a budget, a round must fit even if every case of it is blocked.
_REQUESTS_PER_BLOCK = 3
_REQUESTS_FOR_CONTROLS = 6
_REQUESTS_FOR_EXPERIMENTS = 30


class Stage(IntEnum):
    COMPARED = auto()
    """A case with variants. It runs alone and first, so that its trace is unbroken and near a log's start."""
    ORDINARY = auto()
    TIMED = auto()
    """A slow stream that is being timed, and so runs while nothing else does."""
    COMMON_ERROR = auto()
    RARER_ERROR = auto()
    DISABLING_ERROR = auto()
    DETECTOR_FAILURE = auto()


USUAL_STAGES = (Stage.COMPARED, Stage.ORDINARY, Stage.TIMED)
ERROR_STAGES = (Stage.COMMON_ERROR, Stage.RARER_ERROR, Stage.DISABLING_ERROR)


def stage_of(case: Case) -> Stage:
    if "failure" in case.axes:
        return Stage.DETECTOR_FAILURE
    if case.variants:
        return Stage.COMPARED
    if case.script.status < 400:
        return Stage.TIMED if case.script.pause >= _TIMED_PAUSE else Stage.ORDINARY
    if case.script.may_disable:
        return Stage.DISABLING_ERROR
    return Stage.RARER_ERROR if case.must(Expect.PROVIDER_MAY_BE_OFF) else Stage.COMMON_ERROR


def _is_slow(case: Case) -> bool:
    return not case.group and (case.script.habit is Habit.SILENCE or stage_of(case) is Stage.TIMED)


def in_stages(trials: Iterable[Trial]) -> dict[Stage, list[Trial]]:
    """A batch's trials by stage. Stalls go first, to pass while the rest is sent, and a 429 goes last."""

    def turn(trial: Trial) -> tuple[bool, bool]:
        return trial.case.script.habit not in (Habit.SILENCE, Habit.STALL), trial.case.script.status == 429

    stages: dict[Stage, list[Trial]] = {stage: [] for stage in Stage}
    for trial in sorted(trials, key=turn):
        stages[stage_of(trial.case)].append(trial)
    return stages


class FollowUps(NamedTuple):
    """Where a measurement's further cases come from, once it has scored those before them.

    The verdict depends on the `needed` ones. `experiments` gives at most so many cases that only look into
    a failure, so whatever stops those costs a note and not the verdict.
    """

    needed: Callable[[], Sequence[Case]] = tuple
    experiments: Callable[[int], Sequence[Case]] = lambda most: ()


class Round(NamedTuple):
    batches: Iterable[list[Case]]
    optional: bool = False


class Agenda:
    """Keeps each case until its stage has come, and keeps within the budget of `traffic`, if it has one."""

    def __init__(self, follow_ups: FollowUps, traffic: Traffic) -> None:
        self._follow_ups = follow_ups
        self._traffic = traffic
        self._waiting: dict[Stage, list[Case]] = {stage: [] for stage in Stage}

    def rounds(self, cases: Iterable[Case]) -> Iterator[Round]:
        """The first round has all the usual ones of `cases`, whatever the budget."""
        yield Round(self._first_batches(cases))
        while following := self._next_round():
            yield following

    def _first_batches(self, cases: Iterable[Case]) -> Iterator[list[Case]]:
        """A long run sends the needed cases as they turn up, since their packs are kept until then.

        Its slow cases wait for the next round, where they pause together instead of holding up each batch.
        """
        batches = _batches(self._put_off(cases, but=USUAL_STAGES))
        yield next(batches)
        for batch in batches:
            for case in filter(_is_slow, batch):
                self._waiting[stage_of(case)].append(case)
            yield [*self._follow_ups.needed(), *filterfalse(_is_slow, batch)]

    def _next_round(self) -> Round | None:
        for case in self._follow_ups.needed():
            self._waiting[stage_of(case)].append(case)
        if self._left <= _REQUESTS_FOR_EXPERIMENTS and (experiments := self._experiments()):
            return experiments
        for_errors = sum(len(self._waiting[stage]) for stage in ERROR_STAGES)
        following = (
            self._take(*USUAL_STAGES, leave=for_errors)
            or self._take(Stage.COMMON_ERROR, Stage.RARER_ERROR)
            or self._experiments()
            or self._take(Stage.DISABLING_ERROR)
        )
        if following or not self._waiting[Stage.DETECTOR_FAILURE]:
            return following
        # Tripping a circuit breaker takes more requests than any budget has.
        self._traffic.budget = None
        self._waiting |= {stage: [] for stage in (*USUAL_STAGES, *ERROR_STAGES)}
        return self._take(Stage.DETECTOR_FAILURE)

    @property
    def _left(self) -> int:
        return _UNLIMITED if self._traffic.budget is None else self._traffic.budget - self._traffic.spent

    def _experiments(self) -> Round | None:
        """They may be cut short, so they need less allowance for twins than other cases do."""
        wanted = self._follow_ups.experiments(self._left // 2)
        cases = list(self._put_off(wanted, but=(*USUAL_STAGES, *ERROR_STAGES)))
        return Round(_batches(cases), optional=True) if cases else None

    def _put_off(self, cases: Iterable[Case], but: Sequence[Stage]) -> Iterator[Case]:
        """Yield the cases of the stages in `but`, and keep the others for later."""
        for case in cases:
            if (stage := stage_of(case)) in but:
                yield case
            else:
                self._waiting[stage].append(case)

    def _take(self, *stages: Stage, leave: int = 0) -> Round | None:
        """As many waiting cases as fit, with `leave` requests to spare. A group of callers is never split."""
        waiting = [case for stage in stages for case in self._waiting[stage]]
        room = max((self._left - _REQUESTS_FOR_CONTROLS - leave) // _REQUESTS_PER_BLOCK, 0)
        split = {case.group for case in waiting[room:]} - {""}
        taken = {case.id: case for case in waiting[:room] if case.group not in split}
        for stage in stages:
            self._waiting[stage] = [case for case in self._waiting[stage] if case.id not in taken]
        return Round(_batches(taken.values())) if taken else None


def _batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    batch: list[Case] = []
    size, most, first = 0, BATCH_SIZE, True
    for case in cases:
        if size >= most and not (case.group and case.group == batch[-1].group):
            yield batch
            batch, size, most, first = [], 0, math.ceil(BATCH_SIZE / 3), False
        batch.append(case)
        size += (len(case.members) or 1) + (0 if first else _characters(case) // _LONG_TEXT)
    yield batch


def _characters(case: Case) -> int:
    passages = (*case.planted, *(say.passage for say in case.script.says))
    return sum(len(carrier) for passage in passages for carrier in passage.carriers)
