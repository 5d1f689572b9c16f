"""Running the response-split profile: a corpus through the engine, once for each row."""

from collections.abc import Sequence
from functools import partial

from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.measurements.base import Measurement
from leaktap.cli.measurements.split import files as split_files
from leaktap.cli.measurements.split.profile import Scored, SplitRecipe, score
from leaktap.cli.measurements.split.samples import SplitTally
from leaktap.cli.options import outputs
from leaktap.cli.options.flags import Options
from leaktap.cli.options.settings import Settings
from leaktap.fixtures.gateways import serve
from leaktap.fixtures.gateways.reference import REFERENCE
from leaktap.fixtures.split.corpus import Corpus
from leaktap.spec.observation import Run


class Split(Measurement[SplitRecipe, Scored]):
    name, recipe_type = "split", SplitRecipe

    def __init__(self, recipe: SplitRecipe) -> None:
        super().__init__(recipe)
        self._tally = SplitTally(recipe.partial_test)

    def add(self, inspection: Inspection) -> None:
        self._tally.add(inspection)

    def finish(self, run: Run) -> Scored:
        return score(self.recipe, self._tally, run)


def prepare(options: Options, names: Sequence[str]) -> None:
    for name in names:
        split_files.check_label(name)
    if options["out"]:
        others = [options[flag] for flag in ("json_out", "html", "save_flows") if options[flag]]
        split_files.prepare(options["out"], names, others)
    outputs.prepare(options)


def recipe_for(
    corpus: Corpus, name: str, reference: bool, partial_emission: bool, redaction: str
) -> SplitRecipe:
    return SplitRecipe(
        name=name,
        reference=reference,
        seed=corpus.seed,
        corpus=corpus.name,
        corpus_sha256=corpus.digest,
        oracle=corpus.oracle,
        partition_cap=corpus.cap,
        partial_emission=partial_emission,
        request_path_redaction="configured" if reference else redaction,
        planned=corpus.planned,
    )


def run(settings: Settings, corpus: Corpus, recipes: Sequence[SplitRecipe]) -> list[Scored]:
    """Stops after a row with a problem, such as Ctrl-C or a busy port, which the next would meet too."""
    scored: list[Scored] = []
    for recipe in recipes:
        total = sum(planned.requests for planned in recipe.planned)
        gateway = partial(serve, REFERENCE[recipe.name]) if recipe.reference else None
        scored.append(Split(recipe).run(settings, corpus.cases(), total, recipe.name, gateway=gateway))
        if scored[-1].problems:
            break
    return scored
