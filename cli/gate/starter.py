"""`leaktap init`: the first `leaktap.toml` of a project, with what a survey found and what can be added."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from leaktap.cli.gate.gated import gateway_of
from leaktap.cli.gate.survey import Survey, survey_plan
from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options import outputs
from leaktap.cli.options.app_starter import app_starter
from leaktap.cli.options.file import parse
from leaktap.cli.options.groups import FILE_NAME, GatewayOptions, ProjectOptions, ValueOptions
from leaktap.cli.options.keys import OPTIONS
from leaktap.cli.options.option import TOP, changed
from leaktap.cli.options.plan import seed_or_random
from leaktap.cli.options.rerun import repeatable
from leaktap.cli.options.settings import Settings, Target, gateway_settings
from leaktap.cli.options.shell import LEFT_OUT
from leaktap.cli.options.writing import Setting, comment, setting, switched_off
from leaktap.cli.report import html
from leaktap.cli.report.check import check_view
from leaktap.cli.targets.function.child import with_child
from leaktap.fixtures.kinds import CHECK_KINDS, Kind
from leaktap.spec.dialects import DIALECTS, OPT_IN_ROUTES
from leaktap.spec.errors import LeaktapError
from leaktap.spec.files import ensure_writable
from leaktap.spec.text import listed

Row = tuple[str, str]
"""A label and a sentence, for the terminal."""


@dataclass(frozen=True, kw_only=True)
class InitOptions(ValueOptions, GatewayOptions):
    config: Path = changed(
        ProjectOptions, "config", default=Path(FILE_NAME), help="The file to write. It must not exist."
    )


class Choice(NamedTuple):
    """A setting that follows from the survey. With a `label`, the terminal shows the reason too."""

    key: str
    value: Setting
    why: str
    label: str = ""


class Offer(NamedTuple):
    """Settings that are written as comments, for the user to switch on."""

    table: str
    why: str
    settings: Mapping[str, Setting]


OFFERS = (
    Offer(TOP, "A verdict in at most 100 requests, for a slow or rate-limited gateway.", {"quick": True}),
    Offer(TOP, "Plant values in your own requests too.", {"requests": "traffic.har"}),
    Offer(TOP, 'Other languages, once kinds lists "people" or "national_ids".', {"locale": ["en", "pt"]}),
    Offer(
        "target",
        "Start the gateway in a seal, to see all that leaves it. The variable gets the capture's URL.",
        {"start_command": "litellm --config config.yaml", "upstream_env": "OPENAI_BASE_URL"},
    ),
    Offer("exits", "Hosts that a started gateway may really reach.", {"trust_hosts": ["detector.internal"]}),
    Offer(
        "exits",
        "Watch the files and the output of a gateway that leaktap does not start.",
        {"watch": ["logs"], "watch_commands": ["docker logs gateway"]},
    ),
    Offer(
        "exits",
        "Make its detector fail, to see whether it fails open. Point the gateway at detector_port.",
        {"detector_url": "http://127.0.0.1:5002", "detector_port": 5102},
    ),
    Offer(
        "ci",
        "Fail only on what an earlier run did not have.",
        {"baseline_report": "baseline/current.json", "fail_on": "new"},
    ),
)

_HEAD = (
    "Settings for `leaktap check` and `leaktap ci`. To switch a setting on, remove the # before it.",
    "Keys stay out of this file. Give the gateway's in CONFORMANCE_TARGET_API_KEY. "
    "To check that callers with different keys are kept apart, give a second in LEAKTAP_OTHER_API_KEY.",
)

_APP_TABLE = """
# If the application never puts a user's own values back into its answers:
# duty = "anonymize"

[app]
chat = '''{chat} '''

# Most customer data reaches a model through tools and documents. These keys test that, and deletion.
# tools = ["lookup_customer"]
# sources = ["crm.example.com"]
# ingest = "curl http://127.0.0.1:8000/documents -F file=@notes.txt"
# delete = "curl -X DELETE http://127.0.0.1:8000/conversations/{{{{session}}}}"
# stores = ["data"]
"""


def write_starter(options: InitOptions) -> list[Row]:
    """Try the gateway and write the file. Returns what the user should know."""
    settings, path = with_child(gateway_settings(options)), options.config
    _ensure_new(path)
    outputs.prepare(options)
    plan = survey_plan(seed_or_random(options.seed), options.values)
    # The survey does not ask what is logged, so it need not wait for late loggers.
    surveying = replace(settings, find_routes=True, exits=replace(settings.exits, flush=0.0))
    checked = run_check(surveying, plan, gateway=gateway_of(settings))
    html.write_files(options, checked.report, check_view)
    survey = Survey(checked.report)
    if "chat" not in survey.routes or (checked.problems and checked.report.counts.not_measured):
        why = next((f"{one.cause} {one.fix}" for one in checked.problems), checked.report.reason)
        said = next((one.detail for one in checked.problems), "")
        raise LeaktapError(f"The gateway was not measured, so {path} was not written.", why, said)

    # With the seed in the file, `check` and `ci` plant the same values.
    given = _given(options, settings)
    given[TOP]["seed"] = plan.seed
    words = {name: f"{name}={address}" for name, address in survey.addresses.items()}
    if moved := [word for name, word in words.items() if name not in OPT_IN_ROUTES]:
        given["target"]["routes"] = moved
    choices, notes = list(_choices(survey)), list(_left_out(options, settings.target, given))
    text = _text(choices, given, notes, [*_offers(survey, list(words.values()), moved), *OFFERS])
    _write(path, text)
    return [
        *_found(survey),
        *((one.label, one.why) for one in choices if one.label),
        *(("To do", note) for note in notes),
        *(("To do", f"{problem.cause} {problem.fix}") for problem in checked.problems),
        ("Wrote", f"{path}. It also lists more settings, as comments."),
        ("Next", f"{_check_command(path)} --json-out report.json"),
    ]


def write_app_starter(options: InitOptions, request: str) -> list[Row]:
    """Write the file for an application, from one of its requests. Nothing is sent."""
    path = options.config
    _ensure_new(path)
    chat, variables = app_starter(request)
    to_set = [f"Set {name} to {what}." for name, what in variables.items()]
    _write(path, "\n".join([*map(comment, to_set), _APP_TABLE.format(chat=chat)]))
    return [
        ("Wrote", f"{path}. Check where {{{{text}}}} and {{{{session}}}} stand in it."),
        *(("To do", sentence) for sentence in to_set),
        ("Next", f"{_check_command(path)} --start-command 'the command that starts the application'"),
    ]


def _ensure_new(path: Path) -> None:
    if os.path.lexists(path):
        raise LeaktapError(f"{path} exists, and init never overwrites.", "Name a new file with --config.")
    ensure_writable(path)


def _write(path: Path, text: str) -> None:
    parse(text, path)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)


def _check_command(path: Path) -> str:
    return "leaktap check" if path == Path(FILE_NAME) else f"leaktap check --config {shlex.quote(str(path))}"


def _found(survey: Survey) -> Iterator[Row]:
    lacks = f" It lacks {_paths(survey.absent)}." if survey.absent else ""
    yield "Routes", f"{_paths(survey.routes)}.{lacks}"
    if survey.addresses:
        yield "Also found", listed([f"{name} at {path}" for name, path in survey.addresses.items()], most=4)
    yield "Masks", _names(survey.masked) or "nothing"
    yield "Blocks", _names(survey.blocked) or "nothing"
    yield "Restores", _names(survey.restored) or "nothing"
    yield "Guards replies", _names(survey.redacted) or "nothing"
    if survey.unmeasured:
        yield "Not measured", f"Requests to {_paths(survey.unmeasured)} did not reach the capture."


def _choices(survey: Survey) -> Iterator[Choice]:
    """No choice hides a leak: a kind that the gateway misses stays in the check."""
    missed = [kind for kind in CHECK_KINDS if kind not in (*survey.masked, *survey.blocked)]
    why = "The usual kinds."
    if not survey.known:
        why = "It let every kind through, so the check will fail. Is its guardrail switched on?"
    elif missed:
        why = (
            f"It let {_names(missed)} through in plain messages, so the check will fail. Fix that, "
            "accept it, or remove from kinds what the gateway is not meant to know."
        )
    if more := [kind for kind in survey.known if kind not in CHECK_KINDS]:
        why += f" It also knows {_names(more)}, which you can add."
    yield Choice("kinds", [kind.name for kind in CHECK_KINDS], why, "Misses" if missed else "")

    if survey.masked and not survey.restored:
        yield Choice("duty", "anonymize", "It gave no value back, so restoring is not tested.", "Narrowed")
    else:
        yield Choice("duty", "restore", "A caller's values must come back, unless the request is blocked.")
    if survey.masked and not survey.ever_blocked:
        yield Choice(
            "no_blocks", True, "It masked values and refused none, so a refusal counts as a failure."
        )


def _offers(survey: Survey, routes: list[str], moved: list[str]) -> Iterator[Offer]:
    """What the survey suggests. The `moved` routes are set already, as every check tries them."""
    skips = {
        f"*/{route}/*": f"{_paths([route])}, which did not reach the capture" for route in survey.unmeasured
    }
    if survey.known and not survey.redacted:
        skips["reply/*"] = "what the model says, which it did not redact"
    if skips:
        yield Offer(TOP, f"Leave out {', and '.join(skips.values())}.", {"skip": list(skips)})
    more = [word for word in routes if word not in moved]
    why = (
        "Test the other APIs that it has." if more else "Test more APIs. NAME=URL gives one its own address."
    )
    if moved:
        yield Offer("target", f"{why} Add to routes: {', '.join(more or OPT_IN_ROUTES)}", {})
    else:
        yield Offer("target", why, {"routes": more or list(OPT_IN_ROUTES)})


def _given(options: InitOptions, settings: Settings) -> dict[str, dict[str, Any]]:
    """The options that were given, by table and key. Paths become relative to the file."""

    def written(value: Any) -> Any:
        if isinstance(value, tuple):
            return [written(each) for each in value]
        return os.path.relpath(value, options.config.parent) if isinstance(value, Path) else value

    given: dict[str, dict[str, Any]] = {table: {} for table in OPTIONS}
    for option, value in repeatable(options, settings).items():
        if option.key:
            given[option.section.table][option.key] = written(value)
    # Any other parameter of the URL may be a key.
    if versions := [pair for pair in _query(settings.target) if pair[0].lower().endswith("version")]:
        given["target"]["base_url"] += f"?{urlencode(versions)}"
    return given


def _left_out(options: InitOptions, target: Target, given: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """What the user must still supply. A header's value may hold a key under any name, so none is written."""
    if "target_api_key" in options.given:
        yield "The key is not in the file. Put it in CONFORMANCE_TARGET_API_KEY."
    if headers := [name for name, _ in target.headers]:
        yield f"Give the header{'s' * (len(headers) > 1)} {listed(headers)} in CONFORMANCE_TARGET_HEADERS."
    if LEFT_OUT in target.shown or any(not name.lower().endswith("version") for name, _ in _query(target)):
        yield "Part of the URL may be a key, and was left out. Give the whole URL with --target-base-url."
    commands = [("start_command", options.start_command, given["target"].get("start_command", ""))]
    written = given["exits"].get("watch_commands", ())
    commands += [("watch_commands", *pair) for pair in zip(options.commands, written, strict=True)]
    for key, typed, shown in commands:
        if shown != typed:
            yield (
                f"Words that may be secret were left out of {key}, which reads `{shown}`. Put back each "
                f"{LEFT_OUT} or write $NAME in its place, and set every variable that it names."
            )


def _query(target: Target) -> list[tuple[str, str]]:
    return parse_qsl(target.url.partition("?")[2])


def _text(
    choices: Sequence[Choice],
    given: Mapping[str, Mapping[str, Setting]],
    notes: Sequence[str],
    offers: Sequence[Offer],
) -> str:
    """`given` has what the command line said, which an offer never repeats."""
    blocks = ["\n".join(map(comment, (*_HEAD, *notes)))]
    for table, mine in given.items():
        parts = [f"{comment(one.why)}\n{setting(one.key, one.value)}" for one in choices if table == TOP]
        parts += ["\n".join(setting(*pair) for pair in mine.items())] if mine else []
        for offer in offers:
            lines = "\n".join(setting(*pair) for pair in offer.settings.items() if pair[0] not in mine)
            if offer.table == table and lines:
                parts.append(f"{comment(offer.why)}\n{switched_off(lines)}")
            elif offer.table == table and not offer.settings:
                parts.append(comment(offer.why))
        if parts:
            blocks.append(f"[{table}]\n" * (table != TOP) + "\n\n".join(parts))
    return "\n\n".join(blocks) + "\n"


def _names(kinds: Sequence[Kind]) -> str:
    return listed([kind.name for kind in kinds], most=len(kinds))


def _paths(routes: Sequence[str]) -> str:
    return listed([DIALECTS[route].path for route in routes], most=len(routes))
