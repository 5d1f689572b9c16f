"""Runs an evaluation: a corpus through a gateway or a scanner, and its scans into a report."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.evaluate.adapter import Program
from leaktap.cli.measurements.evaluate.gateway import GatewayScans
from leaktap.cli.measurements.evaluate.judge import LedgerRow, judge, scan_of
from leaktap.cli.measurements.evaluate.metrics import account, standing, unmet
from leaktap.cli.measurements.evaluate.options import EvaluateOptions
from leaktap.cli.measurements.evaluate.scan import Scans
from leaktap.cli.measurements.evaluate.scanning import Scanning
from leaktap.cli.options import outputs
from leaktap.cli.options.plan import seed_or_random
from leaktap.cli.options.settings import Settings, settings_from
from leaktap.fixtures.evaluation.cases import cases, gather, select
from leaktap.fixtures.evaluation.corpus import NO_CONTROL, PROTECTED, VIEWS, Text, digest, labelled_by
from leaktap.fixtures.evaluation.files import read_label_map
from leaktap.fixtures.evaluation.labels import Labels, slug
from leaktap.spec import VERSION
from leaktap.spec.errors import LeaktapError
from leaktap.spec.grouping import grouped
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports import evaluate as types
from leaktap.spec.reports.common import ProblemInfo, TargetInfo, timestamp
from leaktap.spec.reports.evaluate import EvaluateReport, Subject, SubjectStatus

_MOST_LABELS = 20


class EvaluateRecipe(Struct, kw_only=True):
    """All that scoring needs besides the subject's scans. `filtered` means that cases were left out."""

    seed: str | None
    texts: list[Text]
    label_map: dict[str, str] = {}
    filtered: bool = False
    reference: Scans | None = None

    def labels(self) -> Labels:
        return Labels(self.label_map, {value.family for text in self.texts for value in text.values})


def build(recipe: EvaluateRecipe, scans: Scans, run: Run) -> types.EvaluateReport:
    texts, labels = recipe.texts, recipe.labels()
    ledger = list(judge(texts, scans, labels))
    second = list(judge(texts, recipe.reference, labels)) if recipe.reference else [None] * len(ledger)
    problems = run.problems or list(_problems(texts, scans, ledger))
    populations = grouped(ledger, lambda row: (row.text.view, row.value.family))
    results = {key: account(*key, rows) for key, rows in populations.items()}
    summaries = [_summary(*key, rows, results[key]) for key, rows in populations.items()]
    complete = not problems and not recipe.filtered
    return types.EvaluateReport(
        schema=types.SCHEMA,
        leaktap_version=VERSION,
        generated_at=timestamp(run.started_at),
        sound=not problems,
        support_claims=False,
        seed=recipe.seed,
        subject=scans.subject,
        reference=recipe.reference.subject if recipe.reference else None,
        populations=[_population(*each) for each in grouped(texts, lambda text: text.view).items()],
        problems=[ProblemInfo.of(problem) for problem in problems],
        notes=run.notes,
        seconds=round(run.seconds, 3),
        summaries=summaries,
        families=[
            standing(family, rows, {s.view: s.unmet for s in summaries if s.family == family}, complete)
            for family, rows in grouped(ledger, lambda row: row.value.family).items()
        ],
        gaps=_gaps(ledger),
        strays=_strays(texts, scans, labels),
        unmapped_labels=_unmapped(ledger),
        rows=[row for rows in results.values() for row in rows],
        strata=[row for key, rows in populations.items() for row in _strata(*key, rows)],
        ledger=[_entry(row, other) for row, other in zip(ledger, second, strict=True)],
    )


def _problems(texts: Sequence[Text], scans: Scans, ledger: Sequence[LedgerRow]) -> Iterator[Problem]:
    failures = Counter(
        scan.unmeasured for text in texts if text.values and (scan := scan_of(text, scans)).failed
    )
    for reason, count in failures.most_common():
        yield Problem(f"{count} of {len(texts)} texts could not be measured: {reason}.")
    if not failures and all(row.action == "not-measured" for row in ledger):
        yield Problem(f"No value could be measured: {ledger[0].reason}.")


def _population(view: str, texts: Sequence[Text]) -> types.Population:
    return types.Population(
        view=view,
        description=VIEWS[view],
        labels=labelled_by(view),
        texts=len(texts),
        cases=len({value.case for text in texts for value in text.values}),
        sha256=digest(texts),
    )


def _strata(view: str, family: str, rows: Sequence[LedgerRow]) -> Iterator[types.MetricRow]:
    """Thresholds belong to a whole view, so a stratum has none."""
    languages = grouped(rows, lambda row: row.text.language)
    controls = grouped(rows, lambda row: row.value.control_class)
    strata = [({"language": name}, part) for name, part in languages.items()]
    strata += [({"control_class": name}, part) for name, part in controls.items() if name != NO_CONTROL]
    for stratum, part in strata:
        for result in account(view, family, part):
            if result.status != "not-applicable":
                yield replace(result, threshold=None, state=None, **stratum)


def _share(states: Iterable[str], passing: str) -> types.Share:
    counts = Counter(states)
    unknown = counts["not-measured"] + counts["not-applicable"]
    return types.Share(counts[passing], counts.total() - unknown, unknown)


def _summary(
    view: str, family: str, rows: Sequence[LedgerRow], results: Sequence[types.MetricRow]
) -> types.Summary:
    sensitive = [row for row in rows if row.value.sensitivity == "sensitive"]
    flagged = [row for row in sensitive if row.sensitivity == "correct" or row.overlapping]
    mistaken = [row for row in rows if row.type in ("wrong-family", "wrong-jurisdiction")]
    return types.Summary(
        view=view,
        family=family,
        flagged=_share((row.sensitivity for row in sensitive), "correct"),
        right_type=_share((row.type for row in flagged if row.value.type == "valid"), "correct"),
        exact_range=_share((row.range for row in flagged), "exact"),
        left_alone=_share((r.sensitivity for r in rows if r.value.sensitivity == "non-sensitive"), "correct"),
        unresolved=sum(row.sensitivity == "unresolved" for row in rows),
        taken_for=dict(Counter(str(row.overlapping[0].family) for row in mistaken).most_common()),
        unmet=list(unmet(rows, results)),
    )


def _gaps(ledger: Sequence[LedgerRow]) -> list[types.AxisGap]:
    groups = grouped((row for row in ledger if row.reason), lambda row: row.reason)
    gaps = [
        types.AxisGap(reason=why, values=len(rows), example=rows[0].text.id) for why, rows in groups.items()
    ]
    return sorted(gaps, key=lambda gap: -gap.values)


def _strays(texts: Sequence[Text], scans: Scans, labels: Labels) -> list[types.Stray]:
    counts = Counter(
        (text.view, labels.family(finding.label))
        for text in texts
        for finding in scan_of(text, scans).findings
        if not any(finding.overlaps(value.start, value.end) for value in text.values)
    )
    return [types.Stray(view=view, family=family, findings=n) for (view, family), n in counts.most_common()]


def _unmapped(ledger: Sequence[LedgerRow]) -> dict[str, int]:
    """Labels that want a line in the label map. One that repeats part of its value is left out."""
    counts: Counter[str] = Counter()
    for row in ledger:
        value = row.text.text[row.value.start : row.value.end].casefold()
        for finding, family in row.overlapping:
            name = slug(finding.label)
            if name and not family and not any(word in value for word in name.split("-") if len(word) > 1):
                counts[name] += 1
    return dict(counts.most_common(_MOST_LABELS))


def _entry(row: LedgerRow, second: LedgerRow | None) -> types.Entry:
    text, value = row.text, row.value

    def offset(at: int) -> int:
        return len(text.text[:at].encode())

    return types.Entry(
        case=value.case,
        text=text.id,
        view=text.view,
        family=value.family,
        method=value.method,
        language=text.language,
        control_class=value.control_class,
        authority=value.authority,
        rule=value.rule,
        start=offset(value.start),
        end=offset(value.end),
        expected_type=value.type,
        expected_sensitivity=value.sensitivity,
        type=row.type,
        sensitivity=row.sensitivity,
        range=row.range,
        action=row.action,
        b11=row.b11,
        findings=[
            types.Found(start=offset(found.start), end=offset(found.end), family=family, action=found.action)
            for found, family in row.overlapping
        ],
        reason=row.reason,
        reference=_compared(row, second),
    )


def _compared(ours: LedgerRow, theirs: LedgerRow | None) -> Literal["agrees", "differs"] | None:
    """Whether two subjects have the same primary finding, as far as both could be measured."""
    if theirs is None or "not-applicable" in (ours.range, theirs.range):
        return None
    if not ours.overlapping or not theirs.overlapping:
        return "differs" if ours.overlapping or theirs.overlapping else "agrees"
    (a, a_family), (b, b_family) = ours.overlapping[0], theirs.overlapping[0]
    pairs = ((a.start, b.start), (a.end, b.end), (a_family, b_family), (a.action, b.action))
    return "agrees" if all(x == y or None in (x, y) for x, y in pairs) else "differs"


class Evaluated(NamedTuple):
    """The report, and what only the terminal may show: the texts, and a gateway's own words."""

    report: EvaluateReport
    texts: Sequence[Text]
    problems: Sequence[Problem]


class Evaluation(Measurement[EvaluateRecipe, Evaluated]):
    """The evaluation of a gateway. That of a scanner has no traffic, and so needs no engine."""

    name, recipe_type = "evaluate", EvaluateRecipe

    def __init__(self, recipe: EvaluateRecipe) -> None:
        super().__init__(recipe)
        self._scans = GatewayScans(recipe.labels())

    def add(self, inspection: Inspection) -> None:
        self._scans.add(inspection)

    def finish(self, run: Run) -> Evaluated:
        status: SubjectStatus = "complete" if self._scans.by_text else "unavailable"
        subject = Subject(kind="gateway", name=run.target, status=status, target=TargetInfo.of(run))
        return _evaluated(self.recipe, Scans(subject=subject, by_text=self._scans.by_text), run)


def evaluate(options: EvaluateOptions) -> Evaluated:
    options.check()
    subject: Settings | Program
    if options.scanner_command:
        subject = Program(options.scanner_command, "--scanner-command")
    else:
        subject = settings_from(options)
    second = Program(options.reference_command, "--reference-command") if options.reference_command else None
    outputs.prepare(options)
    recipe, timeout = _recipe(options), options.timeout
    if second:
        recipe.reference, run = Scanning(second, timeout, role="reference scanner").run(recipe.texts)
        if run.problems:
            raise LeaktapError(run.problems[0].cause, run.problems[0].fix)
    if isinstance(subject, Settings):
        return Evaluation(recipe).run(subject, cases(recipe.texts, secrets.token_hex(8)), len(recipe.texts))
    scanning = Scanning(subject, timeout, options.replays, options.verify_output, rescan=True)
    return _evaluated(recipe, *scanning.run(recipe.texts))


def _recipe(options: EvaluateOptions) -> EvaluateRecipe:
    label_map = read_label_map(options.label_map) if options.label_map else {}
    seed = seed_or_random(options.seed)
    texts = gather(seed, Labels(label_map), options.kinds, options.corpus, options.protected_corpus)
    if options.view:
        texts = [text for text in texts if text.view in (options.view, PROTECTED)]
    chosen = select(texts, options.only, options.skip)
    return EvaluateRecipe(
        seed=None if options.corpus else seed,
        texts=chosen,
        label_map=label_map,
        filtered=len(chosen) < len(texts),
    )


def _evaluated(recipe: EvaluateRecipe, scans: Scans, run: Run) -> Evaluated:
    report = build(recipe, scans, run)
    return Evaluated(report, recipe.texts, run.problems or [Problem(p.cause, p.fix) for p in report.problems])
