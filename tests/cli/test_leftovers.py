import base64
import json
import random
import string
import uuid

import pytest
from msgspec.structs import replace

from leaktap.cli.exits.leftovers import in_passages, in_request
from leaktap.fixtures.harmless import control
from leaktap.fixtures.kinds import KINDS
from leaktap.fixtures.mint import Mint
from leaktap.spec.masks import leftover
from leaktap.spec.observation import Exchange, Message
from leaktap.spec.values import Passage, Value

SSN = Value("ssn", "912-34-5678", ".dd.dd.dddd")
IBAN = Value("iban", "DE54 9999 9999 0532 0031 81", "..dd...........dddd.dddd.dd")
CARD = Value("credit_card", "4539 1488 0343 6467", ".ddd.dddd.dddd.dddd")
EMAIL = Value("email", "kqzvb.mwhtrpx@example.com", "aaaaa.aaaaaaa............")


@pytest.mark.parametrize(
    ("value", "place"),
    [
        *((SSN, place) for place in ("912-34-<SSN>", "912-XX-XXXX", "91[SSN_1]", "***-34-5678", "912-34-")),
        (SSN, "912-REDACTED"),
        (SSN, "912-34-0000"),
        (IBAN, "DE54 <PHONE_1> 0031 81"),
        (IBAN, "<BANK> 0532 <PHONE_1>"),
        (CARD, "4539 1488 **** ****"),
        (EMAIL, "kqzvb.[EMAIL_1]"),
    ],
)
def test_any_part_beside_a_mask_is_a_leak(value, place):
    hit = leftover(value, place)
    assert not hit.chance and 0 < hit.share < 1


@pytest.mark.parametrize(
    ("place", "share"),
    [
        ("kqzvb.econtreras@example.org", 5 / 12),
        ("kqzvb.mbennett@example.org", 5 / 12),
        ("Kqzvb.jones@example.org", 5 / 12),
        ("peter.mwhtrpx@example.com", 7 / 12),
    ],
)
def test_a_random_word_beside_a_realistic_stand_in_is_a_leak(place, share):
    assert leftover(EMAIL, place) == (pytest.approx(share), 0)


@pytest.mark.parametrize(
    ("value", "place"),
    [
        *((SSN, place) for place in ("", "<SSN_912>", "9<SSN>", "***-**-5678", "912-34-0001", "«SSN:3»")),
        (IBAN, "DE54 **** **** **** **31 81"),
        (CARD, "4539 14** **** 6467"),
        (EMAIL, "k***@example.com"),
        (EMAIL, "kq.jones@example.com"),
    ],
)
def test_what_a_receipt_shows_and_what_a_stand_in_shares_is_none(value, place):
    assert leftover(value, place) is None


def test_a_group_of_a_stand_in_that_the_value_has_too_counts_only_if_it_recurs():
    assert leftover(IBAN, "GB17#2046#5320#8875").chance
    assert not leftover(IBAN, "****#****#5320#****").chance
    assert not leftover(SSN, "912-34-**** #48213").chance


def test_the_place_is_found_by_the_words_around_it_and_read_as_it_was_spelled():
    passage = Passage("user", ("see the link ?q=", "&go and more"), (CARD,), ("4539%201488%200343%206467",))
    [hit] = in_passages([passage], ["4539 1488 *", "see the link ?q=4539%201488%20[CARD]&go and more"], 3)
    assert (hit.value, hit.message) == (CARD, 3)
    assert not list(in_passages([passage], ["4539 1488 *", "see the link ?q=[CARD]&go and more"], 0))


def test_no_random_stand_in_is_taken_for_leftovers():
    draw, mint = random.Random(1), Mint("leftovers", realistic=True, wide=True)
    alphabets = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
    for n in range(150):
        for kind in KINDS.values():
            value = mint.value(kind, str(n))
            places = [
                mint.value(kind, f"other {n}", value.format).text,
                "".join(draw.choice(next((a for a in alphabets if c in a), c)) for c in value.text),
                str(uuid.UUID(int=draw.getrandbits(128))).upper(),
                base64.b64encode(draw.randbytes(20)).decode(),
                f"{kind.entity}_{n}",
                f"%%{kind.name}:{n}%%",
            ]
            assert not any(leftover(value, place) for place in places), (value, places)


@pytest.mark.parametrize(
    "field",
    [lambda text: {"user": text}, lambda text: {"metadata": {text: 1}}, lambda text: {"stop": ["9*", text]}],
)
@pytest.mark.parametrize(("place", "leaks"), [("91*-**-****", True), ("***-**-5678", False)])
def test_a_bare_field_is_found_by_its_path(field, place, leaks):
    case = replace(control("chat", ""), body=field(SSN.text), planted=(Passage("user", ("", ""), (SSN,)),))
    body = json.dumps({"ratio": "91%", **field(place)}).encode()
    assert bool(list(in_request(case, Exchange(id="", at=0, request=Message(body=body)), 0))) == leaks
