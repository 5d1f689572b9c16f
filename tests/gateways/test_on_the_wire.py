"""The findings that results.md names, seen again without leaktap: by a plain client and a mock provider."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from gateways import mock
from gateways.launch import MODEL, running
from gateways.probes import EMAIL, FORM_HEADERS, PROBES, upload_form

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

_EVERYWHERE = {"file name", "image address", "attachment", "document"}
_REPLY_FIELDS = {"annotation", "transcript", "reasoning", "upstream error"}
_WORD_BOUNDARIES = {"file name", "link", "json escape", "italic", "cjk"}
_IN_REPLIES = {"file name in a reply", "link in a reply", "italic in a reply", "cjk in a reply"}
_LITELLM = {
    *(_EVERYWHERE | _REPLY_FIELDS),
    *("earlier reasoning", "message name", "tool description", "user field", "result on /responses"),
    *("token counting", "input tokens", "moderation", "image prompt", "upload", "refusal"),
    *("stream on /responses", "upstream header", "error in the log", "completion model"),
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


def deleted_files():
    """The contents of the deleted files that this test's servers still hold open."""
    folders = [Path("/proc", str(child.pid), "fd") for child in psutil.Process().children()]
    descriptors = [one for folder in folders for one in folder.iterdir() if one.is_file()]
    return [one.read_text() for one in descriptors if str(one.readlink()).endswith("(deleted)")]


@pytest.mark.parametrize(("name", "words"), [("nginx", 10_000), ("litellm-plain", 1)])
def test_a_long_request_or_a_batch_file_is_spooled_to_disk(name, words):
    """The file is deleted at once, and stays open until the provider answers. This one never does."""
    message = {"role": "user", "content": f"{EMAIL} {'words ' * words}"}
    body = {"model": MODEL, "messages": [message]}
    line = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body}
    with (
        socket.create_server(("127.0.0.1", 0)) as provider,
        running(name, f"http://127.0.0.1:{provider.getsockname()[1]}/v1") as gateway,
        closing(HTTPConnection(urlsplit(gateway.base_url).netloc)) as client,
    ):
        headers = FORM_HEADERS | {"Authorization": f"Bearer {gateway.key}"}
        client.request("POST", "/v1/files", upload_form(MODEL, "batch", "a.jsonl", json.dumps(line)), headers)
        provider.settimeout(mock.WAIT_SECONDS)
        with provider.accept()[0]:
            assert any(EMAIL in text for text in deleted_files())
