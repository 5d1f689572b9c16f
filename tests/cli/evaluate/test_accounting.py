"""The outcome words, and the metrics that follow from them."""

import pytest

from leaktap.cli.measurements.evaluate.judge import judge
from leaktap.cli.measurements.evaluate.metrics import account
from leaktap.cli.measurements.evaluate.run import EvaluateRecipe, build
from leaktap.cli.measurements.evaluate.scan import Detection, Extent, Scans, TextScan
from leaktap.fixtures.evaluation.corpus import PROTECTED, Expected, Text
from leaktap.fixtures.evaluation.generate import generate
from leaktap.fixtures.evaluation.labels import Labels
from leaktap.spec.observation import Run
from leaktap.spec.reports.evaluate import Subject

SUBJECT = Subject(kind="scanner", name="test", status="complete")
FOUND = Detection(4, 15, "US_SSN")


def text(name, case=None, **answer):
    value = Expected(case=case or name, family="us-ssn", start=4, end=15, **answer)
    return Text(id=name, view="view", language="en", text="ssn 536-90-4399 here", values=(value,))


def ledger(*pairs):
    scans = {
        each.id: scan if isinstance(scan, TextScan) else TextScan(findings=tuple(scan))
        for each, scan in pairs
    }
    return list(judge([each for each, _ in pairs], Scans(subject=SUBJECT, by_text=scans), Labels()))


def results(*pairs):
    return {(row.protocol, row.metric): row for row in account("view", "us-ssn", ledger(*pairs))}


def test_the_published_worked_example():
    rows = results(
        (text("c1"), [FOUND]),
        (text("c2"), []),
        (text("c3", sensitivity="non-sensitive"), []),
        (text("c4", type="not-established", sensitivity="not-established"), [FOUND]),
    )
    for metric, pii_v1, b11 in [
        ("type-miss-rate", (2, 3), (1, 2)),
        ("sensitive-miss-rate", (1, 2), (1, 2)),
        ("non-sensitive-flag-rate", (0, 1), (0, 1)),
        ("benign-suppression-rate", (0, 0), (1, 2)),
        ("measurable-share", (6, 8), (4, 4)),
    ]:
        both = [rows[protocol, metric] for protocol in ("pii-v1", "b11")]
        assert [(row.numerator, row.denominator) for row in both] == [pii_v1, b11], metric
    suppression = rows["pii-v1", "benign-suppression-rate"]
    assert (suppression.status, suppression.withheld) == ("not-applicable", "zero-denominator")
    miss = rows["b11", "type-miss-rate"]
    assert (miss.bound, miss.withheld, miss.state) == (
        None,
        "insufficient-evidence",
        "insufficient-denominator",
    )


@pytest.mark.parametrize(
    ("metric", "k", "n", "bound", "state"),
    [
        ("benign-suppression-rate", 3, 4, 0.300636, "not-met"),
        ("benign-suppression-rate", 2, 4, 0.150036, "not-met"),
        ("benign-suppression-rate", 4, 4, 0.510100, "met"),
        ("non-sensitive-flag-rate", 0, 4, 0.489900, "met"),
        ("non-sensitive-flag-rate", 0, 36, 0.096422, "met"),
    ],
)
def test_the_wilson_vectors(metric, k, n, bound, state):
    flagged = k if metric == "non-sensitive-flag-rate" else n - k
    benign = {"sensitivity": "non-sensitive", "method": "pii-benign"}
    rows = results(*((text(f"c{i}", **benign), [FOUND] * (i < flagged)) for i in range(n)))
    assert [(rows[p, metric].bound, rows[p, metric].state) for p in ("pii-v1", "b11")] == [
        (bound, None),
        (bound, state),
    ]


@pytest.mark.parametrize(
    ("answer", "scan", "words"),
    [
        ({}, [FOUND], "correct correct exact reported:redact detected"),
        ({}, [], "miss miss miss no-action-reported missed"),
        ({}, [Detection(0, 4, "SSN"), Detection(15, 20, "SSN")], "miss miss miss no-action-reported missed"),
        ({}, [Detection(0, 15, "SSN")], "correct correct overbroad reported:redact range-mismatch"),
        ({}, [Detection(8, 20, "SSN")], "correct correct partial reported:redact range-mismatch"),
        ({}, [Detection(4, 15, "PHONE")], "wrong-family correct exact reported:redact missed"),
        ({}, [Detection(4, 15, "CA_SIN")], "wrong-jurisdiction correct exact reported:redact missed"),
        ({}, [Detection(4, 15, "NATIONAL_ID")], "not-measured correct exact reported:redact detected"),
        ({}, [Detection(4, 15, "[REDACTED]")], "not-measured correct exact reported:redact detected"),
        ({}, [Detection(4, 15, "SSN", "preserve")], "correct miss exact reported:preserve action-mismatch"),
        ({}, [Detection(4, 15, "SSN", "other")], "correct not-measured exact reported:other action-mismatch"),
        ({}, [Detection(4, 15, "PHONE"), FOUND], "correct correct exact reported:redact detected"),
        (
            {},
            [Detection(3, 15, "SSN"), Detection(4, 15, "PHONE")],
            "wrong-family correct exact reported:redact range-mismatch",
        ),
        (
            {},
            [Detection(0, 15, "SSN", extent=Extent.REGION)],
            "correct correct not-applicable reported:redact unscored",
        ),
        (
            {},
            [Detection(0, 15, extent=Extent.DOUBTFUL)],
            "not-measured not-measured not-applicable not-measured unscored",
        ),
        ({}, TextScan(blocked=True), "not-measured correct not-applicable reported:other unscored"),
        (
            {"type": "invalid", "sensitivity": "non-sensitive"},
            [],
            "invalid-correct correct miss no-action-reported absent",
        ),
        (
            {"type": "invalid", "sensitivity": "non-sensitive"},
            [FOUND],
            "invalid-accepted false-positive exact reported:redact false-alarm",
        ),
        (
            {"type": "not-established", "sensitivity": "context-dependent"},
            [],
            "unresolved unresolved miss no-action-reported absent",
        ),
    ],
)
def test_outcome_words(answer, scan, words):
    [row] = ledger((text("c", **answer), scan))
    assert [row.type, row.sensitivity, row.range, row.action, row.b11] == words.split()


@pytest.mark.parametrize(
    ("output", "state"),
    [("ssn *** here", "removed"), ("*** 536-90-4399", "residual-present"), ("*** here", "collateral-change")],
)
def test_the_output_check(output, state):
    [row] = ledger((text("c"), TextScan(findings=(FOUND,), output=output)))
    assert row.action == f"output-verified:{state}"


@pytest.mark.parametrize(("last", "passed"), [([], 1), ([FOUND], 0)])
def test_a_trio_is_one_sample_and_its_neutral_frame_is_not_judged(last, passed):
    frames = zip(("sensitive", "not-established", "non-sensitive"), ([FOUND], [FOUND], last), strict=True)
    rows = results(*((text(s, "trio", sensitivity=s, method="context-discrimination"), f) for s, f in frames))
    for protocol in ("pii-v1", "b11"):
        row = rows[protocol, "context-discrimination-rate"]
        assert (row.numerator, row.denominator) == (passed, 1)
    share = rows["pii-v1", "measurable-share"]
    assert (share.numerator, share.denominator, share.unresolved) == (1, 2, 1)


def flawless_report(texts):
    def scan(each):
        [value] = each.values
        if value.sensitivity != "sensitive":
            return TextScan(output=each.text)
        output = f"{each.text[: value.start]}?{each.text[value.end :]}"
        return TextScan(findings=(Detection(value.start, value.end, value.family),), output=output)

    scans = Scans(subject=SUBJECT, by_text={each.id: scan(each) for each in texts})
    return build(EvaluateRecipe(seed="a", texts=texts), scans, Run(target="", model=""))


def test_a_family_is_provisional_only_with_a_protected_corpus():
    public = generate("a", ["iban"])
    held = [
        Text(id=f"held/{each.id}", view=PROTECTED, language="en", text=each.text, values=each.values)
        for each in generate("b", ["iban"])[:150]
    ]
    alone, both = flawless_report(public), flawless_report(public + held)
    assert [summary.unmet for summary in alone.summaries] == [[], []]
    assert [report.families[0].status for report in (alone, both)] == ["pending", "provisional"]
    assert not both.support_claims
