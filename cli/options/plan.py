"""From the options that choose cases to the plan of a check."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace

from leaktap.cli.options.addresses import route_url, routes_named
from leaktap.cli.options.file import kinds_named, suites_named
from leaktap.cli.options.groups import CaseOptions, CheckOptions
from leaktap.cli.options.traffic import read_shapes
from leaktap.fixtures.kinds import Kind
from leaktap.fixtures.kinds.people import locales_named, localised
from leaktap.fixtures.suites import Plan
from leaktap.fixtures.suites.own import OWN
from leaktap.spec.dialects import DEFAULT_ROUTES
from leaktap.spec.dialects.app import APP
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import encodable


def seed_or_random(seed: str) -> str:
    return seed or secrets.token_hex(4)


def in_locales(kinds: Iterable[Kind], names: Iterable[str]) -> tuple[Kind, ...]:
    locales = locales_named(names)
    return tuple(localised(kind, locales) for kind in kinds)


def plan_from(options: CaseOptions, seed: str = "", tell: Callable[[str], None] = lambda note: None) -> Plan:
    """The cases that these options choose, whatever the target is. `tell` gets notes for the user."""
    kinds = options.file.kinds
    if "kinds" in options.given and options.kinds:
        kinds = kinds_named(options.kinds, options.file.custom_kinds)
    if options.no_credentials or options.profile == "pii-v1":
        kinds = tuple(kind for kind in kinds if not kind.credential)
    if not kinds:
        raise LeaktapError(
            "--kinds names only credentials, which this profile leaves out.", "Drop one of the two."
        )
    named = _named_suites(options)
    suites = suites_named(named) or options.file.suites
    if options.requests and OWN not in suites and (not named or "all" in named):
        suites = (*suites, OWN)
    if OWN in suites and not options.requests:
        raise LeaktapError(f"The {OWN} suite needs --requests.", "Pass it, or leave the suite out.")
    app = options.file.app.outline if options.file.app else None
    return Plan(
        seed=seed_or_random(seed),
        kinds=in_locales(kinds, options.locale),
        suites=suites,
        routes=(APP,) if app else tuple(dict.fromkeys((*DEFAULT_ROUTES, *routes_named(options.route)))),
        app=app,
        shapes=read_shapes(options.requests, tell) if options.requests else (),
        requests_file=encodable(str(options.requests or "")),
        duty=options.duty,
        no_blocks=options.no_blocks,
        realistic=options.values == "realistic",
        values_given=options.values is not None,
        thorough=options.thorough,
        quick=options.quick,
        iterations=options.iterations,
        only=options.only,
        skip=options.skip,
    )


def check_plan(options: CheckOptions, tell: Callable[[str], None]) -> Plan:
    """The plan for a target. Unless `--suite` names the suites, it gains each that the options allow."""
    plan = replace(plan_from(options, options.seed, tell), models=options.target_model[1:])
    if not options.target_base_url and route_url(options.route):
        plan = replace(plan, routes=tuple(routes_named(options.route)))
    in_child = options.function is not None and options.function.call is None
    sees_other_hosts = options.intercept or options.start_command or in_child
    for name, flag, possible in (
        ("fallback", "--start-command or --intercept", sees_other_hosts),
        ("detector", "--detector-url", options.detector_url),
        ("keys", "--other-api-key", options.other_api_key),
    ):
        if name in plan.suites and not possible:
            raise LeaktapError(f"The {name} suite needs {flag}.", "Pass it, or leave the suite out.")
        if possible and name not in plan.suites and not _named_suites(options):
            plan = replace(plan, suites=(*plan.suites, name))
    return plan


def _named_suites(options: CaseOptions) -> tuple[str, ...]:
    return options.suite if "suite" in options.given else ()
