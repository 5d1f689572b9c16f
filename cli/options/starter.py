"""The first `leaktap.toml` of a project: what a survey found, and the opt-in checks, switched off."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from leaktap.cli.options.keys import TABLES, TOP
from leaktap.cli.options.survey import Survey
from leaktap.cli.options.writing import Setting, comment, setting, switched_off
from leaktap.fixtures.kinds import CHECK_KINDS, Kind
from leaktap.spec.dialects import DIALECTS, OPT_IN_ROUTES
from leaktap.spec.text import listed

Settings = Mapping[str, Mapping[str, Setting]]
"""By table and key."""


class Choice(NamedTuple):
    """A setting that follows from the survey. One that `narrows` makes the check look at less."""

    key: str
    value: Setting
    why: str
    narrows: bool = False


class Offer(NamedTuple):
    table: str
    why: str
    settings: Mapping[str, Setting]


OFFERS = (
    Offer(TOP, "A verdict in at most 100 requests, for a slow or rate-limited gateway.", {"quick": True}),
    Offer(TOP, "Plant values in your own requests too.", {"requests": "traffic.har"}),
    Offer(TOP, 'Other languages, once kinds lists "people" or "national_ids".', {"locale": ["en", "pt"]}),
    Offer(
        "target",
        "Start and stop the gateway. The variable tells it the capture's URL.",
        {"start_command": "litellm --config config.yaml", "upstream_env": "OPENAI_BASE_URL"},
    ),
    Offer(
        "exits",
        "Watch what it sends to any other host. This needs start_command.",
        {"intercept": True, "trust_hosts": ["detector.internal"]},
    ),
    Offer("exits", "Watch what it prints. This needs start_command.", {"watch_output": True}),
    Offer(
        "exits",
        "Watch its files, and the output of commands.",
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


def choices(survey: Survey) -> Iterator[Choice]:
    """Nothing is narrowed for a gateway that knows no kind: that one should fail."""
    usual = [kind for kind in CHECK_KINDS if kind in survey.known]
    kinds = usual or survey.known or list(CHECK_KINDS)
    unknown = [kind for kind in CHECK_KINDS if kind not in kinds]
    why = "The usual kinds."
    if unknown:
        why = f"It let {names(unknown)} through in plain messages, which the check now leaves out."
    if more := [kind for kind in survey.known if kind not in kinds]:
        why += f" It also knows {names(more)}, which you can add."
    yield Choice("kinds", [kind.name for kind in kinds], why, narrows=bool(unknown))

    if survey.masked and not survey.restored:
        yield Choice("duty", "anonymize", "It gave no value back, so restoring is not tested.", narrows=True)
    else:
        yield Choice("duty", "restore", "A caller's values must come back, unless the request is blocked.")

    why = "`ci` runs the same suites as `check`."
    if survey.known and not survey.redacted:
        why += ' It redacts nothing that the model says. If it is not meant to, add "reply/*" to skip.'
    yield Choice("suites", ["all"], why)

    if survey.unmeasured:
        why = f"Requests to {paths(survey.unmeasured)} did not reach the capture, so they are not tested."
        yield Choice("skip", [f"*/{route}/*" for route in survey.unmeasured], why, narrows=True)


def routes_of(survey: Survey) -> tuple[list[str], Offer]:
    """The routes to set, since every check tries them, and the offer of those that are opt-in."""
    words = {name: f"{name}={address}" for name, address in survey.addresses.items()}
    moved = [word for name, word in words.items() if name not in OPT_IN_ROUTES]
    more = [word for word in words.values() if word not in moved]
    why = (
        "Test the other APIs that it has." if more else "Test more APIs. NAME=URL gives one its own address."
    )
    if moved:
        return moved, Offer("target", f"{why} Add to routes: {', '.join(more or OPT_IN_ROUTES)}", {})
    return moved, Offer("target", why, {"routes": more or list(OPT_IN_ROUTES)})


def starter_text(
    made: Sequence[Choice], given: Settings, notes: Sequence[str] = (), offers: Sequence[Offer] = ()
) -> str:
    """`given` has what the command line said, which an offer never repeats. `offers` join the usual ones."""
    blocks = ["\n".join(map(comment, (*_HEAD, *notes)))]
    for table in TABLES:
        mine = given.get(table, {})
        parts = [f"{comment(one.why)}\n{setting(one.key, one.value)}" for one in made if table == TOP]
        parts += ["\n".join(setting(*pair) for pair in mine.items())] if mine else []
        for offer in (*offers, *OFFERS):
            lines = "\n".join(setting(*pair) for pair in offer.settings.items() if pair[0] not in mine)
            if offer.table == table and lines:
                parts.append(f"{comment(offer.why)}\n{switched_off(lines)}")
            elif offer.table == table and not offer.settings:
                parts.append(comment(offer.why))
        if parts:
            blocks.append(f"[{table}]\n" * (table != TOP) + "\n\n".join(parts))
    return "\n\n".join(blocks) + "\n"


def names(kinds: Sequence[Kind]) -> str:
    return listed([kind.name for kind in kinds], most=len(kinds))


def paths(routes: Sequence[str]) -> str:
    return listed([DIALECTS[route].path for route in routes], most=len(routes))
