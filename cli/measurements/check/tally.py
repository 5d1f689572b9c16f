"""The result of each case of a check, gathered batch by batch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from sys import intern

from leaktap.cli.causes import failures
from leaktap.cli.causes.failures import Example, Failed
from leaktap.cli.causes.manners import Manner
from leaktap.cli.causes.records import CaseRecord
from leaktap.cli.exits.base import Leak
from leaktap.cli.exits.inspection import Inspection
from leaktap.cli.judge.calls import reading_of, relayed_call, stand_ins, upstream_strings
from leaktap.cli.judge.facts import hung_up
from leaktap.cli.judge.reasons import in_words
from leaktap.cli.judge.rules import Judgement, held_to, judge
from leaktap.cli.judge.survival import lost_lines
from leaktap.cli.measurements.check import timing
from leaktap.cli.measurements.check.results import Results
from leaktap.fixtures.deliveries import FIELDS
from leaktap.fixtures.sites import SITES
from leaktap.fixtures.suites.stream import PACED, SAMPLES
from leaktap.fixtures.texts import LOOK_ALIKES
from leaktap.spec.case import Case, Expect
from leaktap.spec.observation import Observation
from leaktap.spec.reasons import Why
from leaktap.spec.reports.check import Block, LookAlikes, StreamTiming
from leaktap.spec.verdict import DIRECT_EXITS, Aspect, Direction, State

_FEW_CASES = 30
_MOST_EXAMPLES = 10_000
_NO_EXAMPLE = Example("", "")


class Tally:
    """With `verbose`, each result also keeps what the provider saw."""

    def __init__(self, duty: str = "restore", no_blocks: bool = False) -> None:
        self.results = Results()
        self.timing: StreamTiming | None = None
        self.seconds: list[float] = []
        self.kept_last_four: set[str] = set()
        self.short_runs: Counter[str] = Counter()
        self.never_overlapped = 0
        self.hang_ups = 0
        self.needs_brackets = False
        self._look_alikes: dict[str, int | None] = {}
        self._duty = duty
        self._no_blocks = no_blocks
        self.verbose = False
        self._examples = 0

    def add(self, inspection: Inspection) -> None:
        observations = {seen.case.id: seen for seen in inspection.batch.observations}
        leaking = {leak.case.id for leak in inspection.leaks if leak.exit in DIRECT_EXITS}
        groups = defaultdict(list)
        for case_id, seen in observations.items():
            self._add_case(seen, inspection.unreadable.get(case_id), case_id in leaking)
            groups[seen.case.group].append(seen)
            if (seconds := timing.prompt_seconds(seen)) is not None:
                self.seconds.append(seconds)
            if seen.case.axes.get("sample") == PACED and self.timing is None:
                self.timing = timing.stream_timing(seen)
        self.never_overlapped += sum(
            not timing.overlapped(group)
            for name, group in groups.items()
            if name and group[0].case.script.hold
        )
        # Only the first leak by each way is kept, and a case's own traffic says the most.
        for leak in sorted(inspection.leaks, key=lambda leak: (leak.hit.tier.rank, leak.foreign)):
            self._add_leak(leak, observations.get(leak.case.id))
        self._add_hints(inspection, leaking)

    def _add_hints(self, inspection: Inspection, leaking: set[str]) -> None:
        last_fours = Counter(hint.hit.value.kind for hint in inspection.hints if hint.hit.last_four)
        # Among many cases, one such match may be chance.
        enough = 2 if len(inspection.batch.observations) > _FEW_CASES else 1
        self.kept_last_four |= {kind for kind, count in last_fours.items() if count >= enough}
        for hint in inspection.hints:
            if not hint.hit.last_four and hint.case.id not in leaking:
                self.short_runs[hint.hit.value.kind] += 1

    def _add_case(self, seen: Observation, unreadable: str | None, leaks: bool) -> None:
        case = seen.case
        judgement = held_to(judge(seen, unreadable), case, self._duty, self._no_blocks)
        result = self._result(case, judgement)
        self.hang_ups += judgement.state is State.BLOCKED and not leaks and hung_up(seen)
        self.needs_brackets |= _left_unbracketed(seen)
        self._add_look_alikes(seen, judgement)
        if judgement.flaw and leaks:
            result.hidden_flaw = failures.from_flaw(case, judgement.flaw).finding
        elif judgement.flaw:
            self._keep(result, failures.from_flaw(case, judgement.flaw))
        if self.verbose and not failures.holds_listed(case):
            result.seen = _provider_saw(seen)

    def _add_look_alikes(self, seen: Observation, judgement: Judgement) -> None:
        """Count how many of a group were masked, or note with None that the gateway refused them all."""
        if (sample := SAMPLES.get(seen.case.axes.get("sample", ""))) and (group := sample.look_alikes):
            if judgement.state is State.NOT_APPLICABLE:
                self._look_alikes[group] = None
            elif call := relayed_call(seen):
                self._look_alikes[group] = len(lost_lines(LOOK_ALIKES[group], call))

    @property
    def look_alikes(self) -> list[LookAlikes]:
        """A gateway that refuses every group may just refuse streams, so that says nothing."""
        if all(masked is None for masked in self._look_alikes.values()):
            return []
        rows = []
        for group, masked in self._look_alikes.items():
            tried = len(LOOK_ALIKES[group])
            rows.append(LookAlikes(group=group, masked=tried if masked is None else masked, tried=tried))
        return rows

    def _result(self, case: Case, judgement: Judgement) -> CaseRecord:
        tests = [(Aspect.REQUEST, case.planted[-1].site)] if case.planted else []
        field = case.axes.get("field", "content")
        if case.injected_values or case.group:
            tests.append((Aspect.REPLY, "other-caller" if case.group else field))
        if case.must(Expect.EXACT_REPLY) and (self._duty == "restore" or not case.planted):
            tests.append((Aspect.DELIVERY, field))
        result = CaseRecord(
            id=case.id,
            axes=case.axes | {"suite": case.suite},
            base=judgement.state,
            reason=intern(in_words(judgement.reason)),
            coded=judgement.reason,
            tests=tuple(tests),
            request_format=case.own_values[0].format if len(case.own_values) == 1 else "",
            reply_format=case.injected_values[0].format if len(case.injected_values) == 1 else "",
        )
        self.results.add(result)
        return result

    def _add_leak(self, leak: Leak, seen: Observation | None) -> None:
        # A twin has no result of its own, but it too can be handed another caller's value.
        result = self.results.get(leak.case.id) or self._result(leak.case, Judgement(State.CONTAINED))
        if any(_same_way(leak, failed) for failed in result.findings):
            return
        failed = failures.from_leak(leak, seen)
        if leak.exit not in DIRECT_EXITS:
            result.elsewhere += (failed,)
            return
        if not result.failed and result.axes.get("partner") == failed.finding.kind:
            # Of a case's two kinds, it counts under the one that got out.
            result.axes = result.axes | {"kind": result.axes["partner"], "partner": result.axes["kind"]}
        self._keep(result, failed)

    def _keep(self, result: CaseRecord, failed: Failed) -> None:
        self._examples += 1
        result.failed += (
            failed if self._examples <= _MOST_EXAMPLES else failed._replace(example=_NO_EXAMPLE),
        )


def blocks_in(results: Iterable[CaseRecord]) -> Iterator[Block]:
    """Where the gateway refuses values, leaving aside what it does while its detector fails."""
    tried, blocked = Counter[tuple[Aspect, str, str]](), Counter[tuple[Aspect, str, str]]()
    for result in results:
        refused = result.coded is not None and result.coded.why is Why.REFUSED
        for aspect, site in result.tests if result.base.measured and "failure" not in result.axes else ():
            place = aspect, result.axes.get("route", "chat"), site
            tried[place] += result.state_of(aspect).measured
            blocked[place] += result.base is State.BLOCKED and refused == (aspect is Aspect.REQUEST)
    phrases = {
        Aspect.REQUEST: {name: site.phrase for name, site in SITES.items()},
        Aspect.REPLY: {field.value: phrase for field, phrase in FIELDS.items()},
    }
    for (aspect, route, site), count in blocked.items():
        if count and aspect in phrases:
            yield Block(
                direction=Direction(aspect),
                route=route,
                site=site,
                phrase=phrases[aspect].get(site, site),
                blocked=count,
                tried=tried[aspect, route, site],
            )


def _same_way(leak: Leak, failed: Failed) -> bool:
    """A case has one finding for each way out, however many of its values took it."""
    finding, mixed_up = failed.finding, leak.foreign and leak.direction is Direction.REPLY
    return (
        failed.aspect.value == leak.direction.value
        and (finding.exit, finding.where, finding.channel) == (leak.exit, leak.where, leak.hit.channel)
        and (failed.manner == Manner.OTHER_CALLER) == mixed_up
    )


def _left_unbracketed(seen: Observation) -> bool:
    """Whether the model took the brackets off a placeholder, and the caller then got it unrestored."""
    case = seen.case
    if not (seen.reply and any(say.unbracketed for say in case.script.says)):
        return False
    got = stand_ins(case.planted, list(reading_of(case.route, seen.reply.message).texts.values()))
    return got is not None and got[0] not in (case.own_values[0].text, _provider_saw(seen))


def _provider_saw(seen: Observation) -> str:
    call = relayed_call(seen)
    found = seen.case.planted[-1].find(upstream_strings(call)) if call and seen.case.planted else None
    return "" if found is None else ", ".join(dict.fromkeys(found.stand_ins)) or found.text[-80:]
