"""The narrowest acceptance that covers one cause of a report, and its text in `leaktap.toml`.

An entry names the conditions under which the cause was seen, and not the cause itself. So it holds in a
run that groups its failures otherwise, and a fault that spreads to another kind or place fails again.
"""

import glob
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from leaktap.cli.causes.manners import UNTOUCHED, Manner
from leaktap.cli.gate.acceptance import Acceptance, conditions_of, state_of
from leaktap.cli.options.writing import bare_or_quoted, setting
from leaktap.spec.reports.check import CheckReport, Finding
from leaktap.spec.verdict import State

_FIELDS = ("direction", "exit", "where", "channel")
_ALWAYS = ("manner", "stream")
_PLACE_FIELDS, _PLACE_CONDITIONS = ("kind", "site"), ("route",)
_BY_SEED = "format"
"""The seed decides which cases have a format, so a cause that needs one may turn up at any place."""

_MISSED = (*UNTOUCHED, Manner.PARTIAL, Manner.ENCODED)
"""Where one value gets out whole, the next may show in any of these manners. The reverse does not hold."""

_MOST_CASES = 30


def narrowest(report: CheckReport, cause: int, reason: str) -> list[Acceptance]:
    """An entry for the cause with this index, and another if replies are also wrong in its cases."""
    about = report.causes[cause]
    mine = [finding for finding in report.findings if finding.cause == cause]
    others = [finding for finding in report.findings if finding.cause != cause]
    cases = {finding.case for finding in mine}
    anywhere = about.confirmed and _BY_SEED in about.scope
    scope = [name for name in about.scope if anywhere or name != _BY_SEED]
    fields = (*_FIELDS, *(("kind",) if anywhere else _PLACE_FIELDS))
    conditions = (*_ALWAYS, *(() if anywhere else _PLACE_CONDITIONS), *scope)
    # Where most of the scope passes, or the report has no conditions, only ids set the failures apart.
    inexact = about.failed < about.tried / 2 and not anywhere and len(cases) <= _MOST_CASES
    if inexact or not all(finding.conditions for finding in mine):
        fields += ("case",)
    entries = [_apart_from(others, _covering(mine, fields, conditions, reason), mine)] if mine else []
    for entry in entries:
        # Follow-ups may have shown the cause in kinds that no finding has.
        if "kind" in entry.selectors:
            entry.selectors["kind"] = tuple(dict.fromkeys((*about.kinds, *entry.selectors["kind"])))
        if not set(UNTOUCHED).isdisjoint(manners := entry.when.get("manner", ())):
            entry.when["manner"] = tuple(dict.fromkeys((*manners, *_MISSED)))
    if flaws := [flaw for flaw in report.also_broken or () if flaw.case in cases]:
        entries.append(_covering(flaws, ("case",), _ALWAYS, reason))
    return entries


def entry_text(entry: Acceptance) -> str:
    states = {} if entry.states == (State.LEAK,) else {"state": entry.states}
    when = {f"when.{bare_or_quoted(name)}": globs for name, globs in entry.when.items()}
    lines = ["[[accept]]", setting("reason", entry.reason)]
    lines += [setting("expires", entry.expires)] if entry.expires else []
    for key, globs in (states | entry.selectors | when).items():
        lines.append(setting(key, globs[0] if len(globs) == 1 else globs))
    return "\n".join(lines)


def _covering(
    findings: Sequence[Finding], fields: Iterable[str], conditions: Iterable[str], reason: str
) -> Acceptance:
    selectors = dict(_shared(fields, [{name: getattr(one, name) for name in fields} for one in findings]))
    unsaid = [name for name in conditions if name not in selectors]
    return Acceptance(
        selectors=selectors,
        when=dict(_shared(unsaid, [conditions_of(finding) for finding in findings])),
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
