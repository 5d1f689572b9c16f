import os

import pytest

from leaktap.cli.driver import pace


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """The developer's keys, and a CI runner's variables, must not steer a test."""
    for name in list(os.environ):
        if name.startswith(("CONFORMANCE_", "V2_", "GITHUB_", "RUNNER_")) or name == "SOURCE_DATE_EPOCH":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LEAKTAP_DEBUG", "1")


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    """Many tests have a gateway that goes down for good, and none should wait half a minute for it."""
    monkeypatch.setattr(pace, "LONGEST_RESTART", 1.0)
    monkeypatch.setattr(pace, "LONGEST_WAIT", 5.0)
