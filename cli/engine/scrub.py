"""Taking the credentials out of a batch, while every planted value and every result stays."""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from leaktap.addon.flows.credentials import Masker, in_address, learn
from leaktap.addon.scan import Scanner
from leaktap.cli.judge.calls import upstream_strings
from leaktap.cli.judge.facts import facts_of
from leaktap.cli.options.settings import SURELY_SECRET, Settings
from leaktap.fixtures import harmless
from leaktap.spec import jsontext
from leaktap.spec.observation import Batch, Exchange, Message, Observation
from leaktap.spec.values import Value

_MOST_TRIALS = 64
_REMEMBERED = 6000
_NO_CASE = harmless.control("chat", "")


class Scrubber:
    """Scrubs batches in the order they ran. It remembers the latest values, which may yet come late."""

    def __init__(self) -> None:
        self._values: deque[Value] = deque()

    def scrub(self, batch: Batch, settings: Settings) -> Batch:
        self._known = settings.target.secrets
        cases = [seen.case for seen in batch.observations]
        now = {value for case in cases for value in (*case.own_values, *case.injected_values)}
        while len(self._values) > _REMEMBERED:
            self._values.popleft()
        self._values += now
        values = set(self._values)
        self._scanner = Scanner(values)
        # The gateway had seen no value when it sent these, so what looks secret in them is its own.
        own = {secret for exchange in batch.background for secret in learn(exchange.request)}
        keys = {settings.target.key, settings.target.other_key, settings.capture_token, *own}
        self._sure = {secret for secret in keys if len(secret) >= SURELY_SECRET}
        self._masker = Masker(self._known | own | self._learn(batch, values))
        return Batch(
            observations=tuple(map(self._observation, batch.observations)),
            strays=tuple(map(self._lone, batch.strays)),
            background=tuple(map(self._lone, batch.background)),
            sightings=batch.sightings,
        )

    def _learn(self, batch: Batch, values: Iterable[Value]) -> set[str]:
        """What looks secret in the rest, unless it holds a planted value or is part of one."""
        found = {secret for exchange in batch.strays for secret in learn(exchange.request)}
        for seen in batch.with_twins():
            names = {name for node in jsontext.objects(seen.case.body) for name in node}
            for message in _messages(seen):
                found |= learn(message, names)
        sent = [
            *batch.strays,
            *batch.background,
            *(one for seen in batch.with_twins() for one in seen.exchanges),
        ]
        for exchange in sent:
            if not (exchange.answer and exchange.answer.dialect):
                found |= in_address(exchange.request)
        planted = "\n".join(value.text for value in values)
        return {secret for secret in found if secret not in planted and not self._holds_value(secret)}

    def _holds_value(self, text: str) -> bool:
        return bool(self._scanner.scan([Message(unparsed=text.encode("latin-1", "replace"))]).hits)

    def _lone(self, exchange: Exchange) -> Exchange:
        return self._observation(Observation(case=_NO_CASE, exchanges=(exchange,))).exchanges[0]

    def _observation(self, seen: Observation) -> Observation:
        """Mask everything. If that changes what the traffic shows, spare the few that make it so."""
        masker = self._masker
        if seen.twin:
            seen = replace(seen, twin=self._observation(seen.twin))
        masker.met = set()
        masked = self._masked(seen, spared=set())
        doubtful = masker.met - self._sure
        if not doubtful or self._evidence(masked) == (evidence := self._evidence(seen)):
            return masked
        spared = set(doubtful)
        likeliest = sorted(doubtful, key=lambda secret: (secret not in self._known, -len(secret), secret))
        for secret in likeliest[:_MOST_TRIALS]:
            if self._evidence(self._masked(seen, spared - {secret})) == evidence:
                spared.remove(secret)
        return self._masked(seen, spared.intersection(likeliest[:_MOST_TRIALS]))

    def _masked(self, seen: Observation, spared: set[str]) -> Observation:
        masker = self._masker
        masker.spared = spared
        replies = (
            replace(reply, message=masker.message(reply.message), detail=masker.text(reply.detail))
            for reply in seen.replies
        )
        return replace(seen, replies=tuple(replies), exchanges=tuple(map(self._exchange, seen.exchanges)))

    def _exchange(self, exchange: Exchange) -> Exchange:
        masker, answer = self._masker, exchange.answer
        return replace(
            exchange,
            request=masker.message(exchange.request),
            response=exchange.response and masker.message(exchange.response),
            answer=answer
            and replace(answer, said={at: masker.text(text) for at, text in answer.said.items()}),
        )

    def _evidence(self, seen: Observation) -> object:
        """All that scoring may read: the hits, the facts, and what stands in each value's place."""
        case, facts = seen.case, facts_of(seen)
        requests, replies = [one.request for one in seen.exchanges], [one.message for one in seen.replies]
        scans = (
            self._scanner.scan(requests, case.own_values),
            self._scanner.scan(replies, case.injected_values),
        )
        hits = [{replace(hit, excerpt="", chance=0.0) for hit in scan.hits} for scan in scans]
        strings = [text for exchange in seen.exchanges for text in upstream_strings(exchange)]
        passages = [passage.find(strings) for passage in case.planted]
        problems = [scan.problems for scan in scans]
        return hits, problems, passages, facts.course, facts.reason


def _messages(seen: Observation) -> list[Message]:
    return [*(exchange.request for exchange in seen.exchanges), *(reply.message for reply in seen.replies)]
