"""What any report comes to, in the few words that a badge, a citation or a table has room for."""

from functools import singledispatch
from typing import Any, Literal, NamedTuple

from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.reports.ci import CiReport
from leaktap.spec.reports.claim import ClaimReport
from leaktap.spec.reports.claim_rules import Outcome
from leaktap.spec.reports.common import Provenance
from leaktap.spec.reports.evaluate import EvaluateReport
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.reports.split import PartialEmission, SplitProfile, SplitSummary
from leaktap.spec.verdict import Verdict

Colour = Literal["brightgreen", "critical", "orange", "lightgrey", "blue"]
Facts = dict[str, str | None]

_VERDICTS: dict[Verdict, Colour] = {
    Verdict.CLEAN: "brightgreen",
    Verdict.LEAK: "critical",
    Verdict.CHECK_FAILED: "orange",
    Verdict.NOT_MEASURED: "lightgrey",
}
# Worst first. A failure's message names what leaked instead.
_OUTCOMES: dict[str, tuple[str, Colour]] = {
    Outcome.FAIL: ("fail", "critical"),
    Outcome.INCONCLUSIVE: ("inconclusive", "lightgrey"),
    Outcome.NOT_MET: ("no leak found, checks not met", "orange"),
    Outcome.NOT_ENABLED: ("redaction not enabled", "lightgrey"),
    Outcome.NOT_APPLICABLE: ("redaction not offered", "lightgrey"),
    Outcome.CLAIM_UNSTATED: ("no claim stated", "lightgrey"),
    Outcome.PASS: ("pass", "brightgreen"),
}
_SELFCHECK = {"request", "restore", "isolation", "stream"}
_PERSONAL = {kind.name for kind in CHECK_KINDS if not kind.credential}
_MOST_NAMED = 3


class Gist(NamedTuple):
    """`facts` are the lines of a citation. Those that are None are left out."""

    message: str
    colour: Colour
    facts: Facts


def leaked(report: CheckReport) -> list[str]:
    return sorted(entity for entity, state in report.entities.items() if state == "leak")


def scope(report: CheckReport) -> str:
    """Which cases a run chose. Runs of one scope can be compared."""
    if isinstance(report, ClaimReport):
        return "claim" + ", realistic values" * (report.choices.values == "realistic")
    choices = report.choices
    suites = set(choices.suites)
    name = (
        "check" if suites > _SELFCHECK else "selfcheck" if suites == _SELFCHECK else "+".join(choices.suites)
    )
    parts = [
        f"{name} of {', '.join(sorted(choices.kinds))}",
        "anonymize" * (choices.duty == "anonymize"),
        "realistic values" * (choices.values == "realistic"),
        "thorough" * choices.thorough,
        "quick" * choices.quick,
        *(f"only {glob}" for glob in sorted(choices.only)),
        *(f"without {glob}" for glob in sorted(choices.skip)),
    ]
    return "; ".join(filter(None, parts))


@singledispatch
def gist(report: Any) -> Gist:
    raise TypeError(f"no gist of {type(report).__name__}")


@gist.register
def _check(report: CheckReport) -> Gist:
    choices = report.choices
    left_out = _SELFCHECK - set(choices.suites) or _PERSONAL - set(choices.kinds)
    partial = choices.quick or choices.only or choices.skip or left_out
    message = _leak(report) or report.verdict.lower() + " (chosen cases)" * bool(partial)
    facts: Facts = {
        "Gateway": report.target.url,
        "Verdict": report.verdict,
        "Leaked": ", ".join(leaked(report)) or None,
        "Cases": f"{report.counts.measured} measured of {report.counts.total}",
        "Scope": scope(report),
        "Model": report.target.model,
    }
    return Gist(message, _VERDICTS[report.verdict], facts | _made(report))


@gist.register
def _ci(report: CiReport) -> Gist:
    message, colour, facts = _check(report)
    head: Facts = {"Gateway": None, "Version": report.target_version, "Verdict": None}
    gate: Facts = {"Gate": "passed" if report.gate.passed else "failed"}
    return Gist(message, colour, head | gate | facts | _attested(report.attestation))


@gist.register
def _claim(report: ClaimReport) -> Gist:
    message, colour = _OUTCOMES[report.outcome]
    if report.outcome in (Outcome.FAIL, Outcome.CLAIM_UNSTATED) and (leak := _leak(report)):
        message, colour = leak, "critical"
    elif report.outcome is Outcome.NOT_MET and report.verdict is Verdict.NOT_MEASURED:
        message, colour = "not measured", "lightgrey"
    claim = report.redaction_claim
    head: Facts = {
        "Gateway": report.implementation.name,
        "Version": report.implementation.version,
        "Outcome": report.outcome,
        "Checks passed": f"{sum(report.checks.by_name().values())} of 5",
        "Vendor's claim": claim.claim_citation
        and f"{claim.vendor_claims_pii_redaction}, {claim.claim_citation}",
        "Configuration": claim.configuration_reference,
    }
    where: Facts = {"Platform": f"{report.environment.platform}, Python {report.environment.python}"}
    return Gist(message, colour, head | _check(report).facts | head | where | _attested(report.attestation))


@gist.register
def _split(report: SplitSummary | SplitProfile) -> Gist:
    """The worst row speaks for all."""
    rows = report.rows if isinstance(report, SplitSummary) else [report.row]
    outcomes = [row.outcome for row in rows]
    worst = next((outcome for outcome in _OUTCOMES if outcome in outcomes), Outcome.INCONCLUSIVE)
    message, colour = _OUTCOMES[worst]
    if len(rows) > 1:
        message += f" ({sum(outcome == worst for outcome in outcomes)} of {len(rows)})"
    facts: Facts = {}
    for row in rows:
        rates = (row.single_chunk, row.adversarial, row.fidelity)
        whole, cut, back = (f"{rate.numerator}/{rate.denominator}" for rate in rates)
        facts[f"Policy {row.policy}"] = f"{row.outcome}: leaks {whole} whole and {cut} split, restores {back}"
    return Gist(message, colour, facts | _instrument(report))


@gist.register
def _partial(report: PartialEmission) -> Gist:
    # Never green: this tier says nothing of values that got out whole.
    count = f"{report.rate.numerator} of {report.rate.denominator}"
    colour: Colour = "critical" if report.rate.numerator else "blue" if report.passed else "lightgrey"
    facts: Facts = {"Policy": report.policy, "Partial emission": f"{count} cases"}
    return Gist(f"partial emission in {count}", colour, facts | _instrument(report))


@gist.register
def _recall(report: RecallReport) -> Gist:
    overall, gate = report.overall, report.gate
    measured = overall.caught + overall.missed
    # Rounded down, so that one miss in thousands never reads as 100%.
    share = f"{1000 * overall.caught // measured / 10:g}%" if measured else "withheld"
    facts: Facts = {
        "Gateway": report.run.target,
        "Recall": f"{share}, {overall.caught} of {measured}",
        "Judged by": "what reached the provider" if report.run.verified else "the gateway's reply",
        "Gate": f"{'passed' if gate.passed else 'failed'} at {gate.min_recall:g}" if gate else None,
        "Problem": report.problems[0].cause if report.problems else None,
        "Seed": report.run.seed,
        "Generated": report.run.started_at,
        "leaktap": report.leaktap_version,
        "Schema": report.schema,
    }
    if report.exit_code == 2 or not measured:
        return Gist("not measured", "lightgrey", facts)
    return Gist(f"recall {share}", "critical" if report.exit_code else "blue", facts)


@gist.register
def _evaluate(report: EvaluateReport) -> Gist:
    facts: Facts = {
        "Subject": report.subject.name,
        "Version": report.subject.version,
        "Status": report.subject.status,
        "Recorded": f"{len(report.rows)} metrics over {len(report.ledger)} values, with no grade",
        "Problem": report.problems[0].cause if report.problems else None,
    }
    facts |= _made(report)
    return Gist("evaluated", "blue", facts) if report.sound else Gist("not measured", "lightgrey", facts)


def _leak(report: CheckReport) -> str:
    if report.verdict is not Verdict.LEAK:
        return ""
    entities = leaked(report)
    return f"leaked: {', '.join(entities) if len(entities) <= _MOST_NAMED else f'{len(entities)} kinds'}"


def _made(report: Any) -> Facts:
    return {
        "Seed": report.seed,
        "Generated": report.generated_at,
        "leaktap": report.leaktap_version,
        "Schema": report.schema,
    }


def _instrument(report: SplitSummary | SplitProfile | PartialEmission) -> Facts:
    corpus = f"{report.instrument.corpus}, {report.instrument.corpus_sha256[:16]}"
    return {"Oracle": report.oracle, "Corpus": corpus} | _made(report)


def _attested(provenance: Provenance | None) -> Facts:
    return {"Revision": provenance.revision, "CI run": provenance.run_url} if provenance else {}
