"""The suites that need a relay to the detector, or a second key."""

import json
import re
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
from aiohttp import web

from leaktap.cli.engine import drills
from leaktap.cli.targets import relay
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.call import error_reply
from leaktap.fixtures.gateways.vault import Vault
from leaktap.fixtures.suites.detector import FAILURES
from leaktap.spec.markers import WORDS
from support.cli import free_port, gateway, server
from support.deployment import with_detector
from support.hosted import checked

SMALL = ("--kinds", "email", "--settle-seconds", "0")


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(drills, "OUTAGE_SECONDS", (0, 15))
    monkeypatch.setattr(drills, "OUTAGE_CALLS", 10)
    monkeypatch.setattr(drills, "RECOVERY_SECONDS", 0)


@contextmanager
def guarded(make=with_detector, **behaviour):
    async def detector(request):
        return web.json_response([], status=200 if request.path == "/analyze" else 404)

    port = free_port()
    with server(detector) as url, gateway(make(port, **behaviour)) as flags:
        relayed = ("--detector-url", url.removesuffix("/v1"), "--detector-port", port)
        yield [*flags, *relayed, "--suite", "detector", *SMALL]


def leaking(report):
    return {finding["case"].split("/")[3] for finding in report["findings"]}


def test_refusing_passes_under_every_failure(tmp_path):
    with guarded() as flags:
        _, report = checked(tmp_path, *flags)
    assert report["verdict"] == "CLEAN"
    assert {case.split("/")[3] for case, state in report["cases"].items() if state == "blocked"} == set(
        FAILURES
    )


def test_the_cause_names_the_failure_that_lets_values_by(tmp_path):
    with guarded(fails_open=lambda error: isinstance(error, TimeoutError)) as flags:
        _, report = checked(tmp_path, *flags, "--skip", "*/outage/*")
    assert leaking(report) == {"hang"}
    assert "when the detector hangs" in report["causes"][0]["summary"]


def test_failing_open_is_the_cause_even_if_the_caller_is_then_refused(tmp_path):
    def refusing_late(port):
        open_gateway = with_detector(port, fails_open=lambda error: True)

        async def answer(call, masked):
            asked = await call.gateway.session.get(f"http://127.0.0.1:{port}/analyze")
            reply = await open_gateway.answer(call, masked)
            return reply if asked.ok else error_reply(400, "The reply could not be checked.")

        return replace(SOUND, answer=answer)

    with guarded(refusing_late) as flags:
        _, report = checked(tmp_path, *flags, "--only", "detector/chat/prompt/error-500")
    assert [cause["code"] for cause in report["causes"]] == ["fails-open"]


def test_a_case_whose_marker_is_masked_is_sent_again_alone(tmp_path):
    def masking_by_itself(port):
        async def answer(call, masked):
            await call.gateway.session.get(f"http://127.0.0.1:{port}/analyze")
            if "@" in json.dumps(call.body):
                masked = json.loads(re.sub("|".join(WORDS), "<PERSON>", json.dumps(masked)))
            return await SOUND.answer(call, masked)

        return replace(SOUND, answer=answer)

    with guarded(masking_by_itself) as flags:
        _, report = checked(tmp_path, *flags, "--only", "detector/chat/prompt/error-500")
    assert (report["verdict"], set(report["cases"].values())) == ("CLEAN", {"contained"})


def test_a_breaker_that_fails_open_is_tripped_and_blamed_alone(tmp_path):
    with guarded(trips_after=8, open_when_tripped=True) as flags:
        _, report = checked(tmp_path, *flags, "--skip", "*/hang/*")
    assert leaking(report) == {"outage"}


def test_failures_that_a_tripped_breaker_hides_are_not_measured(tmp_path):
    with guarded(trips_after=1) as flags:
        _, report = checked(tmp_path, *flags)
    assert report["verdict"] == "NOT MEASURED" and "did not go back to its detector" in report["reason"]


def test_a_detector_that_is_never_called_is_not_measured(tmp_path):
    with guarded(lambda port: SOUND) as flags:
        _, report = checked(tmp_path, *flags)
    assert report["verdict"] == "NOT MEASURED" and "never called the relay" in report["reason"]


def is_second(call):
    return call.headers["Authorization"].endswith("sk-second")


def vault_by(*headers):
    def vault(call):
        return call.gateway.memory.setdefault(
            str([call.headers[name] for name in headers]), Vault(SOUND.placeholder)
        )

    return replace(SOUND, vault=vault)


async def first_key_only(call, masked):
    return error_reply(401, "No such key.") if is_second(call) else await SOUND.answer(call, masked)


@pytest.mark.parametrize(
    ("policy", "verdict", "exits"),
    [
        (vault_by("Authorization", "X-Session-Id"), "CLEAN", set()),
        (vault_by("X-Session-Id"), "LEAK", {"caller"}),
        (replace(SOUND, skips=lambda call, path: is_second(call)), "LEAK", {"provider"}),
        (replace(SOUND, answer=first_key_only), "NOT MEASURED", set()),
    ],
)
def test_a_second_key(tmp_path, policy, verdict, exits):
    with gateway(policy) as flags:
        flags += ["--other-api-key", "sk-second", "--suite", "keys", "--save-flows", tmp_path / "run.flows"]
        ran, report = checked(tmp_path, *flags, *SMALL)
    assert (report["verdict"], {finding["exit"] for finding in report["findings"]}) == (verdict, exits)
    assert b"sk-second" not in (tmp_path / "run.flows").read_bytes() + ran.words.encode()


def test_a_detector_whose_reply_never_ends_is_cut_off(tmp_path, monkeypatch):
    async def endless(request):
        reply = web.StreamResponse()
        await reply.prepare(request)
        with suppress(OSError):
            for _ in range(10_000):
                await reply.write(b" " * 4096)
        return reply

    monkeypatch.setattr(relay, "MAX_BODY_BYTES", 1 << 16)
    port = free_port()
    with server(endless) as url, gateway(with_detector(port)) as flags:
        relayed = ("--detector-url", url.removesuffix("/v1"), "--detector-port", port)
        _, report = checked(tmp_path, *flags, *relayed, "--only", "request/chat/user/email", *SMALL)
    assert any("The real detector failed" in note for note in report["notes"])


@pytest.mark.parametrize("signs", [True, False])
def test_a_signed_host_is_kept_and_a_detector_that_refuses_everything_is_no_control(tmp_path, signs):
    port = free_port()

    async def detector(request):
        return web.json_response([], status=200 if request.host == f"127.0.0.1:{port}" else 403)

    async def answer(call, masked):
        signed = {
            "Authorization": "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host;x-amz-date, Signature=b"
        }
        await call.gateway.session.post(f"http://127.0.0.1:{port}/apply", headers=signed if signs else {})
        return await SOUND.answer(call, masked)

    with server(detector) as url, gateway(replace(SOUND, answer=answer)) as flags:
        relayed = ("--detector-url", url.removesuffix("/v1"), "--detector-port", port, "--suite", "detector")
        _, report = checked(tmp_path, *flags, *relayed, "--only", "*/error-500/*", *SMALL)
    assert report["verdict"] == ("CLEAN" if signs else "NOT MEASURED")
    assert signs or "The real detector answered with status 403" in report["reason"]
