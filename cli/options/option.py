"""`--config`: the file's settings become a command's defaults, so that flags and variables win."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from leaktap.cli.options.file import Config, kinds_named, load
from leaktap.cli.options.flags import Options, header_lines
from leaktap.cli.options.keys import PATH, PATHS, TABLES, TOP, place
from leaktap.cli.options.settings import SELF
from leaktap.cli.options.traffic import read_shapes
from leaktap.cli.targets.function.target import FunctionTarget, load_function
from leaktap.spec.errors import LeaktapError
from leaktap.spec.reports.check import CheckReport
from leaktap.spec.text import encodable

FILE_NAME = "leaktap.toml"
_TARGETS = ("target_base_url", "target_python")
_FOR_SERVERS = (
    "start_command",
    "watch_output",
    "intercept",
    "trust_host",
    "other_api_key",
    "route",
    "repro_dir",
)
"""With a function as the target, these are refused as flags, and ignored in the file."""


def configurable(function: Callable[..., int]) -> Callable[..., int]:
    """Gives a command that has `plan_options` the option `config`, which is always a `Config`.

    It also gets `--requests`, whose file is read into the option `shapes`.
    """

    @wraps(function)
    def run(**options: Any) -> int:
        return function(**configured(options))

    requests = click.option(
        "--requests",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="Also plant values in your application's own requests: HAR, JSON Lines or a mitmproxy dump.",
    )
    return click.option(
        "--config",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        envvar="LEAKTAP_CONFIG",
        is_eager=True,
        callback=_read,
        help=f"Settings, custom kinds and accepted findings. [default: ./{FILE_NAME}, if it exists]",
    )(requests(run))


def configured(parsed: Options, function: FunctionTarget | None = None) -> dict[str, Any]:
    """A command's parsed options, with those keys of the file that are more than a default.

    `function` is a target that a Python caller holds already.
    """
    options, config = dict(parsed), parsed["config"]
    options["kinds"] = kinds_named(parsed["kinds"], config.custom_kinds) if parsed["kinds"] else config.kinds
    options["shapes"] = read_shapes(parsed["requests"]) if parsed["requests"] else ()
    if "target_header" in parsed:
        options["target_header"] = (*_headers(config, parsed["target_header"]), *parsed["target_header"])
    if "target_python" in parsed:
        options |= function_options(parsed, function)
    return options


def function_options(parsed: Options, function: FunctionTarget | None = None) -> dict[str, Any]:
    """Choose between a URL and a function. One that is named directly wins over one from the file."""
    source = click.get_current_context().get_parameter_source
    named = [name for name in _TARGETS if parsed[name]]
    typed = [name for name in named if source(name) is not ParameterSource.DEFAULT_MAP]
    chosen = typed if typed or function else named
    if len(chosen) + bool(function) > 1:
        raise LeaktapError("There are two targets.", "Name one function or one base URL.")
    if chosen == ["target_python"]:
        function = load_function(parsed["target_python"])
    if function is None:
        return {"function": None}
    options: dict[str, Any] = {"function": function, "target_base_url": SELF}
    for name in filter(parsed.get, _FOR_SERVERS):
        if source(name) is ParameterSource.COMMANDLINE:
            flag = f"--{name.replace('_', '-')}"
            raise LeaktapError(f"{flag} is for a gateway that is a server.", "A function cannot use it.")
        options[name] = () if isinstance(parsed[name], tuple) else None
    # A function is told the capture's URL, so any free port will do.
    port_is_known = parsed["attach"] or parsed["capture_public_url"]
    if source("capture_port") is ParameterSource.DEFAULT and not port_is_known:
        options["capture_port"] = 0
    return options


def mention(config: Config, report: CheckReport) -> None:
    """A file that shaped a run is named in its report, and in the lines that rerun a case."""
    if config.path is None:
        return
    name = encodable(str(config.path))
    report.notes.append(f"Settings were read from {name}.")
    # The file is read again by a rerun, so flags that overrode it must be repeated.
    words = ["--config", name] if name != FILE_NAME else []
    choices, filed = report.choices, config.tables[TOP]
    if "suites" in filed and not set(choices.suites) <= set(config.suites):
        words += ["--suite", ",".join(choices.suites)]
    if not set(choices.kinds) <= {kind.name for kind in config.kinds}:
        words += ["--kinds", ",".join(choices.kinds)]
    for key, used in (("duty", choices.duty), ("values", choices.values)):
        words += [f"--{key}", used] if filed.get(key, used).lower() != used else []
    if filed.get("skip") not in (None, choices.skip, tuple(choices.skip)):
        words += [word for glob in choices.skip for word in ("--skip", glob)]
    for cause in report.causes if words else ():
        cause.rerun += f" {shlex.join(words)}"


def _read(ctx: click.Context, _param: click.Parameter, path: Path | None) -> Config:
    if path is None and not os.path.lexists(FILE_NAME):
        return Config()
    config = load(path or Path(FILE_NAME))
    ctx.default_map = dict(_defaults(ctx, config, path or Path(FILE_NAME)))
    return config


def _defaults(ctx: click.Context, config: Config, path: Path) -> Iterator[tuple[str, Any]]:
    params = {param.name: param for param in ctx.command.params}
    for table, keys in TABLES.items():
        for name, value in config.tables[table].items():
            if (param := params.get(keys[name].option)) and (table != "ci" or ctx.command.name == "ci"):
                if keys[name].type is PATH:
                    value = path.parent / os.path.expanduser(value)
                elif keys[name].type is PATHS:
                    value = [path.parent / os.path.expanduser(each) for each in value]
                try:
                    param.type_cast_value(ctx, value)
                except click.BadParameter as error:
                    raise LeaktapError(f"{path}: {name} {place(table)}: {error.message}") from None
                yield keys[name].option, value


def _headers(config: Config, flags: tuple[str, ...]) -> list[str]:
    """The file's headers, but for those that a flag or the variable also sets."""
    given = {re.split("[=:]", line)[0].strip().lower() for line in header_lines(flags)}
    return [f"{name}={value}" for name, value in config.headers.items() if name.lower() not in given]
