"""How an option is declared.

An option is one field of a dataclass:

    concurrency: int = PACE.option(16, Number("N", 1, 1024, whole=True), "Requests in flight.")

Its flag, help, key in `leaktap.toml`, Python keyword and place in the rerun line all follow from that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from leaktap.cli.options.acceptance import Acceptance
from leaktap.cli.options.app import Application
from leaktap.cli.options.values import ValueType
from leaktap.fixtures.kinds import CHECK_KINDS, Kind
from leaktap.fixtures.suites import Plan

T = TypeVar("T")

TOP = ""
"""Stands for the keys that come before the first table of `leaktap.toml`."""


@dataclass(frozen=True, kw_only=True)
class Option:
    default: Any
    type: ValueType
    help: str
    section: "Section"
    attribute: str = ""
    name: str = ""
    """The Python keyword, and with hyphens the flag. By default it is the attribute's name."""
    aliases: tuple[str, ...] = ()
    key: str | None = ""
    """Its key in the section's table, or None for no key. By default it is the name, less the table's."""
    variable: str = ""
    """An environment variable, which wins over the file and loses to the flag."""
    secret: bool = False
    """A secret has no key, and is never repeated."""
    rerun: bool = True
    """Whether the line that reruns a case repeats it."""
    keyword: bool = True
    """Whether `leaktap.check()` takes it."""
    common: bool = False
    """Whether it is among the few that come first in the help and in the rerun line."""

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


class Section(NamedTuple):
    """A heading in the help, the table of `leaktap.toml` that holds its options, and their usual `rerun`."""

    heading: str
    table: str = TOP
    rerun: bool = True

    def option(self, default: T, type: ValueType, help: str, **details: Any) -> T:
        """Declare a field as an option. `details` are further fields of `Option`."""
        details.setdefault("rerun", self.rerun)
        return cast(T, _field_of(Option(default=default, type=type, help=help, section=self, **details)))


@dataclass(frozen=True, kw_only=True)
class Config:
    """What `leaktap.toml` says. With no file, `path` is None and nothing is set.

    `values` holds the options that it sets, by attribute, and `ci_values` those that serve only `ci`.
    `kinds` and `suites` are what a check runs unless a flag names others.
    """

    path: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)
    ci_values: dict[str, Any] = field(default_factory=dict)
    kinds: tuple[Kind, ...] = CHECK_KINDS
    custom_kinds: tuple[Kind, ...] = ()
    suites: tuple[str, ...] = Plan.suites
    acceptances: tuple[Acceptance, ...] = ()
    app: Application | None = None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every command's options. `given` has the attributes that a flag or a keyword set."""

    given: frozenset[str] = frozenset()
    file: Config = field(default_factory=Config, repr=False)


def declared(options: Any) -> Iterator[Option]:
    """The options of a dataclass, or of its instance."""
    for each in fields(options):
        if option := each.metadata.get(Option):
            name = option.name or each.name
            key = name.removeprefix(f"{option.section.table}_") if option.key == "" else option.key
            option = replace(option, attribute=each.name, name=name, key=key)
            yield replace(option, key=None, rerun=False) if option.secret else option


def changed(options: type, attribute: str, **changes: Any) -> Any:
    """Declare a shared option again, for a command that gives it another default, help or alias."""
    option = next(option for option in declared(options) if option.attribute == attribute)
    return _field_of(replace(option, **changes))


def _field_of(option: Option) -> Any:
    return field(default=option.default, repr=not option.secret, metadata={Option: option})
