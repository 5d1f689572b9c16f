"""`leaktap gateway`."""

import json
import socket

import pytest

from leaktap.fixtures.gateways.catalogue import CATALOGUE
from leaktap.fixtures.gateways.policy import POLICIES, REFERENCE
from support.cli import leaktap
from support.split import served


def test_it_offers_every_reference_policy():
    assert list(POLICIES) == list(REFERENCE)


def test_it_serves_another_process_until_it_is_stopped():
    with served("chunk-local") as flags:
        ran = leaktap("split", *flags, "--settle-seconds", 0)
    assert ran.code == 1
    assert "chunk-local 1.000 128/128 0.125 2/16 1.000 16/16 0.875 fail" in ran.words


def test_it_serves_a_specimen_by_name():
    with served("Blocks-And-Forwards") as (_, url, _, port, *_):
        flags = ("--only", "request/chat/user/email", "--settle-seconds", 0)
        ran = leaktap("check", "--target-base-url", url, "--capture-port", port, *flags)
    assert (ran.code, ran.words.split()[0]) == (1, "LEAK")


def test_it_lists_every_gateway_on_a_line_with_its_fault():
    lines = {
        line.split()[0]: " ".join(line.split()) for line in leaktap("gateway", "--list").out.splitlines()
    }
    assert list(lines) == ["Name", *CATALOGUE, *REFERENCE]
    assert lines["blocks-and-forwards"].endswith(
        "LEAK (request) Refuses a request that it has already sent on."
    )
    assert lines["anonymizes"].endswith("Check it with --duty anonymize.")


def test_the_list_is_also_data():
    assert json.loads(leaktap("gateway", "--json", "--policy", "needs-a-key").out) == [
        {
            "name": "needs-a-key",
            "description": "Serves only callers who have its key.",
            "verdicts": ["CLEAN"],
            "direction": None,
            "options": ["--target-api-key", "open-sesame"],
        }
    ]


@pytest.mark.parametrize(("flags", "words"), [((), "--list"), (("--policy", "suond"), "Did you mean sound?")])
def test_a_missing_or_mistyped_name_is_explained(flags, words):
    ran = leaktap("gateway", *flags)
    assert ran.code == 2
    assert words in ran.err


def test_a_busy_port_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ran = leaktap(
            "gateway", "--policy", "passthrough", "--port", port, "--upstream", "http://127.0.0.1:1"
        )
    assert ran.code == 2
    assert f"cannot listen on 127.0.0.1:{port}" in ran.err


@pytest.mark.parametrize(
    ("upstream", "words"),
    [
        ("127.0.0.1:1/v1", "must start with http"),
        ("http://127.0.0.1:1/v1?key=1", "a query"),
        ("http://localhost:2/v1", "the gateway's own address"),
    ],
)
def test_a_bad_upstream_is_explained(upstream, words):
    ran = leaktap("gateway", "--policy", "passthrough", "--port", 2, "--upstream", upstream)
    assert ran.code == 2
    assert words in ran.err
