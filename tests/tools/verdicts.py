"""Run a whole default `leaktap check` on each bundled gateway of known behaviour; print wrong verdicts.

Each faulty gateway has one fault, whose code must be among its causes. The seed is the
commit's hash, so that no code is right only by luck.

With --record, also note for each faulty gateway one case that shows its fault. The test suite
replays just those, which is a hundred times quicker.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import click

from leaktap.fixtures.gateways.catalogue import CATALOGUE
from support.verdicts import SEED, WITNESSES, check, mistake, wrong_cause

# For `.ci/run`: one gateway for each way in which the diagnosis can go wrong.
SAMPLE = (
    "skips-history",
    "skips-some-requests",
    "misses-grouped-cards",
    "misses-in-code-blocks",
    "originals-in-zstd-body",
    "holds-back-too-little",
    "shares-one-vault",
    "never-restores-streams",
)


def commit_seed():
    """Outside a git checkout the seed is fixed."""
    git = ["git", "rev-parse", "--short=8", "HEAD"]
    try:
        return subprocess.run(git, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return SEED


def judge(options, seed, name):
    with tempfile.TemporaryDirectory() as folder:
        ran, report = check(name, Path(folder), *options, seed=seed)
    return name, mistake(name, ran, report) or wrong_cause(name, report), report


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
@click.option("--sample", is_flag=True, help="Check only a few gateways.")
@click.option("--kinds", help="Plant only these kinds, which is quicker. Some faults then do not show.")
@click.option("--seed", help="Use this seed, to see a wrong verdict again.")
def main(globs, record, reasons, sample, kinds, seed):
    # The test suite replays the recorded cases with its own seed.
    seed = SEED if record else seed or commit_seed()
    globs, options = SAMPLE if sample else globs, ["--kinds", kinds] if kinds else []
    names = [name for name in CATALOGUE if any(fnmatch(name, glob) for glob in globs or ["*"])]
    witnesses, right = json.loads(WITNESSES.read_text()), 0
    with ProcessPoolExecutor(2) as pool:
        for name, wrong, report in pool.map(partial(judge, options, seed), names):
            right += not wrong
            if wrong or reasons:
                click.echo(f"{name}: {'WRONG: ' + wrong if wrong else report['reason']}")
            if not wrong:
                witnesses[name] = witness(name, report)
    if record:
        kept = {name: witnesses[name] for name in CATALOGUE if witnesses.get(name)}
        WITNESSES.write_text(json.dumps(kept, indent=2) + "\n")
    click.echo(f"{right} of {len(names)} verdicts and codes right, with the seed {seed}")
    sys.exit(right != len(names))


if __name__ == "__main__":
    main()
