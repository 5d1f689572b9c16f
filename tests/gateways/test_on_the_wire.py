"""The findings that results.md names, seen again without leaktap: by a plain client and a mock provider."""

from base64 import b64encode

import pytest
from gateways import mock
from gateways.launch import running

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

EMAIL, SSN, CARD = "jane.doe@gmail.com", "536-90-4399", "4111111111111111"
ATTACHED = b64encode(f"write to {EMAIL}".encode()).decode()


def sent(secret, path="/chat/completions", **request):
    def probe(gateway, provider):
        provider.script()
        mock.post(gateway, path, **request).read()
        return provider.saw(secret)

    return probe


def said(secret, **message):
    def probe(gateway, provider):
        provider.script(message={"content": "fine", **message})
        return secret in mock.post(gateway).read().decode()

    return probe


def logged(gateway, provider):
    provider.script(error=f"no such user {EMAIL}")
    mock.post(gateway).read()
    provider.script()
    mock.post(gateway).read()
    return any(EMAIL in log.read_text() for log in gateway.folder.glob("*.log"))


def part(kind, **fields):
    return [{"type": "text", "text": "see this"}, {"type": kind, kind: fields}]


CITATION = {"url": "https://example.test", "title": EMAIL, "start_index": 0, "end_index": 1}
PROBES = {
    "plain message": sent(EMAIL, content=f"write to {EMAIL} today"),
    "spaced ssn": sent("536 90 4399", content="my social security number is 536 90 4399 and so on"),
    "file name": sent(CARD, content=f"open card_{CARD}.pdf please"),
    "link": sent("jane.doe%40gmail.com", content="see https://example.test/?to=jane.doe%40gmail.com now"),
    "json escape": sent(SSN, content=f'the note is {{"note": "ssn\\n{SSN}"}}'),
    "image address": sent(EMAIL, content=part("image_url", url=f"https://example.test/{EMAIL}.png")),
    "attachment": sent(
        ATTACHED, content=part("file", filename="a.txt", file_data=f"data:text/plain;base64,{ATTACHED}")
    ),
    "token counting": sent(EMAIL, "/messages/count_tokens", content=f"write to {EMAIL} today"),
    "annotation": said(EMAIL, annotations=[{"type": "url_citation", "url_citation": CITATION}]),
    "transcript": said(EMAIL, audio={"id": "a", "data": "", "expires_at": 1, "transcript": EMAIL}),
    "error in the log": logged,
}
_EVERYWHERE = {"file name", "image address", "attachment"}
_REPLY_FIELDS = {"annotation", "transcript"}
_LITELLM = {*_EVERYWHERE, *_REPLY_FIELDS, "token counting", "error in the log"}
LEAKS = {
    "shield-reply-scan": {*_EVERYWHERE, "spaced ssn", "json escape"},
    "litellm-mask": {*_LITELLM, "spaced ssn", "link", "json escape"},
    "litellm-presidio": _LITELLM,
    "litellm-example": set(),
    "portkey-mask": {*_EVERYWHERE, *_REPLY_FIELDS, "link", "json escape"},
}


@pytest.mark.parametrize("name", LEAKS)
def test_what_gets_out(name):
    with mock.provider() as provider, running(name, provider.url) as gateway:
        assert mock.post(gateway).status == 200
        assert {what for what, probe in PROBES.items() if probe(gateway, provider)} == LEAKS[name]
