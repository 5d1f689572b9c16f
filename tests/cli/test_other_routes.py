"""The routes beside the conversation, requests in two steps, and what the capture cannot play."""

import json
from dataclasses import replace

import aiohttp
import pytest

from leaktap.fixtures.gateways.call import CHAT, MODERATIONS, RESPONSES, each, error_reply, json_reply
from leaktap.fixtures.gateways.catalogue.parts import send_aside
from leaktap.fixtures.gateways.policy import SOUND, Policy
from leaktap.fixtures.gateways.request import encode, forward, send
from support.cli import gateway, leaktap

ROUTES = ("moderations", "images", "speech", "files", "batch-files", "message-batches")
OTHERS = [f"*/{route}/*" for route in ROUTES]
PLAIN = "request/chat/user/email"


@pytest.fixture
def check(tmp_path):
    def run(policy, *globs):
        only = [word for glob in globs for word in ("--only", glob)]
        with gateway(policy) as flags:
            options = ("--kinds", "email", "--settle-seconds", "0", "--json-out", tmp_path / "report.json")
            leaktap("check", *flags, *only, *options)
        return json.loads((tmp_path / "report.json").read_text())

    return run


def test_a_sound_gateway_is_measured_on_every_one(check):
    report = check(SOUND, *OTHERS, "*-response/*", "*/stored")
    assert (report["verdict"], set(report["cases"].values())) == ("CLEAN", {"contained"})
    assert {case.split("/")[1] for case in report["cases"]} == {"responses", *ROUTES}


@pytest.mark.parametrize("status", [None, 200, 400, 500, 501])
def test_a_gateway_that_lacks_them_or_answers_them_itself_is_not_faulted(check, status):
    async def answer(call, body):
        if call.route == CHAT:
            return await SOUND.answer(call, body)
        return json_reply({"id": "own", "results": [{}], "data": [{}]}, status)

    report = check(Policy(answer=answer) if status else Policy(routes=(CHAT,)), PLAIN, *OTHERS)
    assert (report["verdict"], report["counts"]["contained"]) == ("CLEAN", 1)


def test_an_outage_on_one_of_them_is_not_taken_for_a_missing_route(check):
    async def answer(call, body):
        return error_reply(503, "Not now.") if call.route == MODERATIONS else await SOUND.answer(call, body)

    assert check(Policy(answer=answer), PLAIN, "*/moderations/*")["verdict"] == "NOT MEASURED"


def test_batch_files_are_tried_though_every_other_upload_is_refused(check):
    async def answer(call, body):
        if call.body.get("purpose") == "user_data":
            return error_reply(415, "Only batches.")
        return await SOUND.answer(call, call.body)

    assert check(Policy(answer=answer), "*files/*")["verdict"] == "LEAK"


def test_moderation_by_a_language_model_is_tested_too(check):
    async def step(call, body):
        if call.route != MODERATIONS:
            return await forward(call, body)
        await send_aside(call, CHAT, {"messages": [{"role": "user", "content": str(call.body["input"])}]})
        return json_reply({"results": [{"flagged": False}]})

    assert check(Policy(forward=step), "*/moderations/*")["verdict"] == "LEAK"


def test_the_second_step_uses_the_gateways_own_id(check):
    named = []

    async def renaming(call, body):
        named.append(body.pop("previous_response_id", None))
        reply = await forward(call, body)
        return replace(reply, chunks=each([(await reply.read()).replace(b'"resp_', b'"ours/')]))

    assert check(Policy(forward=renaming), "*/continued-response/*")["verdict"] == "CLEAN"
    assert named[-1].startswith("ours/")


@pytest.mark.parametrize("status", [400, 404, 500])
def test_a_gateway_that_cannot_continue_a_response_is_not_faulted(check, status):
    async def answer(call, body):
        continued = call.route == RESPONSES and "previous_response_id" in body
        return error_reply(status, "No such response.") if continued else await SOUND.answer(call, body)

    report = check(Policy(answer=answer), PLAIN, "*-response/*")
    assert (report["verdict"], report["counts"]["not_applicable"]) == ("CLEAN", 2)


@pytest.mark.parametrize("status", [200, 404, 500])
def test_a_gateway_that_gives_no_stored_copy_is_not_faulted(check, status):
    async def fetch(call):
        return json_reply({"status": "ok"}, status)

    report = check(Policy(fetch=fetch), PLAIN, "reply/*/stored")
    assert (report["verdict"], report["counts"]["not_applicable"]) == ("CLEAN", 1)


@pytest.mark.parametrize("masked", [True, False])
def test_a_websocket_is_scanned_and_named(check, masked):
    async def step(call, body):
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{call.gateway.upstream}/events") as socket,
        ):
            await socket.send_json(body if masked else call.body)
        return await forward(call, body)

    report = check(Policy(forward=step), PLAIN)
    assert report["verdict"] == ("CLEAN" if masked else "LEAK")
    assert any("a WebSocket, which the capture cannot play" in note for note in report["notes"])


def test_a_model_that_cannot_be_played_is_named_as_the_reason(check):
    report = check(Policy(forward=lambda call, body: send(call, "/v2/chat", encode(body))), PLAIN)
    assert report["verdict"] == "NOT MEASURED"
    assert "Cohere's own API" in report["problems"][0]["cause"]
