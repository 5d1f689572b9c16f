"""Running a check: the plan's cases through the engine, into a report."""

from typing import Any

import msgspec

from leaktap.cli.driver.engine import Gateway, Job, Replay, measure
from leaktap.cli.driver.settings import DEFAULT_MODEL, DEFAULT_PORT, Settings
from leaktap.cli.options import Options
from leaktap.cli.report import outputs
from leaktap.cli.report.check_terminal import print_check
from leaktap.cli.report.console import open_console, progress
from leaktap.cli.score.summary import Checked, summarise
from leaktap.cli.score.tally import Tally
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.kinds.custom import CustomKind, custom_kind
from leaktap.fixtures.suites import Plan
from leaktap.spec.case import Case
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import encodable


class Recipe(msgspec.Struct, kw_only=True):
    """What a flow file keeps of a check, beside its traffic. A new field needs a default."""

    seed: str
    kinds: tuple[str, ...]
    suites: tuple[str, ...]
    duty: str
    realistic: bool
    thorough: bool
    iterations: int
    only: tuple[str, ...]
    skip: tuple[str, ...]
    planned: list[str]
    rerun: list[str]
    custom: dict[str, tuple[str, str]] = {}
    """The pattern and label of each custom kind."""


_CHOICES = ("seed", "suites", "duty", "realistic", "thorough", "iterations", "only", "skip")


def run_check(
    settings: Settings,
    plan: Plan,
    *,
    verbose: bool = False,
    gateway: Gateway | None = None,
    command: list[str] | None = None,
    saved_as: tuple[str, Any] | None = None,
) -> Checked:
    """`command` starts the line that reruns one case. By default it is `check` on the same target.

    A command with a report of its own passes `saved_as`: its name, and JSON data. Its `rescore` then
    gets the recipe `{"check": ..., "extra": that data}`, and hands the first to `replay_check`.
    """
    tally = Tally(plan.duty, verbose)
    recipe = Recipe(
        **{name: getattr(plan, name) for name in _CHOICES},
        kinds=tuple(kind.name for kind in plan.kinds),
        custom={kind.name: (kind.pattern, kind.label) for kind in plan.kinds if isinstance(kind, CustomKind)},
        planned=[point.id for point in plan.points],
        rerun=command or _same_target(settings),
    )
    name, saved = (saved_as[0], {"check": recipe, "extra": saved_as[1]}) if saved_as else ("check", recipe)
    waiting = set(recipe.planned)
    with progress(len(waiting)) as advance:

        def on_sent(case: Case) -> None:
            if case.id in waiting:
                waiting.remove(case.id)
                advance()

        job = Job(
            cases=plan.cases(), score=tally.add, command=name, recipe=saved, gateway=gateway, on_sent=on_sent
        )
        run = measure(settings, job)
    return summarise(plan, tally, run, recipe.rerun)


def replay_check(saved: Any, replay: Replay, verbose: bool = False) -> Checked:
    """`run_check` for a saved run."""
    try:
        recipe = msgspec.convert(saved, Recipe)
    except msgspec.ValidationError:
        raise LeaktapError("The flow file does not say which check it holds.", "Save it again.") from None
    custom = {name: custom_kind(name, *rest) for name, rest in recipe.custom.items()}
    kinds = resolve([custom.get(name, name) for name in recipe.kinds])
    plan = Plan(**{name: getattr(recipe, name) for name in _CHOICES}, kinds=kinds)
    tally = Tally(plan.duty, verbose)
    return summarise(plan, tally, replay(tally.add), recipe.rerun, recipe.planned)


def rescore(recipe: Any, replay: Replay, options: Options) -> int:
    checked = replay_check(recipe, replay, options["verbose"])
    try:
        outputs.write(options, checked.report)
    finally:
        print_check(open_console(), checked, options["verbose"])
    return checked.report.verdict.exit_code


def _same_target(settings: Settings) -> list[str]:
    """Keys and headers are left out, since the line goes into reports."""
    words = ["leaktap", "check", "--target-base-url", settings.target.shown]
    for flag, value, default in (
        ("--target-model", settings.target.model, DEFAULT_MODEL),
        ("--capture-host", settings.capture_host, "127.0.0.1"),
        ("--capture-port", settings.capture_port, DEFAULT_PORT),
        ("--capture-public-url", settings.without_token(settings.public_url), ""),
        ("--capture-cert", settings.capture_cert, None),
        ("--capture-key", settings.capture_key, None),
        ("--capture-ca-dir", settings.capture_ca_dir, None),
        ("--ca-file", settings.ca_file, None),
        ("--rate", settings.rate, None),
        ("--timeout-seconds", settings.timeout, Settings.timeout),
        ("--settle-seconds", settings.settle, Settings.settle),
    ):
        words += [flag, encodable(str(value))] if value != default else []
    return words + ["--attach"] * settings.attach
