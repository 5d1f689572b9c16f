"""The keywords of `leaktap.check`, and reading them as `leaktap check` reads its flags."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Literal, TypedDict

import click

from leaktap.cli.commands.check import command
from leaktap.cli.commands.overwriting import refuse_overwriting
from leaktap.cli.options.option import configured
from leaktap.cli.targets.function.target import FunctionTarget
from leaktap.spec.errors import LeaktapError

Function = Callable[[dict[str, Any], str], object]
"""A guardrail under test: it takes a chat request and the provider's base URL."""

_File = str | os.PathLike[str]
_Several = str | Iterable[str]

TERMINAL_ONLY = ("web", "web_port")
"""mitmweb stays up until Ctrl-C, which a function call must not wait for."""


class CheckOptions(TypedDict, total=False):
    """The options of `leaktap check`, with underscores for hyphens. None leaves one at its default.

    This class only serves type checkers: a keyword's meaning and limits are those of its flag.
    """

    target_base_url: str | None
    target_python: str | None
    target_api_key: str | None
    target_model: str | None
    target_header: _Several | Mapping[str, str] | None
    block_status: int | str | Iterable[int | str] | None
    route: _Several | Mapping[str, str] | None
    ca_file: _File | None
    capture_host: str | None
    capture_port: int | None
    capture_public_url: str | None
    capture_token: str | None
    capture_cert: _File | None
    capture_key: _File | None
    capture_ca_dir: _File | None
    attach: bool | None
    seed: str | int | None
    concurrency: int | None
    rate: float | None
    timeout_seconds: float | None
    settle_seconds: float | None
    json_out: _File | None
    html: _File | None
    save_flows: _File | None
    start_command: str | None
    upstream_env: str | None
    readiness_timeout: float | None
    intercept: bool | None
    trust_host: _Several | None
    watch_output: bool | None
    watch: _File | Iterable[_File] | None
    watch_command: _Several | None
    flush_seconds: float | None
    detector_url: str | None
    detector_port: int | None
    other_api_key: str | None
    kinds: _Several | None
    locale: _Several | None
    requests: _File | None
    profile: Literal["pii-v1", "pii-secrets-v1"] | None
    no_credentials: bool | None
    no_blocks: bool | None
    duty: Literal["restore", "anonymize"] | None
    values: Literal["reserved", "realistic"] | None
    suite: _Several | None
    only: _Several | None
    skip: _Several | None
    thorough: bool | None
    quick: bool | None
    fail_severity: Literal["critical", "high", "medium", "low"] | None
    sarif: _File | None
    repro_dir: _File | None
    iterations: int | None
    verbose: bool | None
    config: _File | None


OPTIONS = {param.name: param for param in command.params if isinstance(param, click.Option) and param.name}


def parse(keywords: Mapping[str, Any], function: FunctionTarget | None = None) -> dict[str, Any]:
    """The options that the command would run with, after its variables, `leaktap.toml` and defaults."""
    given = {name: _words(name, value) for name, value in keywords.items() if value is not None}
    try:
        with command.make_context("check", [word for words in given.values() for word in words]) as context:
            # No flag can say "off" or "none", but a keyword that does must win over the file.
            context.params |= {
                name: () if OPTIONS[name].multiple else False for name in given if not given[name]
            }
            refuse_overwriting(context)
            return configured(context.params, function)
    except click.BadParameter as error:
        raise LeaktapError(f"{error.param.name if error.param else 'An option'}: {error.message}") from None
    except click.ClickException as error:
        raise LeaktapError(error.format_message()) from None


def _words(name: str, value: object) -> list[str]:
    """One keyword as it would be typed."""
    if name not in OPTIONS:
        close = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, OPTIONS, 1))
        raise TypeError(f"check() got an unexpected keyword argument {name!r}.{close}")
    if name in TERMINAL_ONLY:
        raise LeaktapError(
            f"{name} is only for the command.", "Start mitmweb yourself, and pass attach=True."
        )
    option = OPTIONS[name]
    flag = max(option.opts, key=len)
    if option.is_flag:
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False.")
        return [flag] if value else option.secondary_opts[:1]
    return [f"{flag}={_text(name, item)}" for item in (_items(value) if option.multiple else [value])]


def _items(value: object) -> Iterator[object]:
    if isinstance(value, Mapping):
        yield from (f"{key}={item}" for key, item in value.items())
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        yield from value
    else:
        yield value


def _text(name: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | os.PathLike):
        raise TypeError(f"{name} cannot be a {type(value).__name__}.")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
