"""The pytest fixture. `tests/tools/install-check.sh` loads it by its entry point, and under xdist."""

import socket
import sys

import pytest

from leaktap import Checker
from leaktap.fixtures.gateways import SOUND, serve
from support.guardrails import ONE_CASE, sound


async def test_a_gateway_is_pointed_at_the_port_before_any_check_runs():
    with Checker() as checker:
        async with serve(SOUND, checker.upstream_url) as url:
            assert await checker.check_async(target_base_url=url, **ONE_CASE)
            assert await checker.check_async(target_base_url=url, **ONE_CASE)
        assert checker.check(sound, **ONE_CASE)


@pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux can hold a port that another socket listens on"
)
def test_the_port_stays_reserved():
    with Checker() as checker, socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", checker.port))
