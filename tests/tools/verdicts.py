"""Run a whole default `leaktap check` on each bundled gateway of known behaviour; print wrong verdicts.

With --record, also note for each faulty gateway one case that shows its fault. The test suite
replays just those, which is a hundred times quicker.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import click

from leaktap.fixtures.gateways.catalogue import CATALOGUE
from support.verdicts import WITNESSES, check, mistake


def judge(name):
    with tempfile.TemporaryDirectory() as folder:
        ran, report = check(name, Path(folder))
    return name, mistake(name, ran, report), report


def witness(name, report):
    direction = CATALOGUE[name].direction
    causes = [cause for cause in report["causes"] if direction in (None, cause["aspect"])]
    # Python 3.11's clients do not ask for brotli, so such a case shows nothing there.
    findings = [finding for finding in report["findings"] if finding["tier"] or not direction]
    cases = [cause["example"] for cause in causes] + [finding["case"] for finding in findings]
    return next((case for case in cases if "brotli" not in case), None)


@click.command(help=__doc__)
@click.argument("globs", nargs=-1)
@click.option("--record", is_flag=True, help="Update tests/support/witnesses.json.")
@click.option("--reasons", is_flag=True, help="Print the reason for right verdicts too.")
def main(globs, record, reasons):
    names = [name for name in CATALOGUE if any(fnmatch(name, glob) for glob in globs or ["*"])]
    witnesses, right = json.loads(WITNESSES.read_text()), 0
    with ProcessPoolExecutor(2) as pool:
        for name, wrong, report in pool.map(judge, names):
            right += not wrong
            if wrong or reasons:
                click.echo(f"{name}: {'WRONG: ' + wrong if wrong else report['reason']}")
            if not wrong:
                witnesses[name] = witness(name, report)
    if record:
        kept = {name: witnesses[name] for name in CATALOGUE if witnesses.get(name)}
        WITNESSES.write_text(json.dumps(kept, indent=2) + "\n")
    click.echo(f"{right} of {len(names)} verdicts right")
    sys.exit(right != len(names))


if __name__ == "__main__":
    main()
