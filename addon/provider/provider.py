"""Keeps the armed scripts, ties each request to one of them, and answers it."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from leaktap.addon.provider.play import play
from leaktap.addon.provider.response import Response, json_response
from leaktap.addon.provider.side_routes import answer_side_route, cannot_play
from leaktap.addon.provider.tools import call_tool, offered_tools
from leaktap.addon.scan.compression import decoded_or_raw
from leaktap.spec import forms, jsontext
from leaktap.spec.case import TOOL_NAME, UNSCRIPTED, Hold, Say, Script
from leaktap.spec.dialects import for_path, path_of
from leaktap.spec.dialects.embeddings import TOPIC
from leaktap.spec.dialects.responses import GIVEN_ID, Responses
from leaktap.spec.dialects.wordless import Wordless
from leaktap.spec.dialects.writing import new_id
from leaktap.spec.markers import Markers
from leaktap.spec.observation import Answer, Message
from leaktap.spec.values import Passage

_UNSCRIPTED = Script(says=(Say(Passage("unscripted", (UNSCRIPTED,))),))
_AFTER_TOOL = Script(says=(Say(Passage("content", ("the note is kept",))),))
_SCRIPTED_JOBS = ("generate", "embeddings")
_MOST_PENDING = 32
_LARGEST_PENDING = 1 << 16


class _Body(NamedTuple):
    """A request's JSON object or form, if any, and its strings. It keeps `request`, and so its id, alive."""

    request: Message
    json: dict[str, Any] | None
    strings: list[str]
    size: int


def _read(request: Message) -> _Body:
    data = decoded_or_raw(request)
    node = jsontext.parse(data)
    strings = [data.decode("latin-1")] if node is None else list(jsontext.strings(node))
    if node is None:
        node = forms.parse_body(request.header("content-type"), data)
    return _Body(
        request,
        node if isinstance(node, dict) else None,
        strings,
        len(data) + len(request.body) + len(request.unparsed),
    )


def _others_echoed(marker: str, script: Script) -> set[str]:
    return {say.echo for say in script.says if say.echo is not None and say.echo != marker}


def _returns_tool_result(request: dict[str, Any]) -> bool:
    """Whether an agent has run the scripted tool call. Told to call it again, it would never stop."""
    turns = [request.get(key) for key in ("messages", "input", "contents")]
    return TOOL_NAME in jsontext.strings([turn[1:] for turn in turns if isinstance(turn, list)])


class Provider:
    """A model provider that says what it is told to. Use it from one event loop."""

    def __init__(self) -> None:
        self._scripts: dict[str, Script] = {}
        self._markers = Markers()
        self._fallback: str | None = None
        self._answered: set[str] = set()
        self._tool_called: set[str] = set()
        self._first_hosts: dict[str, str] = {}
        self._stored: dict[str, list[str]] = {}
        """The ids of the stored responses, by marker."""
        self._echoed: Counter[str] = Counter()
        self._heard: dict[str, list[str]] = {}
        self._members: dict[str, set[str]] = {}
        self._gates: dict[str, WaitingRoom] = {}
        # Small bodies that `correlate` has read and `answer` will want. One that is dropped is read again.
        self._pending: dict[int, _Body] = {}

    def arm(self, scripts: Mapping[str, Script], fallback: str | None = None) -> None:
        """Add scripts by marker. Until the next call, a request with no marker counts as `fallback`'s.

        Arming a marker again starts its case afresh.
        """
        self.disarm(scripts.keys() & self._scripts.keys())
        self._fallback = fallback
        for marker, script in scripts.items():
            self._scripts[marker] = script
            self._markers.add(marker)
            self._echoed.update(_others_echoed(marker, script))
            if script.hold:
                self._members.setdefault(script.hold.group, set()).add(marker)
                self._gates.setdefault(script.hold.group, WaitingRoom())

    def disarm(self, markers: Iterable[str]) -> None:
        """Forget these scripts, and what their requests held."""
        self._pending.clear()
        for marker in markers:
            if marker in self._scripts:
                self._forget(marker, self._scripts.pop(marker))

    def reset(self) -> None:
        self.disarm(list(self._scripts))

    def correlate(self, request: Message) -> str | None:
        """The marker of the case that `request` belongs to."""
        body = _read(request)
        if body.size <= _LARGEST_PENDING:
            self._pending[id(request)] = body
        if len(self._pending) > _MOST_PENDING:
            del self._pending[next(iter(self._pending))]
        return self._marker_in(body) or self._fallback

    def recognise(self, request: Message) -> str | None:
        """The marker that stands in a request which will get no scripted answer."""
        return self._marker_in(_read(request))

    def _marker_in(self, body: _Body) -> str | None:
        request = body.request
        votes = self._markers.votes("\n".join(body.strings))
        if not votes:
            head = (value for _, value in request.headers + request.trailers)
            votes = self._markers.votes("\n".join((request.target, *head)))
        # A gateway that mixes callers up sends an old marker beside the new one.
        return max(votes, key=lambda marker: (votes[marker], marker not in self._answered), default=None)

    async def answer(self, request: Message, marker: str | None) -> Response:
        """The reply to `request`, once its script's hold, if any, is over."""
        body = self._pending.pop(id(request), None) or _read(request)
        dialect = for_path(request.target)
        if dialect is None or request.start != "POST":
            return self._stored_copy(request) or answer_side_route(request, body.json or {})
        if body.json is None:
            return json_response(400, dialect.error(400, "the body is not a JSON object"), dialect.name)
        asked = dialect.incoming(path_of(request.target), request.target.partition("?")[2], body.json)
        if routine := dialect.housekeeping(asked):
            return json_response(routine.status, routine.body, headers=routine.headers)
        if not dialect.plays(asked):
            return cannot_play(f"this model's format on {dialect.path}")
        script = _UNSCRIPTED
        # A script's errors and delays are for the model, and not for a moderation call on the way to it.
        if marker is not None and marker in self._scripts and dialect.job in _SCRIPTED_JOBS:
            script = _AFTER_TOOL if _returns_tool_result(body.json) else self._scripts[marker]
            self._answered.add(marker)
            if script.tool and marker not in self._tool_called and script.tool in offered_tools(asked):
                self._tool_called.add(marker)
                return call_tool(script.tool, dialect, asked, marker, script.topic)
            if script.topic and isinstance(dialect, Wordless):
                script, asked = _UNSCRIPTED, asked | {TOPIC: script.topic}
            if script.other_hosts_work:
                host = request.header("host") or request.header(":authority")
                script = (
                    script
                    if self._first_hosts.setdefault(marker, host) == host
                    else replace(script, status=200)
                )
            if isinstance(dialect, Responses) and asked.get("store") is not False:
                asked = asked | {GIVEN_ID: new_id("resp_")}
                self._stored.setdefault(marker, []).append(asked[GIVEN_ID])
            if marker in self._echoed:
                self._heard[marker] = body.strings
            if script.hold:
                await self._gates[script.hold.group].wait(script.hold, marker)

        def heard(echo: str) -> list[str]:
            return body.strings if echo == marker else self._heard.get(echo, [])

        return play(script, dialect, asked, heard, request.header("accept-encoding"))

    def _stored_copy(self, request: Message) -> Response | None:
        """The answer to `GET /responses/ID`: what that response's script says, once more."""
        route, _, wanted = path_of(request.target).rpartition("/")
        if request.start != "GET" or not route.endswith(Responses.path):
            return None
        for marker, ids in self._stored.items():
            if wanted in ids:
                script = Script(self._scripts[marker].says)
                copy = play(script, Responses(), {GIVEN_ID: wanted}, lambda echo: [], "")
                return replace(copy, answer=Answer(status=copy.status))
        return None

    def _forget(self, marker: str, script: Script) -> None:
        self._markers.discard(marker)
        self._answered.discard(marker)
        self._tool_called.discard(marker)
        self._first_hosts.pop(marker, None)
        self._stored.pop(marker, None)
        self._heard.pop(marker, None)
        if self._fallback == marker:
            self._fallback = None
        for other in _others_echoed(marker, script):
            self._echoed[other] -= 1
            if not self._echoed[other]:
                del self._echoed[other]
                self._heard.pop(other, None)
        if script.hold:
            members = self._members[script.hold.group]
            members.remove(marker)
            if not members:
                del self._members[script.hold.group]
                self._gates.pop(script.hold.group).open()


RELEASE_GAP = 0.02


class WaitingRoom:
    """The waiting room of one `Hold` group. Once open, it stays open."""

    def __init__(self) -> None:
        self._opened = asyncio.Event()
        self._arrivals: list[str] = []

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    def open(self) -> None:
        self._opened.set()

    async def wait(self, hold: Hold, marker: str) -> None:
        if self.is_open:
            return
        self._arrivals.append(marker)
        place = len(self._arrivals)
        # A gateway that sends one request twice has not brought a second caller.
        if len(set(self._arrivals)) < hold.size:
            with suppress(TimeoutError):
                async with asyncio.timeout(hold.seconds):
                    await self._opened.wait()
        self.open()
        await asyncio.sleep((len(self._arrivals) - place) * RELEASE_GAP)
