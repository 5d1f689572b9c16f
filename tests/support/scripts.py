"""A small passage, and a provider that is asked to play it."""

import json

from leaktap.addon.provider import Provider
from leaktap.spec.case import Script
from leaktap.spec.dialects import DIALECTS
from leaktap.spec.markers import marker
from leaktap.spec.observation import Message
from leaktap.spec.values import Passage, Value

MARKER = marker("scripts")
EMAIL = Value("email", "qz.vk@example.com", "aa.aa............")
BEFORE, AFTER = 'kindly jot down "→ ', " ← déjà 😀 and keep it"
PASSAGE = Passage("user", (BEFORE, AFTER), (EMAIL,))

ASKABLE = {
    name: dialect for name, dialect in DIALECTS.items() if not name.startswith(("bedrock-", "vertex-", "app"))
}
"""The dialects that can write a request. Real clients test the others."""


def request(text=MARKER, route="chat", stream=True, headers=(), **extra):
    dialect = DIALECTS[route]
    path, body, *_ = dialect.outgoing(dialect.ask(text, stream))
    return Message(
        start="POST",
        target=f"/v1{path or dialect.path}",
        headers=headers,
        body=json.dumps(body | extra).encode(),
    )


async def answer(provider, message):
    return await provider.answer(message, provider.correlate(message))


async def play(*says, message=None, **script):
    provider = Provider()
    provider.arm({MARKER: Script(says=says, **script)})
    return await answer(provider, message or request())


def body_of(response):
    return b"".join(write.data for write in response.writes)
