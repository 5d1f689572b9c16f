"""Reading a baseline: a report of any release of leaktap, or pii-leak-benchmark's `current.json`."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from leaktap.spec.errors import LeaktapError
from leaktap.spec.textfile import read_text
from leaktap.spec.verdict import State

_OURS = re.compile(r"leaktap/(ci|check)/v\d+")
_PEERS = re.compile(r"pii-leak-benchmark/operator-run/v\d+")
_MOST_MEGABYTES = 128
_WHICH_FILE = "Give the current.json of an earlier `leaktap ci`."

MEASURED = frozenset(state.value for state in State if state.measured)


class PastFinding(Struct):
    case: str
    direction: str
    channel: str
    tier: str | None
    exit: str | None = None
    where: str = ""
    kind: str | None = None
    path: str | None = None


class PastChoices(Struct):
    duty: str | None = None
    values: str | None = None


class PastLookAlikes(Struct):
    group: str
    masked: int


class Baseline(Struct, kw_only=True):
    """The little that a comparison needs. Other keys and unknown values are ignored, as releases differ.

    `cases` is None if the baseline can only be compared by kind. `also_broken` is None if its release did
    not record which leaking cases had a wrong reply too.
    """

    entities: dict[str, str] = field(default_factory=dict)
    target_version: str | None = None
    required_checks: dict[str, bool] = field(default_factory=dict)
    cases: dict[str, str] | None = None
    findings: list[PastFinding] = field(default_factory=list)
    also_broken: list[PastFinding] | None = None
    look_alikes: list[PastLookAlikes] = field(default_factory=list)
    seed: str | None = None
    choices: PastChoices = field(default_factory=PastChoices)


def read_report(path: Path) -> Any:
    """The JSON in a file, or in the `current.json` of a folder."""
    path = path / "current.json" if os.path.isdir(path) else path
    text = read_text(path, _MOST_MEGABYTES)
    if not text.strip():
        raise LeaktapError(f"{path} is empty.", _WHICH_FILE)
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise LeaktapError(f"{path} is not JSON ({error}).", _WHICH_FILE) from None


def baseline_from(report: Any) -> Baseline:
    schema = str(report.get("schema")) if isinstance(report, dict) else ""
    ours = _OURS.fullmatch(schema)
    if not ours and not _PEERS.fullmatch(schema):
        raise LeaktapError("It is not a report of ci, check or selfcheck.", _WHICH_FILE)
    wanted = Baseline.__struct_fields__ if ours else ("entities", "target_version", "required_checks")
    try:
        baseline = msgspec.convert({key: report[key] for key in wanted if key in report}, Baseline)
    except msgspec.ValidationError as error:
        raise LeaktapError(f"It is damaged ({error}).", _WHICH_FILE) from None
    if ours and (baseline.cases is None or "findings" not in report):
        raise LeaktapError("It lacks its cases or its findings.", _WHICH_FILE)
    if MEASURED.isdisjoint((baseline.entities if baseline.cases is None else baseline.cases).values()):
        why = " ".join(str(report.get("reason", "")).split())[:300].rstrip(".")
        raise LeaktapError(f"Its run measured nothing{f' ({why})' if why else ''}.", "Measure it again.")
    return baseline
