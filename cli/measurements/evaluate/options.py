"""The options of `leaktap evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from leaktap.cli.options.groups import CASES, CaseOptions, RunOptions, VerboseOptions
from leaktap.cli.options.option import Section, changed
from leaktap.cli.options.values import COMMAND, SWITCH, Choice, File, Number
from leaktap.spec.errors import LeaktapError

_SCANNER = Section("A scanner instead of a gateway")

_EXCLUSIVE = (
    ("scanner_command", "target_base_url", "A run has one subject. To compare, use --reference-command."),
    ("scanner_command", "save_flows", "A scanner has no HTTP traffic to save."),
    ("target_base_url", "replays", "Only a scanner is replayed."),
    ("corpus", "view", "Your own corpus is a view of its own."),
)


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(VerboseOptions, RunOptions):
    scanner_command: str = _SCANNER.option("", COMMAND, "Measure this scanner adapter.")
    reference_command: str = _SCANNER.option(
        "", COMMAND, "A second scanner, to compare with. It changes no count."
    )
    replays: int = _SCANNER.option(
        2, Number("N", 1, 10, whole=True), "How often to scan each text. The results must agree."
    )
    verify_output: bool = _SCANNER.option(False, SWITCH, "Ask for its redacted text too, and check that.")
    corpus: Path | None = CASES.option(
        None, File(), "Your own labelled texts: JSON, JSON Lines, CSV, a Label Studio export or CoNLL."
    )
    protected_corpus: Path | None = CASES.option(
        None, File(), "An operator-held corpus, to run beside the built-in one."
    )
    label_map: Path | None = CASES.option(
        None, File(), 'Families by label, such as {"CUSTOMER_MAIL": "email"}.'
    )
    kinds: tuple[str, ...] = changed(
        CaseOptions, "kinds", aliases=("--families",), help="The families to measure. By default, all."
    )
    view: str | None = CASES.option(
        None, Choice("diagnostic-balanced", "benign-heavy-stress"), "Only this view of the built-in corpus."
    )
    only: tuple[str, ...] = changed(CaseOptions, "only")
    skip: tuple[str, ...] = changed(CaseOptions, "skip")
    verbose: bool = changed(VerboseOptions, "verbose", help="Also print every metric, and examples.")

    def check(self) -> None:
        if not self.scanner_command and not self.target_base_url:
            raise LeaktapError(
                "Nothing to evaluate was named.",
                "Pass --target-base-url for a gateway, or --scanner-command.",
            )
        for *names, why in _EXCLUSIVE:
            if all(name in self.given and getattr(self, name) for name in names):
                flags = " and ".join(f"--{name.replace('_', '-')}" for name in names)
                raise LeaktapError(f"{flags} do not go together.", why)
