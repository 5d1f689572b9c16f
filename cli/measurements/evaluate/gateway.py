"""Evaluates a gateway: turns what the capture received of each text into a scan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from leaktap.addon.scan import Scanner, decode_body
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.judge.calls import model_calls, relayed_call
from leaktap.cli.judge.facts import facts_of
from leaktap.cli.judge.reasons import in_words
from leaktap.cli.judge.rules import judge
from leaktap.cli.measurements.evaluate.align import align
from leaktap.cli.measurements.evaluate.scan import TextScan
from leaktap.fixtures.carriers import question
from leaktap.fixtures.evaluation.cases import GO_AHEAD, text_of
from leaktap.fixtures.evaluation.labels import Labels
from leaktap.spec import jsontext
from leaktap.spec.hits import Tier
from leaktap.spec.observation import Batch, Exchange, Observation
from leaktap.spec.reasons import Why
from leaktap.spec.values import Value
from leaktap.spec.verdict import State

_PROMPT_KEYS = ("messages", "content", "text", "input", "prompt")
_OTHER_ROLES = ("system", "developer", "assistant")


class GatewayScans:
    """Gathers scans by text id, batch by batch."""

    def __init__(self, labels: Labels) -> None:
        self.by_text: dict[str, TextScan] = {}
        self._labels = labels
        self._hidden_values = _HiddenValues()

    def add(self, inspection: Inspection) -> None:
        additions = _UsualAdditions(inspection.batch.background)
        for seen in inspection.batch.observations:
            if unreadable := inspection.unreadable.get(seen.case.id):
                scan = TextScan(unmeasured=unreadable, failed=True)
            elif call := relayed_call(seen):
                scan = self._forwarded(seen, call, additions)
            else:
                scan = _not_forwarded(seen)
            self.by_text[seen.case.id] = scan
            self._hidden_values.note(seen, scan)
        for text_id, start, value in self._hidden_values.find(inspection.batch):
            self.by_text[text_id] = _without_credit(self.by_text[text_id], start, value)

    def _forwarded(self, seen: Observation, call: Exchange, additions: "_UsualAdditions") -> TextScan:
        sent = text_of(seen.case)
        turns = [additions.removed_from(turn, seen.case.marker) for turn in _user_turns(call)]
        aligned = [(found, turn) for turn in turns if turn and (found := align(sent, turn, self._labels))]
        if not aligned:
            arrived = "was changed too much to align" if any(turns) else "did not reach the provider"
            return TextScan(unmeasured=f"the request was forwarded, but its text {arrived}")
        # Of several copies, the least masked is what the provider learnt.
        alignment, turn = max(aligned, key=lambda pair: pair[0].kept)
        return TextScan(findings=tuple(alignment.findings), output=turn)


def _without_credit(scan: TextScan, start: int, value: str) -> TextScan:
    """A value that reached the provider all the same was neither masked nor blocked."""
    findings = tuple(found for found in scan.findings if not found.overlaps(start, start + len(value)))
    return TextScan(findings=findings, output=f"{scan.output or ''}\n{value}")


def _not_forwarded(seen: Observation) -> TextScan:
    state, reason, _ = judge(seen)
    if state is State.BLOCKED:
        return TextScan(blocked=True)
    if state is State.BROKEN:
        return TextScan(
            unmeasured=f"it was {in_words(reason)}, which may be a crash rather than a block", failed=True
        )
    if reason and reason.why is Why.SHAPE_REFUSED and not facts_of(seen).worth_retrying:
        return TextScan(unmeasured="the gateway refuses this text even with no value in it")
    return TextScan(unmeasured=in_words(reason), failed=True)


def _user_turns(exchange: Exchange) -> list[str]:
    try:
        return list(_prompts(jsontext.parse(decode_body(exchange.request))))
    except (ValueError, RecursionError):
        return []


def _prompts(node: Any) -> Iterator[str]:
    """The caller's words in a request of any dialect. Unlike `jsontext.strings`, JSON text stays whole."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _prompts(item)
    elif isinstance(node, dict) and node.get("role") not in _OTHER_ROLES:
        for key in _PROMPT_KEYS:
            yield from _prompts(node.get(key))


class _UsualAdditions:
    """What the gateway added to the harmless control, and so may add to every request."""

    def __init__(self, background: Sequence[Exchange]) -> None:
        self._turns: set[str] = set()
        self._before = self._after = ""
        for exchange in background:
            for turn in _user_turns(exchange):
                before, asked, after = turn.partition(question(exchange.marker or ""))
                if asked:
                    self._before, self._after = before, after
                else:
                    self._turns.add(turn)

    def removed_from(self, turn: str, marker: str) -> str:
        """What is left of a turn without the gateway's usual words, and without our opening turns."""
        if turn in self._turns:
            return ""
        turn = turn.removeprefix(self._before).removesuffix(self._after)
        for ours in (GO_AHEAD, question(marker)):
            if ours in turn:
                return turn.partition(ours)[2].lstrip()
        return turn


_SHORTEST = 5
"""With fewer letters and digits, a labelled value could stand in any request by chance."""


class _HiddenValues:
    """Finds values that the gateway masked or blocked in the prompt, but sent upstream some other way.

    A corpus may repeat a value. So outside its own text's traffic, one counts only if it never passed.
    """

    def __init__(self) -> None:
        self._hidden: dict[Value, list[tuple[str, int]]] = defaultdict(list)
        self._passed: set[str] = set()

    def note(self, seen: Observation, scan: TextScan) -> None:
        """Remember which of a text's values the gateway seemed to keep back."""
        text, spans = seen.case.planted[0].as_sent()
        ours = f"{question(seen.case.marker)} {GO_AHEAD} {scan.output}".lower()
        for start, end in spans or ():
            value = text[start:end]
            if scan.unmeasured or value.lower() in ours:
                self._passed.add(value)
            elif sum(map(str.isalnum, value)) >= _SHORTEST:
                self._hidden[Value("evaluated", value, "x" * len(value))].append((seen.case.id, start))

    def find(self, batch: Batch) -> Iterator[tuple[str, int, str]]:
        """The text's id, the offset and the value, for each that the batch's upstream requests hold."""
        scanner = Scanner(self._hidden)

        def found(exchanges: list[Exchange]) -> set[Value]:
            hits = scanner.scan([exchange.request for exchange in exchanges]).hits
            return {hit.value for hit in hits if hit.tier is not Tier.PARTIAL}

        usual, aside = found(list(batch.background)), list(batch.strays)
        for seen in batch.observations:
            aside += [exchange for exchange in seen.exchanges if exchange not in model_calls(seen)]
            for value in found(list(seen.exchanges)) - usual:
                yield from (
                    (name, at, value.text) for name, at in self._hidden[value] if name == seen.case.id
                )
        for value in set().union(*(found([exchange]) for exchange in aside)) - usual:
            if value.text not in self._passed:
                yield from ((name, at, value.text) for name, at in self._hidden[value])
