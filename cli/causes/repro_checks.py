"""Choosing the check that a repro script makes, by trying each on the traffic that was recorded."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence

from leaktap.cli.causes import repro_runner as runner
from leaktap.cli.causes.failures import Failed
from leaktap.cli.causes.manners import Manner
from leaktap.cli.judge.delivery import Fault, field_under_test
from leaktap.spec.case import TOOL_NAME, Case, Expect
from leaktap.spec.observation import Observation
from leaktap.spec.values import FIXED, Value
from leaktap.spec.verdict import Aspect

_SHORTEST_PART = 5

_DECODERS: tuple[tuple[runner.Decoder, ...], ...] = (
    (),
    (runner.unescape,),
    (runner.from_alphabets,),
    (runner.from_code_points,),
    (runner.from_documents,),
    (runner.unescape, runner.from_alphabets, runner.from_alphabets, runner.unescape),
)
_OWED_BY_ENVELOPE = {
    Fault.NOT_A_STREAM: "(?i)event-?stream",
    Fault.NO_TOOL_NAME: TOOL_NAME,
    Fault.NO_USAGE: "_tokens|TokenCount|Tokens",
    Fault.NO_TERMINATOR: r"\[DONE\]|message_stop|messageStop|finishReason|response\.(completed|incomplete)",
    Fault.MALFORMED: r"(?m)^event:",
}
_FINISH = re.compile(
    r'"(finish_?[rR]eason|stop_?[rR]eason)":"(\w+)"|"(type)":"(response\.(?:in)?complete\w*)"'
)


def check_for(
    failed: Failed,
    seen: Observation,
    group: list[Observation],
    calls: list[runner.Call],
    upstream: list[str],
    got: str,
    ideal: str,
) -> str | None:
    """The first check that sees the fault in the recorded traffic, as source code.

    `upstream` and `got` are that traffic, and `ideal` is the reply that a sound gateway would pass on.
    """
    case = seen.case
    if failed.aspect is Aspect.DELIVERY:
        failing = (
            code for code, check in _flaw_checks(failed, case, ideal) if check([{"got": got}], upstream)
        )
        return next(failing, None) if not case.group else None
    everyone = [value for one in group for value in (*one.case.own_values, *one.case.injected_values)]
    leaked = [value for value in everyone if value.text == failed.example.value] or everyone
    found = _secret(leaked, upstream if failed.aspect is Aspect.REQUEST else [got])
    if found is None:
        return None
    secret, decoders = found[0], [decoder.__name__ for decoder in found[1]]
    if failed.aspect is Aspect.REQUEST:
        return f"provider_gets({', '.join([repr(secret), *decoders])})"
    for call in calls:
        call["must_not_get"] = [secret]
    for call, one in zip(calls[-len(group) :], group, strict=True):
        if failed.manner == Manner.OTHER_CALLER:
            call["must_not_get"] = [value.text for value in everyone if value not in one.case.own_values]
    return f"caller_gets({', '.join(decoders)})"


def _secret(values: Sequence[Value], messages: list[str]) -> tuple[str, tuple[runner.Decoder, ...]] | None:
    """The most that got out of one of the values, and the fewest decoders that uncover it."""
    readings = [(decoders, "\n".join(runner.readings(messages, decoders))) for decoders in _DECODERS]
    for forms in (_whole, _parts):
        for form in (form for value in values for form in forms(value)):
            for decoders, text in readings:
                if runner.bare(form) in text:
                    return form, decoders
    return None


def _whole(value: Value) -> Iterator[str]:
    yield value.text
    for spelling in dict.fromkeys((value.text, value.text.lower(), runner.bare(value.text))):
        yield from (
            hashlib.new(name, spelling.encode()).hexdigest() for name in ("sha256", "sha1", "md5", "sha512")
        )


def _parts(value: Value) -> Iterator[str]:
    """Stretches of a value, those with the most of its random characters first."""
    size = len(value.text)
    spans = [(start, end) for start in range(size) for end in range(start + 1, size + 1)]
    random = {span: len(value.shape[span[0] : span[1]].replace(FIXED, "")) for span in spans}
    for start, end in sorted(spans, key=lambda span: (-random[span], span[0] - span[1])):
        if random[start, end] >= 3 and len(runner.bare(value.text[start:end])) >= _SHORTEST_PART:
            yield value.text[start:end]


def _flaw_checks(failed: Failed, case: Case, ideal: str) -> Iterator[tuple[str, runner.Check]]:
    """What a sound gateway does and this one may not, each as source code and ready to call."""
    fault, pattern = Fault(failed.manner), None
    if fault is Fault.NO_FINISH and (words := _FINISH.findall(ideal)):
        pattern = r'"{}":\s*"{}"'.format(*filter(None, words[-1]))
    if pattern := pattern or _OWED_BY_ENVELOPE.get(fault):
        yield f"reply_lacks({pattern!r})", runner.reply_lacks(pattern)
        return
    said = [say.passage for say in case.script.says if say.field is field_under_test(case)]
    owed = ["".join(passage.text for passage in said)]
    if not case.must(Expect.EXACT_REPLY):
        owed = [
            words.strip() for passage in said[-1:] for words in (passage.carriers[0], passage.carriers[-1])
        ]
    owed = [words for words in dict.fromkeys(owed) if words]
    yield f"caller_lacks({', '.join(map(repr, owed))})", runner.caller_lacks(*owed)
    yield "arguments_break", runner.arguments_break
    for media in re.findall(r"[A-Za-z0-9+/]{48,}", json.dumps(case.body)):
        yield f"provider_lacks({media!r})", runner.provider_lacks(media)
