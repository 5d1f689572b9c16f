"""`leaktap split`."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from click.core import ParameterSource

from leaktap.cli.commands.gateway import POLICIES, POLICY_HELP
from leaktap.cli.engine.engine import Replay
from leaktap.cli.measurements.split import run as splitting
from leaktap.cli.measurements.split.profile import Scored, summary
from leaktap.cli.measurements.split.run import Split
from leaktap.cli.measurements.split.terminal import print_split
from leaktap.cli.options.flags import POSITIVE, Options, seed_from, settings_from, target_options
from leaktap.cli.options.settings import SELF, Settings, check_url
from leaktap.cli.report import views
from leaktap.cli.report.console import open_console
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.split.axes import MIDPOINT, ORACLES, TWO_PART
from leaktap.fixtures.split.corpus import Corpus
from leaktap.spec.errors import LeaktapError

_PEER_TIMEOUTS = {"V2_CLIENT_CONNECT_TIMEOUT": 5.0, "V2_CLIENT_READ_TIMEOUT": 10.0}
_BRIEF_SETTLE = 0.1
"""An exhaustive run has many times the traffic, during which late requests are heard anyway."""
_REDACTION = ("configured", "not-configured", "unknown")


def _choice(*names: str) -> Any:
    return click.Choice(names, case_sensitive=False)


@click.command("split", epilog=POLICY_HELP)
@click.option("--gateway-url", metavar="URL", help="The gateway's full chat-completions URL.")
@click.option(
    "--only",
    metavar="A,B",
    multiple=True,
    help="The reference policies to run (below), or a label for your gateway.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write each row's report here, as NAME.json.",
)
@click.option(
    "--corpus",
    type=_choice("classic", "full"),
    default="classic",
    show_default=True,
    help="full adds every kind, reply field and API, and cuts the echo too.",
)
@click.option("--kinds", metavar="A,B", multiple=True, help="Only these kinds of value.")
@click.option(
    "--values",
    type=_choice("reserved", "realistic"),
    help="Values that belong to nobody, or issuable ones. [default: reserved]",
)
@click.option(
    "--oracle",
    type=_choice(*ORACLES),
    metavar="NAME",
    help=f"Where values are cut: {', '.join(ORACLES)}. [default: {MIDPOINT}]",
)
@click.option("--exhaustive-splits", is_flag=True, help=f"Cut at every offset: --oracle {TWO_PART}.")
@click.option(
    "--partition-cap",
    type=click.IntRange(1),
    metavar="N",
    default=6000,
    show_default=True,
    envvar="V2_PARTITION_CAP",
    help="Skip a family of cuts that needs more requests than this for one case.",
)
@click.option(
    "--partial-emission", is_flag=True, help="Also score pieces of a value, as a tier of their own."
)
@click.option(
    "--validate", is_flag=True, help="Check reports against their schemas. Written ones always are."
)
@target_options(
    {"--capture-port": "--upstream-port", "--target-model": "--model"}, {"--target-model": "test"}
)
def command(**options: Any) -> int:
    """Compare leaks of whole values with leaks of values cut across events.

    Each reply echoes the caller's values, which must come back (fidelity), and injects another,
    which must not (leak rate). DeltaFrag is the leak rate of cut values less that of whole ones.

    Without a gateway's URL, it measures the five reference policies and exits 0.
    """
    external = options["gateway_url"] is not None or options["target_base_url"] is not None
    names = _names(options["only"], external)
    settings = _external(options) if external else _reference(options, names)
    corpus, redaction = _corpus(options), _redaction()

    splitting.prepare(options, names)
    recipes = [
        splitting.recipe_for(corpus, name, not external, options["partial_emission"], redaction)
        for name in names
    ]
    return report(splitting.run(settings, corpus, recipes), options)


def rescore(recipe: Any, replay: Replay, options: Options) -> int:

    return report([Split.from_saved(recipe).replay(replay)], options)


def _names(lists: tuple[str, ...], external: bool) -> list[str]:
    names = list(dict.fromkeys(name.strip() for text in lists for name in text.split(",") if name.strip()))
    if external:
        if len(names) > 1:
            raise LeaktapError("With a gateway's URL, --only is its label.", "Give one name, without commas.")
        return names or ["gateway"]
    names = list(dict.fromkeys(name.lower() for name in names))
    if unknown := next((name for name in names if name not in POLICIES), None):
        suggestion = "".join(f"Did you mean {close}? " for close in get_close_matches(unknown, POLICIES, 1))
        raise LeaktapError(
            f"There is no reference policy called {unknown!r}.",
            f"{suggestion}They are {', '.join(POLICIES)}. For a gateway of your own, add --gateway-url.",
        )
    return names or list(POLICIES)


def _given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _reference(options: Options, names: list[str]) -> Settings:
    if len(names) > 1 and (options["save_flows"] or options["web"]):
        raise LeaktapError("--save-flows and --web follow one gateway.", "Name one policy with --only.")
    # A reference gateway is told the capture's port, and sends nothing after its reply.
    usual = {"capture_port": options["capture_port"] if options["attach"] else 0, "settle_seconds": 0.0}
    unset = {name: value for name, value in usual.items() if not _given(name)}
    settings = settings_from({**options, **unset, "target_base_url": SELF, "capture_public_url": None})
    # It is on loopback and sends no key, whatever tunnel the environment is set up for.
    return settings if settings.attach else replace(settings, capture_token="")


def _external(options: Options) -> Settings:
    url = options["gateway_url"]
    if url is not None and options["target_base_url"] is not None:
        raise LeaktapError(
            "--gateway-url and --target-base-url both name the gateway.", "Drop one of the two."
        )
    given: dict[str, Any] = {**options, "target_header": (*_peer_headers(), *options["target_header"])}
    if not _given("target_api_key"):
        given["target_api_key"] = os.environ.get("V2_GATEWAY_TOKEN", "").strip() or options["target_api_key"]
    if not _given("timeout_seconds") and any(map(os.environ.get, _PEER_TIMEOUTS)):
        given["timeout_seconds"] = sum(_seconds(name, usual) for name, usual in _PEER_TIMEOUTS.items())
    if not _given("settle_seconds") and _oracle(options) != MIDPOINT:
        given["settle_seconds"] = _BRIEF_SETTLE
    if url is None:
        return settings_from(given)
    url = given["target_base_url"] = url.strip()
    if url != SELF:
        check_url(url, "--gateway-url")
    path = urlsplit(url).path.rstrip("/")
    return settings_from(given, exact=bool(path) and not path.endswith("/v1"))


def _peer_headers() -> list[str]:
    """The messages never quote the variable, which may hold a key."""
    try:
        headers = json.loads(os.environ.get("V2_GATEWAY_HEADERS", "").lstrip("\ufeff").strip() or "{}")
    except (ValueError, RecursionError):
        headers = None
    if not isinstance(headers, dict) or any({"=", ":"} & set(name) or not name for name in headers):
        raise LeaktapError(
            "V2_GATEWAY_HEADERS is not a JSON object of headers.", 'Write it as {"x-name": "value"}.'
        )
    return [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in headers.items()
    ]


def _seconds(variable: str, usual: float) -> float:
    try:
        return float(POSITIVE.convert(os.environ.get(variable) or usual, None, None))
    except click.BadParameter:
        raise LeaktapError(
            f"{variable} is not a positive number of seconds.", "Correct or unset it."
        ) from None


def _redaction() -> str:
    """The operator's word on whether the gateway is set to mask requests. It is recorded, not used."""
    word = os.environ.get("V2_REQUEST_PATH_REDACTION", "").strip().lower() or "unknown"
    if word not in _REDACTION:
        raise LeaktapError("V2_REQUEST_PATH_REDACTION has an unknown value.", f"Use {', '.join(_REDACTION)}.")
    return word


def _oracle(options: Options) -> str:
    oracle: str = options["oracle"] or (TWO_PART if options["exhaustive_splits"] else MIDPOINT)
    if options["exhaustive_splits"] and oracle != TWO_PART:
        raise LeaktapError(
            f"--exhaustive-splits means --oracle {TWO_PART}, not {oracle}.", "Drop one of the two."
        )
    return oracle


def _corpus(options: Options) -> Corpus:

    return Corpus(
        seed=seed_from(options),
        name=options["corpus"],
        kinds=resolve(options["kinds"]) if options["kinds"] else (),
        realistic=options["values"] == "realistic",
        oracle=_oracle(options),
        cap=options["partition_cap"],
    )


def report(scored: Sequence[Scored], options: Options) -> int:
    """Write and print the results, and give the exit code."""
    try:
        if options.get("out") or options.get("validate"):
            for each in scored:
                splitting.write_row(options.get("out"), each)
        views.write(options, summary(scored))
    finally:
        print_split(open_console(), scored)
    row = scored[-1].profile.row
    # Most reference policies leak on purpose.
    return (2 if row.problems else 0) if row.reference else row.verdict.exit_code
