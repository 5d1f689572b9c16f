"""Released names that have since moved, and the import hook that keeps them working.

This is the project's only import machinery. To move or rename something that was released, add a row.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Paths are under `leaktap`. The modules of a moved package go with it, unless they have a row of their own.
MODULES = {
    "addon.proxy.postponed": "retired",
    "cli.adapters.protocol": "cli.measurements.evaluate.protocol",
    "cli.adapters.scanning": "cli.measurements.evaluate.scanning",
    "cli.adapters.session": "cli.measurements.evaluate.adapter",
    "cli.checking": "cli.measurements.check.run",
    "cli.ci.keeper": "cli.driver.keeper",
    "cli.ci.managed": "cli.driver.managed",
    "cli.config.text": "spec.textfile",
    "cli.evaluating": "cli.measurements.evaluate.run",
    "cli.report.check_terminal": "cli.measurements.check.terminal",
    "cli.report.claim_terminal": "cli.measurements.claim.terminal",
    "cli.report.evaluate_terminal": "cli.measurements.evaluate.terminal",
    "cli.report.html.check": "cli.measurements.check.page",
    "cli.report.html.evaluate": "cli.measurements.evaluate.page",
    "cli.report.html.recall": "cli.measurements.recall.page",
    "cli.report.html.split": "cli.measurements.split.page",
    "cli.report.junit": "cli.ci.junit",
    "cli.report.recall_table": "cli.measurements.recall.terminal",
    "cli.report.split_files": "cli.measurements.split.files",
    "cli.report.split_terminal": "cli.measurements.split.terminal",
    "cli.score": "cli.judge",
    "cli.score.calls": "cli.judge.calls",
    "cli.score.causes": "cli.measurements.check.causes",
    "cli.score.claim": "cli.measurements.claim.score",
    "cli.score.delivery": "cli.judge.delivery",
    "cli.score.evaluate": "cli.measurements.evaluate",
    "cli.score.evidence": "cli.exits.inspection",
    "cli.score.failures": "cli.measurements.check.failures",
    "cli.score.outcome": "cli.judge.facts",
    "cli.score.recall": "cli.measurements.recall",
    "cli.score.remarks": "cli.measurements.check.remarks",
    "cli.score.scopes": "cli.measurements.check.scopes",
    "cli.score.sentences": "cli.measurements.check.sentences",
    "cli.score.split": "cli.measurements.split",
    "cli.score.summary": "cli.measurements.check.summary",
    "cli.score.tally": "cli.measurements.check.tally",
    "cli.score.timing": "cli.measurements.check.timing",
    "cli.splitting": "cli.measurements.split.run",
}

# From a module's present path and the name that it lost, to the new name, or to `module:name`.
NAMES = {
    "cli.exits.inspection:GUESSABLE_BITS": "cli.exits.base:GUESSABLE_BITS",
    "cli.exits.inspection:QUOTABLE_BITS": "cli.exits.base:QUOTABLE_BITS",
    "cli.judge.facts:Fate": "Course",
    "cli.judge.facts:NOTHING_TO_MIX_UP": "retired:NOTHING_TO_MIX_UP",
    "cli.judge.facts:Outcome": "retired:WordedFacts",
    "cli.judge.facts:REFUSED_WITH": "retired:REFUSED_WITH",
    "cli.judge.facts:Ruling": "retired:WordedJudgement",
    "cli.judge.facts:UNSENT": "cli.report.reasons:UNSENT",
    "cli.judge.facts:WORKED": "retired:WORKED",
    "cli.judge.facts:outcome_of": "retired:outcome_of",
    "cli.judge.facts:rule": "retired:rule",
    "addon.provider.gate:Gate": "WaitingRoom",
    "addon.proxy.internals:new_message": "retired:new_message",
    "addon.proxy.ledger:Entry": "OpenExchange",
    "addon.proxy.request:Problem": "ReadFailure",
    "addon.scan.fields:Field": "Leaf",
    "addon.scan.partials:Run": "Fragment",
    "addon.scan.text:Text": "Searchable",
    "addon.stock.protocol:Call": "ControlCall",
    "cli.ci.gate:Judged": "WeighedFinding",
    "cli.measurements.check.page:Site": "SiteRow",
    "cli.measurements.check.remarks:cases": "cli.report.words:cases",
    "cli.measurements.check.remarks:hang_ups": "cli.report.words:hang_ups",
    "cli.measurements.check.run:Recipe": "CheckRecipe",
    "cli.measurements.check.run:rescore": "cli.commands.check:rescore",
    "cli.measurements.check.scopes:count_within": "retired:count_within",
    "cli.measurements.check.scopes:explain": "retired:explain",
    "cli.measurements.check.scopes:within": "retired:within",
    "cli.measurements.check.sentences:sentence": "retired:sentence",
    "cli.measurements.check.sentences:listed": "cli.report.words:listed",
    "cli.measurements.check.tally:Result": "CaseRecord",
    "cli.measurements.evaluate.adapter:Session": "AdapterSession",
    "cli.measurements.evaluate.judge:Judged": "LedgerRow",
    "cli.measurements.evaluate.metrics:Sample": "SampleUnit",
    "cli.measurements.evaluate.page:Family": "FamilySection",
    "cli.measurements.evaluate.protocol:Result": "ScanAnswer",
    "cli.measurements.evaluate.protocol:Scanner": "ScannerInfo",
    "cli.measurements.evaluate.report:Recipe": "EvaluateRecipe",
    "cli.measurements.evaluate.run:replayed": "retired:replay_evaluation",
    "cli.measurements.evaluate.scan:Finding": "Detection",
    "cli.measurements.evaluate.scan:Scan": "TextScan",
    "cli.measurements.recall.counts:Counts": "RecallTally",
    "cli.measurements.recall.counts:Recipe": "RecallRecipe",
    "cli.measurements.recall.results:Result": "PayloadRecord",
    "cli.measurements.split.profile:Recipe": "SplitRecipe",
    "cli.measurements.split.results:Result": "SplitRecord",
    "cli.measurements.split.run:replayed": "retired:replay_split",
    "cli.measurements.split.run:report": "cli.commands.split:report",
    "cli.measurements.split.samples:Sample": "Partition",
    "cli.measurements.split.samples:Samples": "SplitTally",
    "cli.publish.output:table": "cli.report.markdown:table",
    "cli.report.html:render": "cli.views:render",
    "cli.report.markdown:render": "cli.ci.markdown:render",
    "cli.report.outputs:write": "cli.views:write",
    "fixtures.evaluation.identity:Identity": "FamilyIdentity",
    "fixtures.gateways.call:Reply": "HttpReply",
    "fixtures.kinds.phone:Plan": "NumberingPlan",
    "fixtures.recall.plan:Plan": "RecallPlan",
    "fixtures.recall.plan:Point": "Payload",
    "spec.dialects.choices:Choices": "ChoicesDialect",
    "spec.outcome:Facts": "ClaimFacts",
    "spec.reports.evaluate:Gap": "AxisGap",
    "spec.reports.evaluate:Row": "MetricRow",
    "spec.reports.recall:Cell": "RecallCell",
    "spec.reports.recall:Gap": "VariantGap",
    "spec.reports.recall:Gate": "RecallGate",
    "spec.reports.recall:Reason": "ReasonCount",
}

_ROOT = "leaktap."
_WITH_LOST_NAMES = {_ROOT + row.partition(":")[0] for row in NAMES}


def forward() -> None:
    sys.meta_path.insert(0, _Forwarder())


def _present_path(path: str) -> str:
    if path in MODULES or "." not in path:
        return MODULES.get(path, path)
    package, _, module = path.rpartition(".")
    return f"{_present_path(package)}.{module}"


def _look_up(asked: str, name: str) -> Any:
    """The `__getattr__` of the module `asked`."""
    path = _present_path(asked)
    if target := NAMES.get(f"{path}:{name}"):
        return resolve_name(_ROOT + (target if ":" in target else f"{path}:{target}"))
    if path != asked and not name.startswith("__") and name in vars(import_module(_ROOT + path)):
        return resolve_name(f"{_ROOT}{path}:{name}")
    raise AttributeError(f"module '{_ROOT}{asked}' has no attribute '{name}'")


class _Forwarder(MetaPathFinder, Loader):
    """Makes an empty module at each old path, and gives every module that lost a name a `__getattr__`."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        asked = fullname.removeprefix(_ROOT)
        if fullname in _WITH_LOST_NAMES and (spec := PathFinder.find_spec(fullname, path)) and spec.origin:
            spec.loader = _SourceLoader(fullname, spec.origin)
            return spec
        if asked != fullname and _present_path(asked) != asked and find_spec(_ROOT + _present_path(asked)):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, module.__name__.removeprefix(_ROOT))


class _SourceLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _Forwarder().exec_module(module)
