"""Scanning during the settle time must change nothing but how long a run takes."""

import asyncio
import json
from itertools import islice
from unittest.mock import patch

import aiohttp
import pytest
from msgspec.structs import replace

from leaktap.addon.scan import Scanner
from leaktap.addon.server import serve
from leaktap.cli.engine.client import open_client
from leaktap.cli.engine.session import Session
from leaktap.cli.engine.traffic import Traffic
from leaktap.cli.exits.inspection import Inspector
from leaktap.cli.options.settings import Settings, Target
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.recall.plan import RecallPlan
from leaktap.spec.observation import Batch, Exchange, Message, Observation

CASES = list(RecallPlan(seed="s", count=6, kinds=resolve("email"), variants=("inline",), marked=True).cases())


def sent(text):
    return Exchange(id="", at=0, request=Message(body=json.dumps({"note": text}).encode()))


def value(n):
    return CASES[n].own_values[0].text


def seen(n, *texts):
    return Observation(case=CASES[n], exchanges=tuple(map(sent, texts)))


EARLY = Batch(observations=(seen(0, value(0)), seen(1, "masked"), seen(2, value(2)[:9]), seen(3, "masked")))
FIRST, _, THIRD, LAST = EARLY.observations
GROWN = {
    "nothing more": (EARLY, {0}),
    "a late request": (Batch(observations=(FIRST, seen(1, "masked", value(1)), THIRD, LAST)), {0, 1}),
    "a stray": (replace(EARLY, strays=(sent(value(3)),)), {0, 3}),
    "the rest of a value": (
        Batch(observations=(FIRST, seen(1, "masked"), seen(2, value(2)[:9], value(2)[9:]), LAST)),
        {0, 2},
    ),
    "another case": (Batch(observations=(*EARLY.observations, seen(4, value(4)))), {0, 4}),
}


@pytest.mark.parametrize("steps", [0, 2, None], ids=["not begun", "cut short", "finished"])
@pytest.mark.parametrize("what", GROWN)
def test_a_batch_is_judged_as_it_ended(what, steps):
    batch, leaking = GROWN[what]
    inspector = Inspector()
    list(islice(inspector.scan_ahead(EARLY), steps))
    inspection = inspector.inspect(batch)
    assert inspection == Inspector().inspect(batch)
    assert {CASES.index(leak.case) for leak in inspection.leaks if leak.hit.share == 1} == leaking


def test_only_what_has_changed_is_scanned_again():
    inspector = Inspector()
    list(inspector.scan_ahead(EARLY))
    with patch.object(Scanner, "scan", autospec=True, side_effect=Scanner.scan) as scan:
        inspector.inspect(GROWN["a stray"][0])
    assert [call.args[1] for call in scan.call_args_list] == [[sent(value(3)).request]]


async def test_the_capture_answers_and_listens_until_the_chores_are_done():
    async with serve(port=0) as capture, aiohttp.ClientSession() as http:
        settings = Settings(target=Target(capture.url), settle=0)

        async def late():
            async with http.post(f"{capture.url}/logs", data="late") as response:
                await response.read()

        def chores():
            request = asyncio.create_task(late())
            while not request.done():
                yield

        async with open_client(settings.target, settings) as client, asyncio.timeout(20):
            session = Session(Traffic(client, capture, settings))
            await session.settle(chores())
            batch = await session.batch(final=True)
    assert [stray.request.body for stray in batch.strays] == [b"late"]
