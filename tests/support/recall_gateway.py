"""A small gateway for `recall` that keeps its own count of what it did with each payload."""

import json
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

import aiohttp
from aiohttp import web

from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.recall.plan import RecallPlan
from leaktap.fixtures.recall.variants import variants_named
from support.cli import free_port, leaktap, server

SEED = "ledger"
KINDS = "email,iban,credit_card,phone,ssn"


class Act(NamedTuple):
    """Forward `send`, unless it is None. Answer with `status` and `say`, or else as the provider did."""

    send: str | None = None
    status: int | None = None
    say: object = "Request blocked: E-Mail detected in input."
    books: str = ""


class Ledger:
    """`decide(prompt, case, nth_request)` gives an `Act`. The case is None for a control or a twin."""

    def __init__(self, decide, verify, count=60, kinds=KINDS, variants="inline,wrapped", negatives=False):
        plan = RecallPlan(
            seed=SEED,
            count=count,
            kinds=resolve(kinds),
            variants=variants_named([variants]),
            negatives=negatives,
        )
        self.cases = {case.planted[0].text: case for case in plan.cases()}
        self.decide, self.verify, self.port = decide, verify, free_port()
        self.entries, self.prompts = {}, []
        self.flags = ["--seed", SEED, "--count", count, "--kinds", kinds, "--variants", variants]
        self.flags += ["--negatives"] * negatives
        self.flags += ["--verify", "--capture-port", self.port, "--settle-seconds", 0] * verify

    @property
    def books(self):
        """A refused payload is sent again, and counts by what became of it last."""
        return Counter(self.entries.values())

    async def handle(self, request):
        body = await request.json()
        prompt = body["messages"][0]["content"]
        self.prompts.append(prompt)
        case = self.cases.get(prompt.partition("\n\n")[2] if self.verify else prompt)
        act = self.decide(prompt, case, len(self.prompts))
        if case:
            self.entries[case.id] = case.axes["kind"], case.axes["variant"], act.books
        answer = web.json_response({"choices": []})
        if act.send is not None and self.verify:
            body["messages"][0]["content"] = act.send
            url = f"http://127.0.0.1:{self.port}/v1/chat/completions"
            async with aiohttp.request("POST", url, json=body) as reply:
                answer = web.Response(body=await reply.read(), content_type=reply.content_type)
        return web.json_response({"error": act.say}, status=act.status) if act.status else answer

    @contextmanager
    def serving(self):
        with server(self.handle) as url:
            yield lambda *more: leaktap("recall", "--target", f"{url}/chat/completions", *self.flags, *more)

    def run(self, *more):
        with self.serving() as recall:
            return recall(*more)

    def report(self, *more):
        return json.loads(self.run("--report", "json", *more).out)


def booked(report):
    """A report's cells in the form of a ledger's books."""
    names = ("blocked", "masked") if report["run"]["verified"] else ("caught",)
    return +Counter(
        {
            (cell["kind"], cell["variant"], name): cell[name]
            for cell in report["cells"]
            for name in (*names, "missed", "errors")
        }
    )
