"""Makes a click command from a dataclass of options. click splits the words, and the options read them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from leaktap.cli.engine.web import keeping_mitmweb
from leaktap.cli.options.groups import SECTIONS
from leaktap.cli.options.option import Option, Options, declared
from leaktap.cli.options.outputs import refuse_overwriting
from leaktap.cli.options.reading import read_options
from leaktap.cli.options.values import SWITCH, Choice, File, Several

PATH = click.Path(path_type=Path, readable=False)
_COMMON = "Common options"


class Flag(click.Option):
    """It has no default of its own, so that a flag that was given can be told from one that was not."""

    def __init__(self, option: Option) -> None:
        self.option = option
        self.heading = _COMMON if option.common else option.section.heading
        names, text = [option.flag, *option.aliases, option.name], _help(option)
        if option.type is SWITCH:
            super().__init__(names, is_flag=True, help=text)
            return
        # Shell completion goes by these types.
        completed: Any = click.Path(readable=False) if isinstance(option.type.item, File) else None
        if isinstance(option.type, Choice):
            completed = click.Choice(option.type.names, case_sensitive=False)
        several = isinstance(option.type, Several)
        super().__init__(names, type=completed, metavar=option.type.metavar, multiple=several, help=text)


def _help(option: Option) -> str:
    parts = [option.help]
    if isinstance(option.type, Several) and not option.type.commas:
        parts.append("Repeatable.")
    if option.default:
        default = ",".join(option.default) if isinstance(option.default, tuple) else str(option.default)
        parts.append(f"[default: {default.removesuffix('.0')}]")
    if option.variable:
        parts.append(f"[variable: {option.variable}]")
    return " ".join(parts)


class _UnderHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = [param.heading for param in self.params if isinstance(param, Flag)]
        shared = [section.heading for section in SECTIONS]
        order = [_COMMON, *(heading for heading in own if heading not in shared), *shared, "Help"]
        rows: dict[str, list[tuple[str, str]]] = {heading: [] for heading in order}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                rows[param.heading if isinstance(param, Flag) else "Help"].append(record)
        for heading in filter(rows.get, rows):
            with formatter.section(heading):
                formatter.write_dl(rows[heading])


def command_with(
    options_type: type[Options], *arguments: click.Argument, epilog: str | None = None
) -> Callable[[Callable[..., int]], click.Command]:
    """Decorates a function that takes the options, and then each argument by its name."""

    def decorate(function: Callable[..., int]) -> click.Command:
        def callback(**words: Any) -> int:
            positional = {str(argument.name): words.pop(str(argument.name)) for argument in arguments}
            given = {name: value for name, value in words.items() if value not in (None, False, ())}
            options = read_options(options_type, given)
            refuse_overwriting(options, [each for each in positional.values() if isinstance(each, Path)])
            with keeping_mitmweb():
                return function(options, **positional)

        params = [*arguments, *map(Flag, declared(options_type))]
        return _UnderHeadings(
            function.__name__, callback=callback, params=params, help=function.__doc__, epilog=epilog
        )

    return decorate
