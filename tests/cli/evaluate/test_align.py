"""Recovering replaced ranges from two texts."""

import hashlib
from string import ascii_lowercase, digits

import pytest

from leaktap.cli.measurements.evaluate.align import align
from leaktap.cli.measurements.evaluate.scan import Extent
from leaktap.fixtures.evaluation.generate import generate
from leaktap.fixtures.evaluation.labels import Labels
from leaktap.fixtures.gateways.detect import by_pattern, replace

LABELS = Labels()
CARD = "4111 1111 1111 1111"
SHIFTED = str.maketrans(digits + ascii_lowercase, digits[::-1] + ascii_lowercase[::-1])

STYLES = {
    "numbered": lambda kind, value: f"<{kind.upper()}_1>",
    "untyped": lambda kind, value: "[REDACTED]",
    "bare": lambda kind, value: f"{kind.upper()}_01",
    "stars": lambda kind, value: "*" * len(value),
    "digest": lambda kind, value: hashlib.sha256(value.encode()).hexdigest(),
    "stand-in": lambda kind, value: value[:8].translate(SHIFTED) + value[8:],
    "deleted": lambda kind, value: "",
}


def replaced(sent, received):
    findings = align(sent, received, LABELS).findings
    return [(sent[each.start : each.end], LABELS.family(each.label)) for each in findings]


@pytest.fixture(scope="module")
def corpus():
    return [text.text for text in generate("alignment")]


@pytest.mark.parametrize("style", STYLES)
def test_ranges_equal_the_maskers_own_log(corpus, style):
    for text in corpus if style == "numbered" else corpus[::23]:
        log = by_pattern(text)
        findings = align(text, replace(text, log, STYLES[style]), LABELS).findings
        assert [(each.start, each.end) for each in findings] == [span[:2] for span in log], text


@pytest.mark.parametrize("style", ["numbered", "stand-in"])
def test_text_that_the_gateway_adds_is_no_finding(corpus, style):
    for text in corpus[::29]:
        log = by_pattern(text)
        received = f"Note: the text is masked. {replace(text, log, STYLES[style])}\n\nKeep [SSN_9] as it is."
        findings = align(text, received, LABELS).findings
        assert [(each.start, each.end) for each in findings] == [span[:2] for span in log], text


@pytest.mark.parametrize(
    ("sent", "received", "expected"),
    [
        ("😀👩‍👩‍👧 a@b.io🎉", "😀👩‍👩‍👧 [[EMAIL_001]]🎉", [("a@b.io", "email")]),
        ("to a@b.io.", "to [E-Mail REDACTED].", [("a@b.io", "email")]),
        ("to [a@b.io] or <c@d.io>", "to [[EMAIL]] or <<EMAIL>>", [("a@b.io", "email"), ("c@d.io", "email")]),
        ("[sic] <b>a@b.io</b>", "[sic] <b>{{email}}</b>", [("a@b.io", "email")]),
        (f"415 555 2671 {CARD}", "[PHONE] [CARD]", [("415 555 2671", "phone"), (CARD, "payment-card")]),
        ("Ann Lee a@b.io", "<PERSON> <EMAIL>", [("Ann Lee", "person"), ("a@b.io", "email")]),
        ("use a@b.io c@d.io now", "use x@b.io y@d.io now", [("a@b.io", None), ("c@d.io", None)]),
        ("call (415) 555-2671 now", "call (415) 555-9000 now", [("(415) 555-2671", None)]),
        ("Ann Lee wrote from a@b.io", "Bo Chan wrote from <EMAIL>", [("Ann Lee", None), ("a@b.io", "email")]),
        ("제 이름은 김철수입니다", "제 이름은 이영희입니다", [("김철수", None)]),
        ("to a@b.io now", "to email_1 now", [("a@b.io", "email")]),
        (f"card {CARD}", "card **** **** **** 1111", [("4111 1111 1111", None)]),
        ("ssn 536-90-4399 here", "ssn 536-[NUMBER] here", [("90-4399", None)]),
        ("my ssn 536-90-4399", "my <US_SSN>", [("ssn 536-90-4399", "us-ssn")]),
        ("Call  ANN\non ４１５", "call ann on 415", []),
    ],
)
def test_what_was_replaced(sent, received, expected):
    assert replaced(sent, received) == expected


@pytest.mark.parametrize(
    ("sent", "received", "extent"),
    [
        ("ask Ann Lee Bo Chan now", "ask <PERSON> <PERSON> now", Extent.REGION),
        ("ask Ann and Bo and Cy now", "ask <PERSON> and <PERSON> now", Extent.DOUBTFUL),
        ("please write to Ann at a@b.io today", "please write to", Extent.DOUBTFUL),
        ("please write to a@b.io about the order", "a@b.io please write to about the order", Extent.DOUBTFUL),
    ],
)
def test_a_range_that_would_be_a_guess_says_so(sent, received, extent):
    assert [each.extent for each in align(sent, received, LABELS).findings] == [extent]


def test_another_text_does_not_align():
    assert align("my own address is a@b.io, thanks", "bonjour tout le monde", LABELS) is None
