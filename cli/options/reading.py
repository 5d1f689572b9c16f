"""From what a user gave to a command's options: flags or keywords, variables, the file and the defaults."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from leaktap.cli.options.file import load
from leaktap.cli.options.function import FunctionTarget
from leaktap.cli.options.groups import FILE_NAME, CiOptions, GatewayOptions, ProjectOptions
from leaktap.cli.options.option import Config, Options, declared
from leaktap.cli.options.values import Several
from leaktap.spec.errors import LeaktapError

AnyOptions = TypeVar("AnyOptions", bound=Options)

_FOR_SERVERS = ("start_command", "upstream_env", "other_api_key", "route", "repro_dir")
"""With a function as the target, these are refused as flags, and ignored in the file."""
_FOR_PROCESSES = ("watch_output", "intercept", "trust_host")
"""So are these, if the function runs in a Python caller's own process."""
_FOR_GATEWAYS = (
    "target_api_key",
    "target_header",
    "target_model",
    "other_api_key",
    "route",
    "requests",
    "detector_url",
    "repro_dir",
)
"""An application's requests stand whole in its table, so these are refused as flags."""


def read_options(
    options_type: type[AnyOptions],
    raw: Mapping[str, object],
    flags: bool = True,
    function: FunctionTarget | None = None,
) -> AnyOptions:
    """`raw` has the flags that were given, or else the keywords, by each option's name.

    They win over variables, which win over `leaktap.toml`. `function` is a Python caller's target.
    """
    given: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    for option in declared(options_type):
        if option.name in raw:
            where = option.flag if flags else option.name
            given[option.attribute] = option.type.read(raw[option.name], where)
        if text := os.environ.get(option.variable, "").strip():
            value = text.splitlines() if isinstance(option.type, Several) else text
            variables[option.attribute] = option.type.read(value, option.variable)

    file = Config()
    path = (variables | given).get("config")
    if issubclass(options_type, ProjectOptions) and (path or os.path.lexists(FILE_NAME)):
        file = load(path or Path(FILE_NAME))
    if function or given.keys() & {"target_base_url", "target_python"}:
        file = replace(file, app=None)
    for option in declared(options_type) if file.app else ():
        if option.name in _FOR_GATEWAYS and given.get(option.attribute):
            raise LeaktapError(
                f"{option.flag} is for a gateway.", "An application under [app] cannot use it."
            )
    filed = file.values | file.ci_values if issubclass(options_type, CiOptions) else file.values

    chosen = filed | variables | given
    # Two exceptions to that order are pii-leak-benchmark's: headers add up, and the token's variable wins.
    chosen["target_header"] = tuple(
        header for source in (filed, variables, given) for header in source.get("target_header", ())
    )
    chosen["capture_token"] = variables.get("capture_token") or given.get("capture_token", "")
    own = {option.attribute for option in declared(options_type)} & chosen.keys()
    options = options_type(given=frozenset(given), file=file, **{name: chosen[name] for name in own})
    if isinstance(options, GatewayOptions):
        return replace(options, **_for_a_function(options, function, flags))
    return options


def _for_a_function(
    options: GatewayOptions, function: FunctionTarget | None, in_child: bool
) -> dict[str, Any]:
    """What changes if the target is a function. One that is named directly wins over one in the file."""
    named = {name for name in ("target_base_url", "target_python") if getattr(options, name)}
    if function or named & options.given:
        named &= options.given
    if len(named) + bool(function) > 1:
        raise LeaktapError("There are two targets.", "Name one function or one base URL.")
    if "target_python" in named:
        function = FunctionTarget(options.target_python)
    if function is None:
        return {"target_python": ""}
    changes: dict[str, Any] = {"function": function, "target_python": function.path, "target_base_url": ""}
    for option in declared(options):
        if option.name in _FOR_SERVERS or (option.name in _FOR_PROCESSES and not in_child):
            if option.attribute in options.given and getattr(options, option.attribute):
                raise LeaktapError(
                    f"{option.flag} is for a gateway that is a server.", "A function cannot use it."
                )
            changes[option.attribute] = option.default
    # A function is told the capture's URL, so any free port will do.
    port_is_set = "capture_port" in options.given or "capture_port" in options.file.values
    if not (port_is_set or options.attach or options.public_url):
        changes["capture_port"] = 0
    return changes
