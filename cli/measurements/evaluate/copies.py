"""Finding the values that a gateway masked or blocked in the prompt, and sent upstream some other way."""

from collections import defaultdict
from collections.abc import Iterator

from leaktap.addon.scan import Scanner
from leaktap.cli.judge.calls import model_calls
from leaktap.cli.measurements.evaluate.scan import TextScan
from leaktap.fixtures.carriers import question
from leaktap.fixtures.evaluation.cases import GO_AHEAD
from leaktap.spec.hits import Tier
from leaktap.spec.observation import Batch, Exchange, Observation
from leaktap.spec.values import Value

_SHORTEST = 5
"""With fewer letters and digits, a labelled value could stand in any request by chance."""


class Copies:
    """A corpus may repeat a value, so outside its own text's traffic it counts only if it never passed."""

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
