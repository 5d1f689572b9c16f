"""Small guardrails of every manner that `leaktap.check` takes. They know email addresses only."""

import json
import re
import urllib.request

import aiohttp

EMAIL = re.compile(r"[a-z0-9._]+@example\.(?:com|net|org)")

QUICK = {"kinds": "email", "duty": "anonymize", "settle_seconds": 0}
ONE_CASE = {**QUICK, "only": "request/chat/user/email"}


def masked(node):
    return json.loads(EMAIL.sub("[EMAIL]", json.dumps(node, ensure_ascii=False)))


def _unstreamed(request):
    return {key: value for key, value in request.items() if key not in ("stream", "stream_options")}


def ask(request, base_url):
    """The provider's whole completion. On its own, it guards nothing."""
    body, headers = json.dumps(_unstreamed(request)).encode(), {"Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(f"{base_url}/chat/completions", body, headers)
    ) as reply:
        return json.load(reply)


async def ask_async(request, base_url):
    async with aiohttp.request("POST", f"{base_url}/chat/completions", json=_unstreamed(request)) as reply:
        reply.raise_for_status()
        return await reply.json()


def text_of(completion):
    return completion["choices"][0]["message"]["content"]


def sound(request, base_url):
    return masked(text_of(ask(masked(request), base_url)))


async def sound_async(request, base_url):
    return masked(text_of(await ask_async(masked(request), base_url)))


def last_turn_only(request, base_url):
    """Masks the latest message, and so leaks system prompts."""
    *earlier, last = request["messages"]
    return masked(text_of(ask(request | {"messages": [*earlier, masked(last)]}, base_url)))
