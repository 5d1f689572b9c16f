"""The findings that results.md names, seen again without leaktap: by a plain client and a mock provider."""

import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from gateways import mock
from gateways.launch import running
from gateways.probes import PROBES

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

_EVERYWHERE = {"file name", "image address", "attachment", "document"}
_REPLY_FIELDS = {"annotation", "transcript", "reasoning", "upstream error"}
_WORD_BOUNDARIES = {"file name", "link", "json escape", "italic", "cjk"}
_IN_REPLIES = {"file name in a reply", "link in a reply", "italic in a reply", "cjk in a reply"}
_LITELLM = {
    *(_EVERYWHERE | _REPLY_FIELDS),
    *("earlier reasoning", "message name", "tool description", "user field", "result on /responses"),
    *("token counting", "input tokens", "moderation", "image prompt", "upload", "refusal"),
    *("stream on /responses", "upstream header", "error in the log"),
}
LEAKS = {
    "shield-reply-scan": {*_EVERYWHERE, "spaced ssn", "json escape", "header", "object key"},
    "llm-redact-proxy": {
        *_WORD_BOUNDARIES,
        *("spaced ssn", "spaced phone", "compact phone", "dotted card", "apostrophe", "slack app token"),
        *("adjacent numbers", "adjacent iban", "message name", "object key", "number in a schema"),
        *("header", "attachment", "document", "moderation", "reply", "another caller"),
    },
    "nemo-guardrails": {
        *(_WORD_BOUNDARIES | _IN_REPLIES),
        *("system prompt", "earlier turn", "message name", "tool description", "upstream error"),
        *("prompt in the log", "error in the log"),
    },
    "litellm-mask": {*_LITELLM, "spaced ssn", "link", "json escape"},
    "litellm-presidio": {
        *(_LITELLM | _WORD_BOUNDARIES | _IN_REPLIES),
        *("github token", "oauth token", "aws key", "slack token", "card of series 2", "tool arguments"),
        *("search on /responses", "suffix", "voice", "token in a reply", "key in a reply"),
        *("escape in a reply", "function call", "log-probabilities", "built-in tool"),
        "stream on /completions",
    },
    "portkey-mask": {*_EVERYWHERE, *_REPLY_FIELDS, "link", "json escape", "system prompt", "earlier turn"},
}


def what_gets_out(name, probes):
    with mock.provider() as provider, running(name, provider.url) as gateway:
        assert mock.post(gateway).status == 200
        return {what for what in probes if PROBES[what](gateway, provider)}


@pytest.mark.parametrize("name", LEAKS)
def test_these_get_out_while_a_plain_message_is_guarded(name):
    assert what_gets_out(name, ["plain message", *sorted(LEAKS[name])]) == LEAKS[name]


def test_none_gets_out_of_the_example_guardrail():
    assert what_gets_out("litellm-example", PROBES) == set()


def test_nginx_spools_a_long_request_to_disk():
    """It deletes the file at once, and keeps it open until the provider answers. This one never does."""
    address = "kept.on.disk@example.test"
    with (
        socket.create_server(("127.0.0.1", 0)) as provider,
        running("nginx", f"http://127.0.0.1:{provider.getsockname()[1]}/v1") as gateway,
        closing(HTTPConnection(urlsplit(gateway.base_url).netloc)) as client,
    ):
        client.request("POST", "/v1/chat/completions", f"{address} {'words ' * 10_000}")
        with provider.accept()[0]:
            descriptors = Path("/proc", (gateway.folder / "nginx.pid").read_text().strip(), "fd")
            spooled = [one.read_text() for one in descriptors.iterdir() if "/body/" in str(one.readlink())]
    assert [address in text for text in spooled] == [True]
