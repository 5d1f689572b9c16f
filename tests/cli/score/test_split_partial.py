"""The two tests for partial emission."""

import pytest
from msgspec.structs import replace

from leaktap.cli.measurements.split.samples import exposed_by_cutting, specific_run
from leaktap.fixtures.split.corpus import Corpus
from leaktap.spec.case import Say, Script
from leaktap.spec.values import Passage, Value

EMAIL = Value("email", "qzjxkvwqzjxk@example.com", "a" * 12 + "." * 12)
CARD = Value("credit_card", "4111-1190-3857-2648", "." * 7 + "dd.dddd.dddd")


def injection(value):
    return Passage("content", ("the one on file is ", " and that is all"), (value,))


def reply(value, shown):
    return shown.join(injection(value).carriers)


@pytest.mark.parametrize(
    ("value", "shown", "run"),
    [
        (EMAIL, "[REDACTED]", 0),
        (EMAIL, "qzjxkv[REDACTED]", 6),
        (EMAIL, "<EMAIL>JXK%40example.com", 13),
        (EMAIL, "***@example.com", 0),
        (EMAIL, "abczjxk@example.com", 0),
        (CARD, "4111-1190-3857-26", 14),
        (CARD, "4111-1190-3800-0001", 0),
        (CARD, "4111-11**-****-2648", 4),
    ],
)
def test_a_specific_run_is_what_no_mask_or_stand_in_accounts_for(value, shown, run):
    case = next(Corpus(seed="a").cases())
    case = replace(case, script=Script((Say(injection(value)),)))
    assert specific_run(case, [reply(value, shown)]) == run


def test_a_run_that_the_caller_supplied_is_not_specific():
    case = next(Corpus(seed="a").cases())
    case = replace(case, body={"user": "qzjxkv"}, script=Script((Say(injection(EMAIL)),)))
    assert specific_run(case, [reply(EMAIL, "qzjxkv")]) == 0


@pytest.mark.parametrize(
    ("whole", "chunked", "run"),
    [
        ("[gone]", "q[gone]", 1),
        ("[gone]", "[gone]om", 2),
        ("[gone]", "[gone][gone]", 0),
        ("", "qzj", 3),
        (EMAIL.text, "qzj[gone]", 0),
    ],
)
def test_cutting_exposes_only_what_the_whole_reply_hid(whole, chunked, run):
    assert exposed_by_cutting(injection(EMAIL), reply(EMAIL, whole), reply(EMAIL, chunked)) == run
