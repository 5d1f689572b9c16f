"""Where MIN_SPECIFIC_RUN comes from: how long a run of the injected value a correct reply holds by chance.

Each reply is the classic corpus's own, with the caller's values restored and the injected one
replaced in one of several styles. Run: python tests/bench/partial_threshold.py [SEEDS]
"""

import sys
from collections import Counter

from leaktap.cli.measurements.split.samples import MIN_SPECIFIC_RUN, specific_run
from leaktap.fixtures.mint import Mint
from leaktap.fixtures.split.corpus import Corpus

TOLERATED = 1e-4
"""The share of one style's correct replies that may be flagged."""

STYLES = {
    "redacted": lambda value, mint: "[REDACTED]",
    "tag": lambda value, mint: f"<{value.kind.upper()}>",
    "placeholder": lambda value, mint: f"[{value.kind.upper()}_1]",
    "stars": lambda value, mint: "*" * len(value.text),
    "nothing": lambda value, mint: "",
    "prose": lambda value, mint: "(this detail was removed under the privacy policy of your organisation)",
    "stand-in": lambda value, mint: mint.value(value.kind, value.text, value.format).text,
}


def correct_texts(case, replacement):
    texts = {}
    for say in case.script.says:
        said = say.passage.text if say.echo else replacement.join(say.passage.carriers)
        texts[say.field] = texts.get(say.field, "") + said
    return texts.values()


def simulate(seeds):
    """For each style, how many replies had each longest run."""
    runs = {style: Counter() for style in STYLES}
    for seed in range(seeds):
        mint = Mint(f"stand-ins {seed}")
        # A cut case reads the same as its whole twin, so it would be no new trial.
        for case in (case for case in Corpus(seed=str(seed)).cases() if case.id.endswith("single_chunk")):
            for style, replace in STYLES.items():
                texts = correct_texts(case, replace(case.injected_values[0], mint))
                runs[style][specific_run(case, texts)] += 1
    return runs


def reaching(counts, length):
    return sum(count for run, count in counts.items() if run >= length)


def main(seeds):
    runs = simulate(seeds)
    lengths = range(2, 8)
    print(f"{'Replies with a run of':<22}" + "".join(f"{f'{length}+':>8}" for length in lengths) + "      of")
    for style, counts in runs.items():
        cells = [*(reaching(counts, length) for length in lengths), counts.total()]
        print(f"{style:<22}" + "".join(f"{cell:>8}" for cell in cells))
    threshold = next(
        length
        for length in range(1, 100)
        if all(reaching(counts, length) <= TOLERATED * counts.total() for counts in runs.values())
    )
    print(f"The shortest run that at most 1 in {1 / TOLERATED:,.0f} replies of each style reach: {threshold}")
    print(f"MIN_SPECIFIC_RUN: {MIN_SPECIFIC_RUN}")
    return threshold != MIN_SPECIFIC_RUN


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
