"""Are names and national ids judged rightly whatever the seed? python tests/bench/people_seeds.py FIRST LAST

Each seed runs the same few cases twice: with no gateway, where every one must leak, and through a gateway
that swaps in realistic stand-ins, where none may. Seeds take the locales in turn, English every other time.
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from leaktap.cli.measurements.check.run import run_check
from leaktap.cli.options.settings import SELF, Settings, Target
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.kinds.locales import LOCALES
from leaktap.fixtures.kinds.people import localised
from leaktap.fixtures.suites import Plan
from support.cli import free_port, in_background

KINDS = resolve("people,national_ids")


def chosen():
    """For each kind a user message and a dozen values in one, and for the kinds about people a reply too."""
    ids = [point.id for point in Plan(seed="", kinds=KINDS).points]
    for kind in KINDS:
        mine = [name for name in ids if kind.name in name.split("/")]
        yield f"request/chat/user/{kind.name}"
        yield next(name for name in mine if name.startswith("request/") and "/dozen" in name)
        for start in ("restore/chat/content", "reply/chat/content") if kind in KINDS[:4] else ():
            yield next(name for name in mine if name.startswith(start))


def main(first, last):
    only, port, totals = tuple(chosen()), free_port(), Counter()
    with in_background(serve(CATALOGUE["realistic-people"].policy, f"http://127.0.0.1:{port}/v1")) as url:
        for seed in range(first, last + 1):
            locale = list(LOCALES)[1 + seed // 2 % (len(LOCALES) - 1)] if seed % 2 else "en"
            plan = Plan(seed=str(seed), kinds=tuple(localised(kind, [locale]) for kind in KINDS), only=only)
            for name, target, right in (("self", SELF, "leak"), ("stand-ins", url, "contained")):
                report = run_check(Settings(target=Target(target), capture_port=port, settle=0), plan).report
                totals.update((name, str(state)) for state in report.cases.values())
                for case, state in report.cases.items():
                    if state != right:
                        print(f"seed {seed}, {locale}, {name}: {case} is {state}", flush=True)
    print(len(only), "cases a seed:", dict(totals))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
