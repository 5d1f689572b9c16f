"""The `[app]` table of `leaktap.toml`: an application's own requests, tools, sources and stores."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from leaktap.addon.flows.credentials import learn
from leaktap.cli.options.curl import SLOT, RequestTemplate, parse_curl
from leaktap.fixtures.suites.app import AppOutline
from leaktap.spec import jsontext
from leaktap.spec.errors import LeaktapError, within
from leaktap.spec.observation import Message
from leaktap.spec.textfile import read_text

_LARGEST_SAMPLE_MB = 1
_MOST_ENTRIES = 50

_SLOTS = {
    "login": (),
    "start": ("token", "session"),
    "chat": ("token", "session", "text", "document"),
    "ingest": ("token", "session", "text", "document"),
    "delete": ("token", "session"),
    "delete_document": ("token", "session", "document"),
}
"""The requests, and the slots that each may have. Any may also quote a reply, as in `{{login.user.id}}`."""


class SampledSource(msgspec.Struct, forbid_unknown_fields=True):
    """A source whose answers have the shape of the JSON file `sample`."""

    host: str
    sample: str


class AppTable(msgspec.Struct, forbid_unknown_fields=True):
    """The table as it is written. runbooks/applications.md explains each key."""

    chat: str
    login: str = ""
    start: str = ""
    ingest: str = ""
    delete: str = ""
    delete_document: str = ""
    tools: list[str] = []
    sources: list[str | SampledSource] = []
    stores: list[str] = []


@dataclass(frozen=True, kw_only=True)
class Application:
    """`sources` has each host's sample, or None. `variables` has the value of each `$NAME`, all secret."""

    requests: Mapping[str, RequestTemplate]
    tools: tuple[str, ...] = ()
    sources: Mapping[str, Any] = field(default_factory=dict, repr=False)
    stores: tuple[Path, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    handed_out: set[str] = field(default_factory=set, repr=False, compare=False)
    """The credentials that the application has given leaktap so far."""

    @property
    def url(self) -> str:
        """Where the application listens: the chat request's URL without its path."""
        url = SLOT.sub(lambda slot: self.variables.get(slot[1], slot[0]), self.requests["chat"].url)
        return re.split(r"(?<![:/])[/?#]", url, maxsplit=1)[0]

    @property
    def outline(self) -> AppOutline:
        return AppOutline(tuple(self.requests), self.tools, bool(self.sources))

    @property
    def secrets(self) -> set[str]:
        """The variables' values, whatever the login handed out, and credentials that were pasted in."""
        pasted = set()
        for request in self.requests.values():
            message = Message(target=request.url, headers=tuple(request.headers), body=request.body.encode())
            pasted |= learn(message) | {request.user.partition(":")[2]}
        return {*self.variables.values(), *self.handed_out, *(word for word in pasted if "{{" not in word)}

    def with_variables(self) -> "Application":
        """Only a run needs them, so a command that just reads the file works without."""
        variables = {}
        for name, request in self.requests.items():
            for slot in sorted(slot for slot in request.slots if slot.startswith("$")):
                variables[slot] = os.environ.get(slot[1:], "").strip()
                if not variables[slot]:
                    raise LeaktapError(f"[app] {name} uses {slot}, which is not set.", "Export it first.")
        return replace(self, variables=variables, handed_out=set())


def read_application(table: Mapping[str, Any], folder: Path) -> Application:
    """Paths are relative to `folder`."""
    try:
        written = msgspec.convert(table, AppTable)
    except msgspec.ValidationError as error:
        keys = ", ".join(AppTable.__struct_fields__)
        raise LeaktapError(f"[app] is malformed: {error}.", f"Its keys are {keys}.") from None
    if max(len(written.tools), len(written.sources), len(written.stores)) > _MOST_ENTRIES:
        raise LeaktapError(f"[app] lists over {_MOST_ENTRIES} tools, sources or stores.", "Name fewer.")
    requests = {
        name: _request(name, getattr(written, name), folder) for name in _SLOTS if getattr(written, name)
    }
    if "delete" in requests and "document" in requests["delete"].slots:
        requests.setdefault("delete_document", requests.pop("delete"))
    if "delete" in requests and "ingest" in requests and "session" in requests["ingest"].slots:
        # A document that was given to one conversation must go with it.
        requests.setdefault("delete_document", requests["delete"])
    _check_together(requests, written)
    return Application(
        requests=requests,
        tools=tuple(dict.fromkeys(written.tools)),
        sources=dict(_source(source, folder) for source in written.sources),
        stores=tuple(folder / Path(store).expanduser() for store in written.stores),
    )


def _request(name: str, command: str, folder: Path) -> RequestTemplate:
    with within(f"In [app] {name}"):
        request = parse_curl(command, folder)
    allowed = _SLOTS["delete_document" if name == "delete" else name]
    for slot in sorted(request.slots):
        step, dot, _ = slot.partition(".")
        if not (slot.startswith("$") or slot in allowed or (dot and step in _SLOTS)):
            choices = ", ".join(f"{{{{{each}}}}}" for each in allowed) or "only $VARIABLES"
            raise LeaktapError(
                f"In [app] {name}: {{{{{slot}}}}} means nothing there.", f"It may have {choices}."
            )
    if "text" in allowed and "text" not in request.slots:
        raise LeaktapError(f"[app] {name} has no {{{{text}}}}.", "Put it where the user's words go.")
    if "json" in request.header("content-type") and request.body and jsontext.parse(request.body) is None:
        raise LeaktapError(f"In [app] {name}: the body is not JSON.", 'Keep each slot in quotes: "{{text}}".')
    return request


def _check_together(requests: Mapping[str, RequestTemplate], written: AppTable) -> None:
    """Refuse a table in which one key would silently do nothing for want of another."""
    slots = {slot for request in requests.values() for slot in request.slots}
    quoted = {slot.partition(".")[0] for slot in slots if "." in slot}
    needs = {f"{{{{{step}.…}}}}": step for step in quoted}
    needs |= {"{{token}}": "login"} if "token" in slots else {}
    needs |= {"{{document}}": "ingest"} if "document" in slots or "delete_document" in requests else {}
    for user, needed in needs.items():
        if needed not in requests:
            raise LeaktapError(f"[app] has {user}, but no {needed}.", f"Add {needed}, or leave {user} out.")
    if "chat" not in requests:
        raise LeaktapError("[app] chat is empty.", "Paste the curl command that sends one message.")
    if not written.stores and {"delete", "delete_document"} & requests.keys():
        raise LeaktapError("[app] has delete, but no stores.", "List the paths where the data is kept.")


def _source(source: str | SampledSource, folder: Path) -> tuple[str, Any]:
    host = source if isinstance(source, str) else source.host
    if not re.fullmatch(r"[\w.-]{1,253}(:\d{1,5})?", host, re.ASCII):
        raise LeaktapError("A source of [app] is not a host.", 'Write it as "crm.example.com", with no path.')
    if isinstance(source, str):
        return host.lower(), None
    sample = jsontext.parse(read_text(folder / source.sample, _LARGEST_SAMPLE_MB))
    if not isinstance(sample, dict | list):
        raise LeaktapError(f"{source.sample} is no JSON object or list.", f"Save one answer of {host} in it.")
    return host.lower(), sample
