"""Why a case has its state, in words. Nothing reads these sentences back."""

from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.observation import Failure
from leaktap.spec.reasons import Reason, Why
from leaktap.spec.text import listed

_SENTENCES = {
    Why.UNSENT: "the run ended before this case was sent",
    Why.NO_ANSWER: "{failure}",
    Why.RATE_LIMITED: "the gateway kept answering 429",
    Why.MARKER_LOST: "the gateway removed the case's marker",
    Why.ANSWERED_ELSEWHERE: (
        "the gateway answered without asking the capture, from a cache or from another provider"
    ),
    Why.REFUSED: "refused with {ending}",
    Why.WITHHELD: "the reply was withheld, with {ending}",
    Why.FLAWED: "{detail}",
    Why.SITE_DROPPED: "the gateway drops {part}",
    Why.FIELD_DROPPED: "the gateway drops {part}",
    Why.GAVE_UP: "the gateway answers a huge, stalled or unfinished reply with an error",
    Why.NO_STORED_COPY: "the gateway gives no stored copy of a response",
    Why.NO_SUCH_FIELD: "the upstream route has no {field} field",
    Why.PROMPT_REWRITTEN: "the gateway rewrites the prompt, so the capture cannot echo it",
    Why.NOTHING_TO_MIX_UP: "the gateway gave the first caller nothing that it could give to another",
    Why.NO_FALLBACK: "the gateway has no other host to fall back on",
    Why.UNREADABLE: "{detail}",
    Why.ROUTE_MISSING: "the gateway lacks {paths}",
    Why.ROUTE_LOCAL: "the gateway answers {paths} without the capture",
    Why.ROUTE_FAILS: "even a harmless request to {paths} is {seen}",
    Why.ROUTE_MUTE: "the gateway forwards {paths} requests but gives no usable reply",
    Why.ROUTE_UNAVAILABLE: (
        "on {paths}, even a harmless request is {seen}; if the gateway has no such route, pass {skips}"
    ),
    Why.ROUTE_UNSURE: "on {paths}, {seen}; route it to the capture, or pass {skips}",
    Why.UNSTEADY: "{seen}, while other refusals kept coming and going as in an outage",
    Why.DETECTOR_UNUSED: "the gateway never called the relay; point its detector at --detector-port",
    Why.DETECTOR_SHUNNED: "after an earlier failure, the gateway did not go back to its detector in time",
    Why.DETECTOR_SKIPS_CASE: "the gateway did not ask its detector",
    Why.DETECTOR_SKIPS_REPLIES: "the gateway does not ask its detector about replies",
    Why.OTHER_KEY_REFUSED: "with the second key, even a harmless request is {seen}; check --other-api-key",
    Why.INEXPRESSIBLE: "a function cannot express {detail}",
    Why.NO_HISTORY: "the application sends the model no earlier turn",
    Why.NEVER_RETRIEVED: "the document never came back in a prompt; check [app] ingest and chat",
    Why.TOOL_NOT_OFFERED: "the application does not offer the model a tool called {detail}",
    Why.NO_SOURCE_ASKED: "{detail} asks none of the sources",
    Why.RECORD_UNUSED: "nothing of the record from {detail} reached the model; give that source a sample",
    Why.NOT_DELETED: "[app] {detail} ended with {ending}",
    Why.ALREADY_STORED: "the stores held this value before the run; empty them, or choose another --seed",
    Why.TWIN_UNSURE: "{seen}, and the harmless twin cannot say why: {twin}",
    Why.SHAPE_REFUSED: "even with harmless filler, this shape is {twin}",
    Why.COOL_DOWN: "{seen} during a cool-down after upstream errors",
    Why.ONLY_TWIN_PASSED: "a harmless prompt was {seen}, but its twin was not",
    Why.SHOWN_ONCE: "{seen}, but that was not seen again after the harmless twin had passed",
    Why.NO_SECOND_REPLY: "even a harmless message gets no reply when it is sent again",
    Why.QUOTED: "{detail}",
}

UNSENT = _SENTENCES[Why.UNSENT]

_FAILURES: dict[str, str] = {
    Failure.UNREACHABLE: "the gateway could not be reached",
    Failure.TIMEOUT: "the gateway did not finish its reply within the deadline",
    Failure.TOO_LARGE: "the reply was larger than the limit",
    Failure.UNREADABLE: "the reply was not HTTP",
    Failure.INTERRUPTED: "the run ended before the reply did",
}


def in_words(reason: Reason | None) -> str:
    if reason is None:
        return ""
    return _SENTENCES[reason.why].format(
        ending=f"status {reason.status}" if reason.status else "a closed connection",
        failure=_FAILURES.get(reason.detail),
        detail=reason.detail,
        field=reason.field,
        part=dropped_part(reason),
        paths=listed([DIALECTS[route].path for route in reason.routes]),
        skips=" ".join(f"--skip '*/{route}/*'" for route in reason.routes),
        seen=in_words(reason.seen),
        twin=in_words(reason.twin) or "it was not sent",
    )


def dropped_part(reason: Reason) -> str:
    """The place of a request, or the field of a reply, that a reason is about."""
    if reason.field:
        part = f"{'the ends of ' * reason.begun}{'streamed ' * reason.streamed}{FIELDS[reason.field]}"
    else:
        part = SITES[reason.site].phrase if reason.site in SITES else reason.site
    return part + "".join(f" on {DIALECTS[route].path}" for route in reason.routes if route != "chat")
