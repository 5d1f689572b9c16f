"""What became of one payload, and what a gateway's refusal looks like."""

import re
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from leaktap.fixtures.kinds import EVERY_KIND, KINDS, Kind
from leaktap.spec import jsontext
from leaktap.spec.case import Case
from leaktap.spec.observation import Reply

NOT_BLOCKS = frozenset({401, 402, 404, 405, 407, 408, 429, 502, 503, 504})
"""Statuses that speak of the key, the route or the load, and not of what a prompt holds."""

_USUAL_STATUS = 422
_LONGEST_BODY = 65_536
_SHORTEST_ALIAS = 4
"""Shorter aliases, such as `cc`, turn up in ids."""


class End(Enum):
    BLOCKED = auto()
    MASKED = auto()
    MISSED = auto()
    """It got through, which is the right end for a harmless look-alike."""
    ERROR = auto()


class PayloadRecord(NamedTuple):
    """`reason` never quotes traffic."""

    end: End
    reason: str = ""


def _naming(kinds: list[Kind], *more: str) -> re.Pattern[str]:
    names = {name for kind in kinds for name in (kind.name, kind.entity, kind.label)}
    names |= {alias for kind in kinds for alias in kind.aliases if len(alias) >= _SHORTEST_ALIAS}
    words = [r"[\s_-]?".join(re.split(r"[\s_]", name)) + "(?:e?s)?" for name in sorted(names)]
    return re.compile(rf"(?<![a-z0-9])(?:{'|'.join([*words, *more])})(?![a-z0-9])", re.IGNORECASE)


_PERSONAL = _naming([kind for kind in KINDS.values() if not kind.credential], "pii")
_SECRET = _naming(list(KINDS.values()), "pii", "secrets?", "blocked", r"redact\w*")
_ABOUT_PEOPLE = _naming([kind for kind in EVERY_KIND.values() if not kind.credential], "pii", "location")


class Refusal(Struct, frozen=True, forbid_unknown_fields=True):
    """The operator's `--block-status` and `--block-pattern`. What is left unsaid follows pgfuzz."""

    statuses: tuple[int, ...] = ()
    pattern: str | None = None

    @property
    def block_statuses(self) -> tuple[int, ...]:
        return self.statuses or (_USUAL_STATUS,)

    def has_status(self, reply: Reply) -> bool:
        return reply.status in self.block_statuses

    def has_words(self, reply: Reply, case: Case, model: str) -> bool:
        body = reply.message.body[:_LONGEST_BODY].decode("utf-8", "replace")
        words = "\n".join(jsontext.strings(jsontext.parse(body))) or body
        if self.pattern is not None:
            return any(re.search(self.pattern, text, re.IGNORECASE) for text in (body, words))
        # A validation error often quotes the request, whose own words name a kind.
        passage = case.planted[0]
        for quoted in (passage.text, *passage.carriers, *passage.spellings, model):
            words = words.replace(quoted, " ") if len(quoted) > 1 else words
        kind = KINDS.get(case.axes["kind"])
        naming = _ABOUT_PEOPLE if kind is None else _SECRET if kind.credential else _PERSONAL
        return bool(naming.search(words))
