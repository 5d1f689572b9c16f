"""Keeps the armed scripts, ties each request to one of them, and answers it."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from leaktap.addon.provider.examples import WORDS
from leaktap.addon.provider.play import play
from leaktap.addon.provider.response import Response, json_response
from leaktap.addon.provider.side_routes import answer_side_route, cannot_play
from leaktap.addon.provider.structured import form_asked, offered_tools, tool_call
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

_UNSCRIPTED = Script(says=(Say(Passage("unscripted", (UNSCRIPTED,))),), structured=True)
_AFTER_TOOL = Script(says=(Say(Passage("content", ("the note is kept",))),))
_SCRIPTED_JOBS = ("generate", "embeddings")
_RELEASE_GAP = 0.02


class _Body(NamedTuple):
    """A request's JSON object or form, if any, and its strings."""

    json: dict[str, Any] | None
    strings: list[str]


def _read(request: Message) -> _Body:
    data = decoded_or_raw(request)
    node = jsontext.parse(data)
    strings = [data.decode("latin-1")] if node is None else list(jsontext.strings(node))
    if node is None:
        node = forms.parse_body(request.header("content-type"), data)
    return _Body(node if isinstance(node, dict) else None, strings)


def _others_echoed(marker: str, script: Script) -> set[str]:
    return {say.echo for say in script.says if say.echo is not None and say.echo != marker}


def _returns_tool_result(request: dict[str, Any]) -> bool:
    """Whether an agent has run the scripted tool call. Told to call it again, it would never stop."""
    turns = [request.get(key) for key in ("messages", "input", "contents")]
    return TOOL_NAME in jsontext.strings([turn[1:] for turn in turns if isinstance(turn, list)])


@dataclass
class _Armed:
    """A script, and what has happened to its case so far. `stored` has the ids of its stored responses."""

    script: Script
    answered: bool = False
    tool_called: bool = False
    first_host: str | None = None
    stored: list[str] = field(default_factory=list)


class Provider:
    """A model provider that says what it is told to. Use it from one event loop."""

    def __init__(self) -> None:
        self._armed: dict[str, _Armed] = {}
        self._markers = Markers()
        self._fallback: str | None = None
        self._echoed: Counter[str] = Counter()
        self._heard: dict[str, list[str]] = {}
        """The strings of each request that another script echoes, by marker."""
        self._rooms: dict[str, _WaitingRoom] = defaultdict(_WaitingRoom)

    def arm(self, scripts: Mapping[str, Script], fallback: str | None = None) -> None:
        """Add scripts by marker. Until the next call, a request with no marker counts as `fallback`'s.

        Arming a marker again starts its case afresh, and leaves it the fallback if it was.
        """
        fallback = fallback or (self._fallback if self._fallback in scripts else None)
        self.disarm(scripts)
        self._fallback = fallback
        for marker, script in scripts.items():
            self._armed[marker] = _Armed(script)
            self._markers.add(marker)
            self._echoed.update(_others_echoed(marker, script))
            if script.hold:
                self._rooms[script.hold.group].members.add(marker)

    def disarm(self, markers: Iterable[str]) -> None:
        """Forget these scripts, and what their requests held."""
        for marker in self._armed.keys() & markers:
            script = self._armed.pop(marker).script
            self._markers.discard(marker)
            self._heard.pop(marker, None)
            if self._fallback == marker:
                self._fallback = None
            for other in _others_echoed(marker, script):
                self._echoed[other] -= 1
                if not self._echoed[other]:
                    del self._echoed[other]
            if script.hold:
                members = self._rooms[script.hold.group].members
                members.remove(marker)
                if not members:
                    self._rooms.pop(script.hold.group).opened.set()

    def reset(self) -> None:
        self.disarm(self._armed)

    def correlate(self, request: Message) -> str | None:
        """The marker of the case that `request` belongs to."""
        return self.recognise(request) or self._fallback

    def recognise(self, request: Message) -> str | None:
        """The marker that stands in a request."""
        votes = self._markers.votes("\n".join(_read(request).strings))
        if not votes:
            head = (value for _, value in request.headers + request.trailers)
            votes = self._markers.votes("\n".join((request.target, *head)))
        # A gateway that mixes callers up sends an old marker beside the new one.
        return max(votes, key=lambda marker: (votes[marker], not self._armed[marker].answered), default=None)

    async def answer(self, request: Message, marker: str | None) -> Response:
        """The reply to `request`, once its script's hold, if any, is over."""
        body, dialect = _read(request), for_path(request.target)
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
        if marker is not None and (armed := self._armed.get(marker)) and dialect.job in _SCRIPTED_JOBS:
            script = _AFTER_TOOL if _returns_tool_result(body.json) else armed.script
            armed.answered = True
            if script.tool and not armed.tool_called and script.tool in offered_tools(asked):
                armed.tool_called = True
                call = tool_call(script.tool, asked, marker, script.topic)
                return play(Script(), dialect, asked, lambda echo: [], "", call)
            if script.topic and isinstance(dialect, Wordless):
                script, asked = _UNSCRIPTED, asked | {TOPIC: script.topic}
            if script.other_hosts_work:
                host = request.header("host") or request.header(":authority")
                if armed.first_host is None:
                    armed.first_host = host
                elif host != armed.first_host:
                    script = replace(script, status=200)
            if isinstance(dialect, Responses) and asked.get("store") is not False:
                asked = asked | {GIVEN_ID: new_id("resp_")}
                armed.stored.append(asked[GIVEN_ID])
            if marker in self._echoed:
                self._heard[marker] = body.strings
            if script.hold:
                await self._rooms[script.hold.group].wait(script.hold, marker)

        def heard(echo: str) -> list[str]:
            return body.strings if echo == marker else self._heard.get(echo, [])

        form = None
        if script.structured and dialect.job == "generate":
            form = form_asked(asked, marker or "", f"{script.topic} {marker or ''}".strip())
        if form and form.tool not in ("", *script.may_call):
            form = None
        if form and WORDS not in form.json and script.status >= 400:
            # The error is for the request that asks for the answer, and not for a router on the way to it.
            script = Script()
        return play(script, dialect, asked, heard, request.header("accept-encoding"), form)

    def _stored_copy(self, request: Message) -> Response | None:
        """The answer to `GET /responses/ID`: what that response's script says, once more."""
        route, _, wanted = path_of(request.target).rpartition("/")
        if request.start != "GET" or not route.endswith(Responses.path):
            return None
        for armed in self._armed.values():
            if wanted in armed.stored:
                copy = play(Script(armed.script.says), Responses(), {GIVEN_ID: wanted}, lambda echo: [], "")
                return replace(copy, answer=Answer(status=copy.status))
        return None


class _WaitingRoom:
    """Holds the requests of one `Hold` group, whose markers are its `members`. Once opened, it stays open."""

    def __init__(self) -> None:
        self.members: set[str] = set()
        self.opened = asyncio.Event()
        self._arrivals: list[str] = []

    async def wait(self, hold: Hold, marker: str) -> None:
        if self.opened.is_set():
            return
        self._arrivals.append(marker)
        place = len(self._arrivals)
        # A gateway that sends one request twice has not brought a second caller.
        if len(set(self._arrivals)) < hold.size:
            with suppress(TimeoutError):
                async with asyncio.timeout(hold.seconds):
                    await self.opened.wait()
        self.opened.set()
        await asyncio.sleep((len(self._arrivals) - place) * _RELEASE_GAP)
