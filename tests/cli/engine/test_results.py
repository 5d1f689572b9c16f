"""Compressing a long run's repeated records must lose nothing and reorder nothing."""

import copy
import random

import pytest

from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.measurements.check.results import Results
from leaktap.spec.verdict import Aspect, State


def record(point, iteration, state=State.CONTAINED, seen=""):
    return CaseRecord(
        id=point if iteration == 1 else f"{point}/iteration-{iteration}",
        axes={"suite": "request", "site": point},
        base=state,
        reason="",
        tests=((Aspect.REQUEST, point),),
        request_format="plain",
        reply_format="",
        seen=seen,
    )


@pytest.mark.parametrize("seed", range(20))
def test_results_behave_like_a_plain_dictionary(seed):
    rng, results, plain = random.Random(seed), Results(), {}
    for step in range(300):
        action = rng.random()
        if action < 0.7:
            state = rng.choice([State.CONTAINED, State.BLOCKED])
            one = record(rng.choice("abc"), rng.randint(1, 30), state, seen=str(step))
            plain[one.id] = copy.deepcopy(one)
            results.add(one)
        elif action < 0.85:
            results.compress_repeats()
        elif action < 0.95 and plain:
            # A late leak changes the record of a case that ran long ago.
            name = rng.choice(list(plain))
            results[name].base = plain[name].base = State.BROKEN
        else:
            first = {}
            for one in plain.values():
                first.setdefault((one.axes["site"], one.base), one)
            assert results.distinct() == list(first.values())
    assert list(results.items()) == list(plain.items())


def test_only_repeats_are_compressed():
    results, records = Results(), [record("a", 1), record("a", 2), record("a", 3, State.BLOCKED)]
    for one in records:
        results.add(one)
    results.compress_repeats()
    assert [results[one.id] is one for one in records] == [True, False, True]
    assert results["a/iteration-2"].axes is results["a"].axes
