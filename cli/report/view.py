"""The view model: what a report says, apart from how it is drawn.

Each measurement has one function that turns its report into a `View`. The terminal, Markdown and HTML
renderers draw any view, and know nothing of measurements. Every string is plain text, which they escape.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from leaktap.spec.observation import Problem
from leaktap.spec.reports.common import ProblemInfo
from leaktap.spec.text import counted

Tone = Literal["", "bad", "warn", "good", "accent", "unsure", "dim"]

_TONES: dict[Tone, tuple[str, ...]] = {
    "bad": ("leak", "fail", "critical", "high", "new", "failing", "expired"),
    "warn": ("broken", "check failed", "no-leak-profile-not-met", "medium", "accepted", "known", "unread"),
    "good": ("clean", "pass", "contained"),
    "accent": ("blocked", "trusted", "provisional"),
    "dim": ("not applicable", "not watched"),
}


@dataclass(frozen=True)
class Span:
    """Styled words. On the page, `link` is the number of a card, and `hint` explains a mark."""

    text: str
    tone: Tone = ""
    style: Literal["", "strong", "code", "badge", "mark"] = ""
    link: int | None = None
    hint: str = ""


@dataclass(frozen=True)
class Bar:
    """Counts drawn end to end. Only the page draws it, so the text beside it must give the figures."""

    parts: Sequence[tuple[int, Tone]]
    total: int


@dataclass(frozen=True)
class Interval:
    """A share between its bounds, with a line at any threshold. Only the page draws it."""

    point: float
    lower: float
    upper: float
    tone: Tone = "accent"
    threshold: float | None = None


Inline = str | Span | Bar | Interval
Text = Inline | Sequence[Inline]


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Command:
    """A shell command, which is never wrapped, so that it can be copied whole."""

    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass
class Facts:
    """Labels with text beside them. A row with no text is left out."""

    rows: Sequence[tuple[str, Text]]

    def __post_init__(self) -> None:
        self.rows = [row for row in self.rows if row[1]]


@dataclass(frozen=True)
class Table:
    """The last row of a `summed` table is the total. The cells of a `matrix` are marks.

    `inside` has what each row opens to on the page, if the rows open.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[Text]]
    style: Literal["", "summed", "matrix"] = ""
    inside: Sequence[Sequence["Block"]] = ()


@dataclass(frozen=True)
class Strip:
    """A value's characters, with a mark for the cut after each."""

    label: str
    shape: str
    marks: Sequence[Span]
    caption: str


@dataclass(frozen=True)
class Card:
    """One of several like things, such as causes. `inside` is folded away, or waits for `--verbose`."""

    title: Text
    blocks: Sequence["Block"]
    inside: Sequence["Block"] = ()
    tone: Tone = ""
    number: int | None = None


Block = Paragraph | Command | Bullets | Facts | Table | Strip | Card


@dataclass(frozen=True)
class Section:
    """The terminal shows a `lead`, and a section that is a `detail`, only with `--verbose`."""

    title: str
    blocks: Sequence[Block]
    lead: str = ""
    detail: bool = False


@dataclass(kw_only=True)
class View:
    """`head` stands beside the headline. So does `gate`, except on the terminal, where it comes last.

    Only `--verbose` prints the lines of the `log`, above all else, so they are made lazily.
    """

    subject: str
    target: str
    headline: Span
    reason: str
    head: list[Block] = field(default_factory=list)
    gate: Text = ""
    sections: list[Section] = field(default_factory=list)
    log: Iterable[Text] = ()

    def add(self, title: str, blocks: Iterable[Block], lead: str = "", detail: bool = False) -> None:
        """Add a section, unless it has nothing to say. The details stay below all other sections."""
        if kept := filled(blocks):
            self.sections.append(Section(title, kept, lead, detail))
            self.sections.sort(key=lambda section: section.detail)


def filled(blocks: Iterable[Block]) -> list[Block]:
    """Without the lists and tables that are empty."""
    empty = (Bullets([]), Facts([]), Paragraph(""))
    return [block for block in blocks if (block.rows if isinstance(block, Table) else block not in empty)]


def inlines(text: Text) -> list[Span | Bar | Interval]:
    parts = [text] if isinstance(text, Inline) else text
    return [Span(part) if isinstance(part, str) else part for part in parts]


def spans(text: Text) -> list[Span]:
    """The words of a text, without its graphics."""
    return [part for part in inlines(text) if isinstance(part, Span) and part.text]


def tone_of(word: str) -> Tone:
    """The colour of a verdict, an outcome, a state or a severity."""
    return next((tone for tone, words in _TONES.items() if word.lower() in words), "unsure")


def badge(word: str) -> Span:
    return Span(word, tone_of(word), "badge")


def code(text: str | None) -> Text:
    return Span(text, style="code") if text else ""


def dim(text: str) -> Span:
    return Span(text, "dim")


def percent(share: float | None) -> str:
    """Rounding never hides a single miss, or a single catch, in a large run."""
    if share is None:
        return "n/a"
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def moment(timestamp: str) -> str:
    return timestamp.replace("T", " ").replace("Z", " UTC")


def more(total: int, shown: int, noun: str) -> Paragraph:
    return Paragraph(
        dim(f"The JSON report holds {counted(total - shown, f'more {noun}')}.") if total > shown else ""
    )


def problem_facts(problems: Sequence[Problem | ProblemInfo], said: str = "") -> Iterator[Facts]:
    """`said` is the verdict's sentence, which is not repeated. Only a `Problem` quotes the gateway."""
    for problem in problems:
        cause = "" if problem.cause in said else problem.cause
        quotation = problem.detail if isinstance(problem, Problem) else ""
        yield Facts([("Problem", cause), ("It said", quotation), ("Fix", problem.fix)])
