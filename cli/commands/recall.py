"""`leaktap recall`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from leaktap.cli.engine.controls import quote
from leaktap.cli.engine.engine import Replay
from leaktap.cli.measurements.recall import terminal as recall_table
from leaktap.cli.measurements.recall.results import Refusal
from leaktap.cli.measurements.recall.run import Recall, Recalled, RecallRecipe
from leaktap.cli.options import outputs
from leaktap.cli.options.flags import (
    OUTPUT_FILE,
    F,
    Number,
    Options,
    seed_from,
    settings_from,
    target_options,
)
from leaktap.cli.options.settings import SELF, Settings
from leaktap.cli.report import views
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.kinds.people import locales_named, localised
from leaktap.fixtures.recall.plan import RecallPlan
from leaktap.fixtures.recall.variants import variants_named
from leaktap.spec import files
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.recall import RecallReport
from leaktap.spec.text import encodable, printable

_DEFAULT_KINDS = "email,iban,credit_card,phone,ssn"
_MOST_PAYLOADS = 10_000_000
_STANDARD_OUTPUT = Path("-")
_WARNING = (
    "Warning: without --verify, masking cannot be seen, and every missed prompt reaches the real provider."
)


def _choice(flag: str, *names: str, help: str) -> Callable[[F], F]:
    choices = click.Choice(names, case_sensitive=False)
    return click.option(flag, type=choices, default=names[0], show_default=True, help=help)


def _list(*flags: str, default: str, help: str) -> Callable[[F], F]:
    return click.option(*flags, metavar="A,B", multiple=True, default=[default], show_default=True, help=help)


@click.command("recall")
@click.option("--target", metavar="URL", help="The gateway's full chat completions URL.")
@click.option("--verify", is_flag=True, help="Start the capture, and judge by what reaches it.")
@click.option(
    "--count",
    type=click.IntRange(1, _MOST_PAYLOADS),
    default=100,
    show_default=True,
    metavar="N",
    help="Payloads, spread evenly over kinds and variants.",
)
@_list(
    "--kinds",
    "--types",
    default=_DEFAULT_KINDS,
    help="Any kind that `check` takes, or the groups all, people and national_ids.",
)
@_list("--locale", default="all", help="The languages of names, addresses and dates, such as en,pt,zh.")
@_list("--variants", default="inline", help="Also wrapped, obfuscated, encoded, multilingual; or all.")
@click.option("--negatives", is_flag=True, help="Add harmless look-alikes, and report false positives.")
@_choice("--values", "realistic", "reserved", help="Issuable values, or ones that belong to nobody.")
@click.option("--only", metavar="GLOB", multiple=True, help="Send only these payloads. Repeatable.")
@click.option("--skip", metavar="GLOB", multiple=True, help="Leave out these payloads. Repeatable.")
@click.option("--block-pattern", metavar="REGEX", help="What a block's body says. [default: a kind's name]")
@click.option(
    "--min-recall", type=Number(0, 1), default=0.0, metavar="SHARE", help="Exit 1 if any cell is below this."
)
@_choice("--report", "tty", "json", help="A plain table, or JSON.")
@click.option("--output", type=OUTPUT_FILE, metavar="FILE", help="Write the report here, not to the screen.")
@target_options(
    aliases={"--target-api-key": "--token", "--target-model": "--model", "--timeout-seconds": "--timeout"},
    defaults={"--target-model": "openai:gpt-4o-mini"},
)
def command(**options: Any) -> int:
    """Measure how much of each kind a filter catches.

    By itself this reads only the gateway's replies: a 422 (or --block-status) that names a kind is
    caught, and a 2xx is missed. With --verify it sees masks too; first set the gateway's upstream
    (provider) base URL to http://127.0.0.1:8765/v1.
    """
    settings, plan = _settings(options), _plan(options)
    refusal = _refusal(settings.block_statuses, options["block_pattern"])

    recipe = RecallRecipe(
        seed=plan.seed,
        values=options["values"],
        verify=options["verify"],
        model=settings.target.model,
        cells=tuple((*key, size) for key, size in plan.sizes.items()),
        refusal=refusal,
        min_recall=options["min_recall"],
    )
    outputs.prepare(options)
    if not recipe.verify:
        click.echo(_WARNING, err=True)
    total = sum(plan.sizes.values())
    recalled = Recall(recipe).run(
        settings, plan.cases(), total, "Sending", capture=recipe.verify, retries=False
    )
    try:
        return _deliver(recalled.report, options)
    finally:
        _quote_gateway(recalled, settings)


def rescore(recipe: Any, replay: Replay, options: Options) -> int:
    return _deliver(Recall.from_saved(recipe).replay(replay).report, options)


def _settings(options: Options) -> Settings:
    url = (options["target"] or "").strip()
    if url and options["target_base_url"]:
        raise LeaktapError("--target and --target-base-url both name the gateway.", "Drop one of the two.")
    if not url and not options["target_base_url"]:
        raise LeaktapError(
            "No gateway was named.", "Pass --target, such as http://127.0.0.1:4000/v1/chat/completions."
        )
    exact = bool(url) and not url.rstrip("/").endswith("/v1")
    settings = settings_from({**options, "target_base_url": url or options["target_base_url"]}, exact)
    if settings.target.url == SELF and not options["verify"]:
        raise LeaktapError(f"{SELF} needs the capture, which runs only with --verify.", "Add --verify.")
    return settings


def _plan(options: Options) -> RecallPlan:
    locales = locales_named(options["locale"])
    return RecallPlan(
        seed=seed_from(options),
        count=options["count"],
        kinds=tuple(localised(kind, locales) for kind in resolve(options["kinds"])),
        variants=variants_named(options["variants"]),
        negatives=options["negatives"],
        realistic=options["values"] == "realistic",
        marked=options["verify"],
        only=tuple(map(encodable, options["only"])),
        skip=tuple(map(encodable, options["skip"])),
    )


def _refusal(statuses: tuple[int, ...], pattern: str | None) -> Refusal:
    if not pattern and (successes := [status for status in statuses if status < 300]):
        raise LeaktapError(
            f"An ordinary answer has the status {successes[0]} too.",
            "Add --block-pattern, with words that only a refusal holds.",
        )
    try:
        re.compile(pattern or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise LeaktapError(f"--block-pattern is no regular expression: {error}.", "Correct it.") from None
    return Refusal(statuses, pattern)


def _deliver(report: RecallReport, options: Options) -> int:

    as_json, path = options.get("report") == "json", options.get("output") or _STANDARD_OUTPUT
    text = files.to_json(report).decode() if as_json else recall_table.render(report)
    if path == _STANDARD_OUTPUT:
        click.echo(text, nl=False)
    else:
        files.write_text(path, text)
    if as_json or path != _STANDARD_OUTPUT:
        click.echo(recall_table.conclusion(report), nl=False, err=True)
    views.write(options, report)
    return report.exit_code


def _quote_gateway(recalled: Recalled, settings: Settings) -> None:
    """Its own words may explain an error best, but they can hold a value, so no report keeps them."""

    said = [problem.detail for problem in recalled.problems]
    if reply := recalled.first_error:
        said.append(f"{reply.status} {quote(reply, settings.target)}")
    if words := next(filter(None, said), None):
        click.echo(printable(f"The gateway said: {words}"), err=True)
