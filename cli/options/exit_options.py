"""The options that start a gateway and watch its other exits, and what they turn into."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from leaktap.cli.options.exit_settings import FLUSH_SECONDS, ExitSettings
from leaktap.cli.options.flags import POSITIVE, F, Number, Options, stack
from leaktap.cli.options.settings import SELF, SURELY_SECRET, Settings, Target, check_url
from leaktap.cli.targets.managed import Managed
from leaktap.fixtures.suites import Plan
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import encodable

OTHER_KEY_VARIABLE = "LEAKTAP_OTHER_API_KEY"

_READY_SECONDS = 60.0
_SECRET_NAME = r"(?:key|token|secret|passw|pwd|credential|auth|dsn)"
_SHELL_WORD = r"""(?:'[^']*'|"[^"]*"|[^\s'";])+"""
_SECRET_VARIABLE = re.compile(rf"(?i)(?<![\w-])(\w*{_SECRET_NAME}\w*)={_SHELL_WORD}")
_SECRET_WORD = re.compile(
    rf"(?i)(--[\w-]*{_SECRET_NAME}\w*[= ]|bearer ){_SHELL_WORD}"
    r"|(?<=://)[^\s/@]+(?=@)|\b(?:sk|pk)-[\w-]{4,}|(?<![\w/.-])(?=[a-z]*\d)[a-z\d]{20,}(?![\w/.-])"
)
_HOST = re.compile(r"(?:[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|[0-9a-f:]+)(?::[0-9]{1,5})?")


def exit_options() -> Callable[[F], F]:
    """The options that `with_exits` and `managed_from` read."""
    return stack(
        click.option(
            "--target-python",
            metavar="MODULE:FUNCTION",
            help="Check a Python function instead of a URL. It is called as function(request, base_url).",
        ),
        click.option("--start-command", metavar="COMMAND", help="A shell command that runs the gateway."),
        click.option(
            "--upstream-env", metavar="NAME", help="The gateway's variable for its upstream base URL."
        ),
        click.option(
            "--readiness-timeout",
            type=POSITIVE,
            default=_READY_SECONDS,
            show_default=True,
            metavar="S",
            help="How long it may take to start.",
        ),
        click.option(
            "--intercept", is_flag=True, help="Be its HTTP(S) proxy, and answer for every other host."
        ),
        click.option(
            "--trust-host", metavar="HOST", multiple=True, help="A host that may see values. Repeatable."
        ),
        click.option("--watch-output", is_flag=True, help="Scan what the started gateway prints."),
        click.option(
            "--watch",
            type=click.Path(readable=False),
            metavar="PATH",
            multiple=True,
            help="Scan what is written to a file, folder or SQLite database. May be a glob. Repeatable.",
        ),
        click.option(
            "--watch-command",
            metavar="COMMAND",
            multiple=True,
            help="Scan what a command prints, such as `docker logs gateway`. Repeatable.",
        ),
        click.option(
            "--flush-seconds",
            type=Number(0, 3600),
            default=FLUSH_SECONDS,
            show_default=True,
            metavar="S",
            help="The longest wait for watched logs and telemetry to catch up.",
        ),
        click.option("--detector-url", metavar="URL", help="The gateway's real detector, to fail on cue."),
        click.option(
            "--detector-port",
            type=click.IntRange(1, 65535),
            metavar="PORT",
            help="Where to relay it. Point the gateway's detector URL at this port.",
        ),
        click.option(
            "--other-api-key",
            metavar="KEY",
            envvar=OTHER_KEY_VARIABLE,
            help=f"A second caller's key. {OTHER_KEY_VARIABLE} keeps it out of process lists.",
        ),
    )


def with_exits(settings: Settings, options: Options) -> Settings:
    """`settings`, and what `exit_options` add to them."""
    # An empty word is most likely a shell variable that is not set.
    for name in ("watch", "watch_command", "other_api_key", "detector_url"):
        given = options[name] if isinstance(options[name], tuple) else [options[name]]
        if any(word is not None and not str(word).strip() for word in given):
            raise LeaktapError(f"--{name.replace('_', '-')} is empty.", "Give it a value, or leave it out.")
    exits = ExitSettings(
        intercept=options["intercept"],
        trusted=tuple(
            _host(name) for text in options["trust_host"] for name in text.split(",") if name.strip()
        ),
        output=options["watch_output"],
        paths=tuple(dict.fromkeys(Path(path).expanduser() for path in options["watch"])),
        commands=tuple(dict.fromkeys(options["watch_command"])),
        flush=options["flush_seconds"],
        detector_url=(options["detector_url"] or "").strip(),
        detector_port=options["detector_port"] or 0,
        tell=(lambda text: None) if "stop" in options else partial(click.echo, err=True),
    )
    other_key = (options["other_api_key"] or "").strip()
    target = replace(settings.target, other_key=other_key, function=options.get("function"))
    settings = replace(settings, target=target, exits=exits, stop=options.get("stop"))
    if exits.detector_url:
        check_url(exits.detector_url, "The detector's URL")
    if mistake := next(_mistakes(settings, bool(options["start_command"])), None):
        raise LeaktapError(*mistake)
    return replace(settings, exits=replace(exits, flags=tuple(_repeated(options, settings))))


def _mistakes(settings: Settings, starts: bool) -> Iterator[tuple[str, str]]:
    exits, target = settings.exits, settings.target
    if exits.output and not starts:
        yield "--watch-output needs --start-command.", "For a gateway that is running, use --watch-command."
    if exits.trusted and not exits.intercept:
        yield "--trust-host needs --intercept.", "Without it, no other host is watched."
    if bool(exits.detector_url) != bool(exits.detector_port):
        yield "--detector-url and --detector-port go together.", "Give the real detector, and a free port."
    if re.match(rf"(?i)https?://(?:127\.0\.0\.1|localhost):{exits.detector_port}(?:/|$)", exits.detector_url):
        yield "--detector-port is the detector's own port.", "Give a free one, and point the gateway at it."
    if exits.intercept and (settings.public_url or settings.capture_cert):
        yield (
            "--intercept needs the gateway to reach the capture directly, and to trust its own authority.",
            "Drop --capture-public-url and --capture-cert.",
        )
    if target.other_key == target.key:
        yield "--other-api-key is the same as the first key.", "Give the key of another caller."


def _host(name: str) -> str:
    host = re.sub(r"\A(?:https?://)?(?:\*?\.)?|/\Z", "", name.strip().lower())
    if not _HOST.fullmatch(host):
        raise LeaktapError(f"--trust-host {name!r} is not a host.", "Give one such as presidio.internal.")
    return host


def _repeated(options: Options, settings: Settings) -> Iterator[str]:
    """The same flags again, for a report's line that reruns one case."""
    exits = settings.exits
    commands = [
        ("--start-command", options["start_command"]),
        *(("--watch-command", c) for c in exits.commands),
    ]
    starts = bool(options["start_command"])
    for flag, value in (
        *((flag, without_secrets(command or "", settings.target)) for flag, command in commands),
        ("--upstream-env", starts and options["upstream_env"]),
        (
            "--readiness-timeout",
            options["readiness_timeout"] != _READY_SECONDS and options["readiness_timeout"],
        ),
        ("--intercept", exits.intercept),
        *(("--trust-host", host) for host in exits.trusted),
        ("--watch-output", exits.output),
        *(("--watch", path) for path in exits.paths),
        ("--flush-seconds", exits.flush != FLUSH_SECONDS and f"{exits.flush:g}"),
        ("--detector-url", exits.detector_url.partition("?")[0]),
        ("--detector-port", exits.detector_port),
    ):
        if value:
            yield from [flag] if value is True else [flag, encodable(str(value))]


def without_secrets(command: str, target: Target) -> str:
    """A variable that holds a secret is read from the environment instead. Other secrets are starred."""
    command = _SECRET_VARIABLE.sub(r'\1="$\1"', command)
    for key in {target.key, target.other_key, *(s for s in target.secrets if len(s) >= SURELY_SECRET)} - {""}:
        command = re.sub(rf"(?<![\w/.-]){re.escape(key)}(?![\w/.-])", "***", command)
    return _SECRET_WORD.sub(r"\1***", command)


def with_opted_suites(plan: Plan, settings: Settings, add: bool = True) -> Plan:
    """The plan, and with `add` the suites that the settings make possible."""
    means = {
        "fallback": ("--intercept", settings.exits.intercept),
        "detector": ("--detector-url", settings.exits.detector_url),
        "keys": ("--other-api-key", settings.target.other_key),
    }
    for name, (flag, given) in means.items():
        if name in plan.suites and not given:
            raise LeaktapError(f"The {name} suite needs {flag}.", "Pass it, or leave the suite out.")
    opted = [name for name, (_, given) in means.items() if add and given and name not in plan.suites]
    return replace(plan, suites=(*plan.suites, *opted)) if opted else plan


def gateway_from(options: Options, settings: Settings) -> Managed | None:
    """A gateway that is to use the proxy is waited for: it can only start once it is told the variables."""
    if options["upstream_env"] and not options["start_command"]:
        raise LeaktapError("--upstream-env needs --start-command.", "It names a variable of that command.")
    if not (options["start_command"] or settings.exits.intercept):
        return None
    return replace(managed_from(options, settings.target, options["start_command"]), quotes_failure=True)


def managed_from(options: Options, target: Target, start: str | None, log: Path | None = None) -> Managed:
    variable = options["upstream_env"]
    if variable and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
        raise LeaktapError(
            "--upstream-env is not the name of a variable.", "Give one such as OPENAI_BASE_URL."
        )
    if start and target.url == SELF:
        raise LeaktapError(f"{SELF} has no gateway to start.", "Give the gateway's URL, or no start command.")
    timeout = options["readiness_timeout"]
    return Managed(
        target=target, command=start, upstream_variable=variable, readiness_timeout=timeout, log=log
    )
