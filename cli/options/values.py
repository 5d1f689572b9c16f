"""The types of value that an option can take. Each reads a flag's text, a TOML value and a keyword alike."""

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

from leaktap.spec.errors import LeaktapError
from leaktap.spec.text import encodable


class WrongTypeError(LeaktapError, TypeError):
    """A value of the wrong type. Python callers expect a TypeError, and the commands show its message."""


class ValueType(ABC):
    metavar: str

    @abstractmethod
    def read(self, value: object, where: str) -> Any:
        """The value in its usual form. An error names the flag, key or keyword as `where` does.

        No error quotes the value, which may be a misplaced key.
        """

    @property
    def item(self) -> "ValueType":
        """The type of each value, whether the option takes one or several."""
        return self


@dataclass(frozen=True)
class Text(ValueType):
    """`convert` may check the text and change its form.

    An empty word is most likely a shell variable that is not set. It counts as no value unless `required`.
    """

    metavar: str = "TEXT"
    convert: Callable[[str], object] = str
    required: bool = False

    def read(self, value: object, where: str) -> Any:
        if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or "\0" in str(value):
            raise WrongTypeError(f"{where} must be some text in quotes.")
        text = str(value).lstrip("\ufeff").strip()
        if self.required and not text:
            raise LeaktapError(f"{where} is empty.", "Give it a value, or leave it out.")
        return self.convert(text) if text else ""


@dataclass(frozen=True)
class File(ValueType):
    """The path of a file or a folder. With `written`, it is a file that the command replaces."""

    metavar: str = "FILE"
    written: bool = False

    def read(self, value: object, where: str) -> Path:
        return Path(os.path.expanduser(Text(required=True).read(value, where)))


@dataclass(frozen=True)
class Number(ValueType):
    """A finite number from `least` to `most`. With no `least`, it must be above zero."""

    metavar: str
    least: int | None = None
    most: int | None = None
    whole: bool = False

    def read(self, value: object, where: str) -> float:
        limits = "above 0" if self.least is None else f"from {self.least} to {self.most}"
        wanted = f"{where} must be a {'whole ' if self.whole else ''}number {limits}."
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise WrongTypeError(wanted)
        try:
            number = float(value)
        except (ValueError, OverflowError):
            number = math.nan
        high_enough = number > 0 if self.least is None else number >= self.least
        low_enough = math.isfinite(number) if self.most is None else number <= self.most
        if not (high_enough and low_enough) or (self.whole and not number.is_integer()):
            raise LeaktapError(wanted)
        return int(number) if self.whole else number


class Choice(ValueType):
    """One of a few names, in any letter case."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self.metavar = "|".join(names)

    def read(self, value: object, where: str) -> str:
        name: str = Text().read(value, where).lower()
        if name not in self.names:
            raise LeaktapError(f"{where} must be one of {', '.join(self.names)}.")
        return name


class Day(ValueType):
    metavar = "DATE"

    def read(self, value: object, where: str) -> date:
        with suppress(ValueError):
            return datetime.fromisoformat(str(value).strip()).date()
        raise LeaktapError(f"{where} must be a date, such as 2030-01-31.")


class Switch(ValueType):
    metavar = ""

    def read(self, value: object, where: str) -> bool:
        if not isinstance(value, bool):
            raise WrongTypeError(f"{where} must be true or false.")
        return value


class Several(ValueType):
    """A repeatable flag, or a list. With `commas`, one word may hold several values.

    A table stands for its `NAME=VALUE` pairs.
    """

    def __init__(self, item: ValueType, commas: bool = False) -> None:
        self._item = item
        self.commas = commas
        self.metavar = "A,B" if commas else item.metavar

    @property
    def item(self) -> ValueType:
        return self._item

    def read(self, value: object, where: str) -> tuple[Any, ...]:
        if isinstance(value, Mapping):
            value = [f"{name}={each}" for name, each in value.items()]
        given = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
        items: list[object] = []
        for each in given:
            items += re.findall(r"[^,\s][^,]*", each) if self.commas and isinstance(each, str) else [each]
        values = (self._item.read(each, where) for each in items)
        return tuple(dict.fromkeys(each for each in values if each != ""))


SWITCH = Switch()
NAMES = Several(Text(), commas=True)
OUTPUT_FILE = File(written=True)
PORT = Number("PORT", 0, 65535, whole=True)
URL = Text("URL")
COMMAND = Text("COMMAND")
FUNCTION = Text("MODULE:FUNCTION")
LABEL = Text("NAME", encodable)
GLOBS = Several(Text("GLOB", encodable, required=True))

_HOST = re.compile(r"(?:[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|[0-9a-f:]+)(?::[0-9]{1,5})?")


def _header(line: str) -> tuple[str, str]:
    """Read `NAME=VALUE`, or `Name: value` as curl has it."""
    if not (parts := re.fullmatch(r"(.[^=:]*)[=:](.*)", line, re.DOTALL)):
        raise LeaktapError("A target header has no name or no value.", "Write it as NAME=VALUE.")
    return parts[1].strip(), parts[2].strip()


def _host(name: str) -> str:
    host = re.sub(r"\A(?:https?://)?(?:\*?\.)?|/\Z", "", name.lower())
    if not _HOST.fullmatch(host):
        raise LeaktapError(f"--trust-host {name!r} is not a host.", "Give one such as presidio.internal.")
    return host


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise LeaktapError(
            "--upstream-env is not the name of a variable.", "Give one such as OPENAI_BASE_URL."
        )
    return name


def _base_url(url: str) -> str:
    """Tunnels print an address without a path."""
    url = url.rstrip("/")
    return f"{url}/v1" if url.count("/") == 2 else url


HEADERS = Several(Text("NAME=VALUE", _header))
HOSTS = Several(Text("HOST", _host), commas=True)
VARIABLE = Text("NAME", _variable)
PUBLIC_URL = Text("URL", _base_url)
