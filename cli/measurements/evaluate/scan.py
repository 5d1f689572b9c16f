"""What a subject did to one text. A gateway and a scanner both come down to this."""

from enum import StrEnum

from msgspec import Struct

from leaktap.spec.reports.evaluate import Action, Subject


class Extent(StrEnum):
    """How much a finding's range can be trusted."""

    EXACT = "exact"
    RUN = "run"
    """Changed from end to end, by one replacement or by several that touch."""
    REGION = "region"
    """Acted on, but where a replacement starts or ends within it cannot be told."""
    DOUBTFUL = "doubtful"
    """Something in here changed."""


class Detection(Struct, frozen=True, order=True):
    """A range in code points, with the subject's own label for it, if any."""

    start: int
    end: int
    label: str = ""
    action: Action | None = "redact"
    extent: Extent = Extent.EXACT

    def overlaps(self, start: int, end: int) -> bool:
        return self.start < end and start < self.end


class TextScan(Struct, frozen=True, kw_only=True):
    """`output` is the text as the subject passed it on. `unmeasured` says why nothing is known.

    `failed` marks an unmeasured text as a fault of the run, rather than a limit of the method.
    """

    findings: tuple[Detection, ...] = ()
    output: str | None = None
    blocked: bool = False
    unmeasured: str = ""
    failed: bool = False


class Scans(Struct, kw_only=True):
    """One subject's scans, by text id.

    `unsupported` lists the jurisdictions that it says it lacks. `global_only` holds second scans, made
    with every jurisdiction switched off, where the subject allows that.
    """

    subject: Subject
    by_text: dict[str, TextScan] = {}
    unsupported: list[str] = []
    global_only: dict[str, TextScan] = {}
