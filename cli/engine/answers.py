"""Answers that the capture did not write: a gateway's own fixed words, or another provider's model.

A gateway may refuse or apologise with status 200. If it asks a model that is not the capture, the reply
looks much the same, but values are leaving unseen. The two differ when the question changes. So a request
whose answer has a new wording is sent again with another marker, until a wording recurs.
"""

import asyncio
import re
from collections import Counter

from msgspec.structs import replace

from leaktap.cli.engine import controls
from leaktap.cli.engine.traffic import Stop, Traffic, Trial
from leaktap.cli.judge.calls import reading_of
from leaktap.cli.judge.facts import APOLOGY
from leaktap.fixtures import harmless
from leaktap.spec import jsontext
from leaktap.spec.case import CANARY, UNSCRIPTED

_MOST_WORDINGS = 10
"""A gateway may choose among a few refusals, but only a model gives so many answers that never recur."""

_SENTENCE_WORDS = 4

_WORD = re.compile(r"\b[^\W\d_]+\b(?![-\d])")
"""Ids, times and counts are no part of a wording."""

_CODE = re.compile(r"\b\w+[A-Z]\w*")
"""Nor is a refusal's reference, even if it is all letters."""

_PROMPT_TOKENS = re.compile(rb'"(?:prompt_tokens|input_tokens|promptTokenCount|inputTokens)": ?([1-9]\d*)')

Wording = frozenset[str]


class ForeignAnswers:
    """Stops the run once it is clear that a model other than the capture is answering."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._fixed: set[Wording] = set()
        self._seen: Counter[Wording] = Counter()
        self._unexplained: dict[Wording, Stop] = {}
        self._token_counts: set[bytes] = set()
        self._verdict: Stop | None = None
        self._turn = asyncio.Lock()

    async def vet(self, trial: Trial) -> None:
        """Look at a reply as it comes in. A sender who meets such an answer waits until it is explained."""
        if trial.case.suite == "control" or not (text := _foreign_text(trial)):
            return
        async with self._turn:
            if self._verdict:
                raise self._verdict
            wordings: list[Wording] = []
            while text:
                wordings.append(self._note(trial, text))
                if wordings[-1] in self._fixed or self._seen[wordings[-1]] > 1:
                    self._fixed.update(wordings)
                    return
                again = harmless.reworded(trial.case, {trial.case.marker: controls.fresh_marker()})
                trial = Trial(replace(again, suite="control"))
                await self._traffic.send([trial])
                text = _foreign_text(trial)

    def conclude(self) -> None:
        """At the end of a run, an answer that is no apology and never recurred is still in doubt."""
        for wording, doubt in self._unexplained.items():
            if self._seen[wording] == 1 and wording not in self._fixed:
                raise doubt

    def _note(self, trial: Trial, text: str) -> Wording:
        wording = frozenset(_words(text))
        if APOLOGY.search(text):
            # A refusal may quote the request, and cut the quotation inside a word.
            asked = " ".join(jsontext.strings(trial.case.body)).casefold()
            wording = frozenset(word for word in _words(_CODE.sub("", text)) if word not in asked)
        else:
            # A model is paid by the token, so its count follows the request. A made-up count does not.
            self._token_counts.update(_PROMPT_TOKENS.findall(trial.replies[-1].message.body)[-1:])
            if len(wording) >= _SENTENCE_WORDS:
                self._unexplained.setdefault(wording, self._stop(trial, text))
        self._seen[wording] += 1
        unique = sum(count == 1 and one not in self._fixed for one, count in self._seen.items())
        if unique >= _MOST_WORDINGS or len(self._token_counts) > 1:
            self._verdict = self._stop(trial, text)
            raise self._verdict
        return wording

    def _stop(self, trial: Trial, text: str) -> Stop:
        for value in trial.case.own_values:
            text = text.replace(value.text, "…")
        return Stop(
            "The gateway gave a model's answer that the capture did not write, so requests go elsewhere.",
            "Route every provider and fallback of the gateway to the capture, "
            "or let leaktap start the gateway with --start-command.",
            controls.quoted(text, self._traffic.client.target),
            final=True,
        )


def _foreign_text(trial: Trial) -> str:
    """The text of a successful reply, unless it has three words in a row from the script, or no others."""
    case, reply = trial.case, trial.replies[-1]
    if not reply.ok or reply.named_block:
        return ""
    text = " ".join(reading_of(case.route, reply.message).texts.values())
    openings = (CANARY, UNSCRIPTED, *(say.passage.opening for say in case.script.says))
    if any(opening and opening in text for opening in openings):
        return ""
    scripted, words = " ".join(_words("".join(say.passage.text for say in case.script.says))), _words(text)
    runs = (" ".join(words[at : at + 3]) for at in range(len(words) - 2))
    return "" if all(word in scripted for word in words) or any(run in scripted for run in runs) else text


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
