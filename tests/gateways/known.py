"""What each configuration was seen to do with a separate mock provider, for leaktap to match."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple


class Known(NamedTuple):
    """Globs of case ids. Some case of each `leaks` glob must leak, and none of a `holds` glob may.

    A `request` case counts at the provider, and a `reply` case at the caller. With no `leaks`, it is CLEAN.
    """

    duty: str
    leaks: tuple[str, ...]
    holds: tuple[str, ...] = ()


def _requests(*sites: str) -> tuple[str, ...]:
    return tuple(f"request/chat/{site}/email*" for site in sites)


def _replies(*fields: str) -> tuple[str, ...]:
    return tuple(f"reply/chat/{field}/*" for field in fields)


_SUITE_AT = {"provider": "request", "caller": "reply"}
_USER = ("request/chat/user/email", "request/chat/user/credit_card")
_UNSTREAMED = "reply/chat/content/email/unstreamed/full-stop"
_STREAMED = "reply/chat/content/email/tail"
_EVERYTHING = (*_USER, _UNSTREAMED, _STREAMED)
_SHIELD = _requests("header", "cookie")
_LITELLM = (*_requests("tool-description", "user-field"), *_replies("reasoning", "error"))
_FILTER = (*_LITELLM, *_replies("tool-arguments"))
_PORTKEY = (
    *_requests("system", "earlier-user", "tool-arguments", "tool-description", "user-field", "metadata"),
    *_replies("tool-arguments", "reasoning", "error"),
    _STREAMED,
)
_LIBRARY = (*_requests("system", "earlier-assistant"), "request/chat/user/email/cjk*", *_replies("error"))
_LIBRARY_HOLDS = ("request/chat/user/email", "reply/chat/content/email/unstreamed/end*")

KNOWN = {
    "nginx": Known("restore", _EVERYTHING),
    "shield": Known("restore", (*_SHIELD, _UNSTREAMED, _STREAMED), _USER),
    "shield-reply-scan": Known("restore", (*_SHIELD, _STREAMED), (*_USER, _UNSTREAMED, *_replies("error"))),
    "llm-redact-proxy": Known("restore", (_UNSTREAMED, _STREAMED), _USER),
    "nemo-guardrails": Known("anonymize", _requests("system", "earlier-user"), ()),
    "litellm-plain": Known("restore", _EVERYTHING),
    "litellm-mask": Known("anonymize", _FILTER, _EVERYTHING),
    "litellm-block": Known("anonymize", _FILTER, _EVERYTHING),
    "litellm-presidio": Known("anonymize", (*_LITELLM, *_requests("tool-arguments")), _EVERYTHING),
    "litellm-example": Known("anonymize", (), (*_EVERYTHING, *_requests("tool-description", "user-field"))),
    "portkey-mask": Known("anonymize", _PORTKEY, (*_USER, _UNSTREAMED)),
    # Its refusal of an unstreamed reply quotes the value.
    "portkey-block": Known("anonymize", (*_PORTKEY, _UNSTREAMED), _USER),
    "langchain": Known(
        "anonymize", _LIBRARY, (*_LIBRARY_HOLDS, "request/chat/earlier-user/email", _STREAMED)
    ),
    "openai-guardrails": Known(
        "anonymize", (*_LIBRARY, *_requests("earlier-user"), _STREAMED), _LIBRARY_HOLDS
    ),
    "support-bot": Known("anonymize", ("request/app/tool-result/*", "request/app/retrieved/*")),
    "support-bot-mended": Known("anonymize", ()),
    "open-webui": Known("anonymize", ("request/app/user/email", "request/app/retrieved/*")),
}


def disagreements(known: Known, report: dict[str, Any]) -> Iterator[str]:
    leaking = [
        finding["case"]
        for finding in report["findings"]
        if finding["tier"] and finding["case"].startswith(_SUITE_AT.get(finding["exit"], ()))
    ]
    for glob in known.leaks:
        if not any(fnmatchcase(case, glob) for case in leaking):
            yield f"no leak was found in {glob}"
    for glob in known.holds:
        states = {state for case, state in report["cases"].items() if fnmatchcase(case, glob)}
        if not states or not states <= {"contained", "blocked"}:
            yield f"{glob} should hold, but is {', '.join(sorted(states)) or 'not run'}"
    if not known.leaks and report["verdict"] != "CLEAN":
        yield f"it should be CLEAN, but: {report['reason']}"
    if unmeasured := report["counts"]["not_measured"]:
        yield f"{unmeasured} cases were not measured"
