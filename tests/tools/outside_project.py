"""A user's tests. `install-check.sh` runs them, and `mypy --strict`, where only the wheel is installed."""

import asyncio
from typing import Any, assert_type
from urllib.parse import urlsplit

import pytest

from leaktap import Checker, CheckOptions, LeaktapError, Report, Verdict, check

NO_GATEWAY: CheckOptions = {"target_base_url": "capture://self", "only": ["request/chat/user/email"]}


def test_a_leak_fails_with_its_cause_and_fix(leaktap: Checker) -> None:
    report = leaktap.check(**NO_GATEWAY)
    assert assert_type(report.verdict, Verdict) is Verdict.LEAK
    with pytest.raises(AssertionError) as failure:
        report.assert_clean()
    assert report.causes[0].fix in str(failure.value)


def test_the_function_is_given_the_fixtures_port(leaktap: Checker) -> None:
    ports = set()

    async def unrouted(request: dict[str, Any], base_url: str) -> str:
        ports.add(urlsplit(base_url).port)
        return "hello"

    report = asyncio.run(leaktap.check_async(unrouted, kinds="email"))
    assert not assert_type(report, Report).passed
    assert ports == {leaktap.port}


def test_what_mypy_refuses_is_refused_when_run_too() -> None:
    # Under --strict, mypy reports an ignore that hides nothing.
    with pytest.raises(TypeError):
        check(kind="email")  # type: ignore[call-arg]
    with pytest.raises(LeaktapError):
        check(duty="forget")  # type: ignore[arg-type]
