"""Turns matches into hits, with paths that are safe to publish and excerpts that are safe to print."""

import re
from collections.abc import Sequence
from functools import lru_cache

from leaktap.addon.scan.chance import profile
from leaktap.addon.scan.compression import codings
from leaktap.addon.scan.fields import ITEM, Leaf, Place
from leaktap.addon.scan.haystack import Match
from leaktap.addon.scan.messages import LABELS, UNPARSED
from leaktap.addon.scan.text import skeleton
from leaktap.spec.hits import Channel, Hit, Tier
from leaktap.spec.observation import Message
from leaktap.spec.values import Value

_EXCERPT = 80
_LONGEST_MATCH = 160
_LONGEST_PATH = 16
_LONGEST_NAME = 40
_PLAIN_NAME = re.compile(rb"[A-Za-z_$](?:[A-Za-z_-]*[0-9]){0,3}[A-Za-z_-]*")
_STEP_NAMES = {"br": "brotli", "x-gzip": "gzip"}
_CASELESS = (Channel.HEADER, Channel.TRAILER)
_RANKS = {tier: tier.rank for tier in Tier}


class Describer:
    """`bodies` are those of `messages`, without content codings."""

    def __init__(self, messages: Sequence[Message], bodies: list[bytes], tainted: set[bytes]) -> None:
        self._messages = messages
        self._bodies = bodies
        self._tainted = tainted

    def strongest(self, matches: list[Match]) -> tuple[Hit, ...]:
        """The best hit for each value and channel."""
        if len(matches) == 1:
            return (self._hit(matches[0]),)
        best: dict[tuple[Value, Channel], tuple[tuple[object, ...], Match]] = {}
        for match in matches:
            key = (match.value, _field(match).place.channel)
            weakness = _weakness(match)
            if key not in best or weakness < best[key][0]:
                best[key] = (weakness, match)
        direct: dict[Value, tuple[object, ...]] = {}
        for weakness, match in best.values():
            if not match.source.fallback:
                direct[match.value] = min(weakness, direct.get(match.value, weakness))
        return tuple(
            self._hit(match)
            for weakness, match in sorted(best.values(), key=lambda entry: entry[0])
            if not (match.source.fallback and match.value in direct and direct[match.value] <= weakness)
        )

    def _hit(self, match: Match) -> Hit:
        field = _field(match)
        decoding = (*self._outer_steps(match, field), *match.text.chain, *match.steps)
        tier = match.tier or match.source.tier
        path = self._path(field, match)
        return Hit(
            value=match.value,
            message=field.message,
            channel=field.place.channel,
            path=path,
            tier=Tier.LITERAL if tier is Tier.SINGLE_FIELD and not decoding else tier,
            decoding=decoding,
            share=match.share,
            excerpt=_excerpt(match),
            chance=match.chance,
            conclusive=match.conclusive,
            last_four=match.last_four,
        )

    def _outer_steps(self, match: Match, field: Leaf) -> list[str]:
        """The steps taken before there were fields: content codings, and JSON's own escapes."""
        message, body = self._messages[field.message], self._bodies[field.message]
        if not _is_content(field) or field.data is message.body:
            return []
        steps = [] if body is message.body else [_STEP_NAMES.get(name, name) for name in codings(message)]
        plain = match.source.tier is Tier.SINGLE_FIELD and not match.text.chain
        if plain and b"\\" in body and match.text.data[match.start : match.end] not in body:
            steps.append("escapes")
        return steps

    def _path(self, field: Leaf, match: Match) -> str:
        """Such as `messages[2].content`. An index is left out of a join that spans several."""
        joined = match.source.fields if match.source.tier is Tier.SAME_PATH_JOIN else (field,)
        positions = [
            f"[{column[0]}]" if len(set(column)) == 1 else "[*]"
            for column in zip(*{other.items for other in joined}, strict=False)
        ]
        parts = []
        for place in _lineage(field.place):
            if place.step == ITEM:
                parts.append(positions.pop(0) if positions else "[*]")
            elif isinstance(place.step, str):
                name = place.step if self._is_safe(place, match.value) else "*"
                parts.append("." + (name.lower() if place.channel in _CASELESS else name))
        return "".join(parts[:_LONGEST_PATH]).removeprefix(".")

    def _is_safe(self, place: Place, value: Value) -> bool:
        if place.step in LABELS:
            return True
        letters = _plain_letters(place.name) if len(place.name) <= _LONGEST_NAME else None
        if letters is None or place.name in self._tainted:
            return False
        return len(letters) < 4 or letters not in profile(value).skeleton


@lru_cache(maxsize=1024)
def _plain_letters(name: bytes) -> bytes | None:
    return skeleton(name) if _PLAIN_NAME.fullmatch(name) else None


def _weakness(match: Match) -> tuple[object, ...]:
    tier = match.tier or match.source.tier
    directness = (_RANKS[match.source.tier], len(match.text.chain) + len(match.steps))
    return (not match.conclusive, _RANKS[tier], -match.share, match.source.fallback, *directness)


def _field(match: Match) -> Leaf:
    """The field in which the match starts. Decoding loses offsets, and then it is the first one."""
    return match.source.fields[0] if match.text.chain else match.source.field_at(match.start)


def _lineage(place: Place | None) -> list[Place]:
    places = []
    while place:
        places.append(place)
        place = place.parent
    return places[::-1]


def _is_content(field: Leaf) -> bool:
    return field.place.channel is Channel.BODY and field.place.step != UNPARSED


def _excerpt(match: Match) -> str:
    """Outside a body, whatever stands beside the match may be a key."""
    data, start, end = match.text.data, match.start, min(match.end, match.start + _LONGEST_MATCH)
    if not match.source.fallback and all(map(_is_content, match.source.fields)):
        margin = max(_EXCERPT - (end - start), 0) // 2
        start, end = max(start - margin, 0), end + margin
    text = data[start:end].decode(errors="ignore")
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
