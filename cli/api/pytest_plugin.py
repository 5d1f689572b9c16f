"""The pytest plugin. pytest loads it in every run, so it imports nothing slow until its fixture is used."""

from collections.abc import Iterator

import pytest

import leaktap


@pytest.fixture(name="leaktap", scope="session")
def _checker() -> "Iterator[leaktap.Checker]":
    """Runs leaktap's checks on a free port: `leaktap.check(function=guard).assert_clean()`."""
    with leaktap.Checker() as checker:
        yield checker
