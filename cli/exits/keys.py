"""The gateway's own provider keys. The capture sees them, and no other exit should."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qs, urlsplit

from leaktap.addon.flows.credentials import Masker
from leaktap.addon.provider.receipts import ISSUED
from leaktap.addon.provider.side_routes import answer_side_route
from leaktap.addon.scan.compression import decoded_or_raw
from leaktap.spec.exits import KeyLeak
from leaktap.spec.observation import Batch, Exchange, Message
from leaktap.spec.verdict import ExitName

_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
_SHARED_LOGINS = ("x-amz-security-token", "proxy-authorization", ":connect-proxy-authorization")
"""All of AWS takes one token, and the capture's own token is both its provider key and its proxy login."""

_KEY = re.compile(r"(?i:bearer +)?(\S{16,4096})")
"""A shorter one is a dummy such as `sk-test`, and may be any word in a log."""

_MOST_KEYS = 64


class ProviderKeys:
    """`callers` are the keys that leaktap sends. One that the gateway only passes on is not its own."""

    def __init__(self, callers: Iterable[str]) -> None:
        self._not_own = {ISSUED, *(key.rpartition(" ")[2] for key in callers)}
        self._keys: set[str] = set()
        self._providers: set[str] = set()
        self._finder = Masker(())

    def __bool__(self) -> bool:
        return bool(self._keys)

    def are_in(self, data: bytes) -> bool:
        """Whether `data` holds a key: plain, escaped, or in hex or base64."""
        return bool(self._keys) and self._finder.data(data) is not data

    def learn(self, batch: Batch) -> None:
        # A case may plant a value in any header.
        plain = [seen for seen in batch.observations if not seen.case.headers]
        sent = (*batch.background, *(exchange for seen in plain for exchange in seen.exchanges))
        calls = [exchange for exchange in sent if exchange.answer and exchange.answer.dialect]
        self._providers |= {call.origin for call in calls}
        found = {key for call in calls for key in _keys_of(call.request)} - self._not_own - self._keys
        if found and len(self._keys) < _MOST_KEYS:
            self._keys |= set(sorted(found)[:_MOST_KEYS])
            self._finder = Masker(self._keys)

    def leaks_in(self, batch: Batch) -> Iterator[KeyLeak]:
        """The replies and the requests to other hosts that hold a key."""
        for seen in batch.observations if self._keys else ():
            if any(self._is_in_message(reply.message, ()) for reply in seen.replies):
                yield KeyLeak(ExitName.CALLER, case=seen.case.id)
        for stray in filter(self._goes_elsewhere, batch.strays if self._keys else ()):
            logins = _HEADERS if self._is_the_providers(stray) else ()
            if self._is_in_message(stray.request, (*logins, *_SHARED_LOGINS)):
                yield KeyLeak(ExitName.HOST, urlsplit(stray.origin).netloc)

    def _goes_elsewhere(self, exchange: Exchange) -> bool:
        return exchange.to_other_host and not exchange.trusted and exchange.origin not in self._providers

    def _is_the_providers(self, exchange: Exchange) -> bool:
        """A provider's other services may take the same key, and so does its list of models."""
        is_routine = answer_side_route(exchange.request, {}).status == 200
        return is_routine or _domain(exchange.origin) in map(_domain, self._providers)

    def _is_in_message(self, message: Message, but_in: tuple[str, ...]) -> bool:
        texts = [value for name, value in message.headers if name.lower() not in but_in]
        body = decoded_or_raw(message)
        return self.are_in(body) or self.are_in("\n".join([message.target, *texts]).encode(errors="replace"))


def _domain(origin: str) -> list[str]:
    return (urlsplit(origin).hostname or "").split(".")[-2:]


def _keys_of(request: Message) -> Iterator[str]:
    offered = [*map(request.header, _HEADERS), *parse_qs(request.target.partition("?")[2]).get("key", ())]
    return (match[1] for text in offered if (match := _KEY.fullmatch(text)))
