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
from leaktap.cli.measurements.evaluate.report import EvaluateRecipe, build
from leaktap.cli.measurements.evaluate.scan import Scans
from leaktap.cli.measurements.evaluate.scanning import Scanning
from leaktap.cli.options import outputs
from leaktap.cli.options.flags import Options, seed_from, settings_from
from leaktap.fixtures.evaluation.cases import cases, gather, select
from leaktap.fixtures.evaluation.corpus import PROTECTED, Text
from leaktap.fixtures.evaluation.files import read_label_map
from leaktap.fixtures.evaluation.labels import Labels
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports.common import TargetInfo
from leaktap.spec.reports.evaluate import EvaluateReport, Subject, SubjectStatus

_REPLAYS = 2

_EXCLUSIVE = (
    ("scanner_command", "target_base_url", "A run has one subject. To compare, use --reference-command."),
    ("scanner_command", "save_flows", "A scanner has no HTTP traffic to save."),
    ("target_base_url", "replays", "Only a scanner is replayed."),
    ("corpus", "view", "Your own corpus is a view of its own."),
)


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


def evaluate(options: Options) -> Evaluated:
    _check(options)
    settings = None if options["scanner_command"] else settings_from(options)
    scanner, reference = (
        Program(options[name], _flag(name)) if options[name] else None
        for name in ("scanner_command", "reference_command")
    )
    outputs.prepare(options)
    recipe, timeout = _recipe(options), options["timeout_seconds"]
    if reference:
        second = Scanning(program=reference, timeout=timeout, role="reference scanner")
        recipe.reference, run = _scan(second, recipe.texts)
        if run.problems:
            raise LeaktapError(run.problems[0].cause, run.problems[0].fix)
    if settings:
        return Evaluation(recipe).run(settings, cases(recipe.texts, secrets.token_hex(8)), len(recipe.texts))
    assert scanner
    replays, output = options["replays"] or _REPLAYS, options["verify_output"]
    scanning = Scanning(program=scanner, timeout=timeout, replays=replays, output=output, rescan=True)
    return _evaluated(recipe, *_scan(scanning, recipe.texts))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check(options: Options) -> None:
    if not options["scanner_command"] and not options["target_base_url"]:
        raise LeaktapError(
            "Nothing to evaluate was named.", "Pass --target-base-url for a gateway, or --scanner-command."
        )
    for one, other, why in _EXCLUSIVE:
        if options.get(one) and options.get(other):
            raise LeaktapError(f"{_flag(one)} and {_flag(other)} do not go together.", why)
    written = {options[name].resolve() for name in ("json_out", "html", "save_flows") if options.get(name)}
    for name in ("corpus", "protected_corpus", "label_map"):
        if options[name] and options[name].resolve() in written:
            raise LeaktapError(f"A report would overwrite the file of {_flag(name)}.", "Choose another path.")


def _recipe(options: Options) -> EvaluateRecipe:
    label_map = read_label_map(options["label_map"]) if options["label_map"] else {}
    seed = seed_from(options)
    texts = gather(seed, Labels(label_map), options["kinds"], options["corpus"], options["protected_corpus"])
    if options["view"]:
        texts = [text for text in texts if text.view in (options["view"], PROTECTED)]
    chosen = select(texts, options["only"], options["skip"])
    return EvaluateRecipe(
        seed=None if options["corpus"] else seed,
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
