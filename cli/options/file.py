"""From the text of `leaktap.toml` to what it means."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from leaktap.cli.options.acceptance import Acceptance
from leaktap.cli.options.addresses import check_url, routes_named
from leaktap.cli.options.app import read_application
from leaktap.cli.options.keys import KEEP_KEYS_OUT, OPTIONS, SECRET, Table, checked
from leaktap.cli.options.option import TOP, Config
from leaktap.cli.options.settings import SELF, Target
from leaktap.cli.options.values import File
from leaktap.fixtures.kinds import CHECK_KINDS, KINDS, Kind, resolve
from leaktap.fixtures.kinds.custom import custom_kind, listed_kind
from leaktap.fixtures.suites import SUITES
from leaktap.fixtures.suites.points import Point
from leaktap.spec.errors import LeaktapError, did_you_mean, within
from leaktap.spec.hits import Channel, Tier
from leaktap.spec.textfile import read_text
from leaktap.spec.verdict import Direction, ExitName, State

MOST_MEGABYTES = 1
_MOST_CUSTOM_KINDS = 50
_CHOICES: dict[str, tuple[str, ...]] = {
    "direction": tuple(Direction),
    "exit": tuple(ExitName),
    "channel": tuple(Channel),
    "tier": tuple(Tier),
    "state": (State.LEAK, State.BROKEN),
}
_TOML_HINTS = {
    "Unescaped '\\'": "Put a pattern or a Windows path in single quotes, where a backslash is plain.",
    "Invalid hex value": "Put a pattern or a Windows path in single quotes, where a backslash is plain.",
    "Invalid value": "Text needs straight quotes around it, and true and false are in lower case.",
    "Invalid statement": "A line is a key = value, a [table] or a # comment. Remove any Markdown fence.",
    "Cannot declare": "A table stands once. [[accept]] and [[custom_kinds]] take double brackets.",
}


def load(path: Path) -> Config:
    return parse(read_text(path, MOST_MEGABYTES), path)


def parse(text: str, path: Path) -> Config:
    with within(str(path)):
        tables = checked(_toml(text))
        _refuse_credentials(tables)
        custom = _custom_kinds(tables["custom_kinds"])
        top = tables[TOP]
        kinds = kinds_named(top["kinds"], custom) if "kinds" in top else CHECK_KINDS
        suites = suites_named(top.get("suites", Config.suites))
        if not suites:
            raise LeaktapError("suites is empty.", "Name a suite, or leave the key out.")
        if tables["app"] is not None and {"base_url", "python"} & tables["target"].keys():
            raise LeaktapError("There are two targets.", "Keep either [app] or the target under [target].")
        return Config(
            path=path,
            values=_option_values(tables, [table for table in OPTIONS if table != "ci"], path.parent),
            ci_values=_option_values(tables, ["ci"], path.parent),
            kinds=resolve([*kinds, *custom]),
            custom_kinds=custom,
            suites=suites,
            acceptances=tuple(_acceptances(tables["accept"], custom)),
            app=None if tables["app"] is None else read_application(tables["app"], path.parent),
        )


def _option_values(tables: Table, names: list[str], folder: Path) -> dict[str, Any]:
    """What these tables set, by attribute. Paths are relative to the file's folder."""
    values = {}
    for table in names:
        for key, value in tables[table].items():
            option = OPTIONS[table][key]
            if isinstance(option.type.item, File):
                value = tuple(folder / path for path in value) if isinstance(value, tuple) else folder / value
            values[option.attribute] = value
    return values


def suites_named(lists: Iterable[str]) -> tuple[str, ...]:
    names = {name.lower() for name in lists}
    if unknown := sorted(names - {*SUITES, "all"}):
        raise LeaktapError(
            f"There is no suite called {unknown[0]!r}.", f"The suites are {', '.join(SUITES)}."
        )
    return tuple(name for name in SUITES if name in names or ("all" in names and name in Config.suites))


def kinds_named(names: Iterable[str], custom: tuple[Kind, ...]) -> tuple[Kind, ...]:
    """As `resolve`, which knows only the built-in kinds. A custom kind replaces one of its name."""
    own = {kind.name: kind for kind in custom}
    kinds: list[Kind] = []
    for name in filter(None, (part.strip() for text in names for part in text.split(","))):
        try:
            named = [own[_plain(name)]] if _plain(name) in own else resolve(name)
            kinds += [own.get(kind.name, kind) for kind in named]
            kinds += custom if _plain(name) == "all" else ()
        except LeaktapError as error:
            raise LeaktapError(error.cause, did_you_mean(_plain(name), own) or error.fix) from None
    return resolve(kinds)


def _toml(text: str) -> Table:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = next((hint for start, hint in _TOML_HINTS.items() if str(error).startswith(start)), "")
        if "\xa0" in text:
            hint += " The file has a no-break space, which TOML allows only in quotes and comments."
        raise LeaktapError(f"This is not valid TOML. {error}.", hint.strip()) from None


def _plain(name: str) -> str:
    return re.sub(r"[-\s]+", "_", name.lower())


def _refuse_credentials(tables: Table) -> None:
    headers = dict(tables["target"].get("headers", ()))
    Target(SELF, headers=tuple(headers.items()))
    urls = list(routes_named(tables["target"].get("routes", ())).values())
    for table, key in (("target", "base_url"), ("ci", "baseline_base_url"), ("capture", "public_url")):
        if (url := tables[table].get(key) or SELF) != SELF:
            check_url(url, key)
            urls.append(url)
    parameters = [name for url in urls for name, _ in parse_qsl(url.partition("?")[2])]
    for name in (*headers, *parameters):
        if SECRET.search(name) or re.match(r"(?i)\s*(bearer|basic) ", headers.get(name, "")):
            raise LeaktapError(f"{name!r} looks like a credential.", KEEP_KEYS_OUT)


def _required(entry: Table, key: str) -> Any:
    """Takes the key out of the entry."""
    if key not in entry:
        raise LeaktapError(f"It has no {key}.", f'Add a line such as {key} = "...".')
    return entry.pop(key)


def _custom_kinds(entries: list[Table]) -> tuple[Kind, ...]:
    if len(entries) > _MOST_CUSTOM_KINDS:
        raise LeaktapError(f"There are over {_MOST_CUSTOM_KINDS} custom kinds.", "Split them between files.")
    kinds: dict[str, Kind] = {}
    for n, entry in enumerate(entries, 1):
        with within(f"[[custom_kinds]] {entry.get('name', f'number {n}')}"):
            name, label = _plain(_required(entry, "name")), entry.get("label")
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
                raise LeaktapError("A name is a letter, then up to 39 ASCII letters, digits and underscores.")
            if name in kinds or _is_reserved(name):
                raise LeaktapError("That name is taken.", "Choose another.")
            if label and not re.fullmatch(r"[A-Za-z][A-Za-z0-9 -]{0,59}", label):
                raise LeaktapError("A label is a few plain words, as it stands in every prompt.")
            kinds[name] = _custom_kind(name, label, entry)
    return tuple(kinds.values())


def _custom_kind(name: str, label: str | None, entry: Table) -> Kind:
    if "values" not in entry:
        if "pattern" not in entry:
            raise LeaktapError("It has no pattern.", "Add pattern = '...', or a list: values = [\"...\"].")
        return custom_kind(name, entry["pattern"], label, entry.get("checksum"))
    if extra := sorted(entry.keys() & {"pattern", "checksum"}):
        raise LeaktapError(f"It has both values and a {extra[0]}.", "A list is planted as it stands.")
    return listed_kind(name, entry["values"], label)


def _is_reserved(name: str) -> bool:
    """Whether it names one of `KINDS`, or is a word that case ids leave out.

    The other built-in kinds leave their names free, since users had defined such kinds before them.
    """
    with suppress(LeaktapError):
        return any(kind.name in KINDS for kind in resolve(name))
    return not Point("", {"kind": name}).id


def _acceptances(entries: list[Table], custom: tuple[Kind, ...]) -> Iterator[Acceptance]:
    for n, entry in enumerate(entries, 1):
        with within(f"[[accept]] number {n}"):
            reason, expires = " ".join(_required(entry, "reason").split()), entry.pop("expires", None)
            when = {
                name: _selector(f"when.{name}", globs, ()) for name, globs in entry.pop("when", {}).items()
            }
            tier = Tier(*_selector("tier", (entry.pop("tier"),), ())) if "tier" in entry else None
            selectors = {key: _selector(key, values, custom) for key, values in entry.items()}
            states = selectors.pop("state", (State.LEAK,))
            if not (selectors or when or tier):
                raise LeaktapError("It does not say what it accepts.", "Give a case, a kind or a site.")
        yield Acceptance(
            selectors=selectors, when=when, tier=tier, states=states, reason=reason, expires=expires
        )


def _selector(key: str, values: tuple[str, ...], custom: tuple[Kind, ...]) -> tuple[str, ...]:
    if not values:
        raise LeaktapError(f"{key} is empty.", "Give it a value, or leave the key out.")
    if key == "kind":
        return tuple(kind.name for kind in kinds_named(values, custom))
    values = tuple(value.lower() for value in values)
    if unknown := [value for value in values if value not in _CHOICES.get(key, values)]:
        raise LeaktapError(f"There is no {key} {unknown[0]!r}.", f"Choose from {', '.join(_CHOICES[key])}.")
    return values
