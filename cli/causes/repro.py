"""A script for each cause, which shows it to someone who has neither leaktap nor the report.

A script holds the cause's smallest case as data, and a copy of `repro_runner.py` to play it. Its check
is first tried on the traffic that was recorded. If it cannot see the fault even there, the script says
so and exits 2, rather than call the fault gone.
"""

import math
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leaktap.cli.causes import repro_runner
from leaktap.cli.causes.clusters import Cluster
from leaktap.cli.causes.repro_scene import Scene, scene_of
from leaktap.cli.causes.witnesses import Witnesses
from leaktap.fixtures.carriers import prose
from leaktap.spec import files
from leaktap.spec.dialects.mcp import routine_results
from leaktap.spec.reports.check import Cause, CheckReport
from leaktap.spec.reports.common import TargetInfo
from leaktap.spec.text import capital, printable

_FIRST_LINE = "#!/usr/bin/env python3\n# Written by leaktap"
_MOST_CANDIDATES = 12
_MOST_TIMES = 200
_WIDTH = 110
_FILLER = prose(1)
_RUN = "\0"
_NEEDS_TRAFFIC = (
    "the fault did not show, but not every case had it, so it may need more traffic than this sends"
)

_FIRST_IMPORT = "from __future__ import annotations\n"
_SCRIPT = f'''{{head}}

{_FIRST_IMPORT}

def calls(RUN):
    """What is sent, in turns, and what the provider answers. The rest is the same in every script."""
{{filler}}    return {{calls}}

{{runner}}

main({{start}})
'''

_USAGE = """\
    python {name} [BASE_URL [CAPTURE_PORT]]

It plays both the client and the model provider, so first set the gateway's upstream to
http://127.0.0.1:CAPTURE_PORT/v1 (CAPTURE_HOST names another address to listen on). If the gateway needs a
key or headers, put them in CONFORMANCE_TARGET_API_KEY and CONFORMANCE_TARGET_HEADERS. The values are made up.
Exit code: 1 while the fault stands, 0 once it is gone, 2 if the script cannot tell."""


def is_repro(path: Path) -> bool:
    """Whether leaktap wrote this file, and so may replace or remove it."""
    return path.is_file() and path.read_bytes().startswith(_FIRST_LINE.encode())


def write_repros(
    folder: Path, report: CheckReport, clusters: Sequence[Cluster], witnesses: Witnesses
) -> None:
    """Write `cause-N.py` for each cause, and remove those that an earlier run left beyond them."""
    names = [f"cause-{n + 1}.py" for n in range(len(clusters))]
    for old in folder.glob("cause-*.py"):
        if old.name not in names and is_repro(old):
            old.unlink()
    for name, cause, cluster in zip(names, report.causes, clusters, strict=True):
        scene = _best_scene(cluster, witnesses, report.target)
        files.write_text(folder / name, _script(name, report, cause, scene, witnesses))


def _best_scene(cluster: Cluster, witnesses: Witnesses, target: TargetInfo) -> Scene:
    """The smallest case whose fault a script can see, or else the smallest whose traffic was kept."""
    way_out = cluster.example[1].finding.exit
    members = [
        (record, failed)
        for record, failed in (cluster.smallest, cluster.example, *cluster.members)
        if record.id in witnesses and failed.finding.exit is way_out
    ]
    scenes = (
        scene_of(record.id, failed, witnesses, target)
        for record, failed in members[:_MOST_CANDIDATES] or [cluster.example]
    )
    first = next(scenes)
    return next((scene for scene in scenes if not scene.blind), first) if first.blind else first


def _script(name: str, report: CheckReport, cause: Cause, scene: Scene, witnesses: Witnesses) -> str:
    about = [f"{capital(cause.summary)}."]
    about += [f"To fix it: {cause.fix}"] if cause.fix else []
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
    how: dict[str, Any] = {"blind": blind} if blind else {}
    how |= {"mcp": routine_results()} if scene.calls[-1]["answer"].get("framing") == "mcp" else {}
    how |= {"settle": witnesses.settle} if witnesses.settle > 0.5 else {}
    if (cause.code == "intermittent" or not cause.confirmed) and cause.failed < cause.tried:
        # Enough for a fault that comes by chance to show about five times.
        how["times"] = min(math.ceil(5 * cause.tried / cause.failed), _MOST_TIMES)
    markers = list(dict.fromkeys(call["marker"] for call in scene.calls))
    data = _laid_out(_shortened(list(scene.calls), markers), 1)
    return _SCRIPT.format(
        head=head,
        filler=f"    FILLER = {_FILLER!r}\n" if "FILLER" in data else "",
        calls=data,
        runner=Path(repro_runner.__file__).read_text(encoding="utf-8").partition(_FIRST_IMPORT)[2],
        start=f"{report.target.url!r}, {witnesses.capture_port}, calls(run_word()), {scene.check}, **{how!r}",
    )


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
