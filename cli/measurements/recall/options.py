"""The options of `leaktap recall`, and the run that they describe."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from leaktap.cli.measurements.recall.results import Refusal
from leaktap.cli.measurements.recall.run import Recall, Recalled, RecallRecipe
from leaktap.cli.options import outputs
from leaktap.cli.options.groups import CASES, REPORTS, TARGET, CaseOptions, RunOptions
from leaktap.cli.options.option import changed
from leaktap.cli.options.plan import in_locales, seed_or_random
from leaktap.cli.options.settings import SELF, Settings, Target, settings_from
from leaktap.cli.options.values import NAMES, OUTPUT_FILE, SWITCH, URL, Choice, Number, Text
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.recall.plan import RecallPlan
from leaktap.fixtures.recall.variants import variants_named
from leaktap.spec.errors import LeaktapError

_WARNING = (
    "Warning: without --verify, masking cannot be seen, and every missed prompt reaches the real provider."
)


@dataclass(frozen=True, kw_only=True)
class RecallOptions(RunOptions):
    """The aliases and defaults are pgfuzz's."""

    target: str = TARGET.option("", URL, "The gateway's full chat completions URL, instead of its base URL.")
    target_api_key: str = changed(RunOptions, "target_api_key", aliases=("--token",))
    target_model: tuple[str, ...] = changed(
        RunOptions, "target_model", aliases=("--model",), default=("openai:gpt-4o-mini",)
    )
    timeout: float = changed(RunOptions, "timeout", aliases=("--timeout",))
    block_pattern: str = TARGET.option(
        "", Text("REGEX"), "What a block's body says. By default, a kind's name."
    )
    verify: bool = CASES.option(False, SWITCH, "Start the capture, and judge by what reaches it.")
    count: int = CASES.option(
        100, Number("N", 1, 10_000_000, whole=True), "Payloads, spread evenly over kinds and variants."
    )
    kinds: tuple[str, ...] = CASES.option(
        ("email", "iban", "credit_card", "phone", "ssn"),
        NAMES,
        "Any kind that `check` takes, or the groups all, people and national_ids.",
        aliases=("--types",),
    )
    locale: tuple[str, ...] = CASES.option(
        ("all",), NAMES, "The languages of names, addresses and dates, such as en,pt,zh."
    )
    variants: tuple[str, ...] = CASES.option(
        ("inline",), NAMES, "Also wrapped, obfuscated, encoded, multilingual; or all."
    )
    negatives: bool = CASES.option(False, SWITCH, "Add harmless look-alikes, and report false positives.")
    values: Literal["realistic", "reserved"] = CASES.option(
        "realistic", Choice("realistic", "reserved"), "Issuable values, or ones that belong to nobody."
    )
    only: tuple[str, ...] = changed(CaseOptions, "only", help="Send only these payloads.")
    skip: tuple[str, ...] = changed(CaseOptions, "skip", help="Leave out these payloads.")
    min_recall: float = REPORTS.option(0.0, Number("SHARE", 0, 1), "Exit 1 if any cell is below this.")
    report: str = REPORTS.option("tty", Choice("tty", "json"), "A plain table, or JSON.")
    output: Path = REPORTS.option(outputs.STANDARD_OUTPUT, OUTPUT_FILE, "Write it here, not to the screen.")


def run_recall(options: RecallOptions, warn: Callable[[str], None]) -> tuple[Recalled, Target]:
    settings = _settings(options)
    plan = RecallPlan(
        seed=seed_or_random(options.seed),
        count=options.count,
        kinds=in_locales(resolve(options.kinds), options.locale),
        variants=variants_named(options.variants),
        negatives=options.negatives,
        realistic=options.values == "realistic",
        marked=options.verify,
        only=options.only,
        skip=options.skip,
    )
    recipe = RecallRecipe(
        seed=plan.seed,
        values=options.values,
        verify=options.verify,
        model=settings.target.model,
        cells=tuple((*key, size) for key, size in plan.sizes.items()),
        refusal=_refusal(settings.block_statuses, options.block_pattern),
        min_recall=options.min_recall,
    )
    outputs.prepare(options)
    if not options.verify:
        warn(_WARNING)
    total = sum(plan.sizes.values())
    recalled = Recall(recipe).run(
        settings, plan.cases(), total, "Sending", capture=recipe.verify, retries=False
    )
    return recalled, settings.target


def _settings(options: RecallOptions) -> Settings:
    if options.target and options.target_base_url:
        raise LeaktapError("--target and --target-base-url both name the gateway.", "Drop one of the two.")
    url = options.target or options.target_base_url
    if not url:
        raise LeaktapError(
            "No gateway was named.", "Pass --target, such as http://127.0.0.1:4000/v1/chat/completions."
        )
    if url == SELF and not options.verify:
        raise LeaktapError(f"{SELF} needs the capture, which runs only with --verify.", "Add --verify.")
    exact = bool(options.target) and not url.rstrip("/").endswith("/v1")
    return settings_from(replace(options, target_base_url=url), exact)


def _refusal(statuses: tuple[int, ...], pattern: str) -> Refusal:
    if not pattern and (successes := [status for status in statuses if status < 300]):
        raise LeaktapError(
            f"An ordinary answer has the status {successes[0]} too.",
            "Add --block-pattern, with words that only a refusal holds.",
        )
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise LeaktapError(f"--block-pattern is no regular expression: {error}.", "Correct it.") from None
    return Refusal(statuses, pattern or None)
