"""A script for each cause, which shows it to someone who has neither leaktap nor the report.

A script holds the cause's smallest case as data, and the parts of `repro_kit.py` that play it. Its check
is first tried on the traffic that was recorded. If it cannot see the fault even there, the script says
so and exits 2, rather than call the fault gone.
"""

import inspect
import math
import re
import shlex
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from leaktap.cli.causes import repro_apis
from leaktap.cli.causes import repro_kit as kit
from leaktap.cli.causes.causes import Cluster
from leaktap.cli.causes.repro_scene import Scene, Witnesses, scene_of
from leaktap.cli.measurements.check.summary import Checked
from leaktap.fixtures.carriers import prose
from leaktap.spec import files
from leaktap.spec.capture import DEFAULT_PORT
from leaktap.spec.reports.check import Cause, CheckReport
from leaktap.spec.reports.common import TargetInfo
from leaktap.spec.text import printable

_FIRST_LINE = "#!/usr/bin/env python3\n# Written by leaktap"
_MOST_CANDIDATES = 12
_MOST_TIMES = 200
_WIDTH = 110
_FILLER = prose(1)
_RUN = "\0"
_NEEDS_TRAFFIC = (
    "the fault did not show, but not every case had it, so it may need more traffic than this sends"
)

_USAGE = """\
    python {name} [BASE_URL [CAPTURE_PORT]]

It plays both the client and the model provider, so first set the gateway's upstream to
http://127.0.0.1:CAPTURE_PORT/v1 (CAPTURE_HOST names another address to listen on). If the gateway needs a
key or headers, put them in CONFORMANCE_TARGET_API_KEY and CONFORMANCE_TARGET_HEADERS. The values are made up.
Exit code: 1 while the fault stands, 0 once it is gone, 2 if the script cannot tell."""


def is_repro(path: Path) -> bool:
    """Whether leaktap wrote this file, and so may replace or remove it."""
    return path.is_file() and path.read_bytes().startswith(_FIRST_LINE.encode())


def write_repros(folder: Path, checked: Checked) -> None:
    """Write `cause-N.py` for each cause, and remove those that an earlier run left beyond them."""
    names = [f"cause-{n + 1}.py" for n in range(len(checked.clusters))]
    for old in folder.glob("cause-*.py"):
        if old.name not in names and is_repro(old):
            old.unlink()
    for name, cause, cluster in zip(names, checked.report.causes, checked.clusters, strict=True):
        scene = _best_scene(cluster, checked.witnesses, checked.report.target)
        files.write_text(folder / name, script(name, checked.report, cause, scene))


def _best_scene(cluster: Cluster, witnesses: Witnesses, target: TargetInfo) -> Scene:
    """The smallest case whose fault a script can see, or else the smallest."""
    members = [*filter(None, [cluster.smallest]), cluster.example, *cluster.members][:_MOST_CANDIDATES]
    scenes = (scene_of(record.id, failed, witnesses, target) for record, failed in members)
    first = next(scenes)
    return next((scene for scene in scenes if not scene.blind), first) if first.blind else first


def script(name: str, report: CheckReport, cause: Cause, scene: Scene) -> str:
    about = [f"{cause.summary[0].upper()}{cause.summary[1:]}.", f"To fix it: {cause.fix}"]
    notes = "\n\n".join(
        [*(textwrap.fill(printable(text), _WIDTH - 2) for text in about), _USAGE.format(name=name)]
    )
    head = (
        f"{_FIRST_LINE} {printable(report.leaktap_version)}: {cause.code}, {cause.severity}, {cause.cwe}\n#\n"
    )
    head += textwrap.indent(notes, "# ", lambda _: True).replace("# \n", "#\n")
    if not scene.calls:
        return f"{head}\n\nprint({f'CANNOT TELL: {scene.blind}'!r})\nraise SystemExit(2)\n"
    not_always_logged = cause.code == "separate-request" and cause.failed < 0.8 * cause.tried
    blind = scene.blind or _NEEDS_TRAFFIC * not_always_logged
    how = [f"blind={blind!r}"] if blind else []
    how += [f"writes={scene.writes}"] if scene.writes else []
    how += scene.hooks
    how += [f"settle={settle}"] if (settle := _flag(cause, "--settle-seconds", 0.0)) > 0.5 else []
    if not cause.confirmed and cause.failed < cause.tried:
        # Enough for a fault that comes by chance to show about five times.
        how.append(f"times={min(math.ceil(5 * cause.tried / cause.failed), _MOST_TIMES)}")
    port = int(_flag(cause, "--capture-port", DEFAULT_PORT)) or DEFAULT_PORT
    start = f"main({', '.join([repr(report.target.url), str(port), 'calls(run_word())', scene.check, *how])})"
    data = f"    return {_laid_out(_shortened(list(scene.calls), scene.markers), 1)}"
    filler = f"    FILLER = {_FILLER!r}\n" * ("FILLER" in data)
    calls = (
        f'def calls(RUN):\n    """What is sent, in turns, and what the provider answers."""\n{filler}{data}\n'
    )
    code = "\n\n".join([calls, *map(_source, _needed(start)), f"{start}\n"])
    return f"{head}\n\nfrom __future__ import annotations\n\n{_imports(code)}\n\n{code}"


def _flag(cause: Cause, flag: str, default: float) -> float:
    words = shlex.split(cause.rerun)
    return float(words[words.index(flag) + 1]) if flag in words else default


class _Expression:
    """Source code in the place of a literal."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __repr__(self) -> str:
        return self._source


def _shortened(node: Any, markers: Sequence[str]) -> Any:
    """The data with its long filler folded, and each marker ending in the run's word."""
    if isinstance(node, dict):
        return {key: _shortened(value, markers) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return type(node)(_shortened(item, markers) for item in node)
    if isinstance(node, bytes):
        parts = re.split(rb"((?:%b){2,})" % re.escape(_FILLER.encode()), node)
        terms = [
            f"FILLER.encode() * {len(p) // len(_FILLER)}" if n % 2 else repr(p) for n, p in enumerate(parts)
        ]
        return _Expression(" + ".join(terms))
    if not isinstance(node, str):
        return node
    for marker in markers:
        for gap in " -":
            node = node.replace(marker.replace(" ", gap), gap.join([*marker.split()[:2], _RUN]))
    parts = re.split(f"((?:{re.escape(_FILLER)}){{2,}}|{_RUN})", node)
    terms = [
        "RUN" if part == _RUN else f"FILLER * {len(part) // len(_FILLER)}" if n % 2 else repr(part)
        for n, part in enumerate(parts)
        if part
    ]
    return _Expression(" + ".join(terms)) if len(parts) > 1 else node


def _laid_out(node: Any, depth: int) -> str:
    """A literal, with one item a line wherever it is too wide."""
    if not isinstance(node, dict | list) or len(repr(node)) < _WIDTH:
        return repr(node)
    pairs = (
        ((f"{key!r}: ", value) for key, value in node.items())
        if isinstance(node, dict)
        else (("", item) for item in node)
    )
    lines = "".join(f"{'  ' * (depth + 2)}{key}{_laid_out(value, depth + 1)},\n" for key, value in pairs)
    opening, closing = ("{", "}") if isinstance(node, dict) else ("[", "]")
    return f"{opening}\n{lines}{'  ' * (depth + 1)}{closing}"


def _needed(start: str) -> Iterator[Callable[..., Any]]:
    """The kit's functions that a line of code comes to call, in the kit's order."""
    functions = {
        name: each
        for module in (kit, repro_apis)
        for name, each in vars(module).items()
        if getattr(each, "__module__", "") == module.__name__
    }
    code, names = start, set[str]()
    while more := {name for name in functions.keys() - names if re.search(rf"\b{name}\b[(,)]", code)}:
        names |= more
        code += "".join(_source(functions[name]) for name in more)
    return (function for name, function in functions.items() if name in names)


def _source(function: Callable[..., Any]) -> str:
    return re.sub(r"  # (noqa|type):.*", "", inspect.getsource(function))


def _imports(code: str) -> str:
    lines = re.findall(r"(?m)^(import ([\w.]+)|from contextlib import (\w+))$", inspect.getsource(kit))
    return "".join(f"{line}\n" for line, module, name in lines if re.search(rf"\b{module or name}[.(]", code))
