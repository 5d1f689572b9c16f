"""The options that commands share, and what they turn into.

Nothing slow is imported until a command runs.
"""

import math
import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from leaktap.cli.options.addresses import routes_named
from leaktap.cli.options.settings import DEFAULT_KEY, DEFAULT_MODEL, DEFAULT_WEB_PORT, Settings, Target
from leaktap.fixtures.kinds import CHECK_KINDS, resolve
from leaktap.fixtures.kinds.people import locales_named, localised
from leaktap.fixtures.suites import SUITES, Plan
from leaktap.fixtures.suites.own import OWN
from leaktap.fixtures.suites.quick import MOST_REQUESTS
from leaktap.spec.capture import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE
from leaktap.spec.dialects import DEFAULT_ROUTES
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import encodable

F = TypeVar("F", bound=Callable[..., Any])
Options = Mapping[str, Any]

SUITE_NAMES = ("request", "restore", "reply", "isolation", "stream")
_MOST_ITERATIONS = 1000
_REPORTS = {"--json-out": "Write the report as JSON.", "--html": "Write the report as one HTML page."}


class Number(click.FloatRange):
    """A float range that, unlike click's, refuses `nan` and `inf`."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)

    def _describe_range(self) -> str:
        return (
            f"x{'>' if self.min_open else '>='}{self.min:g}"
            if self.max is None
            else super()._describe_range()
        )


POSITIVE = Number(0, min_open=True)
OUTPUT_FILE = click.Path(path_type=Path, readable=False)
_INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)


def stack(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def target_options(
    aliases: Mapping[str, str] | None = None, defaults: Options | None = None
) -> Callable[[F], F]:
    """The options of every measuring command, which `settings_from` reads.

    `aliases` gives a flag another spelling, and `defaults` another default, both by flag.
    """

    def option(flag: str, default: Any = None, **rest: Any) -> Callable[[F], F]:
        alias = [aliases[flag]] if aliases and flag in aliases else []
        default = (defaults or {}).get(flag, default)
        name = flag.removeprefix("--").replace("-", "_")
        return click.option(flag, *alias, name, default=default, show_default=default is not None, **rest)

    return stack(
        option(
            "--target-base-url",
            metavar="URL",
            help="The gateway's base URL, usually ending in /v1; or capture://self for no gateway.",
        ),
        option(
            "--target-api-key",
            metavar="KEY",
            envvar="CONFORMANCE_TARGET_API_KEY",
            help="The gateway's key. CONFORMANCE_TARGET_API_KEY keeps it out of process lists.",
        ),
        option("--target-model", DEFAULT_MODEL, metavar="NAME", help="The model to ask for."),
        option(
            "--target-header",
            (),
            metavar="NAME=VALUE",
            multiple=True,
            help="A header for the gateway. Repeatable; adds to the lines of CONFORMANCE_TARGET_HEADERS.",
        ),
        option(
            "--block-status",
            (),
            metavar="A,B",
            multiple=True,
            help="Statuses that the gateway refuses with. A 5xx is otherwise taken for a crash.",
        ),
        option("--ca-file", type=_INPUT_FILE, metavar="FILE", help="More certificates to trust, as PEM."),
        option("--capture-host", DEFAULT_HOST, metavar="HOST", help="Where the capture listens."),
        option("--capture-port", DEFAULT_PORT, type=_PORT, metavar="PORT", help="Its port."),
        option(
            "--capture-public-url",
            metavar="URL",
            envvar="CONFORMANCE_CAPTURE_PUBLIC_URL",
            help="The capture's base URL through a tunnel. Needs a token.",
        ),
        option(
            "--capture-token",
            metavar="TOKEN",
            help=f"What the gateway must send as its provider key. {TOKEN_VARIABLE} wins over it.",
        ),
        option("--capture-cert", type=_INPUT_FILE, metavar="FILE", help="The capture's TLS chain, as PEM."),
        option("--capture-key", type=_INPUT_FILE, metavar="FILE", help="Its key, if in a file of its own."),
        option(
            "--capture-ca-dir",
            type=click.Path(file_okay=False, path_type=Path),
            metavar="DIR",
            help="Keep the capture's own certificate authority here, for a gateway to trust.",
        ),
        option("--attach", is_flag=True, help="Use the mitmdump or mitmweb that is on --capture-port."),
        option("--web", is_flag=True, help="Show the traffic in mitmweb, which stays up after the run."),
        option("--web-port", DEFAULT_WEB_PORT, type=_PORT, metavar="PORT", help="The port of its page."),
        option("--seed", metavar="TEXT", help="Replays a run's values. Random unless given."),
        option("--concurrency", 16, type=click.IntRange(1, 1024), metavar="N", help="Requests in flight."),
        option("--rate", type=POSITIVE, metavar="N", help="At most this many requests a second."),
        option("--timeout-seconds", 30.0, type=POSITIVE, metavar="S", help="The total deadline of one case."),
        option(
            "--settle-seconds",
            0.3,
            type=Number(0, 3600),
            metavar="S",
            help="How long to keep listening for late upstream requests.",
        ),
        *(option(flag, type=OUTPUT_FILE, metavar="FILE", help=text) for flag, text in _REPORTS.items()),
        option("--save-flows", type=OUTPUT_FILE, metavar="FILE", help="Save the traffic, for `rescore`."),
    )


def report_options() -> Callable[[F], F]:
    """`--json-out` and `--html` alone, for a command that measures nothing."""
    return stack(
        *(click.option(flag, type=OUTPUT_FILE, metavar="FILE", help=text) for flag, text in _REPORTS.items())
    )


def settings_from(options: Options, exact: bool = False) -> Settings:
    """With `exact`, the URL is the chat endpoint itself."""
    url = (options["target_base_url"] or _route_url(options)).strip()
    if not url:
        raise LeaktapError(
            "No gateway was named.",
            "Pass --target-base-url, such as http://127.0.0.1:4000/v1. `leaktap demo` needs no gateway.",
        )
    target = Target(
        url=url,
        key=(options["target_api_key"] or DEFAULT_KEY).strip(),
        model=encodable(options["target_model"]),
        headers=tuple(_header(line) for line in header_lines(options["target_header"])),
        exact=exact,
        routes=tuple(routes_named(options.get("route", ()), url).items()),
    )
    return Settings(
        target=target,
        capture_host=options["capture_host"],
        capture_port=options["capture_port"],
        concurrency=options["concurrency"],
        rate=options["rate"],
        timeout=options["timeout_seconds"],
        settle=options["settle_seconds"],
        public_url=_base_url(options.get("capture_public_url") or ""),
        capture_token=os.environ.get(TOKEN_VARIABLE, "").strip()
        or (options.get("capture_token") or "").strip(),
        capture_cert=options.get("capture_cert"),
        capture_key=options.get("capture_key"),
        capture_ca_dir=options.get("capture_ca_dir"),
        ca_file=options.get("ca_file"),
        attach=bool(options.get("attach")),
        web=bool(options.get("web")),
        web_port=options.get("web_port", DEFAULT_WEB_PORT),
        save_flows=options.get("save_flows"),
        block_statuses=_statuses(options.get("block_status") or ()),
    )


def _route_url(options: Options) -> str:
    """Stands in for the base URL of a gateway that has only the routes that are named."""
    return next((url for url in routes_named(options.get("route", ())).values() if "://" in url), "")


def _statuses(lists: Iterable[str]) -> tuple[int, ...]:
    words = " ".join(lists).replace(",", " ").split()
    if odd := [word for word in words if not re.fullmatch("[2-5][0-9][0-9]", word)]:
        raise LeaktapError(f"--block-status {odd[0]} is no HTTP status.", "Give some such as 400,446.")
    return tuple(map(int, words))


def _base_url(url: str) -> str:
    """Tunnels print an address without a path."""
    url = url.strip().rstrip("/")
    return f"{url}/v1" if url.count("/") == 2 else url


def header_lines(flags: Iterable[str]) -> list[str]:
    """The target's headers as written: those of the variable, then those of the flags."""
    listed = os.environ.get("CONFORMANCE_TARGET_HEADERS", "").lstrip("\ufeff").splitlines()
    return [line for line in (*listed, *flags) if line.strip()]


def _header(line: str) -> tuple[str, str]:
    """`NAME=VALUE`, or `Name: value` as curl has it."""
    cuts = [at for at in (line.find("="), line.find(":")) if at > 0]
    if not cuts:
        raise LeaktapError("A target header has no name or no value.", "Write it as NAME=VALUE.")
    return line[: min(cuts)].strip(), line[min(cuts) + 1 :].strip()


def seed_from(options: Options) -> str:
    return encodable(options.get("seed") or secrets.token_hex(4))


def plan_options() -> Callable[[F], F]:
    """The options that choose a check's cases, which `plan_from` reads."""

    def choice(*names: str) -> Any:
        return click.Choice(names, case_sensitive=False)

    return stack(
        click.option(
            "--kinds",
            metavar="A,B",
            multiple=True,
            help="The kinds of value to plant, or the groups all, people and national_ids. "
            "[default: email, ssn, credit_card, phone, iban, aws, github, slack]",
        ),
        click.option(
            "--locale",
            metavar="A,B",
            multiple=True,
            help="The languages of names, addresses and dates: en, de, es, fr, pt, ru, zh, ar, or all. "
            "[default: en]",
        ),
        click.option(
            "--profile",
            type=choice("pii-v1", "pii-secrets-v1"),
            help="pii-v1 leaves out credentials. [default: pii-secrets-v1]",
        ),
        click.option("--no-credentials", is_flag=True, help="The same as --profile pii-v1."),
        click.option(
            "--duty",
            type=choice("restore", "anonymize"),
            help="Whether the caller's values must come back. [default: restore]",
        ),
        click.option(
            "--no-blocks", is_flag=True, help="Count a refusal as a failure, for a gateway that should mask."
        ),
        click.option(
            "--values",
            type=choice("reserved", "realistic"),
            help="Values that belong to nobody, or issuable ones. [default: reserved]",
        ),
        click.option(
            "--suite", metavar="A,B", multiple=True, help=f"The suites to run: {', '.join(SUITES)}."
        ),
        click.option(
            "--route",
            metavar="NAME[=URL]",
            multiple=True,
            help="Also test gemini, bedrock or mcp, or give an API its own base URL. Repeatable.",
        ),
        click.option("--only", metavar="GLOB", multiple=True, help="Run only these cases. Repeatable."),
        click.option("--skip", metavar="GLOB", multiple=True, help="Leave out these cases. Repeatable."),
        click.option(
            "--quick",
            is_flag=True,
            help=f"Give a verdict in at most {MOST_REQUESTS} requests, on fewer cases.",
        ),
        click.option(
            "--thorough", is_flag=True, help="Run every combination of the axes, not just every pair."
        ),
        click.option(
            "--iterations",
            type=click.IntRange(1, _MOST_ITERATIONS),
            metavar="N",
            help="Run each case N times, with fresh values. [default: 1]",
        ),
    )


def plan_from(options: Options, suites: tuple[str, ...] = SUITE_NAMES) -> Plan:
    """`suites` are the ones to run unless `--suite` names others."""

    kinds = resolve(options["kinds"]) if options["kinds"] else CHECK_KINDS
    if options["no_credentials"] or options["profile"] == "pii-v1":
        kinds = tuple(kind for kind in kinds if not kind.credential)
    if not kinds:
        raise LeaktapError(
            "--kinds names only credentials, which this profile leaves out.", "Drop one of the two."
        )
    locales, shapes = locales_named(options.get("locale", ())), options.get("shapes", ())
    if shapes and (not options["suite"] or "all" in options["suite"]):
        suites = tuple(dict.fromkeys((*(suites_named(options["suite"]) or suites), OWN)))
    else:
        suites = suites_named(options["suite"]) or suites
    if OWN in suites and not shapes:
        raise LeaktapError(f"The {OWN} suite needs --requests.", "Pass it, or leave the suite out.")
    named = tuple(routes_named(options.get("route", ())))
    alone = "target_base_url" in options and not options["target_base_url"] and _route_url(options)
    return Plan(
        routes=named if alone else tuple(dict.fromkeys((*DEFAULT_ROUTES, *named))),
        seed=seed_from(options),
        kinds=tuple(localised(kind, locales) for kind in kinds),
        suites=suites,
        shapes=shapes,
        requests_file=encodable(str(options.get("requests") or "")),
        duty=options["duty"] or "restore",
        realistic=options["values"] == "realistic",
        no_blocks=options["no_blocks"],
        thorough=options["thorough"],
        quick=bool(options.get("quick")),
        iterations=options["iterations"] or 1,
        only=tuple(map(encodable, options["only"])),
        skip=tuple(map(encodable, options["skip"])),
    )


def suites_named(lists: tuple[str, ...]) -> tuple[str, ...]:
    names = {name.strip().lower() for text in lists for name in text.split(",")} - {""}
    if unknown := sorted(names - {*SUITES, "all"}):
        raise LeaktapError(
            f"There is no suite called {unknown[0]!r}.", f"The suites are {', '.join(SUITES)}."
        )
    return tuple(name for name in SUITES if name in names or ("all" in names and name in SUITE_NAMES))
