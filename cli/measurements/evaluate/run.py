"""Running an evaluation: a corpus through a gateway or a scanner, into a report."""

import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

from leaktap.cli.engine.progress import progress
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.evaluate.adapter import Program
from leaktap.cli.measurements.evaluate.gateway import GatewayScans
from leaktap.cli.measurements.evaluate.options import EvaluateOptions
from leaktap.cli.measurements.evaluate.report import EvaluateRecipe, build
from leaktap.cli.measurements.evaluate.scan import Scans
from leaktap.cli.measurements.evaluate.scanning import Scanning
from leaktap.cli.options import outputs
from leaktap.cli.options.plan import seed_or_random
from leaktap.cli.options.settings import settings_from
from leaktap.fixtures.evaluation.cases import cases, gather, select
from leaktap.fixtures.evaluation.corpus import PROTECTED, Text
from leaktap.fixtures.evaluation.files import read_label_map
from leaktap.fixtures.evaluation.labels import Labels
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports.common import TargetInfo
from leaktap.spec.reports.evaluate import EvaluateReport, Subject, SubjectStatus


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
    settings = None if options.scanner_command else settings_from(options)
    scanner = Program(options.scanner_command, "--scanner-command") if options.scanner_command else None
    reference = (
        Program(options.reference_command, "--reference-command") if options.reference_command else None
    )
    outputs.prepare(options)
    recipe, timeout = _recipe(options), options.timeout
    if reference:
        second = Scanning(program=reference, timeout=timeout, role="reference scanner")
        recipe.reference, run = _scan(second, recipe.texts)
        if run.problems:
            raise LeaktapError(run.problems[0].cause, run.problems[0].fix)
    if settings:
        return Evaluation(recipe).run(settings, cases(recipe.texts, secrets.token_hex(8)), len(recipe.texts))
    assert scanner
    replays, output = options.replays, options.verify_output
    scanning = Scanning(program=scanner, timeout=timeout, replays=replays, output=output, rescan=True)
    return _evaluated(recipe, *_scan(scanning, recipe.texts))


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


def _scan(scanning: Scanning, texts: Sequence[Text]) -> tuple[Scans, Run]:
    started = time.time()
    with progress(scanning.calls(texts), f"Running the {scanning.role}") as advance:
        scans, problems = scanning.run(texts, advance)
    return scans, Run(
        target="", model="", started_at=started, seconds=time.time() - started, problems=problems
    )


def _evaluated(recipe: EvaluateRecipe, scans: Scans, run: Run) -> Evaluated:
    report = build(recipe, scans, run)
    return Evaluated(report, recipe.texts, run.problems or [Problem(p.cause, p.fix) for p in report.problems])
