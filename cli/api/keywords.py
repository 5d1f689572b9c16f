"""The types of `leaktap.check`'s arguments. `make generated` writes this file from the declared options."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

Function = Callable[[dict[str, Any], str], object] | Callable[[dict[str, Any], str, str], object]
"""A guardrail under test: it takes a chat request, the provider's base URL, and perhaps a `session` id."""

_File = str | os.PathLike[str]


class CheckOptions(TypedDict, total=False):
    """The options of `leaktap check`, with underscores for hyphens. None leaves one at its default."""

    attach: bool | None
    block_status: int | str | Iterable[int | str] | None
    ca_file: _File | None
    capture_ca_dir: _File | None
    capture_cert: _File | None
    capture_host: str | None
    capture_key: _File | None
    capture_port: int | None
    capture_public_url: str | None
    capture_token: str | None
    concurrency: int | None
    config: _File | None
    detector_port: int | None
    detector_url: str | None
    duty: Literal["restore", "anonymize"] | None
    fail_severity: Literal["critical", "high", "medium", "low"] | None
    flush_seconds: float | None
    html: _File | None
    intercept: bool | None
    iterations: int | None
    json_out: _File | None
    kinds: str | Iterable[str] | None
    locale: str | Iterable[str] | None
    no_blocks: bool | None
    no_credentials: bool | None
    no_seal: bool | None
    only: str | Iterable[str] | None
    other_api_key: str | None
    profile: Literal["pii-v1", "pii-secrets-v1"] | None
    quick: bool | None
    rate: float | None
    readiness_timeout: float | None
    repro_dir: _File | None
    requests: _File | None
    route: str | Iterable[str] | Mapping[str, str] | None
    sarif: _File | None
    save_flows: _File | None
    seed: str | int | None
    settle_seconds: float | None
    skip: str | Iterable[str] | None
    start_command: str | None
    suite: str | Iterable[str] | None
    target_api_key: str | None
    target_base_url: str | None
    target_header: str | Iterable[str] | Mapping[str, str] | None
    target_model: str | Iterable[str] | None
    target_name: str | None
    target_python: str | None
    target_version: str | None
    thorough: bool | None
    timeout_seconds: float | None
    trust_host: str | Iterable[str] | None
    upstream_env: str | None
    values: Literal["reserved", "realistic"] | None
    verbose: bool | None
    watch: _File | Iterable[_File] | None
    watch_command: str | Iterable[str] | None
    watch_output: bool | None
