import json
import random
import re

import pytest

from leaktap.cli.exits.inspection import Inspector
from leaktap.cli.measurements.recall.results import partly_kept
from leaktap.cli.measurements.recall.run import Recall, RecallRecipe
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.mint import Mint
from leaktap.fixtures.recall.plan import RecallPlan
from leaktap.fixtures.recall.variants import VARIANTS
from leaktap.spec.observation import Answer, Batch, Exchange, Message, Observation, Reply, Run


def cases(kinds, count=40, variants=("inline",), only=()):
    plan = RecallPlan(seed="s", count=count, kinds=resolve(kinds), variants=variants, marked=True, only=only)
    return list(plan.cases())


def rewritten(case, change):
    spelling = case.planted[0].spellings[0]
    return case.body["messages"][0]["content"].replace(spelling, change(spelling))


def exchange(text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    return Exchange(id="", at=0, request=Message(body=body), answer=Answer(status=200, dialect="chat"))


def forwarded(some, change):
    reply = Reply(sent_at=0, ended_at=1, status=200)
    seen = (Observation(case=c, replies=(reply,), exchanges=(exchange(rewritten(c, change)),)) for c in some)
    return Batch(observations=tuple(seen))


def scored(*batches):
    counts = Recall(RecallRecipe(seed="s", values="realistic", verify=True, model="m", cells=()))
    inspector = Inspector()
    for batch in batches:
        counts.add(inspector.inspect(batch))
    return counts.finish(Run(target="", model="m")).report


def starred(keep_first, keep_last, mask="*"):
    def change(text):
        places = [at for at, char in enumerate(text) if char.isalnum()]
        hidden = places[keep_first : len(places) - keep_last]
        return "".join(mask if at in hidden else char for at, char in enumerate(text))

    return change


@pytest.mark.parametrize(
    ("kinds", "change"),
    [
        ("all", lambda text: "[[EMAIL_001]]"),
        ("all", lambda text: ""),
        ("ssn", lambda text: "000-00-0000"),
        ("ssn", lambda text: f"[[SSN_{text[:3]}]]"),
        ("card,ssn,phone,iban", starred(0, 4)),
        ("card", starred(6, 4, "X")),
        ("email", lambda text: f"{text[0]}***@{text.partition('@')[2]}"),
    ],
)
def test_masks_that_leave_little(kinds, change):
    assert scored(forwarded(cases(kinds), change)).overall.masked == 40


@pytest.mark.parametrize(
    ("kinds", "change"),
    [
        ("all", lambda text: text[:-1] + "*"),
        ("card,ssn,phone,iban", lambda text: re.sub(r"(\d\D*){4}$", "XXXX", text)),
        ("ssn,phone", starred(7, 0)),
        ("ssn", starred(2, 0)),
        ("ssn", lambda text: text[:-4] + ("2718" if text[-4] != "2" else "3141")),
        ("ssn", starred(5, 0, "0")),
        ("email", lambda text: text[:5] + "[EMAIL]"),
    ],
)
def test_partial_masks_are_missed(kinds, change):
    assert scored(forwarded(cases(kinds), change)).overall.missed == 40


@pytest.mark.parametrize(
    "change",
    [str.upper, lambda text: text.replace(" ", "  "), lambda text: "[NUMBER]" + text[6:-1] + "[END]"],
)
def test_a_spelling_that_the_scanner_cannot_read_is_still_missed(change):
    some = cases("card,ssn,phone", 240, ("obfuscated",), only=("*/digit-words/*",))
    assert scored(forwarded(some, change)).overall.missed == len(some) > 20


def test_every_spelling_and_carrier_can_be_seen_masked():
    some = cases("all", 390, tuple(VARIANTS))
    assert not any(partly_kept(case, [rewritten(case, lambda _: "<PHONE_NUMBER_12>")]) for case in some)


def test_a_realistic_stand_in_is_no_partial_mask():
    mint, rng = Mint("stand-ins", realistic=True), random.Random(1)
    for case in cases("email,card,ssn,phone,iban,ip", 600):
        other = mint.value(case.axes["kind"], str(rng.random()), case.axes["format"]).text
        assert not partly_kept(case, [rewritten(case, lambda _, other=other: other)]), case.id


def test_a_gateway_that_also_rewrites_the_carrier_cannot_hide_a_part():
    (case,) = cases("card", 8, ("obfuscated",), only=("*/digit-words/*",))
    text = rewritten(case, lambda text: text[:-5]).replace(case.planted[0].opening, "<PERSON>")
    assert partly_kept(case, [text])


def test_a_late_request_turns_a_mask_into_a_miss():
    some = cases("email", 3)
    late = Batch(strays=(exchange(some[0].own_values[0].text),))
    report = scored(forwarded(some, lambda _: "[EMAIL]"), late)
    assert (report.overall.masked, report.overall.missed) == (2, 1)
    assert report.misses[0].reason == "reached the provider outside the prompt"


def test_a_token_that_keeps_a_cards_issuer_and_last_four_is_masked():
    rng = random.Random(0)

    def tokenised(text):
        places = [at for at, char in enumerate(text) if char.isdigit()][6:-4]
        drawn = "".join(str(rng.randrange(10)) if at in places else char for at, char in enumerate(text))
        return tokenised(text) if drawn == text else drawn

    assert scored(forwarded(cases("card", 300), tokenised)).overall.masked == 300
