import os
import random
from types import SimpleNamespace

import pytest

from leaktap.cli.engine import pace
from leaktap.cli.options import plan
from leaktap.fixtures import suites

OTHER_VARIABLES = ("SOURCE_DATE_EPOCH", "VIRTUAL_ENV", "CONDA_PREFIX")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """The developer's keys, and a CI runner's variables, must not steer a test."""
    for name in list(os.environ):
        if name.startswith(("CONFORMANCE_", "V2_", "GITHUB_", "RUNNER_")) or name in OTHER_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("LEAKTAP_DEBUG", "1")


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    """Many tests have a gateway that goes down for good, and none should wait half a minute for it."""
    monkeypatch.setattr(pace, "LONGEST_RESTART", 1.0)
    monkeypatch.setattr(pace, "LONGEST_WAIT", 5.0)


@pytest.fixture(autouse=True)
def _same_values_each_time(monkeypatch, request):
    """A run draws its seed and its markers. A test draws the same ones each time, so its failures repeat."""
    for module in (plan, suites):
        draw = random.Random(request.node.nodeid)
        monkeypatch.setattr(
            module, "secrets", SimpleNamespace(token_hex=lambda n, draw=draw: draw.randbytes(n).hex())
        )


@pytest.fixture(autouse=True)
def _no_wait_for_late_senders(request, monkeypatch):
    """Only a real gateway batches its logs. A test that starts leaktap passes --flush-seconds."""
    if not any(request.node.get_closest_marker(name) for name in ("gateway", "heavy")):
        for name in ("USUAL_BATCH_SECONDS", "SLOW_BATCH_SECONDS"):
            monkeypatch.setattr(f"leaktap.cli.engine.watch.{name}", 0)
