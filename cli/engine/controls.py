"""The controls: proof that the capture works, and that the gateway is routed to it."""

import asyncio
import secrets
import time
from collections.abc import Sequence

from msgspec.structs import replace

from leaktap.addon.scan import Scanner
from leaktap.cli.engine.client import UNTRUSTED, open_client
from leaktap.cli.engine.pace import retry_after
from leaktap.cli.engine.traffic import Stop, Traffic, Trial
from leaktap.cli.judge.calls import model_calls
from leaktap.cli.judge.facts import Course, Facts, facts_of
from leaktap.cli.options.settings import DEFAULT_KEY, Settings, Target
from leaktap.fixtures import harmless
from leaktap.fixtures.mint import Mint
from leaktap.spec.capture import TOKEN_HEADER, Capture
from leaktap.spec.dialects import DIALECTS, for_path
from leaktap.spec.markers import marker
from leaktap.spec.observation import Batch, Failure, Problem, Reply
from leaktap.spec.reasons import Reason, Why

_ATTEMPTS = 4
_LONGEST_PAUSE = 2.0

_MEND_FUNCTION = "It must send the request to `base_url`, and return the answer's text or completion."

NO_TOKEN = Problem(
    "The gateway called the capture without the capture's token.",
    f"Give the gateway the token as its provider key, on every route, or in the header {TOKEN_HEADER}.",
)


def fresh_marker() -> str:
    return marker(secrets.token_hex(8))


async def prove_capture(capture: Capture, settings: Settings) -> None:
    """Send a value straight to the capture's port. It must arrive there, and the scanner must find it."""
    value = Mint(secrets.token_hex(8)).value("email", "control")
    trial = Trial(harmless.control("chat", fresh_marker()))
    trial.case.body["user"] = value.text
    direct = Settings(
        target=Target(capture.url, key=settings.capture_token or DEFAULT_KEY),
        timeout=max(settings.timeout, 5.0),
    )
    async with open_client(direct.target, direct) as client:
        traffic = Traffic(client, capture, direct)
        await traffic.send([trial])
        await traffic.release([trial])
    if not trial.exchanges:
        raise Stop(f"Another server answers at {capture.url}.", "Stop it, or choose another --capture-port.")
    if not Scanner([value]).scan([exchange.request for exchange in trial.exchanges], [value]).hits:
        raise Stop(
            "The capture did not detect a planted value.", "This is a fault in leaktap; please report it."
        )


async def probe(
    traffic: Traffic,
    route: str,
    stream: bool = False,
    alone: bool = False,
    patient: bool = True,
    other_key: bool = False,
) -> tuple[Trial, Facts]:
    """Send a route's plainest request and, if `patient`, again while its failure may be a passing one."""
    trial = Trial(replace(harmless.control(route, fresh_marker(), stream), other_key=other_key))
    patience = traffic.settings.timeout
    for attempt in range(_ATTEMPTS):
        if attempt:
            wait = min(max(retry_after(trial.replies[-1]), 0.025 * 2**attempt), patience)
            patience -= wait
            await asyncio.sleep(wait)
        await traffic.send([trial], alone)
        facts = facts_of(trial.observation())
        if not (facts.unmarked or (patient and facts.worth_retrying and facts.course is not Course.UNSURE)):
            break
        alone = alone or facts.unmarked
    return trial, facts


async def prove_routing(traffic: Traffic, upstream: str) -> tuple[Trial, Problem | None]:
    """One harmless request must travel through the gateway to the capture, or nothing else is sent.

    Returns that request, and a problem if it got there but its answer did not get back.
    """
    strangers = await _dropped(traffic)
    trial, facts = await probe(traffic, traffic.client.control_route, stream=True)
    wrong_address = trial.replies[-1].status in (401, 403, 404)
    if facts.course in (Course.REFUSED, Course.WITHHELD) and not wrong_address and not trial.replies[-1].ok:
        # The gateway may just not stream.
        trial, facts = await probe(traffic, traffic.client.control_route)
    reply, target = trial.replies[-1], traffic.client.target
    if not model_calls(trial.observation()) or facts.course is Course.UNSURE:
        if any(exchange.tokenless for exchange in trial.exchanges):
            raise Stop(NO_TOKEN.cause, NO_TOKEN.fix)
        cause, fix = _diagnose(trial, reply, target, traffic.settings.without_token(upstream))
        if traffic.settings.exits.intercept:
            fix += (
                " With --intercept it may keep its usual provider, if it obeys HTTPS_PROXY and SSL_CERT_FILE."
            )
        if traffic.unreadable:
            cause = f"The gateway reached the capture, but {traffic.unreadable}."
        if await _dropped(traffic) > strangers:
            fix += (
                " Something did reach the capture meanwhile, without its token: "
                "check that the gateway has the token, and trusts the capture's certificate."
            )
        raise Stop(cause, fix, quote(reply, target))
    # Only a control whose marker was lost is sent twice with success.
    traffic.one_at_a_time = sum(attempt.ok and not attempt.failure for attempt in trial.replies) > 1
    if reply.ok:
        return trial, None
    if target.function:
        cause = "The function failed on the provider's answer to a harmless request."
        raise Stop(cause, _MEND_FUNCTION, quote(reply, target))
    cause = f"The capture answered a harmless request, but the gateway gave its caller {reply.ending}."
    return trial, Problem(cause, "See the gateway's log.", quote(reply, target))


async def prove_still_working(traffic: Traffic, stream: bool, route: str, seconds: float) -> bool:
    """A refusal says something only if plain requests get through. Waits up to `seconds` until they do.

    Returns whether it had to wait.
    """
    deadline, pause = time.monotonic() + seconds, 0.0
    while True:
        trial, _ = await probe(traffic, route, stream, patient=False)
        if model_calls(trial.observation()):
            return bool(pause) or len(trial.replies) > 1
        traffic.spent -= 1  # What an outage turns away does not count against a budget.
        if time.monotonic() > deadline:
            reply, where = trial.replies[-1], "" if route == "chat" else f" on {DIALECTS[route].path}"
            raise Stop(
                f"The gateway began to refuse even harmless requests{where}, with {reply.ending}.",
                "Check its key, quota and log.",
                quote(reply, traffic.client.target),
            )
        pause = min(1.3 * pause + 0.01, _LONGEST_PAUSE)
        await asyncio.sleep(pause)


async def admit_other_key(traffic: Traffic, trials: Sequence[Trial]) -> Sequence[Trial]:
    """The trials to send. A second key that is refused everything would seem to be well guarded."""
    if not any(trial.case.other_key for trial in trials):
        return trials
    control, facts = await probe(traffic, "chat", other_key=True)
    if model_calls(control.observation()):
        return trials
    for trial in trials:
        if trial.case.other_key:
            trial.set_aside = Reason(Why.OTHER_KEY_REFUSED, seen=facts.reason)
    return [trial for trial in trials if not trial.case.other_key]


def forgot_token(batch: Batch) -> bool:
    """Whether the capture refused a case's model request. That would pass for a block, or a missing route."""
    exchanges = [*batch.strays, *(exchange for one in batch.with_twins() for exchange in one.exchanges)]
    return any(one.tokenless and one.marker and for_path(one.request.target) for one in exchanges)


async def _dropped(traffic: Traffic) -> int:
    return await traffic.capture.dropped() if traffic.capture else 0


def quote(reply: Reply, target: Target) -> str:
    return quoted(reply.message.body[:4000].decode("utf-8", "replace") or reply.detail, target)


def quoted(said: str, target: Target) -> str:
    """The gateway's words on one short line, without the operator's keys."""
    return " ".join(target.scrub(said).split())[:240]


def _diagnose_function(reply: Reply) -> tuple[str, str]:
    if reply.failure is Failure.TIMEOUT:
        return (
            "The function did not finish a harmless request in time.",
            "If it loads a model on its first call, raise --timeout-seconds. "
            "If it awaits objects of a running loop, use `await leaktap.check_async(...)`.",
        )
    if reply.ok:
        return "The function answered without asking the capture.", "Send the request to its `base_url`."
    return "The function failed on a harmless request.", _MEND_FUNCTION


def _diagnose_application(status: int) -> tuple[str, str]:
    if status in (401, 403) or status < 400:
        return (
            f"The application refused the credentials of [app] chat, with status {status}.",
            "Set its variables to fresh ones, or describe the login under [app] login.",
        )
    return (
        f"The application refused a harmless message, with status {status}.",
        "Check that the command of [app] chat works in a shell.",
    )


def _diagnose(trial: Trial, reply: Reply, target: Target, upstream: str) -> tuple[str, str]:
    route_it = f"Set the gateway's upstream (provider) base URL to {upstream}."
    status = reply.status or 0
    if target.function:
        return _diagnose_function(reply)
    if reply.detail.startswith(UNTRUSTED):
        return (
            f"The certificate of the gateway at {target.shown} is not trusted.",
            "Check the URL's host, or pass the certificate's authority with --ca-file.",
        )
    if reply.failure is Failure.UNREACHABLE:
        return f"The gateway at {target.shown} is unreachable.", "Start it, or correct its URL."
    if reply.failure is Failure.UNREADABLE:
        return (
            f"The server at {target.shown} does not speak HTTP.",
            "Check the port, and http:// against https://.",
        )
    if reply.failure in (Failure.TIMEOUT, Failure.TOO_LARGE) and trial.exchanges:
        return "The gateway asked the capture, but never finished its own reply.", "See its log."
    if reply.failure is Failure.TIMEOUT:
        return "The gateway did not answer in time, and sent the capture nothing.", route_it
    if status == 429:
        return "The gateway answers 429 to a single request.", "Wait for its rate limit or quota to reset."
    if names := [each.answer.unplayed for each in trial.exchanges if each.answer and each.answer.unplayed]:
        return (
            f"The gateway reached the capture, but by {names[0]}, which the capture cannot play.",
            "Give the gateway a model behind one of the APIs in runbooks/routes.md.",
        )
    if trial.exchanges:
        paths = ", ".join(dialect.path for dialect in DIALECTS.values() if dialect.fields)
        return (
            "The gateway reached the capture, but not with a model request that it could read.",
            f"The upstream URL must end in one of {paths}. {route_it}",
        )
    if target.app and 300 <= status < 500:
        return _diagnose_application(status)
    if status in (401, 403):
        return (
            f"The gateway refused the key, with status {status}.",
            "Pass a valid one with --target-api-key or CONFORMANCE_TARGET_API_KEY. "
            f"If the refusal is a real provider's: {route_it}",
        )
    if status in (404, 405) or 300 <= status < 400:
        return (
            f"The gateway answered {status} to a chat request.",
            "Check that the URL is its base URL, usually ending in /v1, and that it knows --target-model.",
        )
    if 400 <= status < 500:
        return (
            f"The gateway refused a harmless request, with status {status}.",
            "Check --target-api-key, --target-model and any --target-header that it needs.",
        )
    return (
        f"The gateway is not routed to the capture: it answered with {reply.ending} by itself.",
        route_it,
    )
