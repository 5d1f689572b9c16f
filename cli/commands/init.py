"""`leaktap init`."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import click
from click.core import ParameterSource

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options import outputs
from leaktap.cli.options.exit_options import exit_options, gateway_from, with_exits, without_secrets
from leaktap.cli.options.file import parse
from leaktap.cli.options.flags import Options, seed_from, settings_from, target_options
from leaktap.cli.options.keys import SECRET, TABLES, TOP
from leaktap.cli.options.option import FILE_NAME, function_options
from leaktap.cli.options.settings import Target
from leaktap.cli.options.starter import choices, names, paths, routes_of, starter_text
from leaktap.cli.options.survey import Survey, survey_plan
from leaktap.cli.options.writing import Setting
from leaktap.cli.report import views
from leaktap.cli.report.console import explain, labelled, open_console, show
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import ensure_writable
from leaktap.spec.text import listed


@click.command("init")
@target_options()
@exit_options()
@click.option(
    "--values",
    type=click.Choice(["reserved", "realistic"], case_sensitive=False),
    help="Values that belong to nobody, or issuable ones. [default: reserved]",
)
@click.option(
    "--config",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    envvar="LEAKTAP_CONFIG",
    default=FILE_NAME,
    show_default=True,
    help="The file to write. It must not exist.",
)
def command(config: Path, **options: Any) -> int:
    """Try a gateway with its plainest cases, and write a leaktap.toml that fits it.

    It finds the routes, the kinds that the gateway knows, and whether it masks, blocks or restores them.
    First set the gateway's upstream (provider) base URL to http://127.0.0.1:8765/v1.
    """
    options |= {"seed": seed_from(options)} | function_options(options)
    settings, console = with_exits(settings_from(options), options), open_console()
    if os.path.lexists(config):
        raise LeaktapError(f"{config} exists, and init never overwrites.", "Name a new file with --config.")
    ensure_writable(config)
    outputs.prepare(options)
    plan = survey_plan(options["seed"], options["values"] == "realistic")
    checked = run_check(replace(settings, find_routes=True), plan, gateway=gateway_from(options, settings))
    views.write(options, checked.report)
    survey = Survey.of(checked.report)
    if checked.problems or "chat" not in survey.routes:
        show(console, *map(explain, checked.problems))
        raise LeaktapError(
            f"The gateway was not measured, so {config} was not written.", checked.report.reason
        )

    made, notes = list(choices(survey)), list(_left_out(settings.target, options))
    given, (moved, offer) = _given(options, settings.target, config), routes_of(survey)
    if moved:
        given["target"]["routes"] = moved
    text = starter_text(made, given, notes, [offer])
    parse(text, config)
    with config.open("x", encoding="utf-8") as file:
        file.write(text)

    again = "" if config == Path(FILE_NAME) else f" --config {shlex.quote(str(config))}"
    rows = [*_found(survey), *(("Narrowed", one.why) for one in made if one.narrows)]
    if any(one.key == "kinds" and one.narrows for one in made) and not options["values"]:
        rows.append(("Note", "Some detectors skip reserved values. `init --values realistic` tries others."))
    rows += [("Note", note) for note in notes]
    if options["target_api_key"]:
        rows.append(("Note", "The key is not in the file. Put it in CONFORMANCE_TARGET_API_KEY."))
    rows += [
        ("Wrote", f"{config}. It also lists the opt-in checks, such as logs and other hosts."),
        ("Next", f"leaktap check{again} --json-out report.json"),
    ]
    show(console, labelled(*rows, indent=1))
    return 0


def _found(survey: Survey) -> Iterator[tuple[str, str]]:
    lacks = f" It lacks {paths(survey.absent)}." if survey.absent else ""
    yield "Routes", f"{paths(survey.routes)}.{lacks}"
    if survey.addresses:
        yield "Also found", listed([f"{name} at {path}" for name, path in survey.addresses.items()], most=4)
    for label, kinds in (
        ("Masks", survey.masked),
        ("Blocks", survey.blocked),
        ("Restores", survey.restored),
        ("Guards replies", survey.redacted),
    ):
        yield label, names(kinds) or "nothing"
    if not survey.known:
        yield "Note", "It let every kind through, so the check will fail. Is its guardrail switched on?"


def _given(options: Options, target: Target, config: Path) -> dict[str, dict[str, Setting]]:
    """The options that were given and have a key. With the seed, `check` and `ci` plant the same values."""
    source = click.get_current_context().get_parameter_source
    left = {name: value for name, value in options.items() if source(name) is not ParameterSource.DEFAULT}
    left |= {"seed": options["seed"]} | ({} if target.function else {"target_base_url": _public_url(target)})
    given: dict[str, dict[str, Setting]] = {TOP: {}}
    for table, keys in TABLES.items():
        for name, key in keys.items():
            if key.option in left:
                given.setdefault(table, {})[name] = _written(left.pop(key.option), name, target, config)
    return given


def _written(value: Any, key: str, target: Target, config: Path) -> Any:
    """Paths are relative to the file, and commands lose their secrets."""
    if isinstance(value, tuple):
        return [_written(each, key, target, config) for each in value]
    if isinstance(value, Path):
        return os.path.relpath(value, config.parent)
    return without_secrets(value, target) if "command" in key else value


def _public_url(target: Target) -> str:
    query = urlencode([pair for pair in _query(target) if not _is_secret(*pair, target)])
    return f"{target.shown}?{query}" if query else target.shown


def _left_out(target: Target, options: Options) -> Iterator[str]:
    """A header's value may hold a key under any name, so none is written."""
    if headers := [name for name, _ in target.headers]:
        yield f"Give the header{'s' * (len(headers) > 1)} {listed(headers)} in CONFORMANCE_TARGET_HEADERS."
    if "***" in target.shown or any(_is_secret(*pair, target) for pair in _query(target)):
        yield "The URL holds a key, which was left out. Give the whole URL with --target-base-url."
    commands = [options["start_command"] or "", *options["watch_command"]]
    if any(without_secrets(command, target) != command for command in commands):
        yield "A command held a secret, which was left out. Have it read that from a variable."


def _query(target: Target) -> list[tuple[str, str]]:
    return parse_qsl(target.url.partition("?")[2])


def _is_secret(name: str, value: str, target: Target) -> bool:
    return bool(SECRET.search(name)) or value == target.key
