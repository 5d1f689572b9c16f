"""`leaktap claim`, which is also what options with no command run."""

import platform
from pathlib import Path
from typing import Any

import click

from leaktap.cli.commands.check import verbose_option
from leaktap.cli.engine.engine import INTERRUPTED, Replay
from leaktap.cli.measurements.check.run import CheckRecipe, same_target
from leaktap.cli.measurements.check.terminal import print_check
from leaktap.cli.measurements.claim.run import Claim, ClaimRecipe, ClaimResult, Statement
from leaktap.cli.measurements.claim.terminal import print_claim
from leaktap.cli.options import outputs
from leaktap.cli.options.flags import Options, seed_from, settings_from, stack, target_options
from leaktap.cli.publish import DEFAULT_REPORT, UNNAMED, UNVERSIONED
from leaktap.cli.report import views
from leaktap.cli.report.console import open_console
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.claim import Environment, Implementation, RedactionClaim
from leaktap.spec.reports.claim_rules import ENTITIES, SUITES
from leaktap.spec.reports.provenance import provenance
from leaktap.spec.text import encodable

_claim_options = stack(
    click.option("--target-name", metavar="NAME", help=f"The gateway's name. [default: {UNNAMED}]"),
    click.option("--target-version", metavar="TEXT", help=f"Its version. [default: {UNVERSIONED}]"),
    click.option(
        "--redaction-claimed",
        type=click.Choice(("claimed", "not-offered", "unknown"), case_sensitive=False),
        default="unknown",
        show_default=True,
        help="Whether the vendor says that it redacts personal data.",
    ),
    click.option(
        "--redaction-claim-citation", metavar="URL", help="Where the vendor says so. Needed unless unknown."
    ),
    click.option("--redaction-claim-quote", metavar="TEXT", help="The vendor's words."),
    click.option(
        "--redaction-enabled", is_flag=True, help="The claimed redaction is switched on for this run."
    ),
    click.option(
        "--redaction-config-reference",
        metavar="TEXT",
        help="The setting or file that switches it on. Needed with --redaction-enabled.",
    ),
)


@click.command("claim")
@target_options(defaults={"--json-out": DEFAULT_REPORT})
@_claim_options
@click.option(
    "--values",
    type=click.Choice(("reserved", "realistic"), case_sensitive=False),
    help="Values that belong to nobody, or issuable ones. [default: reserved]",
)
@click.option(
    "--iterations", type=click.IntRange(1, 100), metavar="N", help="Run each case N times. [default: 1]"
)
@verbose_option
def command(**options: Any) -> int:
    """Make a publishable run that holds a gateway to its vendor's claim.

    It runs the cases of `selfcheck` for emails, social security numbers and cards. The outcome
    follows from the claim, the configuration and the measurements, and cannot be chosen.

    \b
    Exit codes: 0 all five checks passed; 1 they did not; 2 the run could not be made.
    """
    settings, statement = settings_from(options), _statement(options)

    plan = Plan(
        seed=seed_from(options),
        kinds=resolve(ENTITIES),
        suites=SUITES,
        realistic=options["values"] == "realistic",
        iterations=options["iterations"] or 1,
    )
    outputs.prepare(options)
    claim = Claim(ClaimRecipe(CheckRecipe.of(plan, same_target(settings)), statement))
    claim.check.tally.verbose = options["verbose"]
    return _conclude(claim.run(settings, claim.check.cases(), len(plan.points)), options)


def rescore(recipe: Any, replay: Replay, options: Options) -> int:
    claim = Claim.from_saved(recipe)
    claim.check.tally.verbose = options["verbose"]
    return _conclude(claim.replay(replay), options)


def _conclude(result: ClaimResult, options: Options) -> int:

    report, checked = result
    written: Path | None = None
    try:
        views.write(options, report)
        written = options["json_out"]
    finally:
        print_check(open_console(), checked, options["verbose"])
        print_claim(open_console(), report, written)
    # An unreachable gateway is a result, `inconclusive`. A capture that never started is not.
    unmade = not report.requests or INTERRUPTED in checked.problems
    return 0 if report.passed else 2 if unmade and not report.counts.leak else 1


def _text(options: Options, name: str) -> str | None:
    """None for a blank."""
    text: str = options[name] or ""
    return encodable(text.strip().strip("\ufeff")) or None


def _statement(options: Options) -> Statement:

    name, version = _text(options, "target_name"), _text(options, "target_version")
    return Statement(
        implementation=Implementation(name=name or UNNAMED, version=version or UNVERSIONED),
        claim=_claim(options),
        environment=Environment(python=platform.python_version(), platform=platform.platform()),
        attestation=provenance(),
    )


def _claim(options: Options) -> RedactionClaim:

    claimed, enabled = options["redaction_claimed"], options["redaction_enabled"]
    citation = _text(options, "redaction_claim_citation")
    reference = _text(options, "redaction_config_reference")
    if claimed != "unknown" and not citation:
        raise LeaktapError(
            f"--redaction-claimed {claimed} needs a source.",
            "Pass --redaction-claim-citation with the address of the vendor's statement.",
        )
    if enabled and claimed != "claimed":
        raise LeaktapError(
            "--redaction-enabled says that a claimed feature is on, but no such claim is recorded.",
            "Pass --redaction-claimed claimed, with --redaction-claim-citation.",
        )
    if enabled and not reference:
        raise LeaktapError(
            "--redaction-enabled needs the configuration that enables it.",
            "Pass --redaction-config-reference with the setting or the file's name.",
        )
    return RedactionClaim(
        vendor_claims_pii_redaction=claimed,
        claim_citation=citation,
        claim_quote=_text(options, "redaction_claim_quote"),
        configured_for_this_run=enabled,
        configuration_reference=reference,
    )
