"""A scanner as a subject: every text through its adapter, more than once."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from leaktap.cli.engine.progress import progress
from leaktap.cli.measurements.evaluate.adapter import AdapterSession, Program, ScannerError, opened
from leaktap.cli.measurements.evaluate.metrics import SWITCHED_FAMILY
from leaktap.cli.measurements.evaluate.scan import Scans, TextScan
from leaktap.fixtures.evaluation.corpus import Text
from leaktap.fixtures.evaluation.labels import jurisdiction
from leaktap.spec.observation import Problem, Run
from leaktap.spec.reports.evaluate import Subject

GLOBAL = "pii:global"

_BY_HAND = "Its standard error is discarded, so run the command by hand to see more."
_FIXES = {"unstable": "Make it deterministic, or pass --replays 1 to record one run as it is."}


@dataclass(frozen=True)
class Scanning:
    """With `output`, the scanner must return each text as redacted. `rescan` is for b11's second scans."""

    program: Program
    timeout: float
    replays: int = 1
    output: bool = False
    rescan: bool = False
    role: str = "scanner"

    def run(self, texts: Sequence[Text]) -> tuple[Scans, Run]:
        name, sha256 = self.program.name, self.program.sha256
        subject = Subject(kind="scanner", name=name, status="complete", replays=self.replays, sha256=sha256)
        scans, run = Scans(subject=subject), Run(target="", model="", started_at=time.time())
        calls = self.replays * len(texts) + len(self._switched(texts))
        try:
            with progress(calls, f"Running the {self.role}") as advance:
                self._fill(scans, texts, advance)
        except ScannerError as error:
            scans, subject.status = Scans(subject=subject), error.status
            run.problems.append(Problem(f"The {self.role} {error}.", _FIXES.get(error.status, _BY_HAND)))
        run.seconds = time.time() - run.started_at
        return scans, run

    def _fill(self, scans: Scans, texts: Sequence[Text], advance: Callable[[], None]) -> None:
        def scan_all(session: AdapterSession, chosen: Sequence[Text]) -> dict[str, TextScan]:
            results = {}
            for text in chosen:
                results[text.id] = session.scan(text.text)
                advance()
            return results

        countries = {country for text in texts for v in text.values if (country := jurisdiction(v.family))}
        with ExitStack() as stack:
            session, active = self._open(stack, [GLOBAL, *(f"pii:{each}" for each in sorted(countries))])
            _describe(scans.subject, session, active)
            scans.unsupported = sorted(country for country in countries if f"pii:{country}" not in active)
            scans.by_text = scan_all(session, texts)
            for _ in range(self.replays - 1):
                for name, scan in scan_all(session, texts).items():
                    if scan.findings != scans.by_text[name].findings:
                        raise ScannerError(f"gave two different answers for {name}", "unstable")
        if (switched := self._switched(texts)) and jurisdiction(SWITCHED_FAMILY) not in scans.unsupported:
            with ExitStack() as stack:
                session_, active = self._try(stack, [GLOBAL])
                if session_ and active == [GLOBAL]:
                    scans.global_only = scan_all(session_, switched)

    def _switched(self, texts: Sequence[Text]) -> list[Text]:
        return [t for t in texts if self.rescan and any(v.family == SWITCHED_FAMILY for v in t.values)]

    def _try(self, stack: ExitStack, selectors: list[str]) -> tuple[AdapterSession | None, list[str]]:
        """A session and the selectors that took effect, or no session if one of them is unsupported."""
        try:
            session = stack.enter_context(opened(self.program, selectors, self.output, self.timeout))
        except ScannerError as error:
            if error.status != "unsupported":
                raise
            return None, []
        active = session.ready.activation
        return session, active if isinstance(active, list) else selectors

    def _open(self, stack: ExitStack, selectors: list[str]) -> tuple[AdapterSession, list[str]]:
        session, active = self._try(stack, selectors)
        if session is None:
            # The error does not say which selector it means.
            session, active = self._try(stack, [GLOBAL, *filter(self._supports, selectors[1:])])
        if session is None:
            raise ScannerError(f"does not support the selector {GLOBAL}", "unsupported")
        return session, active

    def _supports(self, selector: str) -> bool:
        with ExitStack() as stack:
            return self._try(stack, [GLOBAL, selector])[0] is not None


def _describe(subject: Subject, session: AdapterSession, active: list[str]) -> None:
    ready = session.ready
    subject.name, subject.version = ready.scanner.id[:100], ready.scanner.version[:100]
    subject.runtime = f"{ready.runtime.name} {ready.runtime.version}"[:100]
    subject.offset_unit, subject.activation = ready.offset_unit, active
