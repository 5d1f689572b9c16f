"""A run's options as others may see them: in the line that reruns a case, and in what `init` writes."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from leaktap.cli.options.groups import CheckOptions, RunOptions
from leaktap.cli.options.option import Option, declared
from leaktap.cli.options.settings import Settings
from leaktap.cli.options.shell import shown_command
from leaktap.cli.options.values import SWITCH, Several
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.kinds.people import locales_of
from leaktap.fixtures.suites import Plan
from leaktap.spec.text import encodable


def repeatable(options: RunOptions, settings: Settings) -> dict[Option, Any]:
    """Each option that shaped the run, and that `check` would not get from the file or by default.

    The values hold no key or password.
    """
    target, exits = settings.target, settings.exits
    ports = [settings.capture_port, exits.detector_port, urlsplit(target.url).port or 0]
    urls = dict(target.as_shown().routes)
    if not options.target_base_url:
        # A path says nothing without the base URL.
        urls = {name: url and target.shown_route(name) for name, url in urls.items()}
    routes = (f"{name}={url}" if url else name for name, url in urls.items())
    without_secrets = {
        "target_base_url": target.shown if options.target_base_url else "",
        "route": tuple(routes),
        "public_url": settings.without_token(settings.public_url),
        "detector_url": exits.detector_url.partition("?")[0],
        "start_command": shown_command(exits.start_command, ports),
        "commands": tuple(shown_command(command, ports) for command in exits.commands),
    }
    if target.function:
        options = replace(options, capture_port=CheckOptions.capture_port)
    values = {}
    for option in sorted(declared(CheckOptions), key=lambda option: not option.common):
        usual = options.file.values.get(option.attribute, option.default)
        value = getattr(options, option.attribute, usual)
        if option.rerun and value != usual:
            values[option] = without_secrets.get(option.attribute, value)
    return values


def rerun_command(options: RunOptions, settings: Settings) -> list[str]:
    """The command that checks this gateway again. The report adds the seed and the case."""
    words = ["leaktap", "check"]
    for option, value in repeatable(options, settings).items():
        if option.type is SWITCH:
            words += [option.flag] if value else []
            continue
        texts = [_as_typed(each) for each in (value if isinstance(value, tuple) else [value])]
        if isinstance(option.type, Several) and option.type.commas:
            texts = [",".join(texts)]
        words += [word for text in texts if text for word in (option.flag, text)]
    return words


def rerun_line(command: Sequence[str], plan: Plan, case_id: str, kind: str | None) -> str:
    """The line that runs one case again, with the same values.

    The command that an earlier release saved with its flows does not say how the plan chose values.
    """
    chosen = {
        "--seed": plan.seed,
        "--only": case_id,
        "--kinds": "" if kind in [usual.name for usual in CHECK_KINDS] else kind,
        "--iterations": str(plan.iterations) if "/iteration-" in case_id else "",
        "--locale": ",".join(locales_of(plan.kinds)),
        "--requests": plan.requests_file,
        "--values": "realistic" if plan.realistic else "",
        "--duty": "" if plan.duty == CheckOptions.duty else plan.duty,
    }
    more = [word for flag, value in chosen.items() if value and flag not in command for word in (flag, value)]
    return shlex.join([*command, *more])


def _as_typed(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else encodable(str(value))
