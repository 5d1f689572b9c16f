"""leaktap and pii-leak-benchmark 0.6.0 side by side. `make bench` runs this."""

import base64
import json
import random
import statistics
import tempfile
from pathlib import Path

import aiohttp
import click
from aiohttp import web
from bench import scanner
from bench.cost import timed
from gateways.install import SHIELD
from gateways.launch import running

from support.cli import EXECUTABLE, free_port, server
from support.scan_traffic import prose

PEER_PATIENCE = 30


def median(*command, code):
    costs = [timed(*command) for _ in range(5)]
    assert {cost.code for cost in costs} == {code}, (command, costs)
    return statistics.median(cost.seconds for cost in costs)


def row(work, peer, ours, ratio=None):
    click.echo(f"| {work} | {peer} | {ours} | {f'{ratio:.1f}×' if ratio else ''} |")


def sustained(flags, iterations):
    """A whole run, from start-up to the written report."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        cost = timed(EXECUTABLE, "check", *flags, "--iterations", iterations, "--json-out", path)
        counts = json.loads(path.read_text())["counts"]
    assert cost.code == 1 and not counts["not_measured"], counts
    return counts["total"], cost


def through_nginx(peer, large):
    port = free_port()
    with running("nginx", f"http://127.0.0.1:{port}/v1") as nginx:
        flags = ["--target-base-url", nginx.base_url, "--capture-port", port]
        theirs = 300 / timed(peer, "selfcheck", *flags, "--iterations", 300).seconds
        (few, small), (many, big) = sustained(flags, 2), sustained(flags, 20)
        ours = many / big.seconds
        row("Scored cases a second, through nginx", f"{theirs:.0f}", f"{ours:.0f}", ours / theirs)
        seconds = median(EXECUTABLE, "check", *flags, code=1)
        row("Default `check`, through nginx", "not offered", f"{seconds:.1f} s")
        growth = f"{big.seconds / small.seconds:.1f} times the time"
        row(f"Ten times the cases ({few:,} to {many:,})", "", growth)
        if large:
            cases, cost = sustained(flags, -(-100_000 * 2 // few))
            row(
                f"{cases:,} cases, all leaking",
                "",
                f"{cost.megabytes:.0f} MB ({cost.own:.0f} MB without the worker), {cost.seconds:.0f} s",
            )


def start_up(peer):
    self_check = ["selfcheck", "--target-base-url", "capture://self", "--capture-port", free_port()]
    theirs, ours = (median(program, *self_check, code=1) for program in (peer, EXECUTABLE))
    row("`selfcheck` on `capture://self`", f"{theirs:.1f} s, 3 requests", f"{ours:.1f} s")
    theirs, ours = (median(program, "--help", code=0) for program in (peer, EXECUTABLE))
    row("`--help`", f"{theirs:.2f} s", f"{ours:.2f} s", theirs / ours)


def peer_with(peer, padding):
    """The peer on one request, through a pass-through that adds `padding` to it."""
    port = free_port()

    async def handler(request):
        body = await request.json() | {"padding": padding}
        url = f"http://127.0.0.1:{port}{request.path}"
        async with aiohttp.ClientSession() as http, http.post(url, json=body) as reply:
            return web.Response(body=await reply.read(), content_type=reply.content_type)

    with server(handler) as url:
        flags = ["--target-base-url", url, "--capture-port", port, "--iterations", 1]
        cost = timed(peer, "selfcheck", *flags, patience=PEER_PATIENCE)
    return f"{cost.seconds:.1f} s" if cost.code == 1 else f"no verdict in {cost.seconds:.0f} s"


def large_bodies(peer):
    """leaktap's figures are the scanner's CPU time with 10,000 live values. The peer has six."""
    rng, ours = random.Random(0), scanner.figures()
    image = base64.b64encode(rng.randbytes(750_000)).decode()
    for work, padding in (
        ("1 MB of text", prose(rng, 1_000_000)),
        ("10 MB of text", None),
        ("1 MB base64 image", image),
    ):
        row(
            f"{work} in an upstream body",
            peer_with(peer, padding) if padding else "",
            f"{ours[work]:.2f} s",
        )


@click.command(help=__doc__)
@click.option("--large", is_flag=True, help="Also run 100,000 cases, which takes minutes.")
def main(large):
    peer = SHIELD.install().with_name("pii-leak-benchmark")
    click.echo("| Work | pii-leak-benchmark | leaktap | Ratio |\n|---|---|---|---|")
    through_nginx(peer, large)
    start_up(peer)
    large_bodies(peer)


if __name__ == "__main__":
    main()
