"""The scanner's stated limits, and the account of one scan against them."""

from functools import cached_property

from leaktap.spec.documents import DocumentReader
from leaktap.spec.limits import MAX_BODY_BYTES, MIB

MAX_DEPTH = 12
"""Decoding steps, one inside another."""

MAX_NESTING = 200
"""Levels of JSON in one document."""

MAX_FIELDS = 1_000_000
"""Fields, lines or events in one body."""

MAX_DECODED_BYTES = 4 * MAX_BODY_BYTES
"""Everything that decoding produces in one scan."""

TOO_DEEP = f"a field is encoded more than {MAX_DEPTH} layers deep"
TOO_NESTED = f"JSON is nested more than {MAX_NESTING} levels deep"
TOO_MANY_FIELDS = f"a body has more than {MAX_FIELDS:,} fields"
TOO_EXPANSIVE = f"compressed data expands to more than {MAX_BODY_BYTES // MIB} MiB"
TOO_MUCH = f"decoding produces more than {MAX_DECODED_BYTES // MIB} MiB"

# So that countless tiny pieces run out of budget too.
_OVERHEAD = 128


class Budget:
    """What one scan may still decode, and why any part went uninspected."""

    def __init__(self) -> None:
        self.left = MAX_DECODED_BYTES
        self.problems: list[str] = []

    @cached_property
    def documents(self) -> DocumentReader:
        """The reader whose limits all the documents of this scan share."""
        return DocumentReader()

    def report(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)

    def spend(self, size: int) -> bool:
        """Whether `size` more bytes are within the limit."""
        self.left -= size + _OVERHEAD
        if self.left < 0:
            self.report(TOO_MUCH)
        return self.left >= 0
