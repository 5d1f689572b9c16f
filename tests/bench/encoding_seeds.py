"""Is a sound gateway ever accused of an encoding? python tests/bench/encoding_seeds.py FIRST LAST

Each seed runs the cases with variants through every sound specimen whose stand-ins depend on the value, and
through two of the other sound specimens in turn.
"""

import sys
from collections import Counter
from functools import partial
from itertools import cycle, islice

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.kinds import CHECK_KINDS
from leaktap.fixtures.suites import Plan

BY_VALUE = ("realistic-stand-ins", "keeps-last-four", "masks-as-receipts-do", "salted-hashes")
SOUND = [name for name, each in CATALOGUE.items() if each.verdicts == ("CLEAN",) and not each.options]


def main(first, last):
    only = tuple(point.id for point in Plan(seed="", kinds=CHECK_KINDS).points if "method" in point.axes)
    settings, totals = Settings(target=Target(SELF), capture_port=0, settle=0), Counter()
    others = cycle(name for name in SOUND if name not in BY_VALUE)
    for seed in range(first, last + 1):
        plan = Plan(seed=str(seed), kinds=CHECK_KINDS, only=only, realistic=bool(seed % 2))
        for name in (*BY_VALUE, *islice(others, 2)):
            report = run_check(settings, plan, gateway=partial(serve, CATALOGUE[name].policy)).report
            totals.update(map(str, report.cases.values()))
            if report.verdict != "CLEAN":
                print(f"seed {seed}, {name}: {report.reason}", flush=True)
    print(f"{len(SOUND)} sound specimens, {len(only)} cases a run:", dict(totals))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
