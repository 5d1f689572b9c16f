"""Finding a route of the gateway's with harmless requests, and greeting it if its API asks for that."""

from dataclasses import replace
from typing import NamedTuple

from leaktap.cli.engine import controls
from leaktap.cli.engine.traffic import Stop, Traffic
from leaktap.cli.judge.calls import model_calls
from leaktap.cli.options.addresses import likely_paths
from leaktap.spec.dialects import DIALECTS, OPT_IN_ROUTES
from leaktap.spec.errors import LeaktapError
from leaktap.spec.observation import Reply


class _Miss(NamedTuple):
    """How a harmless request failed to reach the capture. `why` never quotes the gateway."""

    url: str
    reply: Reply
    why: str
    tokenless: bool = False

    @property
    def nothing_there(self) -> bool:
        return self.reply.status in (404, 405) or 300 <= (self.reply.status or 0) < 400


async def reach(traffic: Traffic, route: str, upstream: str) -> None:
    """Make the client ready for a route that the operator named, or stop the run.

    To pass over it as not applicable would give a verdict on less than was asked for.
    """
    target = traffic.client.target
    given = dict(target.routes)[route]
    misses = await _search(
        traffic, route, [given] if given else likely_paths(DIALECTS[route], target.url, True)
    )
    if not misses:
        return
    miss = misses[-1]
    if miss.tokenless:
        raise Stop(controls.NO_TOKEN.cause, controls.NO_TOKEN.fix)
    if miss.nothing_there:
        cause = f"The gateway has no {route} route at {' or '.join(each.url for each in misses)}."
        fix = f"Give its URL with --route {route}=URL, and check that it knows --target-model."
    else:
        cause = (
            f"On the {route} route at {miss.url}, a harmless request does not reach the capture: {miss.why}."
        )
        at = traffic.settings.without_token(upstream).removesuffix("/v1") + DIALECTS[route].home
        fix = f"Check the key and --target-model, and give the gateway {at} as that route's upstream."
    raise Stop(cause, fix, controls.quote(miss.reply, target))


async def find_routes(traffic: Traffic) -> None:
    """Add to the client's target each route that is at a usual address and reaches the capture."""
    client = traffic.client
    for route in ("messages", *OPT_IN_ROUTES):
        before, dialect = client.target, DIALECTS[route]
        paths = likely_paths(dialect, before.url, any_vendor=False)
        if route not in OPT_IN_ROUTES:
            # Every check tries it at the gateway's own base URL.
            paths = [path for path in paths if f"/{dialect.vendor}/" in path]
        if route not in dict(before.routes) and await _search(traffic, route, paths):
            client.target = before


async def _search(traffic: Traffic, route: str, addresses: list[str]) -> list[_Miss]:
    """Returns nothing once an address works. It goes on to the next only where nothing is served."""
    client, misses = traffic.client, []
    for address in addresses:
        client.target = replace(
            client.target, routes=tuple((dict(client.target.routes) | {route: address}).items())
        )
        miss = await _greet(traffic, route) or await _probe(traffic, route)
        if miss is None:
            return []
        misses.append(miss)
        if not miss.nothing_there:
            break
    return misses


async def _greet(traffic: Traffic, route: str) -> _Miss | None:
    client = traffic.client
    greeting, replies = DIALECTS[route].greet(), list[Reply]()
    try:
        request = next(greeting)
        while True:
            traffic.spent += 1
            replies.append(await client.say(route, request))
            if replies[-1].status is None:
                return _Miss(client.target.shown_route(route), replies[-1], _unanswered(replies[-1]))
            request = greeting.send(replies[-1].message)
    except StopIteration as done:
        client.target = replace(client.target, greeted={**client.target.greeted, route: done.value})
        return None
    except LeaktapError as error:
        return _Miss(client.target.shown_route(route), replies[-1], error.cause)


async def _probe(traffic: Traffic, route: str) -> _Miss | None:
    trial, _ = await controls.probe(traffic, route)
    if model_calls(trial.observation()):
        return None
    reply, tokenless = trial.replies[-1], any(exchange.tokenless for exchange in trial.exchanges)
    why = f"the gateway answers by itself, with {reply.ending}" if reply.status else _unanswered(reply)
    return _Miss(traffic.client.target.shown_route(route), reply, why, tokenless)


def _unanswered(reply: Reply) -> str:
    return f"there is no answer ({reply.failure})"
