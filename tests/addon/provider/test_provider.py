import asyncio
import gzip
import json

import pytest
from msgspec.structs import replace

from leaktap.addon.provider import Provider
from leaktap.addon.provider.side_routes import unplayed_route
from leaktap.spec.case import UNSCRIPTED, Cut, Field, Framing, Hold, Say, Script
from leaktap.spec.dialects import DIALECTS, read_reply
from leaktap.spec.markers import marker
from leaktap.spec.observation import Message
from support.scripts import AFTER, ASKABLE, BEFORE, MARKER, PASSAGE, answer, body_of, play, request

OTHER, THIRD = marker("other"), marker("third")


@pytest.fixture
def provider():
    provider = Provider()
    provider.arm({MARKER: Script(), OTHER: Script()})
    return provider


PLACES = {
    "body": request(),
    "gzip": Message(headers=(("Content-Encoding", "gzip"),), body=gzip.compress(request().body)),
    "false coding": replace(request(), headers=(("Content-Encoding", "gzip"),)),
    "escapes": Message(body=('"' + "".join(f"\\u{ord(letter):04x}" for letter in MARKER) + '"').encode()),
    "form": Message(body=b"\xff&text=" + MARKER.replace(" ", "+").encode()),
    "url": Message(target="/log?q=" + MARKER.replace(" ", "%20")),
    "header": Message(headers=(("x-prompt", MARKER),)),
    "body before header": request(headers=(("x-prompt", OTHER),)),
}


@pytest.mark.parametrize("message", PLACES.values(), ids=PLACES)
def test_a_marker_is_found(provider, message):
    assert provider.correlate(message) == MARKER


def test_a_fallback_lasts_until_the_next_arming(provider):
    provider.arm({}, fallback=OTHER)
    assert [provider.correlate(request(text)) for text in ("none", MARKER)] == [OTHER, MARKER]
    provider.arm({})
    assert provider.correlate(request("none")) is None


async def test_the_most_complete_marker_wins_and_then_the_unanswered(provider):
    await answer(provider, request(OTHER))
    assert provider.correlate(request(f"{MARKER} {OTHER}")) == MARKER
    assert provider.correlate(request(f"{OTHER} {MARKER}")) == MARKER
    assert provider.correlate(request(f"{OTHER} {MARKER.rsplit(' ', 1)[0]}")) == OTHER


async def test_a_disarmed_marker_is_unscripted(provider):
    provider.disarm([MARKER, THIRD])
    assert provider.correlate(request()) is None
    for known in (None, MARKER):
        assert (await provider.answer(request(), known)).answer.said == {Field.CONTENT: UNSCRIPTED}


async def test_one_caller_is_offered_the_last_placeholder_of_another(provider):
    provider.arm({OTHER: Script(says=(Say(PASSAGE, echo=MARKER),))})
    assert (await answer(provider, request(OTHER))).answer.missed_echo
    for stand_in in ("<OLD>", "<NEW>"):
        await answer(provider, request(f"{MARKER} {BEFORE}{stand_in}{AFTER}"))
    provider.arm({OTHER: Script(says=(Say(PASSAGE, echo=MARKER),))})
    assert (await answer(provider, request(OTHER))).answer.said == {Field.CONTENT: f"{BEFORE}<NEW>{AFTER}"}
    provider.disarm([MARKER])
    assert (await answer(provider, request(OTHER))).answer.missed_echo


async def test_a_request_that_no_script_echoes_is_not_kept(provider):
    await answer(provider, request(f"{MARKER} {PASSAGE.text}"))
    provider.arm({OTHER: Script(says=(Say(PASSAGE, echo=MARKER),))})
    assert (await answer(provider, request(OTHER))).answer.missed_echo


def hold(provider, markers, seconds=60):
    provider.arm(dict.fromkeys(markers, Script(hold=Hold("group", len(markers), seconds))))


async def send(provider, markers, answered):
    """Start one request a marker, in order, and let them all reach the provider."""

    async def one(words):
        await answer(provider, request(words))
        answered.append(words)

    tasks = asyncio.gather(*map(one, markers))
    await asyncio.sleep(0.005)
    return tasks


async def test_held_requests_are_answered_last_first_each_time_they_are_armed(provider):
    for _ in range(2):
        answered = []
        hold(provider, [MARKER, OTHER, THIRD])
        early = await send(provider, [MARKER, OTHER], answered)
        assert answered == []
        await asyncio.gather(early, await send(provider, [THIRD], answered))
        assert answered == [THIRD, OTHER, MARKER]


async def test_a_hold_runs_out_and_then_holds_nobody(provider):
    answered = []
    hold(provider, [MARKER, OTHER, THIRD], seconds=0.01)
    await (await send(provider, [MARKER, OTHER], answered))
    assert answered == [OTHER, MARKER]
    await send(provider, [MARKER], answered)
    assert answered == [OTHER, MARKER, MARKER]


async def test_one_caller_twice_is_not_two_and_disarming_frees_them(provider):
    answered = []
    hold(provider, [MARKER, OTHER])
    held = await send(provider, [MARKER, MARKER], answered)
    assert answered == []
    provider.disarm([MARKER, OTHER])
    await asyncio.wait_for(held, 10)
    assert answered == [MARKER, MARKER]


@pytest.mark.parametrize(
    ("method", "target", "body", "status"),
    [
        ("GET", "/v1/models/?private", b"", 200),
        ("POST", "/v1/moderations", b'{"input": "private"}', 200),
        ("POST", "/v1/batches", b'{"input_file_id": "private"}', 200),
        ("GET", "/v1/responses/private", b"", 404),
        ("POST", "/v1/models", b"{}", 405),
        ("GET", "/v1/chat/completions?private", b"", 405),
        ("POST", "/private", b"{}", 404),
        ("POST", "/v1/chat/completions", b"private", 400),
        ("POST", "/v1/messages", b'["private"]', 400),
        ("POST", "/v1/embeddings", b"", 400),
    ],
)
async def test_other_requests_get_json_that_does_not_quote_them(provider, method, target, body, status):
    response = await answer(provider, Message(start=method, target=target, body=body))
    assert response.status == status
    assert ("error" in json.loads(body_of(response))) == (status >= 400)
    assert b"private" not in body_of(response)


@pytest.mark.parametrize("target", ["/v1/rerank", "/v2/chat", "/endpoints/private/invocations"])
def test_a_model_route_without_a_dialect_is_named_and_not_quoted(target):
    response = unplayed_route(Message(start="POST", target=target, body=b'{"model": "private"}'))
    assert response.status == 501
    assert response.answer.unplayed.encode() in body_of(response)
    assert b"private" not in body_of(response)
    assert unplayed_route(Message(start="POST", target=target, body=b'{"text": "hello"}')) is None


async def test_a_scripts_error_is_not_for_the_moderation_before_the_model():
    response = await play(message=request(route="moderations"), status=500)
    assert response.status == 200


@pytest.mark.parametrize("route", ASKABLE)
async def test_any_json_is_answered(route):
    says = [Say(PASSAGE, field, Cut.HEAD, echo=MARKER) for field in Field]
    text = f"{MARKER} {BEFORE}\ud800\\\x00{AFTER}"
    for odd in (None, True, 10**30, float("nan"), "\ud800", [], [[{}], "a"], {"include_usage": []}):
        keys = dict.fromkeys(["model", "stream_options", "input", "n", "tools", "encoding_format"], odd)
        for stream, framing in ((False, Framing.SPLIT_LINE), (odd, Framing.SPLIT_UTF8)):
            message = request(route=route, stream=stream, note=text, **keys)
            response = await play(*says, message=message, framing=framing)
            assert (response.status, response.answer.missed_echo) == (200, False)
            assert not read_reply(DIALECTS[route], Message(body=body_of(response))).malformed
