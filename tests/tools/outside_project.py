"""A user's tests. `install-check.sh` runs them, and `mypy --strict`, where only the wheel is installed."""

import asyncio
from typing import Any, assert_type
from urllib.parse import urlsplit

import pytest

from leaktap import Checker, CheckOptions, LeaktapError, Report, Verdict, check, check_async

ONE_CASE: CheckOptions = {"only": ["request/chat/user/email"], "settle_seconds": 0}


def test_a_leak_fails_with_its_cause_and_fix(leaktap: Checker) -> None:
    report = leaktap.check(target_base_url="capture://self", **ONE_CASE)
    assert assert_type(report.verdict, Verdict) is Verdict.LEAK
    with pytest.raises(AssertionError) as failure:
        report.assert_clean()
    assert report.causes[0].fix in str(failure.value)


def test_the_function_is_given_the_fixtures_port(leaktap: Checker) -> None:
    ports = set()

    async def unrouted(request: dict[str, Any], base_url: str) -> str:
        ports.add(urlsplit(base_url).port)
        return "hello"

    report = asyncio.run(check_async(unrouted, capture_port=leaktap.port, **ONE_CASE))
    assert not assert_type(report, Report).passed
    assert ports == {leaktap.port}


def test_what_mypy_refuses_is_refused_when_run_too() -> None:
    # Under --strict, mypy reports an ignore that hides nothing.
    with pytest.raises(TypeError):
        check(kind="email")  # type: ignore[call-arg]
    with pytest.raises(LeaktapError):
        check(duty="forget")  # type: ignore[arg-type]
