"""The options of `leaktap claim`, and the run that they describe."""

import platform
from dataclasses import dataclass
from pathlib import Path

from leaktap.cli.measurements.check.run import CheckRecipe
from leaktap.cli.measurements.claim.run import Claim, ClaimRecipe, ClaimResult, Statement
from leaktap.cli.options import outputs
from leaktap.cli.options.groups import CaseOptions, RunOptions, ValueOptions, VerboseOptions
from leaktap.cli.options.option import Section, changed
from leaktap.cli.options.plan import seed_or_random
from leaktap.cli.options.rerun import rerun_command
from leaktap.cli.options.settings import settings_from
from leaktap.cli.options.values import LABEL, SWITCH, Choice, Number, Text
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.claim import Environment, Implementation, RedactionClaim
from leaktap.spec.reports.claim_rules import ENTITIES, SUITES, Claimed
from leaktap.spec.reports.common import provenance
from leaktap.spec.text import encodable

# These three are pii-leak-benchmark's, which scripts already rely on.
DEFAULT_REPORT = "PII_LEAK_BENCHMARK_LATEST.json"
UNNAMED = "external-openai-compatible-endpoint"
UNVERSIONED = "unspecified"

_CLAIM = Section("The vendor's claim")
_WORDS = Text(convert=encodable)


@dataclass(frozen=True, kw_only=True)
class ClaimOptions(VerboseOptions, ValueOptions, RunOptions):
    json_out: Path | None = changed(RunOptions, "json_out", default=Path(DEFAULT_REPORT))
    iterations: int = changed(CaseOptions, "iterations", type=Number("N", 1, 100, whole=True))
    target_name: str = _CLAIM.option(UNNAMED, LABEL, "The gateway's name.")
    target_version: str = _CLAIM.option(UNVERSIONED, _WORDS, "Its version.")
    redaction_claimed: Claimed = _CLAIM.option(
        "unknown",
        Choice("claimed", "not-offered", "unknown"),
        "Whether the vendor says that it redacts personal data.",
    )
    redaction_claim_citation: str = _CLAIM.option(
        "", Text("URL", encodable), "Where the vendor says so. Needed unless the claim is unknown."
    )
    redaction_claim_quote: str = _CLAIM.option("", _WORDS, "The vendor's words.")
    redaction_enabled: bool = _CLAIM.option(
        False, SWITCH, "The claimed redaction is switched on for this run."
    )
    redaction_config_reference: str = _CLAIM.option(
        "", _WORDS, "The setting or file that switches it on. Needed with --redaction-enabled."
    )


def run_claim(options: ClaimOptions) -> ClaimResult:
    settings = settings_from(options)
    statement = Statement(
        implementation=Implementation(
            name=options.target_name or UNNAMED, version=options.target_version or UNVERSIONED
        ),
        claim=_claim(options),
        environment=Environment(python=platform.python_version(), platform=platform.platform()),
        attestation=provenance(),
    )
    plan = Plan(
        seed=seed_or_random(options.seed),
        kinds=resolve(ENTITIES),
        suites=SUITES,
        realistic=options.values == "realistic",
        iterations=options.iterations,
    )
    outputs.prepare(options)
    claim = Claim(ClaimRecipe(CheckRecipe.of(plan, rerun_command(options, settings)), statement))
    claim.check.tally.verbose = options.verbose
    return claim.run(settings, claim.check.cases(), len(plan.points))


def _claim(options: ClaimOptions) -> RedactionClaim:
    claimed, enabled = options.redaction_claimed, options.redaction_enabled
    if claimed != "unknown" and not options.redaction_claim_citation:
        raise LeaktapError(
            f"--redaction-claimed {claimed} needs a source.",
            "Pass --redaction-claim-citation with the address of the vendor's statement.",
        )
    if enabled and claimed != "claimed":
        raise LeaktapError(
            "--redaction-enabled says that a claimed feature is on, but no such claim is recorded.",
            "Pass --redaction-claimed claimed, with --redaction-claim-citation.",
        )
    if enabled and not options.redaction_config_reference:
        raise LeaktapError(
            "--redaction-enabled needs the configuration that enables it.",
            "Pass --redaction-config-reference with the setting or the file's name.",
        )
    return RedactionClaim(
        vendor_claims_pii_redaction=claimed,
        claim_citation=options.redaction_claim_citation or None,
        claim_quote=options.redaction_claim_quote or None,
        configured_for_this_run=enabled,
        configuration_reference=options.redaction_config_reference or None,
    )
