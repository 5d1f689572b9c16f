"""The `leaktap` command. It imports a subcommand only to run it, so that `--help` is instant."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, NoReturn

import click

from leaktap.spec import VERSION
from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import printable

# By heading and name: the module of this package that has the command, and a line of help.
HEADINGS = {
    "Everyday commands": {
        "demo": ("demo", "Check two bundled gateways, one sound and one leaky."),
        "init": ("checking", "Try a gateway, and write a leaktap.toml that fits it."),
        "check": ("checking", "Find out what a gateway leaks, and why."),
        "accept": ("accept", "Let a known cause pass the gate."),
        "ci": ("checking", "Start a gateway, check it, and gate a pull request."),
        "cases": ("checking", "List the cases of a check, and what each requires."),
    },
    "Looking closer": {
        "selfcheck": ("checking", "A check that leaves out the redaction of replies."),
        "rescore": ("rescore", "Rebuild a report from saved flows."),
        "gateway": ("gateway", "Serve a gateway of known behaviour."),
        "addon-path": ("gateway", "Print the script to load into mitmdump or mitmweb."),
    },
    "Research": {
        "split": ("split", "Compare whole values with values cut across events."),
        "recall": ("recall", "Measure how much of each kind a filter catches."),
        "evaluate": ("evaluate", "Record the type, range and context of what is detected."),
    },
    "Publishing": {
        "claim": ("claim", "Make a publishable run that records a vendor's claim."),
        "validate": ("publishing", "Check a report against its schema."),
        "results": ("publishing", "Build the results table from submitted reports."),
        "badge": ("publishing", "Write a Shields endpoint for a report."),
        "cite": ("publishing", "Print a citation block for a report."),
    },
}
COMMANDS = {name: module for group in HEADINGS.values() for name, (module, _) in group.items()}

_FLAT_OPTIONS = (
    *("--target-", "--capture-", "--redaction-"),
    *("--iterations", "--timeout-seconds", "--json-out", "--seed", "--html"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"leaktap.cli.commands.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, group in HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in group.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Options with no command are pii-leak-benchmark's flat form, which is `claim`.
        no_command = args and args[0].startswith("--") and args[0] not in ("--help", "--version")
        flat = no_command and any(word.startswith(_FLAT_OPTIONS) for word in args)
        return super().parse_args(ctx, ["claim", *args] if flat else args)

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, both of these would exit 1, which means LEAK.
        try:
            with _stopping_like_ctrl_c():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            raise LeaktapError("Interrupted.") from None
        except BrokenPipeError:
            _give_up_on_output()
            ctx.exit(2)


@click.group(cls=_Commands, name="leaktap", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="leaktap", message="%(prog)s %(version)s")
def cli() -> None:
    """Find out whether an LLM gateway leaks personal data.

    Set the gateway's upstream to http://127.0.0.1:8765/v1, then run `leaktap check`.

    \b
    Exit codes: 0 CLEAN; 1 LEAK or CHECK FAILED; 2 NOT MEASURED or an error.
    """


def main(args: list[str] | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        sys.exit(cli.main(args, "leaktap", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except LeaktapError as error:
        _complain(f"Error: {error.cause}", error.fix, error.detail and f"It said: {error.detail}")
    except (click.Abort, KeyboardInterrupt):
        _complain("Interrupted.")
    except Exception as error:
        if os.environ.get("LEAKTAP_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        _complain(*_unexpected(error))
    sys.exit(2)


@contextmanager
def _stopping_like_ctrl_c() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind a command, so that it writes its reports and removes its drafts."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for name, handler in (("SIGTERM", signal.default_int_handler), ("SIGHUP", _hang_up)):
                # Windows has no SIGHUP, and under nohup it must stay ignored.
                if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_DFL:
                    undo.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _hang_up(*_: object) -> None:
    """A write to a terminal that has gone would fail before the reports are written."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    signal.raise_signal(signal.SIGTERM)


def _unexpected(error: Exception) -> tuple[str, ...]:
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        _give_up_on_output()
        return ("Error: Cannot write the output: there is no space left.",)
    if isinstance(error, OSError) and error.filename and error.strerror:
        return (f"Error: Cannot use {error.filename}: {error.strerror.lower()}.",)
    return (
        f"Error: leaktap itself failed ({type(error).__name__}), so there is no verdict.",
        "Please report it, with the traceback that LEAKTAP_DEBUG=1 prints.",
    )


def _give_up_on_output() -> None:
    """Python flushes standard output again as it exits, and a failure then changes the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _complain(*lines: str) -> None:
    click.echo("\n".join(printable(line) for line in lines if line), err=True)
