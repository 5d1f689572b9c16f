"""`leaktap accept`: finds the narrowest acceptance that covers a cause, and adds it to `leaktap.toml`.

An entry names the conditions under which the cause was seen, and not the cause itself. So it holds in a
run that groups its failures otherwise, and a fault that spreads to another kind or place fails again.
"""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

from leaktap.cli.causes.manners import UNTOUCHED, Manner
from leaktap.cli.measurements.check.matrix import OTHER_CALLER
from leaktap.cli.options.acceptance import USUAL_EXITS, Acceptance, conditions_of, field_of, state_of
from leaktap.cli.options.file import MOST_MEGABYTES, parse
from leaktap.cli.options.writing import bare_or_quoted, comment, setting
from leaktap.spec.errors import LeaktapError
from leaktap.spec.exits import KEPT, REMNANT
from leaktap.spec.files import write_text
from leaktap.spec.grouping import grouped
from leaktap.spec.hits import Tier
from leaktap.spec.reports.check import CheckReport, Finding
from leaktap.spec.text import capital, listed
from leaktap.spec.textfile import read_text
from leaktap.spec.verdict import Aspect, State

_TRIGGER = "trigger"
"""What made the gateway send a value to a host, a stream or a file, such as a provider's error."""

_BY_SEED = "format"
"""The seed decides which cases have a format, so a cause that needs one may turn up at any place."""

_MISSED = (*UNTOUCHED, Manner.PARTIAL, Manner.ENCODED)
"""Where one value gets out whole, the next may show in any of these manners. The reverse does not hold."""

_MOST_CASES = 30
_NEARLY_ALL = 0.9
_LONGEST_REASON = 1000


def accept_causes(
    report: CheckReport, numbers: Iterable[int], reason: str, expires: date | None, config: Path
) -> list[str]:
    """Add entries to `config` for the causes with these numbers. Returns the lines to show the user."""
    today, reason = datetime.now(UTC).date(), " ".join(reason.split())
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise LeaktapError(f"--reason must have 1 to {_LONGEST_REASON} characters.", "Say why, in a line.")
    if expires and expires < today:
        raise LeaktapError(f"--expires {expires} is in the past.", "Give a later day.")
    text = read_text(config, MOST_MEGABYTES) if os.path.lexists(config) else ""
    live = [entry for entry in parse(text, config).acceptances if not entry.expired(today)]
    findings = [*report.findings, *(report.also_broken or ())]
    blocks: list[str] = []
    said = []
    for number in dict.fromkeys(numbers):
        before, cause = len(blocks), report.causes[number - 1]
        for entry in narrowest(report, number - 1, reason):
            if all(any(old.covers(one) for old in live) for one in filter(entry.covers, findings)):
                continue
            about = capital(cause.summary)
            if State.LEAK not in entry.states and cause.aspect is not Aspect.DELIVERY:
                about = f"Replies are also wrong where this leaks: {cause.summary}"
            blocks.append(f"{comment(f'{about}.')}\n{entry_text(replace(entry, expires=expires))}\n")
            live.append(entry)
        if len(blocks) == before:
            said.append(f"Cause {number} is accepted already.")
    if blocks:
        _append(config, text, "\n".join(blocks))
        said += [f"Added to {config}:", "", *"\n".join(blocks).split("\n")]
    return [*said, *_what_still_fails(report, live)]


def _what_still_fails(report: CheckReport, entries: Sequence[Acceptance]) -> Iterator[str]:
    left = {one.cause + 1 for one in report.findings if not any(entry.covers(one) for entry in entries)}
    numbers = listed([str(number) for number in sorted(left)], most=30)
    yield f"Not accepted: cause{'s' * (len(left) > 1)} {numbers}." if left else "Every cause is accepted."
    if report.problems or report.counts.not_measured:
        yield "That run was incomplete, which no acceptance excuses."


def _append(path: Path, text: str, entries: str) -> None:
    """The file changes only if it will still load. It keeps its comments, line ends and permissions."""
    whole = "\n\n".join(filter(None, (text.rstrip("\n"), entries)))
    try:
        parse(whole, path)
    except LeaktapError as error:
        raise LeaktapError(
            f"The entry does not fit, so nothing was changed. {error.cause}",
            error.fix or "Start each acceptance with the line [[accept]].",
        ) from None
    mode = path.stat().st_mode if path.exists() else None
    write_text(path, whole.replace("\n", "\r\n") if mode and b"\r" in path.read_bytes() else whole)
    if mode:
        path.chmod(mode)


def narrowest(report: CheckReport, cause: int, reason: str) -> list[Acceptance]:
    """An entry for each destination of the cause with this index, then one if its replies are wrong too."""
    own = [finding for finding in report.findings if finding.cause == cause]
    destinations = grouped(own, lambda finding: (finding.exit, finding.where))
    entries = [_entry(report, cause, findings, reason) for findings in destinations.values()]
    cases = {finding.case for finding in own}
    if flaws := [flaw for flaw in report.also_broken or () if flaw.case in cases]:
        entries.append(_covering(flaws, ("case",), ("manner", "stream"), reason))
    return entries


def _entry(report: CheckReport, cause: int, mine: list[Finding], reason: str) -> Acceptance:
    about = report.causes[cause]
    anywhere = about.confirmed and _BY_SEED in about.scope
    fields = ["exit", "where", "kind"]
    conditions = [name for name in about.scope if anywhere or name != _BY_SEED]
    conditions += ["stream"]
    if mine[0].exit in USUAL_EXITS:
        conditions += ["manner"]
        # A leak's exit says its direction, and its manner says whether it was in a header or the URL.
        fields += [] if mine[0].exit else ["direction", "channel"]
    else:
        fields += ["direction"]
        # Only a deletion's leaks have a manner of their own here: live rows, or remnants.
        conditions += [_TRIGGER, "manner"] if mine[0].path in (KEPT, REMNANT) else [_TRIGGER]
    if not (anywhere or _is_everywhere(report, cause)):
        fields += ["site"]
        conditions += ["route", "tool"]
    # Where the scope is a guess, most of it passes, or there are no conditions, only ids tell the failures.
    guessed = not about.confirmed and mine[0].exit in USUAL_EXITS
    inexact = (guessed or about.failed < about.tried / 2) and not anywhere and len(mine) <= _MOST_CASES
    if inexact or not all(finding.conditions for finding in mine):
        fields += ["case"]
    others = [finding for finding in report.findings if finding.cause != cause]
    entry = _apart_from(others, _covering(mine, fields, conditions, reason), mine)
    # Follow-ups may have shown the cause in kinds that no finding has.
    if "kind" in entry.selectors:
        entry.selectors["kind"] = tuple(dict.fromkeys((*about.kinds, *entry.selectors["kind"])))
    if not set(UNTOUCHED).isdisjoint(manners := entry.when.get("manner", ())):
        entry.when["manner"] = tuple(dict.fromkeys((*manners, *_MISSED)))
    if len(entry.when.get("stream", ())) > 1:
        del entry.when["stream"]
    return entry


def _is_everywhere(report: CheckReport, cause: int) -> bool:
    """Whether a whole run found no place that is free of the cause, so that a list of places says nothing."""
    about, choices = report.causes[cause], report.choices
    if choices.only or choices.skip or choices.quick or not about.scope.keys().isdisjoint(("site", "field")):
        return False
    cells = [cell for cell in report.matrix if cell.aspect is about.aspect and cell.kind in about.kinds]
    tried = {cell.site for cell in cells if cell.counts.measured and cause not in cell.untried}
    failed = {cell.site for cell in cells if cell.causes}
    return about.confirmed and about.failed >= _NEARLY_ALL * about.tried and tried - {OTHER_CALLER} <= failed


def entry_text(entry: Acceptance) -> str:
    states = {} if entry.states == (State.LEAK,) else {"state": entry.states}
    tier = {"tier": (entry.tier,)} if entry.tier else {}
    when = {f"when.{bare_or_quoted(name)}": globs for name, globs in entry.when.items()}
    lines = ["[[accept]]", setting("reason", entry.reason)]
    lines += [setting("expires", entry.expires)] if entry.expires else []
    for key, globs in (states | entry.selectors | tier | when).items():
        lines.append(setting(key, globs[0] if len(globs) == 1 else globs))
    return "\n".join(lines)


def _covering(
    findings: Sequence[Finding], fields: Iterable[str], conditions: Iterable[str], reason: str
) -> Acceptance:
    selectors = dict(_shared(fields, [{name: field_of(one, name) for name in fields} for one in findings]))
    unsaid = [name for name in conditions if name not in selectors]
    tier = min((one.tier for one in findings if one.tier), key=lambda tier: tier.rank, default=None)
    return Acceptance(
        selectors=selectors,
        when=dict(_shared(unsaid, [conditions_of(finding) for finding in findings])),
        tier=None if tier is Tier.LITERAL else tier,
        states=tuple(dict.fromkeys(map(state_of, findings))),
        reason=reason,
    )


def _apart_from(others: Sequence[Finding], entry: Acceptance, mine: Sequence[Finding]) -> Acceptance:
    """Add each further condition that keeps out a finding of another cause."""
    rows = [conditions_of(finding) for finding in mine]
    covered = list(filter(entry.covers, others))
    for name, globs in _shared([name for name in rows[0] if name not in (_BY_SEED, *entry.when)], rows):
        narrower = replace(entry, when=entry.when | {name: globs})
        if len(left := list(filter(narrower.covers, covered))) < len(covered):
            entry, covered = narrower, left
    return entry


def _shared(names: Iterable[str], rows: Sequence[dict[str, str]]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each name that has a value in every row, with those values as globs."""
    for name in names:
        values = [row.get(name) or "" for row in rows]
        if all(values):
            yield name, tuple(glob.escape(value.lower()) for value in dict.fromkeys(values))
