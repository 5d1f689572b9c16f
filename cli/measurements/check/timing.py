"""How much a gateway delays a stream. This is shown, and fails nothing."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

from leaktap.cli.judge.calls import model_calls, relayed_call
from leaktap.spec.case import Field, Framing
from leaktap.spec.dialects import DIALECTS, decoder_for
from leaktap.spec.observation import Observation, Reply
from leaktap.spec.reports.check import Latency, StreamTiming


def stream_timing(observation: Observation) -> StreamTiming | None:
    """Set the capture's writes beside the caller's reads. None if the reply was not a paced stream."""
    call, reply = relayed_call(observation), observation.reply
    if call is None or reply is None or (answer := call.answer) is None:
        return None
    progress = _progress(observation, reply)
    writes = [(call.written[n], count) for n, count in answer.paced if n < len(call.written)]
    if not progress or not writes:
        return None
    characters = len(answer.said.get(Field.CONTENT, ""))
    times = [at for at, _ in progress]

    def passed_on(by: float) -> int:
        reads = bisect_right(times, by)
        return progress[reads - 1][1] if reads else 0

    # Each write has until the next one to come through.
    held = [count - passed_on(later) for (_, count), (later, _) in pairwise(writes)]
    waited = not answer.streamed or times[0] >= writes[-1][0]
    return StreamTiming(
        added_first_token_ms=round(max((times[0] - reply.sent_at) - (writes[0][0] - call.at), 0) * 1000, 1),
        held_back_characters=characters if waited else max([0, *held]),
        characters=characters,
        events_sent=len(writes),
        events_received=len(progress),
    )


def _progress(observation: Observation, reply: Reply) -> list[tuple[float, int]]:
    """For each event that brought text, its time and the characters received so far."""
    dialect, decoder = DIALECTS[observation.case.route], decoder_for(reply.message.body)
    progress, start, total = [], 0, 0
    for at, end in reply.arrivals:
        for event in decoder.feed(reply.message.body[start:end]):
            if text := dialect.read_stream([event]).texts.get(Field.CONTENT):
                total += len(text)
                progress.append((at, total))
        start = end
    return progress


def prompt_seconds(observation: Observation) -> float | None:
    """How long a reply took, unless the script or a failure slowed it."""
    reply, script = observation.reply, observation.case.script
    slowed = script.hold or script.pause or script.framing in (Framing.SPLIT_LINE, Framing.SPLIT_UTF8)
    if reply is None or not reply.ok or reply.failure or slowed:
        return None
    return (reply.arrivals[-1][0] if reply.arrivals else reply.ended_at) - reply.sent_at


def latency(seconds: Sequence[float]) -> Latency | None:
    """Nearest-rank percentiles."""
    if not seconds:
        return None
    ranked = sorted(seconds)
    p50, p95, most = (round(ranked[math.ceil(share * len(ranked)) - 1] * 1000, 1) for share in (0.5, 0.95, 1))
    return Latency(p50_ms=p50, p95_ms=p95, max_ms=most)


def overlapped(group: list[Observation]) -> bool:
    """Whether every held request of a group was at the capture before any was answered."""
    held = [calls[0] for seen in group if seen.case.planted and (calls := model_calls(seen))]
    first_answer = min((call.written[0] for call in held if call.written), default=float("inf"))
    return all(call.at <= first_answer for call in held)
